"""C's types, their layout and their literals."""
