"""The syntax of `#pragma nomp` lines."""
