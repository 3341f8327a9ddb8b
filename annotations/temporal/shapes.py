"""The shape of a GPU's time tiles, by an estimate of each one's time.

A turn of a tile is bound by memory, by local memory, by its instructions, or by the latency of its loads.
Times are in cycles of one multiprocessor for each point of the grid. The constants fit an H100.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from nomp.annotations.temporal.fields import Stencil
from nomp.annotations.temporal.overlap import Layout, Shape, twins_of
from nomp.annotations.temporal.sweeps import Cycle
from nomp.annotations.temporal.tiling import layouts
from nomp.kernels import ir
from nomp.kernels.analysis.polyhedral.model import Unsuited
from nomp.kernels.ir import formula, walk

# What a multiprocessor does in a cycle, as far as such kernels attain it.
_BYTES, _CACHED_BYTES, _LOCAL_BYTES, _INSTRUCTIONS = 13, 88, 96, 96
# Of a load, by the grid's dimensions. In three, each plane is on another page.
_LATENCY = {1: 1400, 2: 1400, 3: 2200}
# Flat tiles that only memory holds up still take this much longer than a copy.
_FLAT_PENALTY = 1.4
# With so many items under way, barriers and waits take as long as the work.
_FEW_ITEMS = 256
_REGISTERS, _MOST_REGISTERS, _RESIDENT_ITEMS = 1 << 16, 168, 2048
# Instructions for the edge tests of one point, and for a function of <math.h> or a division.
_EDGE_TESTS, _COSTLY = 4, 24
# The tiles must promise this share of the time.
_WORTHWHILE = 0.85
# More operations in a lap take too long to compile.
_LONGEST_LAP = 1000
_TURNS = 4
_GROUPS_PER_UNIT = 16
_FEWEST_PLANES = 32
_FLAT = ((256, 1, 1), (128, 1, 1))
_SHAPES = {1: _FLAT, 2: _FLAT, 3: ((32, 8, 3), (32, 8, 4), (32, 16, 2), (32, 8, 2))}
_DEEPEST = {1: 8, 2: 8, 3: 4}


def best_shape(cycle: Cycle, stencils: Sequence[Stencil]) -> tuple[int, Shape]:
    """With its depth."""
    launch, trips = cycle.nest.launch, cycle.nest.launch.peek(cycle.whole) * cycle.period
    plain = sum(_plain_time(each) for each in stencils if all(each.sweep.loops)) / cycle.period
    best, least = None, _WORTHWHILE * plain * trips
    for depth, pair in _candidates(cycle, stencils):
        pairs = (trips - cycle.period * bool(pair[0].levels.dead)) // (2 * depth)
        time = pairs * sum(_pass_time(cycle, each) for each in pair) + (trips - 2 * depth * pairs) * plain
        if time < least and _needs_no_scratch(cycle, *pair):
            best, least = (depth, pair), time
    if not best:
        raise Unsuited("no tiles promise to be faster without scratch memory")
    depth, (out, _) = best
    launch.prefers(formula.at_most(min(trips, 4 * depth), cycle.whole * cycle.period))
    operations = sum(_instructions(stage.stencil) for stage in out.levels.stages) * out.shape.rows
    turns = max(min(out.shape.turns, _LONGEST_LAP // operations), 1)
    return depth, replace(out.shape, planes=_planes(cycle, out), turns=turns)


def _candidates(cycle: Cycle, stencils: Sequence[Stencil]) -> Iterator[tuple[int, tuple[Layout, Layout]]]:
    device, depths = cycle.nest.launch.device, range(1, _DEEPEST.get(cycle.rank, 0) + 1)
    for depth, sizes in itertools.product(depths, _SHAPES.get(cycle.rank, ())):
        with suppress(Unsuited):
            pair = layouts(cycle, stencils, depth, Shape(*sizes, planes=1, turns=_TURNS))
            fits = (each.local_bytes + 16 * len(each.shown) <= device.local_memory for each in pair)
            if (
                all(fits)
                and all(_resident_groups(each) for each in pair)
                and sizes[0] * sizes[1] <= device.max_threads_per_block
            ):
                yield depth, pair


def _needs_no_scratch(cycle: Cycle, out: Layout, back: Layout) -> bool:
    """Only the user knows whether the device has room for another copy of a large grid."""
    return all(twins_of(cycle, out.levels, back.levels).values())


def _plain_time(stencil: Stencil) -> float:
    """A field that it reads and writes counts twice."""
    read = {ref for stmt in walk.statements(stencil.sweep.body) for ref in walk.refs(*walk.evaluated(stmt))}
    grids = [*{stencil.places[ref][0] for ref in read & stencil.places.keys()}, *stencil.writes]
    moved = sum(grid.var.element.size for grid in grids) + _bytes_apart(stencil)
    cached = sum(ref.type.size for ref in read if ref.indices) / _CACHED_BYTES
    return max(moved / _BYTES, cached, (_instructions(stencil) + len(read)) / _INSTRUCTIONS)


def _bytes_apart(stencil: Stencil) -> int:
    """Of the grids that it reads from memory at each step."""
    if not all(stencil.sweep.loops):
        return 0
    counters = {loop.counter for loop in stencil.sweep.loops if loop}
    refs = (ref for ref in walk.references(stencil.sweep.body) if ref not in stencil.places)
    return sum(
        var.element.size for var in {ref.var for ref in refs if counters <= walk.variables(*ref.indices)}
    )


def _pass_time(cycle: Cycle, layout: Layout) -> float:
    levels, shape = layout.levels, layout.shape
    stored = math.prod(layout.stored) / layout.plane
    moved: float = sum(each.grid.var.element.size for each in levels.loads if each.grid not in levels.dead)
    moved += stored * sum(each.grid.var.element.size for each in levels.results)
    moved += sum(_bytes_apart(stage.stencil) for stage in levels.stages) / 2
    exchanged = sum(each.grid.var.element.size for each in layout.shown) + sum(
        column[0].grid.var.element.size / shape.rows for column in layout.ages if not layout.is_own(column)
    )
    instructions = sum(_instructions(stage.stencil) for stage in levels.stages) + exchanged / 8
    waits = 1 + sum(bool(_bytes_apart(stage.stencil)) for stage in levels.stages) / 2
    latency = _LATENCY[cycle.rank] * waits / (_resident_groups(layout) * layout.plane)
    stalls = 1 + _FEW_ITEMS / (_resident_groups(layout) * shape.width * shape.height)
    moved *= _FLAT_PENALTY if shape.height == 1 else 1
    turn = max(moved / _BYTES, stalls * max(exchanged / _LOCAL_BYTES, instructions / _INSTRUCTIONS), latency)
    idle = max(each.lag for each in levels.results) + levels.margins(0)[0] + 1
    return (
        turn
        * (1 + idle / _planes(cycle, layout))
        * _tiles(cycle, layout)
        * layout.plane
        / _section(cycle, layout)
    )


def _section(cycle: Cycle, layout: Layout) -> int:
    """The points in one plane of the grid."""
    return math.prod(map(cycle.extent, range(1, cycle.rank))) if cycle.rank > 1 else layout.stored[1]


def _tiles(cycle: Cycle, layout: Layout) -> int:
    sides = zip(range(cycle.rank - 1, 0, -1), layout.stored[::-1], strict=False)
    return math.prod(math.ceil(cycle.extent(dimension) / side) for dimension, side in sides)


def _planes(cycle: Cycle, layout: Layout) -> int:
    """Few enough that every multiprocessor gets many groups."""
    length = cycle.extent(0) // (1 if cycle.rank > 1 else layout.stored[1])
    share = length * _tiles(cycle, layout) // (_GROUPS_PER_UNIT * cycle.nest.launch.device.compute_units)
    return min(max(share, _FEWEST_PLANES), 96 if cycle.rank == 3 else 256)


def _resident_groups(layout: Layout) -> int:
    shape = layout.shape
    held = sum(
        (len(ages) - 1) * -(-column[0].grid.var.element.size // 4) for column, ages in layout.ages.items()
    )
    # In flat tiles the compiler also loads from local memory well ahead.
    wanted = held + 16 + 8 * shape.rows if shape.height > 1 else held * 3 // 2 + 22
    registers, items = -(-wanted // 8) * 8, shape.width * shape.height
    return 0 if registers > _MOST_REGISTERS else min(_REGISTERS // registers, _RESIDENT_ITEMS) // items


def _instructions(stencil: Stencil) -> int:
    """For one point. A result costs about a move for each of its bytes. Few points are on a face."""
    parts = [each for each in walk.expressions(stencil.sweep.body) if each.type != ir.INDEX]
    costly = sum(
        isinstance(each, ir.Call) or (isinstance(each, ir.Binary) and each.op == "/") for each in parts
    )
    arithmetic = sum(isinstance(each, ir.Binary | ir.Select) for each in parts) + _COSTLY * costly
    moves = sum(max(grid.var.element.size, 4) for grid in stencil.writes)
    return _EDGE_TESTS + moves + arithmetic * all(stencil.sweep.loops)
