"""The values that `cache` copies: a whole array, or one of the operands that a loop reads from it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.linear import IndexPoly
from nomp.kernels.ir import walk
from nomp.kernels.ir.speculation import may_trap


@dataclass(frozen=True, slots=True)
class Operand:
    """Those references to `array` that have one of the `subscripts`, or else all.

    `scaled` is an expression around the only one, as `alpha * a[i][k]` is, whose value is copied instead.
    """

    array: ir.Var
    subscripts: frozenset[ir.Expr] | None = None
    scaled: ir.Expr | None = None

    def includes(self, expr: ir.Expr) -> bool:
        if not isinstance(expr, ir.Ref) or expr.var != self.array:
            return False
        return self.subscripts is None or expr.indices[0] in self.subscripts

    def read_by(self, expr: ir.Expr) -> ir.Ref | None:
        """The reference, if the expression is the operand."""
        is_whole = expr == self.scaled if self.scaled else self.includes(expr)
        return next(filter(self.includes, walk.refs(expr))) if is_whole else None

    def value_from(self, element: ir.Ref) -> ir.Expr:
        if self.scaled is None:
            return element
        return walk.rewrite(self.scaled, lambda expr: element if self.includes(expr) else expr)


def shared_operands(at: ir.Loop, along: str) -> list[Operand]:
    """What the loops named `along` read without moving, of the arrays that `at` does not write."""
    written = walk.written(at.body)
    return _read_operands(at, (ref for ref in _references(at, along, move=False) if ref.var not in written))


def moving_operands(at: ir.Loop, along: str) -> list[Operand]:
    """What the loops named `along` step through. An array that `at` writes is one operand, and comes last."""
    written, refs = walk.written(at.body), list(_references(at, along, move=True))
    changed = dict.fromkeys(ref.var for ref in refs if ref.var in written)
    return [*_read_operands(at, (ref for ref in refs if ref.var not in written)), *map(Operand, changed)]


def _references(at: ir.Loop, along: str, *, move: bool) -> Iterator[ir.Ref]:
    for loop in (each for each in walk.loops([at]) if each.name == along):
        for ref in walk.references(loop.body):
            if len(ref.indices) == 1 and (loop.counter in walk.variables(ref)) == move:
                yield ref


def _read_operands(at: ir.Loop, refs: Iterable[ir.Ref]) -> list[Operand]:
    """References that are a constant apart are one operand."""
    varying = walk.declared([at]) | walk.written(at.body)
    families: dict[tuple[ir.Var, IndexPoly], set[ir.Expr]] = defaultdict(set)
    for ref in refs:
        families[ref.var, linear.expand(ref.indices[0]).without_constant].add(ref.indices[0])
    operands = []
    for (array, _), subscripts in families.items():
        plain = Operand(array, frozenset(subscripts))
        roots = (expr for stmt in walk.statements(at.body) for expr in walk.evaluated(stmt))
        wrapped = {each for root in roots for each in _widest(root, plain, varying)}
        scaled = wrapped.pop()
        is_sole = not wrapped and not isinstance(scaled, ir.Ref)
        operands.append(Operand(array, plain.subscripts, scaled) if is_sole else plain)
    return operands


def _widest(expr: ir.Expr, operand: Operand, varying: set[ir.Var]) -> Iterator[ir.Expr]:
    """Around each read of the operand, the most arithmetic that needs nothing else but fixed scalars."""
    if operand.includes(expr) or _is_scaling(expr, operand, varying):
        yield expr
        return
    for inner in walk.operands(expr):
        yield from _widest(inner, operand, varying)


def _is_scaling(expr: ir.Expr, operand: Operand, varying: set[ir.Var]) -> bool:
    if operand.includes(expr):
        return isinstance(expr, ir.Ref) and not expr.members
    if not isinstance(expr, ir.Binary | ir.Unary) or expr.type != operand.array.element or may_trap(expr):
        return False
    if expr.type.is_integer:
        return False  # the copy covers elements that could overflow
    fixed = [
        all(not ref.indices and ref.var not in varying for ref in walk.refs(each))
        and not any(map(may_trap, walk.subexpressions(each)))
        for each in walk.operands(expr)
    ]
    moving = [each for each, is_fixed in zip(walk.operands(expr), fixed, strict=True) if not is_fixed]
    return len(moving) == 1 and _is_scaling(moving[0], operand, varying)
