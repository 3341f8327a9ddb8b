"""Run several trips of a time loop in one pass over memory. `annotations/temporal` does the work."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Example, LoopName, step
from nomp.grammar.diagnostics import NompError
from nomp.kernels.ir import formula, walk

if TYPE_CHECKING:
    from nomp.annotations.temporal.sweeps import Cycle

_LARGEST = 1 << 16
_SMOOTHING = """for (int t = 0; t < 4; t++) {
    for (int i = 1; i < 201; i++) b[i] = a[i - 1] + a[i + 1];
    for (int i = 1; i < 201; i++) a[i] = b[i];
  }"""


@step(Example(_SMOOTHING, "tile_time(t, 2, slabs=2)"))
def tile_time_step(
    nest: Nest, loop: LoopName, depth: int, width: int = 0, height: int = 0, slabs: int = 0
) -> None:
    """Take a stencil through `depth` trips of its time loop in one pass over memory, on a CPU's threads.

    The loop must hold rectangular sweeps whose dependences reach only a few points. Its buffers may take
    turns, as `a[t % 2]` or swapped pointers do, and `depth` is then rounded up to whole rounds. The grid is
    cut into `slabs`, by default one for each thread. A slab is walked in blocks of `width` columns and
    `height` rows, where 0 means all. The tiles work in place, and the default schedule places the kernel's
    other loops.
    """
    from nomp.annotations.temporal import tiling  # most kernels never need the model

    _require_sizes(nest, depth, width + 1, height + 1, slabs + 1)
    _tile(nest, loop, lambda cycle: tiling.put_in_slabs(cycle, depth, width, height, slabs))


@step(None)
def overlap_time_step(
    nest: Nest,
    loop: LoopName,
    depth: int,
    width: int = 128,
    height: int = 1,
    rows: int = 1,
    planes: int = 128,
    turns: int = 4,
    halves: bool = False,
) -> None:
    """Take a stencil through `depth` trips of its time loop in one pass over memory, in a GPU's work groups.

    The loop is as for `tile_time`, with 1 to 3 dimensions and neighbours at fixed offsets. One pass must use
    all its buffers, and two must bring them round. A group of `width` by `height` items, each with `rows`
    rows, moves through `planes` planes of the slowest dimension, and keeps the steps between in registers and
    local memory. Only a grid of 3 dimensions takes a `height` or `rows`. The code for `turns` planes is
    written out. Tiles overlap, so a pass stores its results in a buffer that the loop can spare, or else in
    scratch memory. The default schedule places the trips that are left over. With `halves=true`, `depth`
    counts half trips, as suits a loop that sweeps from one buffer to the other and back.
    """
    from nomp.annotations.temporal import fields, overlap, tiling

    _require_sizes(nest, depth, width, height, rows, planes, turns)
    shape = overlap.Shape(width, height, rows, planes, turns)

    def put(cycle: Cycle) -> None:
        if halves:
            cycle.halve()
        tiling.put_in_overlapped_tiles(cycle, fields.as_stencils(cycle), depth, shape)

    _tile(nest, loop, put, has_fixed_offsets=True)


def _require_sizes(nest: Nest, *sizes: int) -> None:
    if not all(0 < size <= _LARGEST for size in sizes):
        message = "the depth of a time tile, or one of its sizes, is out of range"
        raise NompError("bad-step", message, nest.kernel.span, f"use positive numbers below {_LARGEST}")


def _tile(nest: Nest, name: str, put: Callable[[Cycle], None], *, has_fixed_offsets: bool = False) -> None:
    """A launch in which one of the loops is empty keeps them as they are."""
    from nomp.annotations.language.interpreter import Restriction
    from nomp.annotations.temporal.sweeps import ISL_OPERATIONS, Cycle, NotPlain
    from nomp.kernels.analysis.polyhedral.model import Unsuited, analysing

    for loop in nest.loops(name):
        counts = [count for each in walk.loops([loop]) if (count := cost.trips(each)) is not None]
        if not nest.launch.proves(formula.every(formula.less(0, count) for count in counts)):
            continue
        try:
            with analysing(nest.launch, ISL_OPERATIONS):
                put(Cycle(nest, nest.current(loop), has_fixed_offsets=has_fixed_offsets))
        except Unsuited as reason:
            # Dependences are those of this launch's sizes, which a build can only guess.
            refusal = NompError if isinstance(reason, NotPlain) else Restriction
            message = f"loop `{name}` cannot be tiled in time: {reason}"
            raise refusal("bad-step", message, loop.span, "leave this step out") from None
