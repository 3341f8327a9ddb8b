"""Which expressions may be evaluated early, or where the program would not have evaluated them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, build, walk


def is_harmless(*exprs: ir.Expr) -> bool:
    """Whether they load no array element, and have nothing that may trap."""
    return not any(
        (isinstance(part, ir.Ref) and part.indices) or may_trap(part) for part in walk.subexpressions(*exprs)
    )


def may_trap(expr: ir.Expr) -> bool:
    """Whether its own operation may: an integer division, unless the divisor is plainly positive."""
    if not (isinstance(expr, ir.Binary) and expr.op in ("/", "%") and expr.type.is_integer):
        return False
    divisor = expr.right
    least = divisor.right if isinstance(divisor, ir.Binary) and divisor.op == "max" else divisor
    return (build.constant(least) or 0) <= 0


def sure_operands(expr: ir.Expr) -> tuple[ir.Expr, ...]:
    """Those that it evaluates whatever their values."""
    is_choice = isinstance(expr, ir.Select) or (isinstance(expr, ir.Binary) and expr.op in ("&&", "||"))
    return walk.operands(expr)[: 1 if is_choice else None]


def sure_references(expr: ir.Expr) -> Iterator[ir.Ref]:
    if isinstance(expr, ir.Ref):
        yield expr
    for operand in sure_operands(expr):
        yield from sure_references(operand)


def with_safe_divisors(expr: ir.Expr) -> ir.Expr:
    """Divide by 1 in place of 0. A subscript that loads nothing is left for the launch to bound."""
    if isinstance(expr, ir.Ref) and not any(ref.indices for ref in walk.refs(*expr.indices)):
        return expr
    return with_safe_divisor(walk.with_operands(expr, with_safe_divisors))


def with_safe_divisor(expr: ir.Expr) -> ir.Expr:
    if not (isinstance(expr, ir.Binary) and may_trap(expr)):
        return expr
    one = arithmetic.make_constant(arithmetic.scalar(expr.right), 1)
    return replace(expr, right=arithmetic.select(arithmetic.truth(expr.right), expr.right, one))
