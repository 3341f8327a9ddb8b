"""Move the tests around a loop into it, so that the loop can be interchanged, launched or given barriers.

    if (c) { A; for j: B; }   =>   if (c) A;  for j: if (c) B

The loop then runs where it did not before, and `c` may be all that kept its bound small, as in
`if (len > 0) for (j = 0; j < len - 1; j++)` with an unsigned `len`. So such a bound keeps the test too.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import replace
from functools import partial

from nomp.annotations.nest import Nest
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import arithmetic, build, formula, walk
from nomp.kernels.ir.formula import Formula
from nomp.kernels.ir.speculation import is_harmless

Wanted = Callable[[ir.Stmt], bool]


def open_guards(nest: Nest, block: ir.Block, wanted: Wanted, varying: Set[ir.Var] = frozenset()) -> ir.Block:
    """Push each `if` around a wanted loop into that loop, so that the loop stands in the block itself.

    `varying` variables differ between the lanes that are to share the loop.
    """
    opened: list[ir.Stmt] = []
    for stmt in block:
        if not (isinstance(stmt, ir.If) and walk.contains(stmt, wanted)):
            opened.append(stmt)
            continue
        stmt = _without_dead_loops(nest, stmt)
        condition, changed = stmt.condition, walk.written([stmt])
        tests = arithmetic.conjuncts(condition)
        steady = [test for test in tests if is_harmless(test) and not walk.variables(test) & changed]
        if steady != tests:
            flag = nest.names.var("taken", ir.INT)
            opened.append(ir.Declare(flag, ir.Unary(ir.INT, "!", ir.Unary(ir.INT, "!", condition))))
            varying = varying | {flag} if walk.variables(condition) & varying else varying
            condition = ir.Ref(flag)
            steady.append(condition)
        negated: ir.Expr = ir.Unary(ir.INT, "!", condition)
        for branch, test, implied in ((stmt.then, condition, steady), (stmt.otherwise, negated, [negated])):
            guard = replace(stmt, condition=test, then=(), otherwise=())
            stop = partial(_guarded_stop, nest, guard, implied, varying)
            opened += _pushed(guard, open_guards(nest, branch, wanted, varying), wanted, stop)
    return tuple(opened)


def keep_inner_loops_short(nest: Nest) -> None:
    """An empty loop is a guard too: a bound inside it may have wrapped, and a step may move that loop out."""

    def guarded(outer: ir.Loop) -> list[ir.Stmt]:
        is_entered = build.binary("<", outer.start, outer.stop)
        changing = {loop.counter for loop in walk.loops([outer])} | walk.written(outer.body)

        def shortened(inner: ir.Stmt) -> list[ir.Stmt]:
            if not isinstance(inner, ir.Loop) or linear.launch_value(inner.stop) is not None:
                return [inner]
            parts = _origins(nest, inner.stop)[0]
            wraps = any(_may_wrap(nest, part) for part in parts if not isinstance(part, ir.Computed))
            if not wraps or walk.variables(inner.start, is_entered, *parts) & changing:
                return [inner]
            if (known := linear.launch_value(is_entered)) is None:
                return [replace(inner, stop=arithmetic.select(is_entered, inner.stop, inner.start))]
            return [
                inner if nest.launch.branch_on(formula.possibly(known)) else replace(inner, stop=inner.start)
            ]

        return [
            replace(outer, body=walk.transform(outer.body, shortened)) if is_harmless(is_entered) else outer
        ]

    # A script must see the loops as written, which it does only while the body stays the same object.
    body = walk.transform(nest.body, lambda stmt: guarded(stmt) if isinstance(stmt, ir.Loop) else [stmt])
    if body != nest.body and not nest.kernel.has_script:
        nest.body = body


def _without_dead_loops(nest: Nest, guard: ir.If) -> ir.If:
    """Empty the loops of a branch that this launch never takes."""

    def emptied(stmt: ir.Stmt) -> ir.Block:
        return (replace(stmt, stop=stmt.start) if isinstance(stmt, ir.Loop) else stmt,)

    def live(branch: ir.Block, outcome: bool) -> ir.Block:
        possible = _may_be(guard.condition, outcome)
        is_open = any(linear.extent(loop).constant is None for loop in walk.loops(branch))
        if not is_open or any(source.kind == "counter" for source in formula.inputs(possible)):
            return branch
        return (
            branch if nest.launch.branch_on(formula.possibly(possible)) else walk.transform(branch, emptied)
        )

    return replace(guard, then=live(guard.then, True), otherwise=live(guard.otherwise, False))


def _may_be(condition: ir.Expr, outcome: bool) -> Formula:
    """False for a launch that can tell that the condition never has this outcome."""
    match condition:
        case ir.Unary(_, "!", operand):
            return _may_be(operand, not outcome)
        case ir.Binary(_, "&&" | "||" as op, left, right):
            combine = formula.every if outcome == (op == "&&") else formula.some
            return combine([_may_be(left, outcome), _may_be(right, outcome)])
    if (value := linear.launch_value(condition)) is None:
        return 1
    return formula.negation(formula.negation(value)) if outcome else formula.negation(value)


def _guarded_stop(
    nest: Nest, guard: ir.If, tests: list[ir.Expr], varying: Set[ir.Var], loop: ir.Loop
) -> ir.Expr:
    """The loop's end, or its start where the guard's `tests` fail and nothing else keeps the loop short."""
    trips = linear.launch_value(linear.rebuild(linear.extent(loop)))
    if trips is not None and not _is_huge(nest, trips):
        return loop.stop
    parts, loads = _origins(nest, loop.start, loop.stop)
    may_wrap = any(_may_wrap(nest, part) for part in parts) or trips is not None
    if not (may_wrap or loads):
        return loop.stop
    used = walk.variables(*parts)
    if guard.is_tile_guard:
        tests = [test for test in tests if may_wrap and walk.variables(test) & used]
    elif not walk.variables(loop.start, loop.stop) & varying:
        # Lanes can share the loop only under the tests that they share.
        shared = [test for test in tests if not walk.variables(test) & varying]
        about = [test for test in tests if walk.variables(*_origins(nest, test)[0]) & used]
        if not may_wrap or (about and set(about) <= set(shared)):
            tests = shared
    return arithmetic.select(arithmetic.conjunction(tests), loop.stop, loop.start)


def _origins(nest: Nest, *exprs: ir.Expr) -> tuple[list[ir.Expr], bool]:
    """All their parts, with those of the values that their locals are given; and whether any is loaded."""
    values: dict[ir.Var, list[ir.Expr]] = {}
    for stmt in walk.statements(nest.body):
        if isinstance(stmt, ir.Declare):
            values.setdefault(stmt.var, []).extend(walk.evaluated(stmt))
        elif isinstance(stmt, ir.Assign) and not stmt.target.indices:
            values.setdefault(stmt.target.var, []).append(stmt.value)
    parts = list(walk.subexpressions(*exprs))
    for part in parts:  # which grows meanwhile
        if isinstance(part, ir.Ref):
            parts += walk.subexpressions(*values.pop(part.var, ()))
    return parts, any(isinstance(part, ir.Ref) and part.indices for part in parts)


def _may_wrap(nest: Nest, expr: ir.Expr) -> bool:
    """Whether it is huge, as a sentinel is, or its own operation may make a small negative number so."""
    if isinstance(expr, ir.Computed):
        return _is_huge(nest, expr.formula)
    if (value := build.constant(expr)) is not None:
        return value >= ir.INT.limits[1]
    if not (isinstance(expr.type, ir.Scalar) and expr.type.kind == "unsigned" and expr.type.size >= 4):
        return False
    if isinstance(expr, ir.Cast):
        return not expr.exact and arithmetic.scalar(expr.operand).kind == "signed"
    return isinstance(expr, ir.Binary | ir.Unary) and expr.op in ("-", "~")


def _is_huge(nest: Nest, value: Formula) -> bool:
    if any(source.kind == "counter" for source in formula.inputs(value)):
        return False
    return not nest.launch.branch_on(formula.surely(formula.less(value, ir.INT.limits[1])))


def _pushed(
    guard: ir.If, block: ir.Block, wanted: Wanted, stop: Callable[[ir.Loop], ir.Expr]
) -> Iterable[ir.Stmt]:
    runs = [tuple(run) for _, run in itertools.groupby(block, key=lambda stmt: walk.contains(stmt, wanted))]
    for position, run in enumerate(runs):
        if walk.contains(run[0], wanted):
            for loop in run:
                if isinstance(loop, ir.Loop) and is_harmless(loop.start, loop.stop):
                    yield replace(loop, stop=stop(loop), body=(replace(guard, then=loop.body),))
                else:
                    yield replace(guard, then=(loop,))
            continue
        later = walk.mentioned(tuple(itertools.chain(*runs[position + 1 :])))
        guarded: list[ir.Stmt] = []
        for stmt in run:
            if not (isinstance(stmt, ir.Declare) and stmt.var in later):
                guarded.append(stmt)
            elif isinstance(stmt.value, tuple | None) or (
                is_harmless(stmt.value) and not walk.variables(stmt.value) & _touched(guarded)
            ):
                yield stmt
            else:
                yield replace(stmt, value=None)
                guarded.append(ir.Assign(ir.Ref(stmt.var), stmt.value, stmt.span))
        if guarded:
            yield replace(guard, then=tuple(guarded))


def _touched(block: Sequence[ir.Stmt]) -> set[ir.Var]:
    return walk.written(block) | walk.declared(block)
