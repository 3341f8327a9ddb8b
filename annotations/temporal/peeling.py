"""Take the tests for the grid's edges out of the middle of a sweep's rows.

    for i in lo..hi: b[i] = a[i > 0 ? i - 1 : i];
    =>  for i in lo..1: (the same);  for i in 1..hi: b[i] = a[i - 1];

The finishing pass that versions tiles cannot do it, since it would take a time tile's bounds for such tests.
"""

from __future__ import annotations

from dataclasses import replace

from nomp.annotations.steps.boundaries import gap_of, index_tests, outcome
from nomp.annotations.temporal.sweeps import Cycle, Sweep
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import arithmetic, build, formula, walk
from nomp.kernels.ir.fold import fold_block

_WIDEST_EDGE = 16


def peeled(cycle: Cycle, sweep: Sweep, row: ir.Loop) -> ir.Block:
    """`row` is the sweep's innermost loop, with any bounds."""
    outcomes: dict[ir.Expr, ir.Expr] = {}
    inside: list[ir.Expr] = []
    first, beyond, peek = row.start, row.stop, cycle.nest.launch.peek
    for loop, (start, stop) in zip(sweep.loops, sweep.box, strict=True):
        if not loop:
            continue
        lows, highs = [start], [stop]
        for test in index_tests(row.body):
            slope, rest = gap_of(test).linear_in(linear.counter(loop)) or (None, None)
            sign = slope.constant if slope else None
            if (
                not rest
                or sign not in (1, -1)
                or (flip := linear.launch_value(linear.rebuild(rest * -sign))) is None
            ):
                continue
            if peek(flip - start) <= _WIDEST_EDGE:
                lows.append(flip + 1)
                outcomes[test] = outcome(test, sign)
            elif peek(stop - flip) <= _WIDEST_EDGE:
                highs.append(flip)
                outcomes[test] = outcome(test, -sign)
        low, high = linear.computed(formula.maximum(*lows)), linear.computed(formula.minimum(*highs))
        if loop.counter == row.counter:
            first, beyond = build.binary("max", first, low), build.binary("min", beyond, high)
        else:
            inside += [build.binary("<=", low, loop.counter), build.binary("<", loop.counter, high)]
    if not outcomes:
        return (row,)

    def resolved(expr: ir.Expr) -> ir.Expr:
        return walk.with_operands(outcomes.get(expr, expr), resolved)

    # A row on an edge is all in the first loop.
    names, first = cycle.nest.names, build.binary("min", first, row.stop)
    first = arithmetic.select(arithmetic.conjunction(inside), first, row.stop) if inside else first
    ends = names.var("first"), names.var("beyond")
    middle = fold_block(walk.transform(row.body, lambda stmt: [walk.with_expressions(stmt, resolved)]))
    return (
        ir.Declare(ends[0], first),
        ir.Declare(ends[1], build.binary("max", beyond, ends[0])),
        *names.copy((replace(row, stop=ir.Ref(ends[0]), parallel=False),)),
        *names.copy((replace(row, start=ir.Ref(ends[0]), stop=ir.Ref(ends[1]), body=middle),)),
        *names.copy((replace(row, start=ir.Ref(ends[1]), parallel=False),)),
    )
