"""Build IR expressions of any type, folding constants exactly as C computes them.

The front end builds every kernel with these, so a change to what they fold changes the keys of tuning
files. `build` has shorthands for indices, and `fold` simplifies a tree that is already built.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import reduce
from itertools import islice
from typing import Any, Literal

from nomp.kernels import ir
from nomp.kernels.ir import reals, walk

ZERO, ONE = ir.Const(ir.LONG, 0), ir.Const(ir.LONG, 1)
FALSE, TRUE = ir.Const(ir.INT, 0), ir.Const(ir.INT, 1)
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_FOLDS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "min": min,
    "max": max,
}


def long(value: int) -> ir.Const:
    return make_constant(ir.LONG, value)


def scalar(expr: ir.Expr) -> ir.Scalar:
    assert isinstance(expr.type, ir.Scalar)
    return expr.type


def number(expr: ir.Expr) -> int | float | None:
    return expr.value if isinstance(expr, ir.Const) and not isinstance(expr.value, str) else None


def make_constant(kind: ir.Scalar, value: int | float | Fraction) -> ir.Const:
    """Wrap or round a value into a type."""
    if kind.kind == "bool":
        return ir.Const(kind, int(value != 0))
    if kind.is_integer:
        low, high = kind.limits
        return ir.Const(kind, (int(value) - low) % (high - low + 1) + low)
    if kind in (ir.FLOAT, ir.DOUBLE):
        return ir.Const(kind, reals.rounded(value, kind))
    if not math.isfinite(value):
        return ir.Const(kind, f"({'0.0L' if math.isnan(value) else f'{math.copysign(1, value)}L'} / 0.0L)")
    return ir.Const(kind, f"{value}.0L" if isinstance(value, int) else f"{float(value).hex()}L")


def includes(wide: ir.Scalar, narrow: ir.Scalar) -> bool:
    """Whether every value of `narrow` is a value of `wide`."""
    if wide.is_integer:
        return narrow.is_integer and wide.limits[0] <= narrow.limits[0] and narrow.limits[1] <= wide.limits[1]
    if narrow.is_integer:
        return wide.kind == "float" and narrow.size < wide.size
    return wide.kind == narrow.kind and narrow.size <= wide.size


def unwidened(expr: ir.Expr) -> ir.Expr:
    """The expression without conversions that keep its value."""
    while isinstance(expr, ir.Cast) and includes(expr.type, scalar(expr.operand)):
        expr = expr.operand
    return expr


def cast(kind: ir.Scalar, expr: ir.Expr, exact: bool = False) -> ir.Expr:
    if expr.type == kind:
        return expr
    value = number(expr)
    if value is not None and (math.isfinite(value) or not kind.is_integer or kind == ir.BOOL):
        return make_constant(kind, value) if kind.kind != "complex" else ir.Cast(kind, expr)
    inner = unwidened(expr)
    if inner is not expr and (inner.type == kind or (kind.is_integer and scalar(expr).is_integer)):
        return cast(kind, inner, exact)
    return ir.Cast(kind, expr, exact)


def index(value: ir.Expr | int) -> ir.Expr:
    return make_constant(ir.INDEX, value) if isinstance(value, int) else cast(ir.INDEX, value)


def is_truth(expr: ir.Expr) -> bool:
    """Whether it is an INT that is always 0 or 1."""
    if isinstance(expr, ir.Binary):
        return expr.op in COMPARISONS or expr.op in ("&&", "||")
    return expr.op == "!" if isinstance(expr, ir.Unary) else expr in (TRUE, FALSE)


def truth(expr: ir.Expr) -> ir.Expr:
    inner = unwidened(expr)
    if isinstance(inner, ir.Cast) and inner.type == ir.BOOL:
        return truth(inner.operand)
    if is_truth(inner):
        return inner
    if scalar(expr).is_integer and scalar(expr).size < 4:
        expr = cast(ir.INT, expr)
    return binary("!=", expr, cast(scalar(expr), FALSE))


def negated(condition: ir.Expr) -> ir.Expr:
    """The opposite of a truth value."""
    match condition:
        case ir.Const(_, value):
            return FALSE if value else TRUE
        case ir.Unary(_, "!", operand):
            return operand
        case ir.Binary(_, op, left, right) if op in ("==", "!=") or (
            op in _OPPOSITE and scalar(left).is_integer
        ):
            return ir.Binary(ir.INT, _OPPOSITE[op], left, right)
    return ir.Unary(ir.INT, "!", condition)


def unary(op: Literal["-", "~"], operand: ir.Expr) -> ir.Expr:
    value = number(operand)
    if value is None:
        return ir.Unary(scalar(operand), op, operand)
    return make_constant(scalar(operand), -value if op == "-" else ~int(value))


def binary(op: str, left: ir.Expr, right: ir.Expr) -> ir.Expr:
    """The operands are already converted, and those of `&&` and `||` are truth values."""
    a, b = number(left), number(right)
    if op in ("&&", "||"):
        if a is not None:
            return right if bool(a) == (op == "&&") else left
        return left if b == (op == "&&") else ir.Binary(ir.INT, op, left, right)
    if op in COMPARISONS:
        if a is None or b is None:
            return ir.Binary(ir.INT, op, left, right)
        return TRUE if COMPARISONS[op](a, b) else FALSE
    kind = scalar(left)
    if a is not None and b is not None and (folded := _fold(op, a, b, kind)) is not None:
        return make_constant(kind, folded)
    if kind.is_integer:
        if (op, b) in (("+", 0), ("-", 0), ("*", 1), ("/", 1), ("<<", 0), (">>", 0), ("|", 0)):
            return left
        if (op, a) in (("+", 0), ("*", 1), ("|", 0)):
            return right
    return ir.Binary(kind, op, left, right)


def _fold(op: str, a: int | float, b: int | float, kind: ir.Scalar) -> int | float | None:
    if op in ("/", "%"):
        if not b or not kind.is_integer:
            return a / b if b else None
        quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
        return quotient if op == "/" else a - quotient * b
    if op in ("<<", ">>") and not 0 <= b < 8 * kind.size:
        return None
    result: int | float = _FOLDS[op](a, b)
    return result


def select(condition: ir.Expr, then: ir.Expr, otherwise: ir.Expr) -> ir.Expr:
    if isinstance(condition, ir.Const):
        return then if condition.value else otherwise
    return ir.Select(then.type, condition, then, otherwise)


def plus(left: ir.Expr, right: ir.Expr) -> ir.Expr:
    """Offsets add in LONG."""
    return binary("+", cast(ir.LONG, left), cast(ir.LONG, right))


def times(left: ir.Expr, right: ir.Expr) -> ir.Expr:
    if 0 in (number(left), number(right)):
        return ZERO
    return binary("*", cast(ir.LONG, left), cast(ir.LONG, right))


def refolded(expr: ir.Expr) -> ir.Expr:
    """Fold a node again, after its operands have been replaced."""
    match expr:
        case ir.Binary(_, op, left, right):
            return binary(op, left, right)
        case ir.Cast(kind, operand, exact):
            return cast(kind, operand, exact)
        case ir.Select(_, condition, then, otherwise):
            return select(condition, then, otherwise)
        case ir.Unary(_, op, operand):
            return negated(operand) if op == "!" else unary(op, operand)
    return expr


def substituted(expr: ir.Expr, values: dict[ir.Var, ir.Expr]) -> ir.Expr:
    return walk.rewrite(expr, replacer(values))


def local_constants(
    stmts: Iterable[ir.Stmt],
    is_constant: Callable[[ir.Var, ir.Expr], bool],
    earlier: dict[ir.Var, ir.Expr] | None = None,
) -> dict[ir.Var, ir.Expr]:
    """The values of the declared scalars that pass the test, each with those before it substituted."""
    values = dict(earlier or {})
    for stmt in stmts:
        if isinstance(stmt, ir.Declare) and not isinstance(stmt.value, tuple | None):
            value = substituted(stmt.value, values)
            if is_constant(stmt.var, value):
                values[stmt.var] = value
    return values


def replacer(values: dict[ir.Var, ir.Expr]) -> Callable[[ir.Expr], ir.Expr]:
    return lambda expr: values.get(expr.var, expr) if isinstance(expr, ir.Ref) else refolded(expr)


def conjuncts(condition: ir.Expr) -> list[ir.Expr]:
    if isinstance(condition, ir.Binary) and condition.op == "&&":
        return conjuncts(condition.left) + conjuncts(condition.right)
    return [condition]


def conjunction(conditions: Iterable[ir.Expr]) -> ir.Expr:
    start: ir.Expr = TRUE
    return reduce(lambda a, b: binary("&&", a, b), conditions, start)


def is_larger(expr: ir.Expr, nodes: int) -> bool:
    return next(islice(walk.subexpressions(expr), nodes, None), None) is not None


def loads_array(expr: ir.Expr) -> bool:
    return any(ref.indices for ref in walk.refs(expr))
