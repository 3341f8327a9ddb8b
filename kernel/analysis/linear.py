"""Algebra on INDEX expressions as they stand in the tree, for steps that take subscripts apart.

    rebuild(expand((i + 1) * n + col[k] - n))   =>   n * i + col[k]

Whatever is not a sum, a product or a constant stays whole, and equal text counts as an equal value. So
the caller must know that nothing it reads changes in between. Proofs use `symbolic`, which sees to that.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property, reduce
from typing import Any

from nomp.kernels import ir
from nomp.kernels.analysis.polynomial import Polynomial
from nomp.kernels.ir import arithmetic, build, formula, walk
from nomp.kernels.ir.formula import Formula, Input

_FORMULA_OPS = {"+": "add", "-": "sub", "*": "mul", "/": "div", "min": "min", "max": "max"}
Inputs = Mapping[ir.Var, Formula]


class Subexpression:
    """An INDEX expression as an atom."""

    def __init__(self, expr: ir.Expr) -> None:
        self.expr = expr
        self._hash = hash(expr)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Subexpression) and self._hash == other._hash and self.expr == other.expr

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def rank(self) -> tuple[Any, ...]:
        return _sort_key(self.expr)


def _sort_key(expr: ir.Expr) -> tuple[Any, ...]:
    """Orders expressions by their structure: launch values, then variables by name, then the rest."""
    operands = map(_sort_key, walk.operands(expr))
    match expr:
        case ir.Computed():
            return 0, formula.sort_key(expr.formula)
        case ir.Ref(var, _, members, view):
            fields = [member for member in members if isinstance(member, str)]
            return 1, var.name, fields, repr(view), *operands
    node = (getattr(expr, name, "") for name in ("op", "function", "value", "exact"))
    return 2, type(expr).__name__, repr((expr.type, *node)), *operands


class IndexPoly(Polynomial[Subexpression]):
    __slots__ = ()


# The least and the greatest value of some atoms.
Ranges = dict[Subexpression, tuple[int, int]]


def counter(loop: ir.Loop) -> Subexpression:
    return Subexpression(ir.Ref(loop.counter))


def expand(expr: ir.Expr) -> IndexPoly:
    match expr:
        case ir.Const(_, int(value)) | ir.Computed(_, int(value)):
            return IndexPoly.of(value)
        case ir.Binary(ir.INDEX, "+" | "-" | "*" as op, left, right):
            a, b = expand(left), expand(right)
            return a + b if op == "+" else a - b if op == "-" else a * b
        case ir.Cast(ir.INDEX, ir.Cast(_, inner, True)) if inner.type == ir.INDEX:
            return expand(inner)
    return IndexPoly.of(Subexpression(build.index(expr)))


def rebuild(poly: IndexPoly) -> ir.Expr:
    """The expression, with its longest strides first: those are usually the outer loops'."""

    def place(term: tuple[tuple[Subexpression, ...], int]) -> tuple[Any, ...]:
        monomial, factor = term
        return not monomial, factor < 0, -len(monomial), -abs(factor), [each.rank for each in monomial]

    total: ir.Expr | None = None
    for monomial, factor in sorted(poly.terms.items(), key=place):
        size = factor if total is None else abs(factor)
        factors = [each.expr for each in reversed(monomial)]
        factors += [build.index(size)] if size != 1 or not monomial else []
        term = reduce(lambda a, b: build.binary("*", a, b), factors)
        total = term if total is None else build.binary("+" if factor > 0 else "-", total, term)
    return total or build.index(0)


def simplify(expr: ir.Expr) -> ir.Expr:
    return rebuild(expand(expr))


def cancelled(expr: ir.Expr) -> ir.Expr:
    """Simplified if it is arithmetic on indices. A comparison of them loses what its two sides share."""
    if not isinstance(expr, ir.Binary) or expr.left.type != ir.INDEX:
        return expr
    if expr.op not in arithmetic.COMPARISONS:
        return simplify(expr) if expr.type == ir.INDEX else expr
    gap = expand(expr.left) - expand(expr.right)
    gain = IndexPoly({term: factor for term, factor in gap.terms.items() if factor > 0})
    return build.binary(expr.op, rebuild(gain), rebuild(gain - gap))


