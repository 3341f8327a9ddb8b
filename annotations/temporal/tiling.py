"""Put the passes of time tiles in the place of a time loop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nomp.annotations.temporal.fields import Stencil, as_stencils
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
    _put(cycle, in_slabs(cycle, lags, cut, slabs or Input("threads"), depth, blocks))


def put_in_overlapped_tiles(cycle: Cycle, stencils: Sequence[Stencil], depth: int, shape: Shape) -> None:
    if cycle.rank > 3 or (cycle.rank < 3 and shape.height * shape.rows > 1):
        raise Unsuited(f"such tiles do not suit a grid of {cycle.rank} dimensions")
    if depth * len(stencils) * shape.rows > _MOST_POINTS:
        raise Unsuited(f"a work item would compute over {_MOST_POINTS} points in a turn")
    levels = Levels(stencils, depth)
    if not levels.results:
        raise Unsuited("no value passes from one period to the next")
    layout = Layout(levels, shape)
    if min(layout.stored) < 1:
        raise Unsuited("the tiles would be all overlap")
    scratch, passes, periods = in_overlapped_tiles(cycle, layout, depth)
    _put(cycle, passes, plainly(cycle, periods))
    cycle.nest.scratch |= {var.name for var in scratch}
    cycle.nest.body = (*map(ir.Declare, scratch), *cycle.nest.body)


def plainly(cycle: Cycle, first: Formula) -> ir.Loop:
    """The periods from that one on, a sweep at a time."""
    body = tuple(stmt for sweep in cycle.sweeps for stmt in cycle.written_out(sweep, lambda _, loop: loop))
    start, stop = map(linear.computed, (first, cycle.count))
    return replace(cycle.loop, counter=cycle.counter, start=start, stop=stop, body=body)


def _put(cycle: Cycle, passes: ir.Loop, *rest: ir.Loop) -> None:
    cycle.nest.body = cycle.nest.replaced(cycle.loop, [passes, *rest])
    cycle.nest.time_tiles |= {each.counter for each in walk.loops([passes])}
