"""Put the passes of time tiles in the place of a time loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nomp.annotations.defaults import cost, cpu
from nomp.annotations.steps.normal_form import name_apart
from nomp.annotations.temporal.fields import Stencil
from nomp.annotations.temporal.levels import Levels
from nomp.annotations.temporal.overlap import Layout, Shape, in_overlapped_tiles
from nomp.annotations.temporal.slabs import in_slabs
from nomp.annotations.temporal.sweeps import Cycle
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.polyhedral.model import Unsuited
from nomp.kernels.ir import walk
from nomp.kernels.ir.formula import Formula, Input

_MOST_POINTS = 256


def longest_dimension(cycle: Cycle) -> int:
    """Of those with short dependences. Rows stay whole for the vector units, unless there is nothing else."""
    dimensions = [each for each in range(max(cycle.rank - 1, 1)) if cycle.lags(each)]
    if not dimensions:
        raise Unsuited("its dependences reach too far")
    return max(dimensions, key=cycle.extent)


def put_in_slabs(cycle: Cycle, depth: int, width: int, height: int, slabs: int) -> None:
    widths = {**dict.fromkeys(range(cycle.rank - 2), 1), cycle.rank - 2: height, cycle.rank - 1: width}
    blocks = {each: size for each, size in widths.items() if each >= 0 and size and cycle.lags(each)}
    cut = longest_dimension(cycle)
    lags = {each: cycle.lags(each) or [] for each in {cut, *blocks}}
    nest, passes = (
        cycle.nest,
        in_slabs(cycle, lags, cut, slabs or Input("threads"), -(-depth // cycle.period), blocks),
    )
    _replace(cycle, passes)
    name_apart(nest)
    (slab,) = (each for each in walk.loops([nest.current(passes)]) if each.axis)
    for sweep, _ in list(cost.outermost_parallel(slab.body, None)):
        cpu.fill_lanes(nest, sweep.name)
    nest.time_tiles |= {each.counter for each in walk.loops([nest.current(passes)])}


def layouts(cycle: Cycle, stencils: Sequence[Stencil], depth: int, shape: Shape) -> tuple[Layout, Layout]:
    """Of a pair of passes, each of `depth` trips."""
    if cycle.rank > 3 or (cycle.rank < 3 and shape.height * shape.rows > 1):
        raise Unsuited(f"such tiles do not suit a grid of {cycle.rank} dimensions")
    if depth < cycle.period or 2 * depth % cycle.period:
        raise Unsuited(
            f"its buffers come round after {cycle.period} trips, which does not suit passes of {depth}"
        )
    if depth * len(stencils) * shape.rows > _MOST_POINTS * cycle.period:
        raise Unsuited(f"a work item would compute over {_MOST_POINTS} points in a turn")
    passes = [Levels(stencils, cycle.period, range(first, first + depth)) for first in (0, depth)]
    if not all(each.results for each in passes):
        raise Unsuited("no value passes from one trip to the next")
    out, back = (Layout(each, shape) for each in passes)
    if min(*out.stored, *back.stored) < 1:
        raise Unsuited("the tiles would be all overlap")
    return out, back


def put_in_overlapped_tiles(cycle: Cycle, stencils: Sequence[Stencil], depth: int, shape: Shape) -> None:
    out, back = layouts(cycle, stencils, depth, shape)
    scratch, passes, periods = in_overlapped_tiles(cycle, out, back, 2 * depth // cycle.period)
    nest = cycle.nest
    _replace(cycle, passes, _plainly(cycle, periods))
    nest.body = (*map(ir.Declare, scratch), *nest.body)
    nest.scratch |= {var.name for var in scratch}
    nest.time_tiles |= {each.counter for each in walk.loops([passes])}


def put_plainly(cycle: Cycle) -> None:
    _replace(cycle, _plainly(cycle, 0))


def _replace(cycle: Cycle, *loops: ir.Loop) -> None:
    nest = cycle.nest
    if not cycle.was_parallel:
        nest.as_normalised = nest.replaced(cycle.loop, [_plainly(cycle, 0)], nest.as_normalised)
    nest.body = nest.replaced(cycle.loop, loops)


def _plainly(cycle: Cycle, first: Formula) -> ir.Loop:
    """The periods from that one on, a sweep at a time."""
    body = tuple(stmt for sweep in cycle.sweeps for stmt in cycle.written_out(sweep, lambda _, loop: (loop,)))
    start, stop = map(linear.computed, (first, cycle.count))
    return replace(cycle.loop, counter=cycle.counter, start=start, stop=stop, body=body)
