"""The time tiles that should be fastest in this launch, if any beat a sweep for each step."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Call
from nomp.annotations.temporal import tiling
from nomp.annotations.temporal.sweeps import Cycle, analysing
from nomp.kernels import ir
from nomp.kernels.analysis.polyhedral.model import Unsuited
from nomp.kernels.ir import formula
from nomp.kernels.ir.formula import Input

Plan = Callable[[], None]
# How far the last sweep of a pass may lag behind the first, by the grid's dimensions.
_LAGS = {1: 64, 2: 16, 3: 8, 4: 8}
_FEWEST_SWEEPS = 4
# What a block may hold: of rows, a part of a core's own cache, and of planes, its share of the last.
_ROW_BYTES = 256 << 10
_PLANE_BYTES = 2 << 20
_LINE_BYTES = 16 << 10
_NARROWEST = 512
_FEWEST_ROWS = 8


def best_plan(nest: Nest, loop: ir.Loop, *, is_large: bool) -> Plan | None:
    """A loop that gets no tiles may still gain from having its periods written out."""
    try:
        with analysing(nest):
            cycle = Cycle(nest, loop)
            if not any(lags[-1] for each in range(cycle.rank) if (lags := cycle.lags(each))):
                raise Unsuited("its points need no near neighbours")
            with suppress(*() if cycle.was_parallel else (Unsuited,)):
                if is_large and not nest.features.has_work_groups:
                    return _for_threads(cycle)
            return None if cycle.was_parallel else partial(_write_out, cycle)
    except Unsuited as reason:
        nest.decisions.append(f"loop `{loop.name}` is not tiled in time: {reason}")
        return None


def _write_out(cycle: Cycle) -> None:
    tiling.put_plainly(cycle)
    cycle.nest.decisions.append(f"loop `{cycle.loop.name}` takes {cycle.period} trips at a time, each with its own buffers")


def _planned(cycle: Cycle, step: str, put: Plan, depth: int, *sizes: int) -> Plan:
    def plan() -> None:
        nest, name = cycle.nest, cycle.nest.current(cycle.loop).name
        with nest.calling(Call(step, [("", "loop", name), *(("", "int", each) for each in (depth, *sizes))])):
            put()
        nest.decisions.append(f"loop `{name}` sweeps a large grid, so it takes {depth} trips in one pass")

    return plan


def _for_threads(cycle: Cycle) -> Plan:
    launch, rank, cut = cycle.nest.launch, cycle.rank, tiling.longest_dimension(cycle)
    lags = [lags[-1] if (lags := cycle.lags(each)) else None for each in range(rank)]
    if None in lags[:-1]:
        raise Unsuited("its dependences reach too far")
    lag, threads = max(lags[cut] or 0, 1), Input("threads")
    fewest = math.ceil(_FEWEST_SWEEPS / max(sum(all(sweep.loops) for sweep in cycle.sweeps), 1))
    periods = min(max(_LAGS[rank] // lag, fewest), cycle.extent(cut) // (2 * lag * launch.peek(threads)))
    if periods < fewest:
        raise Unsuited("its grid is too short to give each thread a slab")
    start, stop = cycle.hull(cut)
    launch.prefers(formula.at_most(threads * (2 * lag * periods), stop - start))
    # The bytes that a block keeps for each point of its cross-section.
    front = _bytes_per_point(cycle) * ((lags[0] or 0) * periods + 2 if rank > 1 else 1)
    width = _LINE_BYTES // front if rank == 1 else max(_ROW_BYTES // front if rank == 2 else 0, _NARROWEST)
    width, (start, stop) = max(width // 64, 1) * 64, cycle.hull(rank - 1)
    is_whole = lags[-1] is None or launch.prefers(formula.at_most(stop - start, width * 3 // 2))
    height = 1
    if rank > 2:
        rows = _PLANE_BYTES // (front * (cycle.extent(rank - 1) if is_whole else width))
        if (height := rows - (lags[-2] or 0) * periods) < _FEWEST_ROWS:
            raise Unsuited("a tile would not fit in the cache")
    sizes = periods * cycle.period, 0 if is_whole else width, min(height, 64), 0
    return _planned(cycle, "tile_time", partial(tiling.put_in_slabs, cycle, *sizes), *sizes)


def _bytes_per_point(cycle: Cycle) -> int:
    """An array counts once for each grid that it holds."""
    points = max(math.prod(map(cycle.extent, range(cycle.rank))), 1)
    total = 0
    for var in {use.access.var for sweep in cycle.sweeps for use in sweep.statement.uses}:
        if footprint := cycle.nest.footprints.get(var.name):
            grids = cycle.nest.launch.peek(footprint.possible[1] - footprint.possible[0]) / (points * var.element.size)
            total += var.element.size * min(round(grids), 2 * cycle.period)
    return max(total, 1)
