"""Report an integer division that would trap, as a stray subscript is reported.

A C program dies of it as it would with `cc`, but a kernel must not take a Python interpreter along.
"""

from __future__ import annotations

from nomp.annotations.nest import Nest
from nomp.codegen import plan
from nomp.codegen.lower.bounds import STRAY, WITHIN
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import arithmetic, formula, walk
from nomp.kernels.ir.arithmetic import binary, make_constant
from nomp.kernels.ir.formula import Formula, Input
from nomp.kernels.ir.speculation import may_trap


def with_checked_divisors(nest: Nest, body: ir.Block) -> ir.Block:
    """The divisions that a schedule adds do not cause any tests."""
    if not (nest.launch.reports_divisions and nest.features.traps_on_division):
        return body
    params, source = nest.as_proved
    steady = {each.var for each in params if each.residence == "value"} - walk.written(source)
    known: dict[ir.Var, Formula] = {
        var: Input("value", var.name)
        for var in steady
        if isinstance(var.type, ir.Scalar) and var.type.size <= 8
    }

    def is_unproved(expr: ir.Expr) -> bool:
        if not (isinstance(expr, ir.Binary) and may_trap(expr)):
            return False
        divisor = linear.launch_value(arithmetic.unwidened(expr.right), known)
        return divisor is None or not nest.launch.proves(formula.less(0, divisor))

    def checked(expr: ir.Expr) -> ir.Expr:
        return _checked(expr) if isinstance(expr, ir.Binary) and is_unproved(expr) else expr

    return walk.rewrite_block(body, checked) if any(map(is_unproved, walk.expressions(source))) else body


def _checked(division: ir.Binary) -> ir.Expr:
    kind, divisor = arithmetic.scalar(division.right), division.right
    traps = binary("==", divisor, make_constant(kind, 0))
    if kind.kind == "signed":
        is_least = binary("==", division.left, make_constant(kind, -(1 << 8 * kind.size - 1)))
        traps = binary("||", traps, binary("&&", binary("==", divisor, make_constant(kind, -1)), is_least))
    numbers = (make_constant(ir.INT, each) for each in (0, 1, 1, plan.DIVISION_FAULT))
    has_failed = ir.Call(ir.INT, WITHIN, (traps, *numbers, ir.Ref(STRAY)))
    # Formulas take it for 0 too, so the subscripts that they have bounded stay inside.
    return arithmetic.select(has_failed, make_constant(kind, 0), division)
