"""Text to located syntax: pragmas, domain files and C."""
