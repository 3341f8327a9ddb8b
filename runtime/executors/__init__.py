"""Run launch plans from Python: on the CPU through ctypes, through pyopencl and through pycuda."""
