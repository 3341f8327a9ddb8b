"""The sizes of a CPU's time tiles: as deep as the threads' slabs allow, with blocks that fit the caches."""

from __future__ import annotations

import math

from nomp.annotations.temporal.sweeps import Cycle
from nomp.annotations.temporal.tiling import longest_dimension
from nomp.kernels.analysis.polyhedral.model import Unsuited
from nomp.kernels.ir import formula
from nomp.kernels.ir.formula import Input

# How far the last sweep of a pass may lag behind the first, by the grid's dimensions.
_LAGS = {1: 64, 2: 16, 3: 8, 4: 8}
_FEWEST_SWEEPS = 4
# What a block may hold: of a line or of rows, a part of a core's own caches; of planes, a share of the last.
_BLOCK_BYTES = {1: 16 << 10, 2: 256 << 10}
_PLANE_BYTES = 2 << 20
# Shorter rows spend too long in starting and finishing their vectors.
_NARROWEST = 512
_FEWEST_ROWS, _MOST_ROWS = 8, 64


def slab_sizes(cycle: Cycle) -> tuple[int, int, int]:
    """The depth, width and height for `tile_time`."""
    launch, rank = cycle.nest.launch, cycle.rank
    if not all(map(cycle.lags, range(rank - 1))):
        raise Unsuited("its dependences reach too far")
    periods = _periods(cycle)
    # The bytes that a block keeps for each point of its cross-section.
    front = _bytes_per_point(cycle) * (cycle.lag(0) * periods + 2 if rank > 1 else 1)
    width, (start, stop) = (
        max(_BLOCK_BYTES.get(rank, 0) // front // 64 * 64, _NARROWEST),
        cycle.hull(rank - 1),
    )
    if not cycle.lags(rank - 1) or launch.prefers(formula.at_most(stop - start, width * 3 // 2)):
        width = 0
    if rank < 3:
        return periods * cycle.period, width, 1
    height = _PLANE_BYTES // (front * (width or cycle.extent(rank - 1))) - cycle.lag(rank - 2) * periods
    if height < _FEWEST_ROWS:
        raise Unsuited("a tile would not fit in the cache")
    return periods * cycle.period, width, min(height, _MOST_ROWS)


def _periods(cycle: Cycle) -> int:
    launch, cut = cycle.nest.launch, longest_dimension(cycle)
    lag, (start, stop) = max(cycle.lag(cut), 1), cycle.hull(cut)
    fewest = math.ceil(_FEWEST_SWEEPS / max(sum(all(sweep.loops) for sweep in cycle.sweeps), 1))
    room = formula.div(stop - start, Input("threads") * (2 * lag))
    most = max(_LAGS[cycle.rank] // lag, fewest)
    if launch.prefers(formula.at_most(most, room)):
        return most
    if launch.prefers(formula.less(room, fewest)):
        raise Unsuited("its grid is too short to give each thread a slab")
    periods = min(launch.peek(room), most)
    launch.prefers(formula.within(room, periods, 2 * periods))
    return periods


def _bytes_per_point(cycle: Cycle) -> int:
    """An array counts once for each grid that it holds."""
    nest, points, total = cycle.nest, math.prod(map(cycle.extent, range(cycle.rank))), 0
    for var in {use.access.var for sweep in cycle.sweeps for use in sweep.statement.uses}:
        if footprint := nest.footprints.get(var.name):
            grids = nest.launch.peek(footprint.possible[1] - footprint.possible[0]) / (
                points * var.element.size
            )
            total += var.element.size * min(round(grids), 2 * cycle.period)
    return max(total, 1)
