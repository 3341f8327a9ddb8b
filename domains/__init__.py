"""The shipped domain files."""
