"""Compile in the values of small constant tables, as a C compiler does.

    const int dx[2] = {-1, 1};  for q in 0..2: s += a[i + dx[q]];   =>   s += a[i - 1];  s += a[i + 1];

The subscripts are then linear, so that they need no tests, fill vectors and can be proved apart.
"""

from __future__ import annotations

import math
from functools import partial

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Example, step
from nomp.kernels import ir
from nomp.kernels.analysis import linear, sizes
from nomp.kernels.ir import arithmetic, build, walk
from nomp.kernels.ir.fold import fold_block
from nomp.kernels.passes.canonical import flattened

_MOST_TRIPS = 32
_MOST_STATEMENTS = 400


@step(
    Example(
        "for (int i = 1; i < n; i++) for (int k = 0; k < 2; k++) a[i] += b[i + by[k]];",
        "look_up()",
    )
)
def look_up_step(nest: Nest) -> None:
    """Write out the short inner loops that go through constant tables, and put in the tables' values.

    A table is a `const` array of up to 256 numbers whose initialiser nomp can see, or a local array that
    never changes. The loops may have 32 trips in all, and later steps no longer find them. Here `by` is
    `{-1, 1}`.
    """
    look_up(nest)


def look_up(nest: Nest) -> bool:
    """Whether anything has changed."""
    tables = _Tables(nest)
    if not tables.values or (body := fold_block(tables.block(None, nest.body), tables.value)) == nest.body:
        return False
    nest.restate(body)
    return True


class _Tables:
    def __init__(self, nest: Nest) -> None:
        self.nest = nest
        found = {param.var: param.contents for param in nest.params if param.contents}
        for stmt in walk.statements(nest.body):
            if isinstance(stmt, ir.Declare) and isinstance(stmt.value, tuple) and stmt.value:
                found[stmt.var] = stmt.value
        changing = nest.changing() if found else set()
        self.values = {var: values for var, values in found.items() if var not in changing}

    def value(self, expr: ir.Expr) -> ir.Expr:
        if not self._is_entry(expr):
            return expr
        assert isinstance(expr, ir.Ref)
        values, at = self.values[expr.var], build.constant(flattened(expr).indices[0])
        if at is None or not 0 <= at < sizes.length(expr.var):
            return expr
        return values[at] if at < len(values) else arithmetic.make_constant(values[0].type, 0)

    def _is_entry(self, expr: ir.Expr) -> bool:
        return isinstance(expr, ir.Ref) and expr.var in self.values and bool(expr.indices) and not expr.view

    def block(self, around: ir.Loop | None, block: ir.Block) -> ir.Block:
        done: list[ir.Stmt] = []
        for stmt in block:
            if isinstance(stmt, ir.Loop) and around and self._is_worth_writing_out(stmt, around):
                done += self.block(around, self._written_out(stmt))
            else:
                inside = stmt if isinstance(stmt, ir.Loop) else around
                done.append(walk.with_blocks(stmt, partial(self.block, inside)))
        return tuple(done)

    def _is_worth_writing_out(self, loop: ir.Loop, around: ir.Loop) -> bool:
        loops, every = list(walk.loops([loop])), list(walk.statements([loop]))
        counters = {each.counter for each in loops}
        if any(each.axis or each.style or each.claim == "sequential" for each in loops):
            return False
        if (trips := _trips(loop)) > _MOST_TRIPS or trips * len(every) > _MOST_STATEMENTS:
            return False
        used = (
            walk.variables(*walk.operands(ref)) for ref in walk.expressions([loop]) if self._is_entry(ref)
        )
        if not any(loop.counter in each and each <= counters for each in used):
            return False
        if not around.parallel:
            return not any(each.parallel for each in loops)
        # Work items that share a row of consecutive elements load it faster than one item does.
        is_in_band = loop.parallel and around.body == (loop,) and self.nest.features.has_work_groups
        scatter = partial(cost.scatter, self.nest)
        return not is_in_band or scatter(around, loop.body) < scatter(loop, loop.body)

    def _written_out(self, loop: ir.Loop) -> ir.Block:
        positions = range(build.constant(loop.start) or 0, build.constant(loop.stop) or 0)
        return tuple(stmt for trip in self.nest.names.trips(loop, positions) for stmt in fold_block(trip))


def _trips(stmt: ir.Stmt) -> float:
    """Of its busiest statement."""
    inner = max((_trips(each) for block in walk.blocks(stmt) for each in block), default=1)
    if not isinstance(stmt, ir.Loop | ir.While):
        return inner
    if isinstance(stmt, ir.While) or None in map(build.constant, (stmt.start, stmt.stop)):
        return math.inf
    return inner * max(linear.extent(stmt).constant or 1, 1)
