"""Take the tests for a grid's edges out of the middle of its rows, on a CPU.

    for i in lo..hi: b[i] = a[i > 0 ? i - 1 : i];
    =>  for i in lo..1: (the same);  for i in 1..hi: b[i] = a[i - 1];

Only the points on an edge keep the tests. Versioning would leave them in whole tiles, and so in most of a
short row.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from nomp.annotations.nest import Nest
from nomp.annotations.steps.boundaries import Interior, boundary_tests, gap_of, is_same_at_zero, outcome
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import arithmetic, build, formula, walk
from nomp.kernels.ir.formula import Formula

_WIDEST_EDGE = 16
_WIDEST_TILE = 32
# A loop over one dimension, with where the grid starts and what it stops before.
Dimension = tuple[ir.Loop, Formula, Formula]


def is_row_with_edges(loop: ir.Loop) -> bool:
    is_tile = 0 < (linear.extent(loop).constant or 0) <= _WIDEST_TILE
    return loop.style == "vector" and not loop.axis and not is_tile and bool(boundary_tests(loop))


def peel_edges(nest: Nest) -> None:
    def visit(grid: Sequence[Dimension], block: ir.Block) -> ir.Block:
        return tuple(each for stmt in block for each in statement(grid, stmt))

    def statement(grid: Sequence[Dimension], stmt: ir.Stmt) -> ir.Block:
        if isinstance(stmt, ir.Loop):
            start, stop = map(linear.launch_value, (stmt.start, stmt.stop))
            if start is not None and stop is not None:
                grid = [*grid, (stmt, start, stop)]
                if is_row_with_edges(stmt):
                    return peeled(nest, grid, stmt)
        return (walk.with_blocks(stmt, partial(visit, grid)),)

    if not nest.features.has_work_groups and (body := visit((), nest.body)) != nest.body:
        nest.body = nest.canonical(body)


def peeled(nest: Nest, grid: Sequence[Dimension], row: ir.Loop) -> ir.Block:
    """`row` is the innermost loop, with any bounds."""
    interior = Interior(row.body)
    inside: list[ir.Expr] = []
    first, beyond, peek = row.start, row.stop, nest.launch.peek

    for loop, start, stop in grid:
        lows, highs = [start], [stop]
        for written, test in interior.tests():
            slope, rest = gap_of(test).linear_in(linear.counter(loop)) or (None, None)
            sign = slope.constant if slope else None
            if rest is None or sign not in (1, -1):
                continue
            if (flip := linear.launch_value(linear.rebuild(rest * -sign))) is None:
                continue
            from_start, from_stop = peek(flip - start), peek(stop - flip)
            if min(from_start, from_stop) > _WIDEST_EDGE:
                continue
            is_low = from_start < from_stop
            side = sign if is_low else -sign
            margin = 0 if is_same_at_zero(test.op, side) else 1
            (lows if is_low else highs).append(flip + margin if is_low else flip + 1 - margin)
            interior.outcomes[written] = outcome(test, side)
        low, high = linear.computed(formula.maximum(*lows)), linear.computed(formula.minimum(*highs))
        if loop.counter == row.counter:
            first, beyond = build.binary("max", first, low), build.binary("min", beyond, high)
        elif len(lows) + len(highs) > 2:
            inside += [build.binary("<=", low, loop.counter), build.binary("<", loop.counter, high)]
    if not interior.outcomes:
        return (row,)

    # A row on an edge is all in the first loop.
    names, first = nest.names, build.binary("min", first, row.stop)
    first = arithmetic.select(arithmetic.conjunction(inside), first, row.stop) if inside else first
    ends = names.var("first"), names.var("beyond")
    middle = interior.code()
    edge = replace(row, parallel=False, style="")
    return (
        ir.Declare(ends[0], first),
        ir.Declare(ends[1], build.binary("max", beyond, ends[0])),
        *names.copy((replace(edge, stop=ir.Ref(ends[0])),)),
        *names.copy((replace(row, start=ir.Ref(ends[0]), stop=ir.Ref(ends[1]), body=middle),)),
        *names.copy((replace(edge, start=ir.Ref(ends[1])),)),
    )
