"""Compile known values into a nest, and fold the integer arithmetic and branches that they settle."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping
from dataclasses import replace

from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, build, formula, walk
from nomp.kernels.ir.formula import Formula, Input


def decode(type_: ir.Type, data: bytes) -> ir.Const | None:
    """A scalar from its bytes in host memory."""
    if isinstance(type_, ir.Scalar) and type_.is_integer:
        return arithmetic.make_constant(type_, int.from_bytes(data, "little"))
    if type_ in (ir.FLOAT, ir.DOUBLE) and isinstance(type_, ir.Scalar):
        return ir.Const(type_, struct.unpack("f" if type_ == ir.FLOAT else "d", data)[0])
    return None


def folded(expr: ir.Expr) -> ir.Expr:
    """One step, for an expression whose operands are already folded.

    Unlike `arithmetic.refolded`, it leaves floating point to the device, whose rounding mode may differ,
    and allows that an operand of `&&`, `||` or `!` is not 0 or 1.
    """
    match expr:
        case ir.Computed(type_, int(value)) | ir.Cast(type_, ir.Const(_, int(value))) if type_.is_integer:
            return arithmetic.make_constant(type_, value)
        case ir.Unary(type_, op, ir.Const(_, int(value))) if type_.is_integer:
            return arithmetic.make_constant(type_, {"-": -value, "~": ~value, "!": not value}[op])
        case ir.Select(_, ir.Const(_, int(value)), then, otherwise):
            return then if value else otherwise
        case ir.Binary(_, "&&" | "||" as op, left, right):
            for side, other in ((left, right), (right, left)):
                if (known := build.constant(side)) is not None:
                    decides = bool(known) == (op == "||")
                    return ir.Const(ir.INT, int(op == "||")) if decides else _truth(other)
        case ir.Binary(type_, op, left, right) if type_.is_integer and arithmetic.scalar(left).is_integer:
            simpler = arithmetic.binary(op, left, right)
            if simpler.type == type_:
                return simpler
    return expr


def _truth(expr: ir.Expr) -> ir.Expr:
    if arithmetic.is_truth(expr):
        return expr
    return folded(ir.Unary(ir.INT, "!", folded(ir.Unary(ir.INT, "!", expr))))


def fold_block(block: ir.Block, change: Callable[[ir.Expr], ir.Expr] = lambda expr: expr) -> ir.Block:
    def settled(stmt: ir.Stmt) -> ir.Block:
        stmt = walk.with_expressions(stmt, lambda expr: walk.rewrite(expr, lambda each: folded(change(each))))
        if isinstance(stmt, ir.If) and (known := build.constant(stmt.condition)) is not None:
            return stmt.then if known else stmt.otherwise
        return (stmt,)

    return walk.transform(block, settled)


def specialise(
    params: tuple[ir.Param, ...], body: ir.Block, values: Mapping[ir.Var, ir.Const]
) -> tuple[tuple[ir.Param, ...], ir.Block]:
    """Array shapes take the values too, as do locals that become constants."""
    constants: dict[ir.Var, ir.Expr] = dict(values)
    inputs: dict[Input, Formula] = {
        Input("value", var.name): const.value for var, const in values.items() if isinstance(const.value, int)
    }

    def substituted(expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Computed):
            return replace(expr, formula=formula.substitute(expr.formula, inputs))
        return constants.get(expr.var, expr) if isinstance(expr, ir.Ref) and not expr.view else expr

    def value(expr: ir.Expr) -> ir.Expr:
        return walk.rewrite(expr, lambda each: folded(substituted(each)))

    changed = walk.written(body)
    for stmt in walk.statements(body):
        if not isinstance(stmt, ir.Declare) or stmt.var in changed or isinstance(stmt.value, tuple | None):
            continue
        if isinstance(known := value(stmt.value), ir.Const):
            constants[stmt.var] = known
    reshaped = {
        var: replace(
            var, type=replace(var.type, shape=tuple(extent and value(extent) for extent in var.type.shape))
        )
        for var in (*(param.var for param in params), *walk.declared(body))
        if isinstance(var.type, ir.Array)
    }
    params = tuple(replace(param, var=reshaped.get(param.var, param.var)) for param in params)
    return params, fold_block(walk.rename(body, {a: b for a, b in reshaped.items() if a != b}), substituted)
