"""Run ordinary C loops on CPUs, OpenCL devices and CUDA GPUs."""
