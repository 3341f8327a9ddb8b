"""Check a call's arrays against the C parameters, and say where their bytes are."""

from __future__ import annotations

import array
import ctypes
import sys
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from nomp.kernels import ir
from nomp.runtime.python import dlpack
from nomp.runtime.python.values import dtype_of, is_alike, is_masked

Home = Literal["", "host", "strided", "opencl", "cuda"]
# Its home, the OpenCL buffer's handle or 0, the first byte's address or offset, and the size in bytes.
Extent = tuple[Home, int, int, int]

NULL: Extent = ("", 0, 0, 0)
_EMPTY: Extent = ("host", 0, 0, 0)
STRIDED: Extent = ("strided", 0, 0, 0)  # a NumPy array that a kernel cannot use as it lies
_BUFFERS = (memoryview, bytes, bytearray, array.array)
start_of: Callable[[Any], Any] = (ctypes.c_char * 0).from_buffer


def adopted(name: str, value: Any) -> Any:
    """A DLPack array or a buffer as a NumPy or CUDA array. Anything else is None."""
    if hasattr(value, "__dlpack__"):
        return dlpack.imported(name, value)
    return np.asarray(memoryview(value)) if isinstance(value, _BUFFERS) else None


class ArrayParameter:
    def __init__(self, param: ir.Param, *, written: bool) -> None:
        self.name = str(param.var)
        self.dtype = dtype_of(param.var.element)
        self.written = written
        element = param.var.element
        self.alignment = element.alignment if isinstance(element, ir.Struct) else element.part.size
        self._typestr = self.dtype.str

    def is_aligned(self, array: np.ndarray[Any, Any]) -> bool:
        """NumPy's own flag knows only the dtype's alignment, which for a record is usually 1."""
        return array.flags.aligned and not array.ctypes.data % self.alignment

    def locate(self, value: Any) -> tuple[Extent, Any]:
        """Also gives the array as nomp knows it: NumPy's, pyopencl's, or a CUDA array's interface."""
        if isinstance(value, np.ndarray):
            if type(value) is not np.ndarray:
                if is_masked(value):
                    raise ValueError(
                        f"argument `{self.name}` has masked elements, which a kernel cannot honour: "
                        "pass `.filled(value)`, or `.data` and `.mask`"
                    )
                return self.locate(np.asarray(value))
            flags = value.flags
            # Asking whether a broadcast array can be written draws a warning, so ask that last.
            if value.dtype is self.dtype and flags.c_contiguous and flags.carray and self.dtype.isbuiltin:
                # Several times as fast as `value.ctypes.data`, but only for what can be written.
                return ("host", 0, ctypes.addressof(start_of(value)), value.nbytes), value
            self._check(value.dtype, True, not self.written or flags.writeable)
            if value.size and not (flags.c_contiguous and self.is_aligned(value)):
                return STRIDED, value
            return ("host", 0, value.ctypes.data, value.nbytes), value
        if value is None:
            return NULL, None
        if (opencl := sys.modules.get("pyopencl.array")) and isinstance(value, opencl.Array):
            if value.dtype is not self.dtype or not value.flags.c_contiguous:
                self._check(value.dtype, value.flags.c_contiguous, True)
            if not value.nbytes:
                return _EMPTY, value
            if (buffer := getattr(value.base_data, "int_ptr", None)) is None:
                raise TypeError(
                    f"argument `{self.name}` must be in an OpenCL buffer, not in shared virtual memory"
                )
            return ("opencl", buffer, value.offset, value.nbytes), value
        if (interface := getattr(value, "__cuda_array_interface__", None)) is None:
            if (other := adopted(self.name, value)) is not None:
                is_text = isinstance(value, bytes | bytearray) and self.dtype == np.int8
                return self.locate(other.view(np.int8) if is_text else other)
            kinds = f"a NumPy, pyopencl or CUDA array of {self.dtype}, or a DLPack one"
            given = "a scalar" if isinstance(value, np.generic) else type(value).__name__
            raise TypeError(f"argument `{self.name}` must be {kinds}, not {given}")
        return self._on_cuda(interface), interface

    def _on_cuda(self, interface: dict[str, Any]) -> Extent:
        (address, read_only), shape, strides = interface["data"], interface["shape"], interface.get("strides")
        size, contiguous = self.dtype.itemsize, True
        for axis in reversed(range(len(shape))):
            contiguous = contiguous and (not strides or shape[axis] < 2 or strides[axis] == size)
            size *= shape[axis]
        if interface["typestr"] != self._typestr or read_only or not contiguous:
            self._check(np.dtype(interface["typestr"]), contiguous or not size, not read_only, opaque=True)
        if interface.get("mask") is not None:
            raise ValueError(f"argument `{self.name}` has a mask, which a kernel cannot honour")
        return ("cuda", 0, int(address), int(size))

    def _check(self, dtype: np.dtype[Any], contiguous: bool, writeable: bool, opaque: bool = False) -> None:
        is_same_struct = opaque and dtype.str == self._typestr
        if dtype != self.dtype and not is_same_struct and not is_alike(dtype, self.dtype):
            raise TypeError(f"argument `{self.name}` must hold {self.dtype}, not {dtype}")
        if not contiguous:
            raise ValueError(f"argument `{self.name}` must be contiguous, in row-major order")
        if self.written and not writeable:
            raise ValueError(f"argument `{self.name}` is read-only, and the kernel writes it")
