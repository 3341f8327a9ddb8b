"""Print operations on complex numbers. A device without them has a struct, and functions in `complex.j2`.

The IR converts both operands to one type, but C leaves a real operand real. So `2 * z` takes two products,
and keeps the infinities and signed zeros that a product with `2 + 0i` would lose.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from nomp.kernels import ir
from nomp.kernels.ir import arithmetic

if TYPE_CHECKING:
    from nomp.codegen.targets.printer import Printer

_OPERATIONS = {"+": "cadd", "-": "csub", "*": "cmul", "/": "cdiv"}


def expression(expr: ir.Expr, printer: Printer) -> str | None:
    """None if it is printed as any other expression is."""
    if isinstance(expr, ir.Binary) and expr.type.is_complex:
        return _arithmetic(expr, printer)
    if printer.target.has_wide_types:
        return None
    text, call = printer.expression, printer.types.supplied
    match expr:
        case ir.Const(type_) if type_.is_complex:
            return call("cmplx", type_.part, printer.types.parts(expr))
        case ir.Unary(type_, "-", operand) if type_.is_complex:
            return call("cneg", type_.part, text(operand))
        case ir.Binary(_, "==" | "!=" as op, left, right) if _is_complex(left):
            equal = call("cequal", arithmetic.scalar(left).part, f"{text(left)}, {text(right)}")
            return f"({'!' * (op == '!=')}{equal})"
        case ir.Binary(_, "&&" | "||", left, right) if _is_complex(left) or _is_complex(right):
            return text(ir.Binary(ir.INT, expr.op, arithmetic.truth(left), arithmetic.truth(right)))
        case ir.Cast(type_, operand) if type_.is_complex or _is_complex(operand):
            return _converted(type_, operand, printer)
        case ir.Call(_, name, arguments) if _is_complex(arguments[0]):
            return call(name, arithmetic.scalar(arguments[0]).part, ", ".join(map(text, arguments)))
    return None


def _is_complex(expr: ir.Expr) -> bool:
    return isinstance(expr.type, ir.Scalar) and expr.type.is_complex


def _as_real(expr: ir.Expr) -> ir.Expr | None:
    if isinstance(expr, ir.Cast) and not _is_complex(expr.operand):
        return arithmetic.cast(expr.type.part, expr.operand)
    return None


def _arithmetic(expr: ir.Binary, printer: Printer) -> str:
    text, op, left, right = printer.expression, expr.op, expr.left, expr.right
    real_right = _as_real(right)
    real_left = None if real_right or op == "/" else _as_real(left)
    if printer.target.has_wide_types:
        return f"({text(real_left or left)} {op} {text(real_right or right)})"
    if real_left:
        op, left = ("+", ir.Unary(expr.type, "-", right)) if op == "-" else (op, right)
    real = real_left or real_right
    name = _OPERATIONS[op] + "_real" * bool(real)
    return printer.types.supplied(name, expr.type.part, f"{text(left)}, {text(real or right)}")


def _converted(type_: ir.Scalar, operand: ir.Expr, printer: Printer) -> str:
    text, call, source = printer.expression, printer.types.supplied, arithmetic.scalar(operand)
    if type_ == source:
        return text(operand)
    if type_ == ir.BOOL:
        return text(ir.Cast(type_, arithmetic.truth(operand)))
    if not type_.is_complex:
        return text(arithmetic.cast(type_, ir.Call(source.part, "creal", (operand,))))
    printer.types.name(type_)
    if source.is_complex:
        return call("cconvert", type_.part, text(operand))
    return call("cmplx", type_.part, f"{text(arithmetic.cast(type_.part, operand))}, 0")
