"""C's expressions and statements as IR."""
