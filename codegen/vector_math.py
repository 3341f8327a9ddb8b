"""Let the CPU compiler call glibc's vector math functions, which it otherwise does only under -ffast-math."""

from __future__ import annotations

import ctypes
import platform
from collections.abc import Iterable
from functools import cache

from nomp.kernels import ir, library


@cache
def _libmvec() -> ctypes.CDLL | None:
    if platform.machine() != "x86_64" or platform.libc_ver()[0] != "glibc":
        return None
    return ctypes.CDLL("libmvec.so.1")


def declarations(calls: Iterable[tuple[str, ir.Scalar]]) -> list[str]:
    found = []
    for function, type_ in calls:
        if function in library.FLOATING and type_ in (ir.FLOAT, ir.DOUBLE):
            name, c_type = (f"{function}f", "float") if type_ == ir.FLOAT else (function, "double")
            count = library.FLOATING[function]
            if hasattr(_libmvec(), f"_ZGVbN{16 // type_.size}{'v' * count}_{name}"):
                found.append(f"{c_type} {name}({', '.join([c_type] * count)})")
    return sorted(found)
