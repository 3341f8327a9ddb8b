"""Run several trips of a time loop in one pass over memory. `annotations/temporal` does the work."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Example, LoopName, step
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir

_LARGEST = 1 << 16
_SMOOTHING = """for (int t = 0; t < m; t++) {
    for (int i = 1; i < n; i++) b[i] = a[i - 1] + a[i + 1];
    for (int i = 1; i < n; i++) a[i] = b[i];
  }"""


@step(Example(_SMOOTHING, "tile_time(t, 2, slabs=2)"))
def tile_time_step(nest: Nest, loop: LoopName, depth: int, width: int = 0, height: int = 0, slabs: int = 0) -> None:
    """Take a stencil through `depth` periods of its time loop in one pass over memory, on a CPU's threads.

    A period is one trip, or as many as it takes for swapped pointers or `a[t % 2]` to come round. The loop
    must hold rectangular sweeps whose dependences reach only a few points. The grid is cut into `slabs`, by
    default one for each thread. A slab is walked in blocks of `width` columns and `height` rows, where 0 means
    all. The tiles work in place.
    """
    from nomp.annotations.temporal import tiling  # most kernels never need the model

    _require_sizes(nest, depth, width + 1, height + 1, slabs + 1)
    with _time_loop(nest, loop) as found:
        tiling.put_in_slabs(tiling.Cycle(nest, found), depth, width, height, slabs)


@step(None)
def overlap_time_step(
    nest: Nest, loop: LoopName, depth: int, width: int = 128, height: int = 1, rows: int = 1, planes: int = 128, turns: int = 4, ahead: int = 1
) -> None:
    """Take a stencil through `depth` periods of its time loop in one pass over memory, in a GPU's work groups.

    The loop is as for `tile_time`, with 1 to 3 dimensions and neighbours at fixed offsets. A group of `width` by
    `height` items, each with `rows` rows, moves through `planes` planes of the slowest dimension, and keeps the
    steps in between in registers and local memory. Only a grid of 3 dimensions has a use for `height` and `rows`.
    Tiles overlap, so passes go to a second buffer and back: one of the loop's own if it can spare one, and else
    scratch memory. The default schedule places the trips that are left over.
    """
    from nomp.annotations.temporal import tiling

    _require_sizes(nest, depth, width, height, rows, planes, turns, ahead)
    with _time_loop(nest, loop) as found:
        cycle = tiling.Cycle(nest, found)
        tiling.put_in_overlapped_tiles(cycle, tiling.as_stencils(cycle), depth, tiling.Shape(width, height, rows, planes, turns, ahead))


def _require_sizes(nest: Nest, *sizes: int) -> None:
    if not all(0 < size <= _LARGEST for size in sizes):
        message = "a time tile's depth or one of its sizes is out of range"
        raise NompError("bad-step", message, nest.kernel.span, f"use numbers from 1 to {_LARGEST - 1}")


@contextmanager
def _time_loop(nest: Nest, name: str) -> Iterator[ir.Loop]:
    from nomp.annotations.temporal.sweeps import Unsuited, analysing

    found = nest.loops(name)
    span = found[0].span if found else nest.kernel.span
    try:
        if len(found) != 1:
            raise Unsuited("it does nothing, or other loops have its name")
        with analysing(nest):
            yield found[0]
    except Unsuited as reason:
        message = f"loop `{name}` cannot be tiled in time: {reason}"
        raise NompError("bad-step", message, span, "leave the step out, or put it in `try`") from None
