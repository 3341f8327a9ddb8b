"""The CPU, through the host's C compiler and OpenMP."""
