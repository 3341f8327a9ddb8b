"""The syntax of domain files."""
