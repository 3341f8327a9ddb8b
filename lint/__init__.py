"""Rules over whole files, and their reports."""
