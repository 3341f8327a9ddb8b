"""Algebra on INDEX expressions as they stand in the tree, for steps that take subscripts apart."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, reduce

from nomp.kernels import build, formula, ir, walk
from nomp.kernels.formula import Formula, Input
from nomp.kernels.polynomial import Atom, Poly

_FORMULA_OPS = {"+": "add", "-": "sub", "*": "mul", "/": "div", "min": "min", "max": "max"}
Inputs = Mapping[ir.Var, Formula]


@cache
def atom(expr: ir.Expr) -> Atom:
    return Atom(expr=expr)


def counter(loop: ir.Loop) -> Atom:
    return atom(ir.Ref(loop.counter))


def expand(expr: ir.Expr) -> Poly:
    match expr:
        case ir.Const(_, int(value)) | ir.Computed(_, int(value)):
            return Poly.of(value)
        case ir.Binary(ir.INDEX, "+" | "-" | "*" as op, left, right):
            a, b = expand(left), expand(right)
            return a + b if op == "+" else a - b if op == "-" else a * b
        case ir.Cast(ir.INDEX, ir.Cast(_, inner, True)) if inner.type == ir.INDEX:
            return expand(inner)
    return Poly.of(atom(build.index(expr)))


def rebuild(poly: Poly) -> ir.Expr:
    total: ir.Expr | None = None
    for monomial, factor in sorted(poly.ordered(), key=lambda term: (not term[0], term[1] < 0)):
        size = factor if total is None else abs(factor)
        factors = [each.expr for each in reversed(monomial) if each.expr]
        factors += [build.index(size)] if size != 1 or not monomial else []
        term = reduce(lambda a, b: build.binary("*", a, b), factors)
        total = term if total is None else build.binary("+" if factor > 0 else "-", total, term)
    return total or build.index(0)


def simplify(expr: ir.Expr) -> ir.Expr:
    return rebuild(expand(expr))


def extent(loop: ir.Loop) -> Poly:
    return expand(loop.stop) - expand(loop.start)


def divided(numerator: Poly, divisor: int) -> ir.Expr:
    """Rounded up. It is not positive unless the numerator is."""
    if (value := launch_value(rebuild(numerator))) is not None:
        return computed(formula.ceil_div(value, divisor))
    return build.binary("/", rebuild(numerator + divisor - 1), divisor)


def computed(value: Formula) -> ir.Expr:
    return build.index(value) if isinstance(value, int) else ir.Computed(ir.INDEX, value)


def variables(poly: Poly) -> set[ir.Var]:
    return walk.variables(*(each.expr for each in poly.atoms if each.expr))


def stride(index: ir.Expr, loop: ir.Loop) -> Poly | None:
    """How far the subscript moves in one iteration, unless that varies."""
    parts = expand(index).linear_in(counter(loop))
    return parts[0] if parts and loop.counter not in variables(parts[0]) | variables(parts[1]) else None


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
        return formula.apply("equal", a, b) if op == "==" else formula.negation(formula.apply("equal", a, b))
    a, b = (b, a) if op in (">", ">=") else (a, b)
    return (
        formula.apply("less", a, b)
        if op in ("<", ">")
        else formula.at_most(a, b)
        if op in ("<=", ">=")
        else None
    )