def extent(loop: ir.Loop) -> IndexPoly:
    return expand(loop.stop) - expand(loop.start)


def divided(numerator: IndexPoly, divisor: int) -> ir.Expr:
    """Rounded up. It is not positive unless the numerator is."""
    if (value := launch_value(rebuild(numerator))) is not None:
        return computed(formula.ceil_div(value, divisor))
    return build.binary("/", rebuild(numerator + divisor - 1), divisor)


def computed(value: Formula) -> ir.Expr:
    return build.index(value) if isinstance(value, int) else ir.Computed(ir.INDEX, value)


def poly_of(value: Formula | ir.Var) -> IndexPoly:
    return expand(ir.Ref(value) if isinstance(value, ir.Var) else computed(value))


def variables(poly: IndexPoly) -> set[ir.Var]:
    return walk.variables(*(each.expr for each in poly.atoms))


def stride(index: ir.Expr, loop: ir.Loop) -> IndexPoly | None:
    """How far the subscript moves in one iteration, unless that varies."""
    parts = expand(index).linear_in(counter(loop))
    return parts[0] if parts and loop.counter not in variables(parts[0]) | variables(parts[1]) else None


def constant_ranges(block: ir.Block) -> Ranges:
    """Of the counters whose loops have constant bounds. An empty loop counts as running once."""
    ranges = {}
    for loop in walk.loops(block):
        start, stop = build.constant(loop.start), build.constant(loop.stop)
        if start is not None and stop is not None:
            ranges[counter(loop)] = start, max(stop - 1, start)
    return ranges


def extreme(poly: IndexPoly, ranges: Ranges, *, upper: bool) -> IndexPoly | None:
    """Its least or greatest value as those atoms vary, in terms of the others. None unless it is linear."""
    total = IndexPoly.of(0)
    for monomial, slope in poly.coefficients(ranges.__contains__).items():
        if len(monomial) > 1:
            return None
        if not monomial:
            total += slope
            continue
        ends = [slope * end for end in ranges[monomial[0]]]
        if slope.constant is not None:
            total += ends[(slope.constant > 0) == upper]
        else:
            total += expand(build.binary("max" if upper else "min", *map(rebuild, ends)))
    return total


def byte_offset(ref: ir.Ref) -> IndexPoly:
    """Of a reference with one subscript, from the start of its array."""
    total = expand(ref.indices[0]) * (1 if ref.view else ref.var.element.size)
    inner: ir.Type = ref.view or ref.var.element
    for member in ref.members:
        if isinstance(member, str):
            assert isinstance(inner, ir.Struct)
            field = next(each for each in inner.fields if each.name == member)
            total, inner = total + field.offset, field.type
        else:
            assert isinstance(inner, ir.Array)
            rest = inner.shape[1:]
            total += expand(member) * inner.element.size * math.prod(build.constant(e) or 0 for e in rest)
            inner = ir.Array(inner.element, rest) if rest else inner.element
    return total


def host_counter(loop: ir.Loop) -> Input:
    return Input("counter", loop.counter.name)


def launch_value(expr: ir.Expr, known: Inputs | None = None) -> Formula | None:
    """The expression as a formula, if it reads only launch values and the `known` variables."""
    match expr:
        case ir.Const(_, int(value)):
            return value
        case ir.Computed():
            return expr.formula
        case ir.Ref(var):
            return (known or {}).get(var)
        case ir.Binary(type_, op, left, right) if left.type == ir.INDEX or op in ("&&", "||"):
            a, b = launch_value(left, known), launch_value(right, known)
            if a is None or b is None:
                return None
            if type_ == ir.INDEX and op in _FORMULA_OPS:
                return formula.apply(_FORMULA_OPS[op], a, b)
            return _comparison(op, a, b)
    return None


def _comparison(op: str, a: Formula, b: Formula) -> Formula | None:
    if op in ("&&", "||"):
        neither = [formula.negation(a), formula.negation(b)]
        return formula.negation(formula.some(neither) if op == "&&" else formula.every(neither))
    if op in ("==", "!="):
        return formula.equal(a, b) if op == "==" else formula.negation(formula.equal(a, b))
    a, b = (b, a) if op in (">", ">=") else (a, b)
    return formula.less(a, b) if op in ("<", ">") else formula.at_most(a, b) if op in ("<=", ">=") else None
