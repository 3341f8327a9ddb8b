"""Write out the trips of a time loop until its choice of buffers comes round again.

    for t: g[(t + 1) % 2] = f(g[t % 2]);   =>   for period: { g[1] = f(g[0]); g[0] = f(g[1]); }

Swapped pointers look like this too, after `kernel/passes/rotations.py`.
"""

from __future__ import annotations

import math
from dataclasses import replace

from nomp.annotations.nest import Nest
from nomp.annotations.temporal.respelling import in_rows, with_choices_outside, without_short_loops
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.atoms import Poly
from nomp.kernels.analysis.trace import Trace
from nomp.kernels.ir import arithmetic, build, fold, formula, walk
from nomp.kernels.ir.formula import Formula

_LONGEST_PERIOD = 6


def period_of(loop: ir.Loop) -> int:
    timed = walk.derived(loop.body, {loop.counter})
    spatial = walk.derived(loop.body, {each.counter for each in walk.loops(loop.body)})
    period = 1
    for expr in walk.expressions(loop.body):
        if (modulus := _modulus(expr)) and (used := walk.variables(expr)) & timed and not used & spatial:
            longer = math.lcm(period, modulus)
            period = longer if longer <= _LONGEST_PERIOD else period
    return period


def by_periods(nest: Nest, loop: ir.Loop, period: int, count: Formula, *, has_fixed_offsets: bool) -> ir.Loop:
    """A loop from 0 over `count` periods. Each trip is under an `if`, since the last period may be cut short.
    With `has_fixed_offsets`, a clamped subscript becomes a choice of elements."""
    counter = nest.names.var("period")
    first = linear.expand(loop.start) + linear.expand(ir.Ref(counter)) * period
    trips = (linear.rebuild(first + trip) for trip in range(period))
    once = without_short_loops(loop.body, nest.names)
    body: ir.Block = tuple(
        ir.If(
            build.binary("<", trip, loop.stop), nest.names.copy(walk.substitute(once, {loop.counter: trip}))
        )
        for trip in trips
    )
    whole = replace(loop, counter=counter, start=build.index(0), stop=linear.computed(count), body=body)
    block = nest.replaced(loop, [whole])
    settled = iter(_Phases(nest, block, counter).settled)
    _, block = fold.specialise(nest.params, walk.reassembled(block, settled), {})
    block = nest.canonical(block)
    for found in walk.loops_around(block, counter)[-1:]:
        body = tuple(
            walk.with_blocks(trip, lambda each: in_rows(each, nest.names, nest.launch)) for trip in found.body
        )
        body = with_choices_outside(body) if has_fixed_offsets else body
        if body != found.body:
            block = nest.canonical(nest.replaced(found, [replace(found, body=body)], block))
    return next(reversed(walk.loops_around(block, counter)), replace(whole, body=()))


def _modulus(expr: ir.Expr) -> int | None:
    if not isinstance(expr, ir.Binary) or (number := build.constant(expr.right) or 0) <= 0:
        return None
    if expr.op == "&" and number & (number + 1) == 0:
        return number + 1
    return number if expr.op == "%" else None


class _Phases(Trace):
    """`settled` has each statement, with constants for the remainders that are the same in every period."""

    def __init__(self, nest: Nest, body: ir.Block, counter: ir.Var) -> None:
        self.settled: list[ir.Stmt] = []
        self._launch, self._counter = nest.launch, counter
        super().__init__(nest.params, body, nest.launch.proves)

    def enter(self, stmt: ir.Stmt) -> None:
        is_inside = any(frame is self.frames.get(self._counter) for frame in self.region.frames)
        self.settled.append(
            walk.with_expressions(stmt, lambda expr: walk.rewrite(expr, self._settled)) if is_inside else stmt
        )

    def _settled(self, expr: ir.Expr) -> ir.Expr:
        if not isinstance(expr, ir.Binary) or not (modulus := _modulus(expr)):
            return expr
        value = self.settle(self.exact(expr.left), expr.left.type).poly
        slope, rest = value.linear_in(self.frames[self._counter].counter) or (Poly.of(0), value)
        if (slope.constant or 0) <= 0 or (slope.constant or 0) % modulus or not rest.is_known:
            return expr
        first = rest.formula()
        remainder = self._launch.peek(first) % modulus
        is_steady = formula.equal(first - formula.floor_div(first, modulus) * modulus, remainder)
        if not self._launch.branch_on(formula.every([formula.at_most(0, first), is_steady])):
            return expr
        return arithmetic.make_constant(expr.type, remainder)
