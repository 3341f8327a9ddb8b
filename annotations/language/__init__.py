"""Find, check and run the definitions in domain files."""
