r"""Time tiles for threads with caches. They work in place, and compute nothing twice.

    ^      ____________  1  ____________        Each thread takes a slab of the grid through a pass's
    time  /     0      \   /     0      \       periods, as a trapezoid. A second phase fills the wedges
         /______________\ /______________\      between the slabs.

Within a slab, blocks follow one another, and each sweep lags behind the one before it. So what a sweep reads
is still in cache. Both are right because no dependence outruns the lags (`Cycle.lags`).
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

from nomp.annotations.finishing.edges import peeled
from nomp.annotations.temporal.sweeps import Cycle, Sweep
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.linear import IndexPoly, poly_of
from nomp.kernels.ir import build, formula, walk
from nomp.kernels.ir.formula import Formula

# For some dimensions, the positions that a tile starts at and stops before. The tightest count.
Limits = dict[int, tuple[list[IndexPoly], list[IndexPoly]]]


def in_slabs(
    cycle: Cycle,
    lags: Mapping[int, Sequence[int]],
    cut: int,
    slabs: Formula,
    depth: int,
    blocks: Mapping[int, int],
) -> ir.Loop:
    """All the periods, at most `depth` in a pass. Dimension `cut` is shared among the threads, and
    `blocks` has the widths of those that are walked in blocks. All of them must have `lags`."""
    names, name = cycle.nest.names, cycle.loop.name
    passes = formula.ceil_div(cycle.count, depth)
    length = poly_of(formula.ceil_div(cycle.count, formula.maximum(passes, 1)))
    run, phase, slab, turn = (names.var(f"{name}_{each}") for each in ("pass", "phase", "slab", "turn"))
    block_of = {dimension: names.var(f"{name}_block") for dimension in sorted(blocks, reverse=True)}

    start, stop = cycle.hull(cut)
    wedge = 2 * depth * lags[cut][-1]
    width = formula.maximum(formula.ceil_div(stop - start, slabs), wedge, 1)
    corner, second = poly_of(start) + poly_of(slab) * poly_of(width), poly_of(phase)
    origins = {each: corner if each == cut else poly_of(cycle.hull(each)[0]) for each in blocks}

    body: list[ir.Stmt] = []
    for number, sweep in enumerate(cycle.sweeps):
        lag = {each: poly_of(turn) * lags[each][-1] + lags[each][number] for each in {cut, *blocks}}
        inset = lag[cut] - second * lag[cut] * 2
        limits: Limits = {
            cut: ([corner + inset], [corner + poly_of(width) - second * poly_of(width) - inset])
        }
        for dimension, block in block_of.items():
            low = origins[dimension] + poly_of(block) * blocks[dimension] - lag[dimension]
            lows, highs = limits.setdefault(dimension, ([], []))
            lows.append(low)
            highs.append(low + blocks[dimension])
        body += _clipped(cycle, sweep, limits)
    period = linear.rebuild(poly_of(run) * length + poly_of(turn))
    left = build.binary(
        "min", linear.rebuild(length), linear.rebuild(poly_of(cycle.count) - poly_of(run) * length)
    )
    nested = _loop(turn, left, walk.substitute(tuple(body), {cycle.counter: period}))

    for dimension, block in reversed(block_of.items()):
        if dimension == cut:
            reach = poly_of(width) + second * (IndexPoly.of(wedge) - poly_of(width))
        else:
            first, beyond = cycle.hull(dimension)
            reach = poly_of(beyond - first) + depth * lags[dimension][-1]
        nested = _loop(block, linear.divided(reach, blocks[dimension]), (nested,))
    count = linear.rebuild(poly_of(formula.ceil_div(stop - start, width)) + second)
    shared = replace(_loop(slab, count, (nested,)), parallel=True, claim="trusted", axis=ir.Axis("group", 0))
    return _loop(run, linear.computed(passes), (_loop(phase, build.index(2), (shared,)),))


def _clipped(cycle: Cycle, sweep: Sweep, limits: Limits) -> ir.Block:
    ends = {dimension: [[*map(linear.rebuild, side)] for side in each] for dimension, each in limits.items()}

    def clipped(dimension: int, loop: ir.Loop) -> ir.Block:
        lows, highs = ends.get(dimension, ([], []))
        loop = replace(
            loop,
            start=reduce(partial(build.binary, "max"), lows, loop.start),
            stop=reduce(partial(build.binary, "min"), highs, loop.stop),
        )
        grid = [(each, *span) for each, span in zip(sweep.loops, sweep.box, strict=True) if each]
        return peeled(cycle.nest, grid, loop) if dimension == cycle.rank - 1 else (loop,)

    tests = []
    for dimension, (lows, highs) in ends.items():
        if not sweep.loops[dimension]:
            position = linear.computed(sweep.box[dimension][0])
            tests += [build.binary("<=", low, position) for low in lows]
            tests += [build.binary("<", position, high) for high in highs]
    return build.guarded(tests, cycle.written_out(sweep, clipped))


def _loop(counter: ir.Var, stop: ir.Expr, body: ir.Block) -> ir.Loop:
    return ir.Loop(counter, build.index(0), stop, body, counter.name)
