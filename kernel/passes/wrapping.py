"""Signed arithmetic that wraps, as under `-fwrapv`.

    a + b   =>   (int)((unsigned)a + (unsigned)b)

Proofs already allow for unsigned wraparound, and no device compiler then needs a flag.
"""

from __future__ import annotations

from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, walk

_OVERFLOWING = ("+", "-", "*")


def with_wrapping(body: ir.Block) -> ir.Block:
    return walk.rewrite_block(body, wrapped)


def wrapped(expr: ir.Expr) -> ir.Expr:
    """With its outermost operation made to wrap, if that could overflow."""
    if not isinstance(expr, ir.Binary | ir.Unary) or expr.op not in _OVERFLOWING:
        return expr
    if expr.type.kind != "signed" or expr.type.is_index:
        return expr
    word = ir.Scalar("unsigned", expr.type.size)
    operands = [ir.Cast(word, operand) for operand in walk.operands(expr)]
    left = operands[0] if isinstance(expr, ir.Binary) else ir.Const(word, 0)
    return ir.Cast(expr.type, ir.Binary(word, expr.op, left, operands[-1]))


def unwrapped(expr: ir.Expr) -> ir.Expr:
    """The signed operation that a wrapping one stands for, or else the expression itself."""
    match expr:
        case ir.Cast(ir.Scalar("signed", size, False) as type_, ir.Binary(word, op, left, right), False):
            a, b = _signed(left, type_), _signed(right, type_)
            if a and b and op in _OVERFLOWING and word == ir.Scalar("unsigned", size):
                return ir.Binary(type_, op, a, b)
    return expr


def _signed(operand: ir.Expr, type_: ir.Scalar) -> ir.Expr | None:
    """What was cast to unsigned. The cast of a constant has been folded."""
    if isinstance(operand, ir.Const):
        return arithmetic.cast(type_, operand)
    return operand.operand if isinstance(operand, ir.Cast) and operand.operand.type == type_ else None
