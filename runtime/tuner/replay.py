"""Run a captured launch under the tuning file in the environment, and print its cost.

It is a process of its own, so a candidate that crashes or hangs harms nothing. The first run, of the
defaults, saves the results that later runs must match.
"""

from __future__ import annotations

import ctypes
import hashlib
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import numpy.typing as npt

from nomp.kernels import ir
from nomp.kernels.ir import walk
from nomp.runtime import paths
from nomp.runtime.tuner.capture import Capture, CapturedArray
from nomp.runtime.tuner.energy import EnergyCounter

Bytes = npt.NDArray[np.uint8]
_TO, _FROM = 2, 4
_BATCHES = 5
_BATCH_SECONDS = 0.02
# The counter moves about ten times a second.
_ENERGY_SECONDS = 1.5


class _Site(ctypes.Structure):
    _fields_ = (
        ("file", ctypes.c_char_p),
        ("line", ctypes.c_int),
        ("digest", ctypes.c_ulonglong * 4),
        ("kernel", ctypes.POINTER(ctypes.c_char_p)),
    )


class Replay:
    def __init__(self, capture: Capture) -> None:
        self.capture = capture
        self.library = ctypes.CDLL(str(paths.library_dir() / "libnomp.so"))
        self.buffers: dict[int, Bytes] = {}
        for memory in capture.memory:
            if memory.end > memory.start and memory.start not in self.buffers:
                self.buffers[memory.start] = np.fromfile(capture.contents(memory), np.uint8)
                self._update(memory, _TO)
        text = capture.text.encode()
        digest = (ctypes.c_ulonglong * 4).from_buffer_copy(hashlib.sha256(text).digest())
        self.site = _Site(b"replay", capture.fields["line"], digest, (ctypes.c_char_p * 2)(text, None))
        pointers = (
            self.buffers[memory.start].ctypes.data + memory.pointer - memory.start
            if memory.end > memory.start
            else None
            for memory in capture.memory
        )
        self.arguments = (ctypes.c_void_p * len(capture.memory))(*pointers)

    def _update(self, memory: CapturedArray, direction: int) -> None:
        if memory.mapped:
            buffer = self.buffers[memory.start]
            sizes = map(ctypes.c_longlong, (0, buffer.size, 1))
            self.library.nomp_pragma_update(
                b"replay", 0, b"", ctypes.c_void_p(buffer.ctypes.data), *sizes, direction
            )

    def seconds(self, launches: int) -> float:
        start = time.perf_counter()
        for _ in range(launches):
            self.library.nomp_pragma_launch(ctypes.byref(self.site), self.arguments)
        self.library.nomp_pragma_sync(b"replay", 0)
        return (time.perf_counter() - start) / launches

    def results(self) -> Iterator[tuple[ir.Var, Bytes]]:
        written = walk.written(self.capture.kernel.body)
        for param, memory in zip(self.capture.kernel.params, self.capture.memory, strict=True):
            if param.var in written and param.residence in ("mapped", "result") and memory.end > memory.start:
                self._update(memory, _FROM)
                yield (
                    param.var,
                    self.buffers[memory.start][(memory.pointer - memory.start) % param.var.element.size :],
                )


def agree(type_: ir.Type, want: Bytes, got: Bytes) -> bool:
    """Floating-point values may differ as reordered sums do, and nothing else may."""
    if np.array_equal(want, got):
        return True
    if isinstance(type_, ir.Array):
        return agree(type_.element, want, got)
    want, got = (each[: each.size // type_.size * type_.size].reshape(-1, type_.size) for each in (want, got))
    if isinstance(type_, ir.Struct):
        ends = [*(each.offset for each in type_.fields[1:]), type_.size]
        columns = (
            (each.type, slice(each.offset, _end(each, end)))
            for each, end in zip(type_.fields, ends, strict=True)
        )
        return all(agree(inner, want[:, part].ravel(), got[:, part].ravel()) for inner, part in columns)
    if type_ not in (ir.FLOAT, ir.DOUBLE):
        return False
    a, b = (each.ravel().view(f"f{type_.size}") for each in (want, got))
    tolerance = 1e-3 if type_ == ir.FLOAT else 1e-9
    finite = np.abs(a[np.isfinite(a) & (a != b)])
    return bool(
        np.allclose(a, b, tolerance, tolerance * float(finite.mean()) if finite.size else 0, equal_nan=True)
    )


def _end(field: ir.Field, following: int) -> int:
    if isinstance(field.type, ir.Array):
        return following - (following - field.offset) % field.type.element.size
    return field.offset + field.type.size


def main(path: str, objective: str) -> None:
    capture = Capture(Path(path))
    replay = Replay(capture)
    replay.seconds(1)
    for var, result in replay.results():
        reference = capture.path.with_suffix(f".{var.name}.result")
        if not reference.exists():
            result.tofile(reference)
        elif not agree(var.type, np.fromfile(reference, np.uint8), result):
            sys.exit(f"its `{var}` differs from the default schedule's")
    once = replay.seconds(1)
    if objective == "time":
        print(min(replay.seconds(int(_BATCH_SECONDS / once) + 1) for _ in range(_BATCHES)))
        return
    counter, launches = EnergyCounter(capture.fields["device"]["name"]), int(_ENERGY_SECONDS / once) + 1
    before = counter.joules()
    replay.seconds(launches)
    print((counter.joules() - before) / launches)


if __name__ == "__main__":
    main(*sys.argv[1:])
