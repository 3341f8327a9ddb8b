"""Run a CPU call that passes the arrays and integers of an earlier one, without checking them again.

A kernel that sweeps large arrays leaves none of the interpreter in the caches, and the next call's checks
then take fifteen times as long. So what counts here is how little code and data a call touches.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from ctypes import addressof, create_string_buffer
from typing import Any

from numpy import float32, float64, int32, int64, ndarray

from nomp.runtime.python import forking
from nomp.runtime.python.arguments import start_of
from nomp.runtime.python.cpu import Entry
from nomp.runtime.python.launching import Prepared

Likeness = tuple[Any, ...]
REALS = frozenset({float, float32, float64})
_EXACT = frozenset({int, bool, int32, int64, type(None)})


def likeness_of(values: Sequence[Any], keywords: Iterable[str]) -> Likeness | None:
    """All that a call's checks look at, if it has only plain numbers and writable, row-major NumPy arrays."""
    facts = [forking.generation, *keywords]
    for each in values:
        if (kind := type(each)) is ndarray:
            try:
                facts += addressof(start_of(each)), each.shape, each.dtype
            except (TypeError, ValueError):
                return None
        elif kind in _EXACT:
            facts.append(each)
        elif kind in REALS:
            facts.append(...)
        else:
            return None
    return tuple(facts)


class Repeat:
    """`inputs` has, for each scalar that may change, its place among a call's values and what packs it."""

    __slots__ = ("_inputs", "_result", "_steps", "prepared")

    def __init__(
        self,
        prepared: Prepared,
        operands: Sequence[Any],
        inputs: Mapping[int, tuple[int, Callable[[Any], bytes]]],
        result: tuple[Callable[[bytearray], Any], int] | None,
    ) -> None:
        # A CPU kernel takes each value by its address, so a cell can stand for it.
        cells = {k: create_string_buffer(len(operands[k])) for k in inputs}
        self._inputs = [(cell, *inputs[k]) for k, cell in cells.items()]
        self._result = None
        if result:
            cells[len(operands) - 1] = cell = create_string_buffer(result[1])
            self._result = result[0], cell
        placed = [(addressof(cells[k]), 0) if k in cells else each for k, each in enumerate(operands)]
        self.prepared, self._steps = prepared, prepared.bound(placed, Entry.bound)

    def run(self, values: Sequence[Any]) -> Any:
        for cell, source, pack in self._inputs:
            cell.raw = pack(values[source])
        for step in self._steps:
            step()
        return self._result and self._result[0](bytearray(self._result[1]))
