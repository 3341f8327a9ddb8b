"""Rewrite subscripts, bounds and comparisons in terms of loop counters and launch values.

    unsigned at = row * cols + col;  image[at]   =>   image[row * cols + col], all in INDEX

Steps can then read strides off the tree, and compilers meet no unsigned wraparound that would stop them
from vectorising. Arrays from outside the nest end up with a single, flat subscript.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.atoms import Atom, Counter, LaunchValue, Piecewise, Poly, formula_of
from nomp.kernels.analysis.symbolic import Oracle, Value, is_integer
from nomp.kernels.analysis.trace import Trace
from nomp.kernels.ir import build, formula, walk
from nomp.kernels.ir.arithmetic import COMPARISONS
from nomp.kernels.passes.dead_code import eliminate_dead_code


def canonical(
    params: tuple[ir.Param, ...], body: ir.Block, oracle: Oracle, aliased: Iterable[ir.Var] = ()
) -> ir.Block:
    return Rewriter(params, body, oracle, aliased).result()


def flattened(ref: ir.Ref, extents: Iterable[ir.Expr] | None = None) -> ir.Ref:
    if len(ref.indices) < 2:
        return ref
    total = linear.expand(ref.indices[0])
    for extent, index in zip(extents or walk.extents(ref.var)[1:], ref.indices[1:], strict=True):
        total = total * linear.expand(extent) + linear.expand(index)
    return replace(ref, indices=(linear.rebuild(total),))


class Rewriter(Trace):
    def __init__(
        self, params: tuple[ir.Param, ...], body: ir.Block, oracle: Oracle, aliased: Iterable[ir.Var]
    ) -> None:
        self.rewritten: list[ir.Stmt] = []
        self._outside = {param.var for param in params}
        self._body = body
        super().__init__(params, body, oracle, aliased)

    def result(self) -> ir.Block:
        return eliminate_dead_code(walk.reassembled(self._body, iter(self.rewritten)), self._outside)

    def enter(self, stmt: ir.Stmt) -> None:
        if isinstance(stmt, ir.Loop):
            self.rewritten.append(walk.with_expressions(stmt, self._bound))
        else:
            self.rewritten.append(walk.with_expressions(stmt, self.expression))

    def _record(self, ref: ir.Ref, stmt: ir.Stmt, *, writes: bool) -> None:
        """Accesses are of no interest here."""

    def spelled(self, value: Value) -> ir.Expr | None:
        if not _is_spellable(value.poly):
            return None
        if self.settle(value, ir.LONG).poly != value.poly:
            return None
        return spelled(value.poly)

    def _bound(self, expr: ir.Expr) -> ir.Expr:
        """The end of a user's tile, as `i + 32 < n ? i + 32 : n`, becomes a `min`."""
        value = self.offset(expr)
        atom = next(iter(value.poly.atoms), None)
        rest = (value.poly - atom).constant if atom else None
        if isinstance(atom, Piecewise) and atom.op in ("min", "max") and rest is not None:
            left, right = (self.spelled(replace(value, poly=each + rest)) for each in atom.operands)
            if left and right:
                return build.binary(atom.op, left, right)
        return self.index(expr)

    def index(self, expr: ir.Expr) -> ir.Expr:
        if plain := self.spelled(self.offset(expr)):
            return plain
        # Signed arithmetic cannot overflow, and 64 bits wrap as addresses do, so `i * n + column[k]` may be
        # widened term by term.
        is_sum = isinstance(expr, ir.Binary) and expr.op in ("+", "-", "*")
        if is_sum and isinstance(expr, ir.Binary) and (expr.type.kind == "signed" or expr.type.size == 8):
            return linear.simplify(build.binary(expr.op, self.index(expr.left), self.index(expr.right)))
        if isinstance(expr, ir.Cast) and is_integer(expr.operand.type) and expr.type.size == 8:
            return self.index(expr.operand)
        return build.index(self.expression(expr))

    def _is_moderate(self, value: Value) -> bool:
        """Steps subtract the two sides of an INDEX comparison. A counter with loaded bounds is small."""
        test = self.moderation(value.poly)
        if test is None:
            fixed = value.poly.coefficients(lambda atom: not isinstance(atom, LaunchValue)).values()
            test = formula.every(self.moderation(factor * (1 << 20)) or 0 for factor in fixed)
        return self.oracle is not None and self.oracle(test)

    def expression(self, expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Ref):
            ref = walk.with_subscripts(expr, self.index)
            if expr.var not in self._outside:
                return ref
            return flattened(ref, [self.index(extent) for extent in walk.extents(expr.var)[1:]])
        if isinstance(expr, ir.Binary) and expr.op in COMPARISONS and is_integer(expr.left.type):
            sides = [self.exact(expr.left), self.exact(expr.right)]
            is_spellable = all(_is_spellable(side.poly) for side in sides)
            if is_spellable and (expr.left.type.size < 8 or all(map(self._is_moderate, sides))):
                left, right = map(self.spelled, sides)
                if left and right:
                    return build.binary(expr.op, left, right)
        return walk.with_operands(expr, self.expression)


def _is_spellable(poly: Poly) -> bool:
    return all(
        isinstance(atom, LaunchValue) or (isinstance(atom, Counter) and atom.var) for atom in poly.atoms
    )


def spelled(poly: Poly) -> ir.Expr:
    """A polynomial in loop counters and launch values, as an INDEX expression."""
    return linear.rebuild(poly.translate(linear.IndexPoly, _spelling))


def _spelling(atom: Atom) -> linear.IndexPoly:
    if isinstance(atom, Counter) and atom.var:
        return linear.expand(ir.Ref(atom.var))
    return linear.expand(linear.computed(formula_of(atom)))
