"""How many elements a variable has."""

from __future__ import annotations

import math

from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import build, formula, walk
from nomp.kernels.ir.formula import Formula

_BIG_TABLE = 16


def length(var: ir.Var | ir.Field) -> int:
    """Of a variable of constant shape. Any other has 0."""
    shape = var.type.shape if isinstance(var.type, ir.Array) else ()
    return math.prod(build.constant(extent) or 0 for extent in shape)


def capacity(var: ir.Var) -> Formula | None:
    """How many elements the variable has, if a launch knows."""
    extents = [linear.launch_value(extent) for extent in walk.extents(var)]
    return None if None in extents else formula.product([1, *(each or 0 for each in extents)])


def is_table(stmt: ir.Declare, written: set[ir.Var]) -> bool:
    """Whether the variable is a constant array that is printed once, outside the function."""
    if not isinstance(stmt.value, tuple) or len(stmt.value) <= _BIG_TABLE or stmt.var in written:
        return False
    return all(isinstance(each.value, str) or math.isfinite(each.value) for each in stmt.value)


def is_fixed(var: ir.Var) -> bool:
    return all(build.constant(extent) is not None for extent in walk.extents(var))


def element_size(var: ir.Var) -> int:
    """At least 1, since GNU C has empty structs."""
    return max(var.element.size, 1)
