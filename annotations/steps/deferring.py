"""Work out the terms of an ordered sum in parallel, and add them up afterwards.

for i: total = total + f(i)   =>   for i (parallel): term[i] = f(i)
                                   for i: total = total + term[i]
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Example, LoopName, step
from nomp.annotations.steps.sums import accumulations, flags, reduce_step
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import build, formula, walk
from nomp.kernels.ir.formula import Formula

_MOST_TERMS = 1 << 25


@step(Example("for (int i = 0; i < n; i++) b[0] += a[i] * a[i];", "defer(i)"))
def defer_step(nest: Nest, loop: LoopName) -> None:
    """Run a loop in parallel but for its sums, which add up their stored terms in order afterwards.

    No rounding changes. It takes any update of a scalar from its old value, in the loop or in inner loops of
    fixed length. It is refused inside another loop, and if another dependence remains.
    """
    for each in nest.loops(loop):
        if term_count(nest, each) is None:
            advice = "it must stand in no other loop, and only update its sums, in loops of fixed length"
            raise NompError("bad-step", f"loop `{loop}` has no sums that can wait", each.span, advice)
        splitter = _Splitter(nest, _totals(nest, each))
        first, second = splitter.split(each, (), ())
        later = nest.fallback(second)
        nest.scratch |= {var.name for var in splitter.arrays}
        nest.body = nest.canonical((*map(ir.Declare, splitter.arrays), *nest.replaced(each, (first, *later))))
    nest.prove()
    if any(flags(each) and not accumulations(each) for each in nest.loops(loop)):
        reduce_step(nest, loop)
    nest.require_parallel(loop)


def term_count(nest: Nest, loop: ir.Loop) -> Formula | None:
    """How many updates would wait, if any can."""
    totals = _totals(nest, loop) if loop in nest.body else set()
    counts = list(_counts(loop, totals)) if totals else [None]
    return None if None in counts else formula.total(filter(None, counts))


def fits(count: Formula) -> Formula:
    return formula.at_most(count, _MOST_TERMS)


def _counts(loop: ir.Loop, totals: set[ir.Var]) -> Iterator[Formula | None]:
    trips = cost.trips(loop)
    if trips is None or walk.escapes(loop.body) or linear.launch_value(loop.start) is None:
        yield None
        return
    for stmt in (each for each in loop.body if walk.written([each]) & totals):
        if isinstance(stmt, ir.Loop):
            yield from (None if count is None else trips * count for count in _counts(stmt, totals))
        else:
            loops = (each for each in walk.statements([stmt]) if isinstance(each, ir.Loop | ir.While))
            yield None if walk.written(loops) & totals else trips


def _totals(nest: Nest, loop: ir.Loop) -> set[ir.Var]:
    """The variables that the loop does nothing with but update."""
    varying = walk.declared([loop]) | walk.written(loop.body)
    found: set[ir.Var] = set()
    terms: list[ir.Expr] = []

    def without_updates(block: ir.Block) -> ir.Block:
        kept = []
        for stmt in block:
            target = _updated(stmt)
            if target and not walk.variables(*walk.operands(target)) & varying:
                found.add(target.var)
                terms.extend(_terms(stmt, target))
            else:
                kept.append(walk.with_blocks(stmt, without_updates))
        return tuple(kept)

    rest = without_updates(loop.body)
    others = walk.mentioned(rest) | walk.variables(*terms, loop.start, loop.stop) | walk.declared([loop])
    return {var for var in found - others if not nest.may_overlap(var)}


def _updated(stmt: ir.Stmt) -> ir.Ref | None:
    """The target of `t = f(t, terms)` or of `if (g(t, terms)) t = term`, if no term can be skipped."""
    is_choice = isinstance(stmt, ir.If) and len(stmt.then) == 1 and not stmt.otherwise
    store = stmt.then[0] if isinstance(stmt, ir.If) and is_choice else stmt
    if not isinstance(store, ir.Assign) or not isinstance(store.target.type, ir.Scalar):
        return None
    target, root = store.target, walk.evaluated(stmt)[0] if is_choice else store.value
    spine = [each for each in walk.subexpressions(root) if target.var in walk.variables(each)]
    is_safe = not is_choice or store.value in walk.subexpressions(root) or _is_variable(store.value)
    is_strict = all(
        each == target or isinstance(each, ir.Unary | ir.Cast | ir.Call) or _is_arithmetic(each)
        for each in spine
    )
    if not (spine and is_safe and is_strict) or (is_choice and _has_choice(root)):
        return None
    return target if all(isinstance(each.type, ir.Scalar) for each in _terms(stmt, target)) else None


def _is_variable(expr: ir.Expr) -> bool:
    return isinstance(expr, ir.Const) or (isinstance(expr, ir.Ref) and expr == ir.Ref(expr.var))


def _is_arithmetic(expr: ir.Expr) -> bool:
    return isinstance(expr, ir.Binary) and expr.op not in ("&&", "||")


def _has_choice(root: ir.Expr) -> bool:
    parts = walk.subexpressions(root)
    return any(isinstance(each, ir.Select) or getattr(each, "op", "") in ("&&", "||") for each in parts)


def _terms(stmt: ir.Stmt, target: ir.Ref) -> list[ir.Expr]:
    """The largest parts that do not read the target."""

    def parts(expr: ir.Expr) -> Iterator[ir.Expr]:
        if target.var not in walk.variables(expr):
            yield from () if isinstance(expr, ir.Const) else [expr]
        elif expr != target:
            yield from (part for each in walk.operands(expr) for part in parts(each))

    roots = (
        each.value if isinstance(each, ir.Assign) else walk.evaluated(each)[0]
        for each in walk.statements([stmt])
    )
    return list(dict.fromkeys(part for root in roots for part in parts(root)))


@dataclass(slots=True)
class _Splitter:
    nest: Nest
    totals: set[ir.Var]
    arrays: list[ir.Var] = field(default_factory=list)

    def split(
        self, loop: ir.Loop, shape: tuple[ir.Expr, ...], index: tuple[ir.Expr, ...]
    ) -> tuple[ir.Loop, ir.Loop]:
        """The loop that stores the terms, and the one that uses them."""
        shape += (linear.computed(formula.maximum(cost.trips(loop) or 0, 1)),)
        index += (linear.simplify(build.binary("-", ir.Ref(loop.counter), loop.start)),)
        cleared: list[ir.Stmt] = []
        later: list[ir.Stmt] = []

        def element(hint: str, kind: ir.Type) -> ir.Ref:
            assert isinstance(kind, ir.Scalar)
            self.arrays.append(self.nest.names.var(hint, ir.Array(kind, shape)))
            return ir.Ref(self.arrays[-1], index)

        def visit(stmt: ir.Stmt, is_certain: bool) -> ir.Block:
            if not walk.written([stmt]) & self.totals:
                return (stmt,)
            if isinstance(stmt, ir.Loop):
                first, second = self.split(stmt, shape, index)
                later.append(second)
                return (first,)
            if not (target := _updated(stmt)):
                return (
                    walk.with_blocks(
                        stmt, lambda block: tuple(s for each in block for s in visit(each, False))
                    ),
                )
            homes = {term: element(f"{target.var}_term", term.type) for term in _terms(stmt, target)}
            stores = tuple(ir.Assign(home, term, stmt.span) for term, home in homes.items())
            update = _with_homes(stmt, target, homes)
            if is_certain:
                later.append(update)
                return stores
            has_term = element(f"{target.var}_has_term", ir.INT)
            cleared.append(ir.Assign(has_term, ir.Const(ir.INT, 0)))
            later.append(ir.If(build.binary("!=", has_term, ir.Const(ir.INT, 0)), (update,)))
            return *stores, ir.Assign(has_term, ir.Const(ir.INT, 1))

        body = tuple(each for stmt in loop.body for each in visit(stmt, True))
        return replace(loop, body=(*cleared, *body)), replace(loop, body=tuple(later))


def _with_homes(stmt: ir.Stmt, target: ir.Ref, homes: dict[ir.Expr, ir.Ref]) -> ir.Stmt:
    def moved(expr: ir.Expr) -> ir.Expr:
        return expr if expr == target else homes.get(expr) or walk.with_operands(expr, moved)

    if isinstance(stmt, ir.If):
        then = tuple(_with_homes(each, target, homes) for each in stmt.then)
        return ir.If(moved(walk.evaluated(stmt)[0]), then, (), stmt.span)
    assert isinstance(stmt, ir.Assign)
    return replace(stmt, value=moved(stmt.value))
