"""Work out `long double` constants that are at once narrowed, so that a device needs no such type.

gcc spells `DBL_MAX` as `(double)1.797...e+308L`.
"""

from __future__ import annotations

import operator
import platform
from fractions import Fraction

from nomp.kernels import ir
from nomp.kernels.ir import reals, walk

_LONG_DOUBLE = ir.Scalar("float", 16)
_DIGITS = 64 if platform.machine() == "x86_64" else 113
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def with_narrowed_constants(body: ir.Block) -> ir.Block:
    if not any(expr.type == _LONG_DOUBLE for expr in walk.expressions(body)):
        return body
    return walk.rewrite_block(body, _narrowed)


def as_double_if_exact(expr: ir.Expr) -> ir.Expr:
    """A `long double` constant that a `double` holds becomes one. Any other expression stays."""
    if expr.type != _LONG_DOUBLE:
        return expr
    if isinstance(expr, ir.Const) and reals.literal(str(expr.value).lower().removesuffix("l")) == 0:
        return ir.Const(ir.DOUBLE, 0.0)
    value = _value(expr)
    return ir.Const(ir.DOUBLE, float(value)) if value and reals.rounded(value, ir.DOUBLE) == value else expr


def _narrowed(expr: ir.Expr) -> ir.Expr:
    if not isinstance(expr, ir.Cast) or expr.type not in (ir.FLOAT, ir.DOUBLE):
        return expr
    # A fraction has no sign of zero, so zero stays as it is written.
    value = expr.operand.type == _LONG_DOUBLE and _value(expr.operand)
    return ir.Const(expr.type, reals.rounded(value, expr.type)) if value else expr


def _value(expr: ir.Expr) -> Fraction | None:
    exact = None
    match expr:
        case ir.Const(_, str(text)):
            exact = reals.literal(text.lower().removesuffix("l"))
        case ir.Unary(_, "-", operand) if value := _value(operand):
            exact = -value
        case ir.Binary(_, op, left, right) if (a := _value(left)) and (b := _value(right)):
            exact = _OPERATORS[op](a, b)
    return reals.nearest(exact, _DIGITS, -16381 - _DIGITS) if exact and abs(exact) < 2**16383 else None
