"""Rewrite subscripts, bounds and comparisons in terms of loop counters and launch values.

    unsigned at = row * cols + col;  image[at]   =>   image[row * cols + col], all in INDEX

Steps can then read strides off the tree, and compilers meet no unsigned wraparound that would stop them
from vectorising. Arrays from outside the nest end up with a single, flat subscript.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from nomp.kernels import build, ir, linear, walk
from nomp.kernels.normalise import tidy
from nomp.kernels.polynomial import Poly
from nomp.kernels.symbolic import COMPARISONS, Oracle, Value, is_integer
from nomp.kernels.trace import Trace


def canonical(
    params: tuple[ir.Param, ...], body: ir.Block, oracle: Oracle, aliased: Iterable[ir.Var] = ()
) -> ir.Block:
    rewritten = iter(_Rewriter(params, body, oracle, aliased).rewritten)
    return tidy(_reassemble(body, rewritten), {param.var for param in params})


def _reassemble(block: ir.Block, rewritten: Iterator[ir.Stmt]) -> ir.Block:
    return tuple(
        walk.with_blocks(next(rewritten), lambda inner: _reassemble(inner, rewritten)) for _ in block
    )


def flattened(ref: ir.Ref, extents: Iterable[ir.Expr] | None = None) -> ir.Ref:
    if len(ref.indices) < 2:
        return ref
    total = linear.expand(ref.indices[0])
    for extent, index in zip(extents or walk.extents(ref.var)[1:], ref.indices[1:], strict=True):
        total = total * linear.expand(extent) + linear.expand(index)
    return replace(ref, indices=(linear.rebuild(total),))


class _Rewriter(Trace):
    def __init__(
        self, params: tuple[ir.Param, ...], body: ir.Block, oracle: Oracle, aliased: Iterable[ir.Var]
    ) -> None:
        self.rewritten: list[ir.Stmt] = []
        self._outside = {param.var for param in params}
        super().__init__(params, body, oracle, aliased)

    def enter(self, stmt: ir.Stmt) -> None:
        if isinstance(stmt, ir.Loop):
            self.rewritten.append(walk.with_expressions(stmt, self._index))
        else:
            self.rewritten.append(walk.with_expressions(stmt, self._expression))

    def _record(self, ref: ir.Ref, stmt: ir.Stmt, *, writes: bool) -> None:
        """Accesses are of no interest here."""

    def _spelled(self, value: Value) -> ir.Expr | None:
        if not _is_spellable(value.poly):
            return None
        if self.settle(value, ir.LONG).poly != value.poly:
            return None
        spellings = {
            atom: linear.expand(atom.expr or linear.computed(atom.formula or 0)) for atom in value.poly.atoms
        }
        return linear.rebuild(value.poly.substitute(spellings))

    def _index(self, expr: ir.Expr) -> ir.Expr:
        if spelled := self._spelled(self.offset(expr)):
            return spelled
        # Signed arithmetic cannot overflow, so `i * n + column[k]` may be widened term by term.
        if isinstance(expr, ir.Binary) and expr.op in ("+", "-", "*") and expr.type.kind == "signed":
            return linear.simplify(build.binary(expr.op, self._index(expr.left), self._index(expr.right)))
        if isinstance(expr, ir.Cast) and is_integer(expr.operand.type) and expr.type.size == 8:
            return self._index(expr.operand)
        return build.index(self._expression(expr))

    def _expression(self, expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Ref):
            ref = walk.with_subscripts(expr, self._index)
            if expr.var not in self._outside:
                return ref
            return flattened(ref, [self._index(extent) for extent in walk.extents(expr.var)[1:]])
        if isinstance(expr, ir.Binary) and expr.op in COMPARISONS and is_integer(expr.left.type):
            sides = [self.exact(expr.left), self.exact(expr.right)]
            if all(_is_spellable(side.poly) for side in sides):
                left, right = map(self._spelled, sides)
                if left and right:
                    return build.binary(expr.op, left, right)
        return walk.with_operands(expr, self._expression)


def _is_spellable(poly: Poly) -> bool:
    return all(atom.formula is not None or atom.expr for atom in poly.atoms)
