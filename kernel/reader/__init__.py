"""C syntax to the typed IR. `program` reads a file's pragmas, and `function` one function given as text."""
