"""What an `Update` does, and how partial results stand in for its target.

Each thread starts a partial result at `identity(partial(op))`, updates it with `partial(op)`, and merges it
into the target with `op`. Two kinds of update need a different operator for their partial results:

- `nan_min` and `nan_max` are `a < b ? a : b` and its like, in which a NaN lasts until the next value.
  Their partial results keep it, as if it had come last, so that a NaN is never hidden.
- `&&` and `||` turn any number into 0 or 1, but only if they run. Their partial results, `all` and `any`,
  start at 2, which merging ignores.
"""

from __future__ import annotations

import math
from dataclasses import replace

from nomp.kernels import ir
from nomp.kernels.ir import walk

_UNTOUCHED = 2
_PARTIAL = {"nan_min": "sticky_min", "nan_max": "sticky_max", "&&": "all", "||": "any"}


def partial(op: str, type_: ir.Type) -> str:
    return op if type_ == ir.BOOL else _PARTIAL.get(op, op)


def with_nan_operators(body: ir.Block) -> ir.Block:
    def spelled(stmt: ir.Stmt) -> list[ir.Stmt]:
        if isinstance(stmt, ir.Update) and stmt.takes_nan:
            return [replace(stmt, op=f"nan_{stmt.op}", takes_nan=False)]
        return [stmt]

    return walk.transform(body, spelled)


def combined(op: str, old: ir.Expr, value: ir.Expr) -> ir.Expr:
    """What an `Update` leaves in its target."""
    type_ = old.type
    assert isinstance(type_, ir.Scalar)
    beyond = "<" if op.endswith("min") else ">"

    def test(comparison: str, left: ir.Expr, right: ir.Expr) -> ir.Expr:
        return ir.Binary(ir.INT, comparison, left, right)

    match op:
        case "fmin" | "fmax":
            return ir.Call(type_, op, (old, value))
        case "min" | "max":
            return ir.Select(type_, test(beyond, value, old), value, old)
        case "nan_min" | "nan_max":
            keeps = test("|", test(beyond, old, value), test("==", value, identity(op, type_)))
            return ir.Select(type_, keeps, old, value)
        case "sticky_min" | "sticky_max":
            return ir.Select(type_, test("|", test(beyond, value, old), test("!=", value, value)), value, old)
        case "all" | "any":
            decides = test("==", value, _number(type_, op == "any"))
            return ir.Select(type_, test("|", decides, test("==", old, identity(op, type_))), value, old)
        case "&&" | "||":
            truth = ir.Cast(type_, test(op, old, value))
            if type_ == ir.BOOL or isinstance(value, ir.Const):
                return truth
            return ir.Select(type_, test("==", value, _number(type_, _UNTOUCHED)), old, truth)
    if not type_.is_integer:
        return ir.Binary(type_, op, old, value)
    # Partial sums may overflow where the sum in order does not; unsigned arithmetic makes that harmless.
    wide = ir.Scalar("unsigned", max(type_.size, 4))
    return ir.Cast(type_, ir.Binary(wide, op, ir.Cast(wide, old), ir.Cast(wide, value)))


def _number(type_: ir.Scalar, value: float) -> ir.Const:
    return ir.Const(type_, int(value) if type_.is_integer else float(value))


def identity(op: str, type_: ir.Type) -> ir.Const:
    """The value that an `Update` with `op` leaves no trace of."""
    assert isinstance(type_, ir.Scalar)
    if op in ("fmin", "fmax"):
        return ir.Const(type_, math.nan)
    low, high = type_.limits if type_.is_integer else (-math.inf, math.inf)
    if op.endswith(("min", "max")):
        return _number(type_, high if op.endswith("min") else low)
    ones = high if low == 0 else -1
    values = {"+": -0.0, "*": 1, "&&": 1, "&": ones, "all": _UNTOUCHED, "any": _UNTOUCHED}
    return _number(type_, values.get(op, 0))


def differs(value: ir.Expr, nothing: ir.Const) -> ir.Expr:
    """Whether a partial result is no longer the identity."""
    if nothing.value != nothing.value:
        return ir.Binary(ir.INT, "==", value, value)
    unequal = ir.Binary(ir.INT, "!=", value, nothing)
    if nothing.type.kind == "float" and repr(nothing.value) == "-0.0":  # adding +0 changes a -0
        return ir.Binary(ir.INT, "||", unequal, ir.Unary(ir.INT, "!", ir.Call(ir.INT, "signbit", (value,))))
    return unequal
