"""Call a kernel's shared object. NumPy arrays are used where they are."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import os
import platform
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from nomp.codegen import plan
from nomp.kernels.launch import Device
from nomp.runtime.python.base import Finder, Operand, Sizes

_ALIGNMENT = 64
_GROUPS = struct.Struct("=3q")
_LOADS = itertools.count(1)


class _Memory(int):
    """An address that keeps its bytes alive."""

    owner: object


@contextlib.contextmanager
def _keeping_affinity() -> Iterator[None]:
    """With OMP_PROC_BIND, OpenMP pins the thread that loads it or first uses it, and all that it starts."""
    cores = os.sched_getaffinity(0)
    try:
        yield
    finally:
        if os.sched_getaffinity(0) != cores:
            os.sched_setaffinity(0, cores)


@functools.cache
def _library(code: bytes) -> ctypes.CDLL:
    # The loader knows a library by its path, and descriptors are reused, so no two are spelt alike.
    detour = "".join("./" if bit == "1" else "/" for bit in f"{next(_LOADS):b}")
    with os.fdopen(os.memfd_create("nomp-kernel"), "wb") as file, _keeping_affinity():
        file.write(code)
        file.flush()
        return ctypes.CDLL(f"/proc/self/fd/{detour}{file.fileno()}")


class Entry:
    """A function of a kernel's library."""

    def __init__(self, library: ctypes.CDLL, run: plan.Run) -> None:
        entry = library[run.function]
        entry.restype = None
        binds_threads = hasattr(library, "omp_get_proc_bind") and library.omp_get_proc_bind()
        self._entry: Callable[..., object] = _keeping_affinity()(entry) if binds_threads else entry
        self._pointers: Any = ctypes.c_char_p * len(run.arguments)  # which takes addresses and bytes alike

    def __call__(self, operands: Iterable[Operand], groups: Sizes) -> None:
        given = [each if isinstance(each, bytes) else (each[0] or 0) + each[1] for each in operands]
        self._entry(self._pointers(*given), _GROUPS.pack(*groups))

    def bound(self, operands: list[Operand], groups: Sizes) -> Callable[[], object]:
        given = [each if isinstance(each, bytes) else (each[0] or 0) + each[1] for each in operands]
        pointers = self._pointers(*given)
        pointers.owners = operands
        return functools.partial(self._entry, pointers, _GROUPS.pack(*groups))


class CpuExecutor:
    def __init__(self) -> None:
        self.device = Device("cpu", "cpu", f"{platform.machine()} CPU", compute_units=os.cpu_count() or 1)
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        self.identity = next((line for line in lines if line.startswith(("flags", "Features"))), "")

    def load(self, code: bytes, variant: plan.Variant) -> Finder:
        return functools.partial(Entry, _library(code))

    def allocate(self, size: int) -> Any:
        owner = ctypes.create_string_buffer(size + _ALIGNMENT)
        memory = _Memory(-(-ctypes.addressof(owner) // _ALIGNMENT) * _ALIGNMENT)
        memory.owner = owner
        return memory

    def write(self, memory: Any, offset: int, host: memoryview) -> None:
        ctypes.memmove(memory + offset, bytes(host), len(host))

    def read(self, host: memoryview, memory: Any, offset: int) -> None:
        host[:] = ctypes.string_at(memory + offset, len(host))

    def begin(self, arrays: Sequence[Any]) -> None:
        """A launch is over when it returns."""

    def end(self, arrays: Sequence[Any]) -> None:
        """A launch is over when it returns."""


executor = functools.cache(CpuExecutor)
