"""Read OpenACC and OpenMP directives as kernels and data movements."""
