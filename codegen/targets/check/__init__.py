"""The host code of `NOMP_CHECK`."""
