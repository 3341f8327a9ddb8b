"""A scheduled nest as the functions that a device runs."""
