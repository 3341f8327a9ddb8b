"""C and its directives to the IR. `driver` reads a whole file, and `function` one function."""
