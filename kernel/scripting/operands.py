"""Turn loopy's expressions and instructions back into IR."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import reduce
from typing import Any

import loopy as lp
import numpy as np
import pymbolic.primitives as p
from loopy.symbolic import get_dependencies
from pymbolic import evaluate

from nomp.kernels import ir, walk
from nomp.kernels.formula import Input
from nomp.kernels.scripting.linearising import Instruction, origin_of
from nomp.kernels.scripting.lowering import Lowering
from nomp.kernels.scripting.statements import Origin, Rejected

_CHAINS = {p.Sum: "+", p.Product: "*", p.Min: "min", p.Max: "max"}


def index(value: int) -> ir.Expr:
    return ir.Const(ir.INDEX, value)


def converted(expr: ir.Expr, type: ir.Type) -> ir.Expr:
    if expr.type == type or not isinstance(type, ir.Scalar):
        return expr
    if type.is_index and isinstance(expr, ir.Const) and isinstance(expr.value, int):
        return index(expr.value)
    return ir.Cast(type, expr)


def combined(op: str, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """Arithmetic that loopy wrote: on INDEX, unless an operand is floating."""
    floating = [each.type for each in (a, b) if isinstance(each.type, ir.Scalar) and not each.type.is_integer]
    type = max(floating, key=lambda each: each.size, default=ir.INDEX)
    a, b = converted(a, type), converted(b, type)
    neutral = {"+": index(0), "*": index(1)}.get(op)
    if neutral in (a, b):
        return a if b == neutral else b
    if neutral and type.is_index and isinstance(a, ir.Const) and isinstance(b, ir.Const):
        return index(int(a.value) + int(b.value) if op == "+" else int(a.value) * int(b.value))
    return ir.Binary(ir.INT if op in ("<", "<=", ">", ">=", "==", "!=") else type, op, a, b)


def floor_divided(a: ir.Expr, b: ir.Expr) -> ir.Expr:
    """`b` is positive."""
    below = combined("/", combined("+", combined("-", a, b), index(1)), b)
    return ir.Select(ir.INDEX, combined("<", a, index(0)), below, combined("/", a, b))


def joined(op: str, conditions: Iterable[ir.Expr]) -> ir.Expr:
    return reduce(lambda a, b: ir.Binary(ir.INT, op, a, b), conditions)


def flat_offset(ref: ir.Ref) -> ir.Expr:
    offset = ref.indices[0]
    for subscript, extent in zip(ref.indices[1:], walk.extents(ref.var)[1:], strict=False):
        offset = combined("+", combined("*", offset, extent), subscript)
    return offset


class Operands:
    """`counters` holds the value of each iname whose loop is open."""

    def __init__(self, unit: lp.TranslationUnit, lowering: Lowering, fix: Callable[[ir.Expr], int]) -> None:
        self.unit = unit
        self.lowering = lowering
        self.fix = fix
        self.counters: dict[str, ir.Expr] = {}
        self.variables = dict(lowering.variables)
        before = lowering.unit.default_entrypoint.temporary_variables
        for name, temporary in unit.default_entrypoint.temporary_variables.items():
            if (
                temporary.initializer is not None
                or temporary.base_storage
                or temporary.dtype not in lowering.types
            ):
                raise Rejected(f"temporary `{name}` has an initialiser, shared storage or a type of its own")
            if name not in before or before[name].shape != temporary.shape:
                element = lowering.types[temporary.dtype]
                extents = temporary.shape if isinstance(temporary.shape, tuple) else ()
                shape = tuple(ir.Const(ir.LONG, max(self._constant(each), 1)) for each in extents)
                self.variables[name] = lowering.fresh(name, ir.Array(element, shape) if shape else element)

    def _constant(self, expr: Any) -> int:
        values = {name: self.fix(self.expr(p.Variable(name))) for name in get_dependencies(expr)}
        return int(evaluate(expr, values))

    def expr(self, expr: Any) -> ir.Expr:
        match expr:
            case int() | np.integer():
                return index(int(expr))
            case float() | np.floating():
                return ir.Const(ir.DOUBLE, float(expr))
            case p.Variable(name=name) if name in self.counters:
                return self.counters[name]
            case p.Variable(name=name) if name in self.lowering.invariants:
                return self.lowering.invariants[name]
            case p.Variable(name=name) if name in self.variables:
                return ir.Ref(self.variables[name])
            case p.Subscript(aggregate=p.Variable(name=name)) if name in self.variables:
                indices = (converted(self.expr(each), ir.INDEX) for each in expr.index_tuple)
                return ir.Ref(self.variables[name], tuple(indices))
            case p.Sum() | p.Product() | p.Min() | p.Max():
                return reduce(lambda a, b: combined(_CHAINS[type(expr)], a, b), map(self.expr, expr.children))
            case p.FloorDiv() | p.Remainder():
                a, b = self.expr(expr.numerator), self.expr(expr.denominator)
                quotient = floor_divided(a, b)
                return (
                    quotient if isinstance(expr, p.FloorDiv) else combined("-", a, combined("*", quotient, b))
                )
            case p.Comparison():
                return combined(expr.operator, self.expr(expr.left), self.expr(expr.right))
            case p.LogicalAnd() | p.LogicalOr():
                return joined("&&" if isinstance(expr, p.LogicalAnd) else "||", map(self.expr, expr.children))
            case p.LogicalNot():
                return ir.Unary(ir.INT, "!", self.expr(expr.child))
            case p.Call() if (origin := origin_of(expr, self.unit, self.lowering)) and len(
                origin.outputs
            ) == 1:
                # `assignment_to_subst` leaves an assignment's right side inside another expression.
                match self._instantiate(origin, expr, {}):
                    case (ir.Assign(ir.Ref(_, (), ()), value),):
                        return value
        raise Rejected(f"`{expr}` is not an expression that nomp can turn into C")

    def statements(self, instruction: Instruction) -> ir.Block:
        node, origin = instruction.node, instruction.origin
        if getattr(node, "atomicity", ()):
            raise Rejected("a script cannot make an instruction atomic; use `#pragma nomp atomic`")
        if origin:
            assigned = dict(zip(origin.outputs, map(self.expr, node.assignees), strict=True))
            return self._instantiate(origin, node.expression, assigned)
        if not isinstance(node, lp.Assignment) or not isinstance(target := self.expr(node.assignee), ir.Ref):
            raise Rejected(f"instruction `{node.id}` is not an assignment")
        span = self.lowering.kernel.span
        copy = ir.Assign(target, converted(self.expr(node.expression), target.type), span)
        # A footprint is a box, so it can cover elements that the program's own guards avoid.
        tests = [test for ref in walk.refs(target, copy.value) for test in self._in_bounds(ref)]
        return (ir.If(joined("&&", tests), (copy,), span=span),) if tests else (copy,)

    def _in_bounds(self, ref: ir.Ref) -> list[ir.Expr]:
        if not ref.indices or ref.var not in self.lowering.names:
            return []
        if any(
            each.var == ref.var and each.residence in ("mapped", "result")
            for each in self.lowering.kernel.params
        ):
            start = ir.Computed(ir.INDEX, Input("mapping_start", ref.var.name))
            end = ir.Computed(ir.INDEX, Input("mapping_end", ref.var.name))
            size = index(ref.var.element.size)
            byte = combined("*", flat_offset(ref), size)
            return [combined("<=", start, byte), combined("<=", combined("+", byte, size), end)]
        pairs = zip(ref.indices, walk.extents(ref.var), strict=True)
        return [
            test for at, extent in pairs for test in (combined(">=", at, index(0)), combined("<", at, extent))
        ]

    def _instantiate(self, origin: Origin, call: Any, assigned: dict[ir.Var, ir.Expr]) -> ir.Block:
        values = dict(zip(origin.inputs, map(self.expr, call.parameters[len(origin.loops) :]), strict=True))
        for var, value in assigned.items():
            if values.setdefault(var, value) != value:
                raise Rejected(f"a `while` loop changes `{var}`, so it cannot read a copy of it")

        original = self.lowering.names

        def bound(expr: ir.Expr) -> ir.Expr:
            if not isinstance(expr, ir.Ref) or expr.var not in values:
                return expr
            value = values[expr.var]
            if isinstance(expr.var.type, ir.Array) or expr.view:
                if (
                    not isinstance(value, ir.Ref)
                    or value.var.type != expr.var.type
                    or value.var not in original
                ):
                    raise Rejected(f"`{expr.var}` has subscripts that are not affine, so it cannot be moved")
                return replace(expr, var=value.var)
            if isinstance(value, ir.Ref) and value.var.element == expr.var.type:
                return replace(expr, var=value.var, indices=value.indices)
            return converted(value, expr.type)

        def exchanged(stmt: ir.Stmt) -> list[ir.Stmt]:
            if not isinstance(stmt, ir.Exchange) or stmt.old not in values:
                return [stmt]
            old = values[stmt.old]
            if not isinstance(old, ir.Ref) or old.indices:
                raise Rejected(f"`{stmt.old}` receives an atomic's old value, so it cannot become an array")
            return [replace(stmt, old=old.var)]

        return walk.transform(walk.rewrite_block(origin.template, bound), exchanged)
