"""Evaluate a domain file's expressions, once their types have been checked.

An integer stays a launch formula for as long as it can. A comparison then restricts the variant only to
launches that compare alike, where fixing the integer would compile a variant for each value.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Mapping
from typing import Protocol, assert_never

from nomp.grammar.diagnostics import Diagnostic, NompError, Span, nearest
from nomp.grammar.domain import syntax
from nomp.kernels import ir
from nomp.kernels.ir import formula
from nomp.kernels.ir.formula import Apply, Formula, Input
from nomp.kernels.launch import Device

# Loops, arrays and memory spaces are their names.
Value = Formula | float | bool | str | ir.Axis | tuple["Value", ...] | None

PLACEHOLDER = re.compile(r"\{(\w+)\}")
PLATFORMS = ("cpu", "gpu", "cuda", "opencl")
CONSTANTS: dict[str, Value] = {
    "true": True,
    "false": False,
    "none": None,
    "local": "local",
    "private": "private",
}
_ON_FORMULAS = {"+": "add", "-": "sub", "*": "mul", "/": "div", "//": "floor_div", "min": "min", "max": "max"}
_ON_FLOATS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "min": min,
    "max": max,
}


class Facts(Protocol):
    """What expressions may ask about the nest and the launch."""

    def device(self) -> Device: ...
    def has(self, name: str) -> bool: ...
    def extent(self, loop: str) -> Formula | None: ...
    def assumed_extent(self, loop: str) -> Formula | None: ...
    def trips(self, loop: str) -> Formula: ...
    def obstacle(self, loop: str) -> Diagnostic | None: ...
    def fits_mma(self, loop: str) -> bool: ...
    def is_float_product(self, loop: str) -> bool: ...
    def tuned(self, definition: str) -> bool: ...
    def element_size(self, array: str) -> int: ...
    def branch_on(self, condition: Formula) -> bool: ...
    def fix(self, value: Formula) -> int: ...


def as_formula(value: Value) -> Formula:
    assert isinstance(value, int | Input | Apply)
    return value


class Evaluator:
    def __init__(self, facts: Facts, variables: Mapping[str, Value]) -> None:
        self.facts = facts
        self.variables = variables

    def value(self, expr: syntax.Expr) -> Value:
        match expr:
            case syntax.Constant(value):
                return value
            case syntax.Name():
                return self._variable(expr)
            case syntax.Call():
                return self._call(expr)
            case syntax.Operation():
                return self._operation(expr)
            case _:
                assert_never(expr)

    def fixed(self, value: Value) -> int:
        return value if isinstance(value, int) else self.facts.fix(as_formula(value))

    def constant(self, expr: syntax.Expr) -> int:
        return self.fixed(self.value(expr))

    def present(self, expr: syntax.Expr) -> str:
        """The name of a loop or array that must be in the nest."""
        name = self.value(expr)
        if name is None:
            advice = f"pass it, or put this under `on has({syntax.show(expr)})`"
            raise NompError("domain-argument", f"`{syntax.show(expr)}` is `none` here", expr.span, advice)
        if not self.facts.has(str(name)):
            message = f"`{syntax.show(expr)}` stands for `{name}`, which an earlier step replaced"
            raise NompError("unknown-loop", message, expr.span, "use the names after that step's `->`")
        return str(name)

    def spelt_out(self, value: Value, span: Span) -> Value:
        """A value as loopy takes it: integers are fixed, and `{name}` in a string is filled in."""
        if isinstance(value, tuple):
            return tuple(self.spelt_out(item, span) for item in value)
        if isinstance(value, str):
            return PLACEHOLDER.sub(lambda found: self._text(syntax.Name(found[1], span)), value)
        return self.fixed(value) if isinstance(value, Input | Apply) else value

    def _text(self, name: syntax.Name) -> str:
        if name.text not in self.variables:
            message = f"`{name.text}` has no value here"
            raise NompError("domain-name", message, name.span, nearest(name.text, self.variables))
        value = self.variables[name.text]
        return str(self.fixed(value) if isinstance(value, Input | Apply) else value)

    def _variable(self, name: syntax.Name) -> Value:
        if name.text in self.variables:
            return self.variables[name.text]
        if name.text in CONSTANTS:
            return CONSTANTS[name.text]
        if name.text in PLATFORMS:
            return name.text in (self.facts.device().type, self.facts.device().backend)
        if name.text.startswith("device."):
            found: Value = getattr(self.facts.device(), name.text.removeprefix("device."))
            return found
        message = f"`{name.text}` has no value, because the `on` that sets it did not apply"
        raise NompError("domain-name", message, name.span, "set it in an `else` too")

    def _call(self, call: syntax.Call) -> Value:
        first, *others = (argument.value for argument in call.arguments)
        match call.name:
            case "has":
                name = self.value(first)
                return name is not None and self.facts.has(str(name))
            case "parallel":
                return self.facts.obstacle(self.present(first)) is None
            case "fits_mma":
                return self.facts.fits_mma(self.present(first))
            case "tuned":
                return self.facts.tuned(str(self.value(first)))
            case "is_float_product":
                return self.facts.is_float_product(self.present(first))
            case "element_size":
                return self.facts.element_size(self.present(first))
            case "loop" | "array":
                return self.value(first)
            case "trips":
                return self.facts.trips(self.present(first))
            case "has_extent":
                return self.facts.extent(self.present(first)) is not None
            case "extent":
                extent = self.facts.extent(loop := self.present(first))
                if extent is None and (extent := self.facts.assumed_extent(loop)) is None:
                    message = f"the extent of loop `{loop}` is not known at launch"
                    advice = f"test `has_extent({syntax.show(first)})` first, or `assume` a limit for it"
                    raise NompError("domain-argument", message, call.span, advice)
                return extent
        result = self.value(first)
        for other in others:
            result = self._arithmetic(call.name, result, self.value(other), call)
        return result

    def _operation(self, expr: syntax.Operation) -> Value:
        if expr.op == "list":
            return tuple(map(self.value, expr.operands))
        first, last = expr.operands[0], expr.operands[-1]
        match expr.op:
            case "and":
                return self.value(first) and self.value(last)
            case "or":
                return self.value(first) or self.value(last)
            case "not":
                return not self.value(first)
            case "if":
                return self.value(expr.operands[1] if self.value(first) else last)
            case "negate":
                return self._arithmetic("-", 0, self.value(first), expr)
            case "group" | "local":
                if (number := self.constant(first)) not in range(3):
                    raise NompError(
                        "domain-argument", f"there is no axis {number}", expr.span, "use 0, 1 or 2"
                    )
                return ir.Axis("group" if expr.op == "group" else "local", number)
            case "==" | "!=":
                return self._compare("equal", self.value(first), self.value(last)) == (expr.op == "==")
            case "<" | ">=":
                return self._compare("less", self.value(first), self.value(last)) == (expr.op == "<")
            case ">" | "<=":
                return self._compare("less", self.value(last), self.value(first)) == (expr.op == ">")
        return self._arithmetic(expr.op, self.value(first), self.value(last), expr)

    def _float(self, value: Value) -> float:
        return value if isinstance(value, float) else self.fixed(value)

    def _compare(self, op: str, a: Value, b: Value) -> bool:
        if isinstance(a, float) or isinstance(b, float):
            return bool(formula.OPERATIONS[op](self._float(a), self._float(b)))
        if isinstance(a, Input | Apply) or isinstance(b, Input | Apply):
            return self.facts.branch_on(formula.apply(op, as_formula(a), as_formula(b)))
        return bool(formula.OPERATIONS[op](a, b))

    def _arithmetic(self, op: str, a: Value, b: Value, expr: syntax.Expr) -> Value:
        if op in ("/", "//", "%") and b == 0:
            message = f"`{syntax.show(expr)}` divides by zero"
            raise NompError("domain-argument", message, expr.span, "`require` a divisor above zero")
        if isinstance(a, float) or isinstance(b, float):
            return float(_ON_FLOATS[op](self._float(a), self._float(b)))
        a, b = as_formula(a), as_formula(b)
        if op == "%":
            return a - formula.div(a, b) * b
        return formula.apply(_ON_FORMULAS[op], a, b)
