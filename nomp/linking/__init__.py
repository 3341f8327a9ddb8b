"""Kernels that call functions in other files, which only the link step can finish."""
