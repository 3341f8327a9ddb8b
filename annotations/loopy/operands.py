"""Turn loopy's expressions and instructions back into IR."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, Protocol

import loopy as lp
import numpy as np
import pymbolic.primitives as p
from loopy.symbolic import get_dependencies
from pymbolic import evaluate

from nomp.annotations.loopy.linearising import Instruction, origin_of
from nomp.annotations.loopy.lowering import Translation
from nomp.annotations.loopy.statements import NoCForm, StandIn
from nomp.kernels import ir
from nomp.kernels.ir import walk
from nomp.kernels.ir.formula import Input
from nomp.kernels.ir.speculation import may_trap

_CHAINS = {p.Sum: "+", p.Product: "*", p.Min: "min", p.Max: "max"}


class Sizes(Protocol):
    """The integer arguments of the launch that a kernel is lifted for."""

    def fix(self, expr: ir.Expr) -> int:
        """The value at this launch. The result then serves only launches with that value."""

    def branch_on(self, condition: ir.Expr) -> bool:
        """Whether the condition is known to hold. If so, the result serves only launches where it does."""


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
    return _flat(ref.indices, walk.extents(ref.var)[1:])


def _flat(indices: Sequence[ir.Expr], row_lengths: Sequence[ir.Expr]) -> ir.Expr:
    offset = indices[0]
    for subscript, extent in zip(indices[1:], row_lengths, strict=False):
        offset = combined("+", combined("*", offset, extent), subscript)
    return offset


class Operands:
    """`counters` holds the value of each iname whose loop is open.

    `natural` are those that are never negative. `inlined` collects the statements that turn up inside other
    instructions.
    """

    def __init__(self, unit: lp.TranslationUnit, lowering: Translation, sizes: Sizes) -> None:
        self.unit = unit
        self.lowering = lowering
        self.sizes = sizes
        self.counters: dict[str, ir.Expr] = {}
        self.natural: set[str] = set()
        self.inlined: list[StandIn] = []
        self.variables = dict(lowering.variables)
        for name, temporary in unit.default_entrypoint.temporary_variables.items():
            self.add_temporary(name, temporary)

    def add_temporary(self, name: str, temporary: Any) -> None:
        lowering, before = self.lowering, self.lowering.unit.default_entrypoint.temporary_variables
        if (
            temporary.initializer is not None
            or temporary.base_storage
            or temporary.dtype not in lowering.types
        ):
            raise NoCForm(f"temporary `{name}` has an initialiser, shared storage or a type of its own")
        if name not in before or before[name].shape != temporary.shape:
            element = lowering.types[temporary.dtype]
            extents = temporary.shape if isinstance(temporary.shape, tuple) else ()
            shape = tuple(ir.Const(ir.LONG, max(self.constant(each), 1)) for each in extents)
            self.variables[name] = lowering.fresh(name, ir.Array(element, shape) if shape else element)

    def start_launch(self) -> None:
        """Called at each global barrier. A C program's variables live on."""

    def condition(self, expr: Any) -> ir.Expr:
        """An instruction's predicate."""
        return self.expr(expr)

    def constant(self, expr: Any) -> int:
        values = {name: self.sizes.fix(self.expr(p.Variable(name))) for name in get_dependencies(expr)}
        return int(evaluate(expr, values))

    def _is_natural(self, expr: Any) -> bool:
        """Whether it is never negative, so that C's division rounds as loopy's does."""
        if isinstance(expr, p.Sum | p.Product):
            return all(map(self._is_natural, expr.children))
        if isinstance(expr, p.FloorDiv | p.Remainder):
            return self._is_natural(expr.numerator) and self._is_natural(expr.denominator)
        return expr >= 0 if isinstance(expr, int) else getattr(expr, "name", None) in self.natural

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
                return self.element(name, map(self.expr, expr.index_tuple))
            case p.Sum() | p.Product() | p.Min() | p.Max():
                return reduce(lambda a, b: combined(_CHAINS[type(expr)], a, b), map(self.expr, expr.children))
            case p.FloorDiv() | p.Remainder():
                a, b = self.expr(expr.numerator), self.expr(expr.denominator)
                if self._is_natural(expr):
                    return combined("/" if isinstance(expr, p.FloorDiv) else "%", a, b)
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
                        self.inlined.append(origin)
                        return value
        raise NoCForm(f"`{expr}` is not an expression that nomp can turn into C")

    def statements(self, instruction: Instruction, inside: Collection[ir.Expr] = ()) -> ir.Block:
        """`inside` are elements that are known to lie within their arrays."""
        node, origin = instruction.node, instruction.origin
        if getattr(node, "atomicity", ()):
            raise NoCForm("a script cannot make an instruction atomic; use `#pragma nomp atomic`")
        if origin:
            assigned = dict(zip(origin.outputs, map(self.expr, node.assignees), strict=True))
            return self._instantiate(origin, node.expression, assigned)
        if not isinstance(node, lp.Assignment) or not isinstance(target := self.expr(node.assignee), ir.Ref):
            raise NoCForm(f"instruction `{node.id}` is not an assignment")
        value = converted(self.expr(node.expression), target.type)
        if any(map(may_trap, walk.subexpressions(value))):
            raise NoCForm(f"`{target.var}` would divide integers at points where the program may not")
        # A footprint is a box, so it can cover elements that the program's own guards avoid.
        refs = sorted(walk.refs(target, value), key=lambda ref: sum(bool(e.indices) for e in walk.refs(ref)))
        tests = dict.fromkeys(test for ref in refs if ref not in inside for test in self.in_bounds(ref))
        copy = ir.Assign(target, value, self.lowering.kernel.span)
        return (ir.If(joined("&&", tests), (copy,), span=copy.span),) if tests else (copy,)

    def element(self, name: str, indices: Iterable[ir.Expr]) -> ir.Ref:
        var, subscripts = self.variables[name], tuple(converted(each, ir.INDEX) for each in indices)
        if var.name in self.lowering.row_lengths:
            subscripts = (_flat(subscripts, self.lowering.row_lengths[var.name]),)
        return ir.Ref(var, subscripts)

    def in_bounds(self, ref: ir.Ref) -> list[ir.Expr]:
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

    def _instantiate(self, origin: StandIn, call: Any, assigned: dict[ir.Var, ir.Expr]) -> ir.Block:
        values = dict(zip(origin.inputs, map(self.expr, call.parameters[len(origin.loops) :]), strict=True))
        for var, value in assigned.items():
            if values.setdefault(var, value) != value:
                raise NoCForm(f"a `while` loop changes `{var}`, so it cannot read a copy of it")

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
                    raise NoCForm(f"`{expr.var}` has subscripts that are not affine, so it cannot be moved")
                return replace(expr, var=value.var)
            if isinstance(value, ir.Ref) and value.var.element == expr.var.type:
                return replace(expr, var=value.var, indices=value.indices)
            return converted(value, expr.type)

        def exchanged(stmt: ir.Stmt) -> list[ir.Stmt]:
            if not isinstance(stmt, ir.Exchange) or stmt.old not in values:
                return [stmt]
            old = values[stmt.old]
            if not isinstance(old, ir.Ref) or old.indices:
                raise NoCForm(f"`{stmt.old}` receives an atomic's old value, so it cannot become an array")
            return [replace(stmt, old=old.var)]

        return walk.transform(walk.rewrite_block(origin.template, bound), exchanged)
