"""Run ordinary C loops on CPUs, OpenCL devices and CUDA GPUs."""

# Every command imports this, so it imports nothing until it is used; type checkers take the name as true.
TYPE_CHECKING = False
__all__ = ["Kernel", "KernelError", "kernel"]

if TYPE_CHECKING:
    from nomp.runtime.python.function import Kernel, KernelError, kernel
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'nomp' has no attribute {name!r}")
        from nomp.runtime.python import function

        return getattr(function, name)
