"""Let the CPU compiler call glibc's vector math functions, which it otherwise does only under -ffast-math."""

from __future__ import annotations

import ctypes
import platform
from functools import cache

from nomp.kernels import ir
from nomp.kernels.ir import library

# Vector versions may be a few ulps off, and programs truncate exact results: `(int)pow(10, 2)`.
_OFTEN_EXACT = ("cbrt", "exp10", "exp2", "hypot", "log10", "log2", "pow")


@cache
def _libmvec() -> ctypes.CDLL | None:
    if platform.machine() != "x86_64" or platform.libc_ver()[0] != "glibc":
        return None
    return ctypes.CDLL("libmvec.so.1")


def prototype(function: str, type_: ir.Scalar) -> str | None:
    """Declares `vector_NAME`. Under their own names, `sin` and `cos` would merge into a scalar call."""
    if function not in library.FLOATING or function in _OFTEN_EXACT or type_ not in (ir.FLOAT, ir.DOUBLE):
        return None
    name, c_type = (f"{function}f", "float") if type_ == ir.FLOAT else (function, "double")
    count = library.FLOATING[function]
    if not hasattr(_libmvec(), f"_ZGVbN{16 // type_.size}{'v' * count}_{name}"):
        return None
    parameters = ", ".join([c_type] * count)
    return f'{c_type} vector_{name}({parameters}) __asm__("{name}") __attribute__((const, nothrow))'
