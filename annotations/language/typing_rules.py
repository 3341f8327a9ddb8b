"""Check a definition without running it: names, types, calls and recursion, in every branch."""

from __future__ import annotations

import dataclasses
from typing import assert_never

from nomp.annotations.language import signatures, transforms
from nomp.annotations.language.expressions import PLACEHOLDER, PLATFORMS
from nomp.annotations.language.lookup import RESERVED_STEPS, Library
from nomp.annotations.language.signatures import (
    PARAMETER_TYPES,
    STEP_NAMES,
    TRANSFORM_NAMES,
    Signature,
    Slot,
    article,
)
from nomp.grammar.diagnostics import NompError, Note, Span, nearest
from nomp.grammar.domain import syntax
from nomp.kernels.launch import Device

MAX_CALL_DEPTH = 30
_BUILT_IN = {
    **dict.fromkeys((*PLATFORMS, "true", "false"), "bool"),
    **dict.fromkeys(("local", "private"), "space"),
    "none": "none",
    **{
        f"device.{each.name}": str(each.type) if each.type in ("int", "bool") else "string"
        for each in dataclasses.fields(Device)
    },
}
# Each takes one argument, of one of these types.
_QUERIES = {
    "extent": (("loop",), "int"),
    "trips": (("loop",), "int"),
    "loop": (("string",), "loop"),
    "array": (("string",), "array"),
    "has_extent": (("loop",), "bool"),
    "parallel": (("loop",), "bool"),
    "fits_mma": (("loop",), "bool"),
    "is_float_product": (("loop",), "bool"),
    "tuned": (("string",), "bool"),
    "element_size": (("array",), "int"),
    "has": (("loop", "array"), "bool"),
}
_ANY_TRANSFORM = Note("a `python` step can call any of loopy's transforms, on the script's word")
_NUMBERS = ("int", "float")


def accepts(wanted: str, found: str) -> bool:
    return wanted == found or (wanted, found) in (("float", "int"), ("loop", "none"), ("array", "none"))


class Checker:
    def __init__(self, library: Library) -> None:
        self.library = library
        self.steps: set[str] = set()  # the built-in ones that the checked definitions call
        self._depths: dict[syntax.Definition, int] = {}

    def check(self, definition: syntax.Definition, callers: tuple[syntax.Definition, ...] = ()) -> int:
        """Raise the first fault in it or in what it calls. Returns how deep its calls go."""
        if definition not in self._depths:
            body = _Body(self, definition, (*callers, definition))
            body.check()
            self._depths[definition] = body.depth
        return self._depths[definition]


class _Body:
    def __init__(
        self, checker: Checker, definition: syntax.Definition, active: tuple[syntax.Definition, ...]
    ) -> None:
        self.checker = checker
        self.definition = definition
        self.active = active
        self.types: dict[str, str] = {}
        self.depth = 1

    def check(self) -> None:
        definition = self.definition
        if definition.kind == "recipe" and definition.name in RESERVED_STEPS:
            message = f"`{definition.name}` is the name of a built-in step"
            raise NompError("domain-clash", message, definition.span, "rename the recipe")
        for parameter in definition.parameters:
            name, type = parameter.name, parameter.type
            if type.text not in PARAMETER_TYPES:
                advice = nearest(type.text, PARAMETER_TYPES)
                raise NompError("domain-type", f"there is no type `{type.text}`", type.span, advice)
            if name.text in self.types:
                raise NompError(
                    "domain-name", f"two parameters are called `{name.text}`", name.span, "rename one"
                )
            if parameter.default:
                self._expect(parameter.default, type.text)
            self._bind(name, type.text)
        self._block(definition.body)
        for result in definition.results:
            self._expect(result, "loop")

    def _bind(self, name: syntax.Name, type: str) -> None:
        known = self.types.setdefault(name.text, "loop" if type == "none" else type)
        if not accepts(known, type):
            message = f"`{name.text}` is {article(known)}, and cannot become {article(type)}"
            raise NompError("domain-type", message, name.span, "use another name")

    def _block(self, block: syntax.Block) -> None:
        for statement in block:
            match statement:
                case syntax.Step():
                    self._step(statement)
                case syntax.Let(name, value):
                    self._bind(name, self._type(value))
                case syntax.Tune(name, values):
                    for value in values:
                        self._expect(value, "int")
                    self._bind(name, "int")
                case syntax.Require(conditions):
                    for condition in conditions:
                        self._expect(condition, "bool")
                case syntax.On(condition, then, otherwise):
                    self._expect(condition, "bool")
                    self._block(then + otherwise)
                case _:
                    assert_never(statement)

    def _signature(self, call: syntax.Call) -> Signature:
        library = self.checker.library
        callee = library.callee(self.definition, call.name, call.span)
        if callee is None and call.name in STEP_NAMES | TRANSFORM_NAMES:
            self.checker.steps.add(call.name)
            return signatures.of_step(call.name)
        if callee is None and call.name.startswith(transforms.PREFIX):
            message = f"`{call.name}` is not a loopy transform that a recipe can call"
            advice = nearest(call.name.removeprefix(transforms.PREFIX), transforms.TRANSFORMS)
            advice = advice if advice.startswith("did") else "`nomp domains --steps` lists them"
            raise NompError("unknown-step", message, call.span, advice, [_ANY_TRANSFORM])
        if callee is None:
            known = library.callable_from(self.definition)
            owner = call.name.rpartition(".")[0]
            advice = nearest(
                call.name, [*STEP_NAMES, *(name for name in known if ("." in name) == bool(owner))]
            )
            if owner and not any(name.startswith(f"{owner}.") for name in known):
                advice = f"add `use {owner}` to the file"
            raise NompError("unknown-step", f"there is no step or recipe `{call.name}`", call.span, advice)
        if callee in self.active:
            cycle = " -> ".join(each.name for each in (*self.active[self.active.index(callee) :], callee))
            message = f"`{callee.name}` calls itself: {cycle}"
            raise NompError("domain-cycle", message, call.span, "write the repeated steps out")
        if len(self.active) < MAX_CALL_DEPTH:
            self.depth = max(self.depth, 1 + self.checker.check(callee, self.active))
        if max(self.depth, len(self.active) + 1) > MAX_CALL_DEPTH:
            message = f"recipes may call each other {MAX_CALL_DEPTH} deep"
            raise NompError("domain-limit", message, call.span, "merge some of them")
        return signatures.of_definition(callee)

    def _step(self, step: syntax.Step) -> None:
        signature = self._signature(step.call)
        for slot, argument in signature.bind(step.call.arguments, step.call.span):
            self._argument(signature, slot, argument)
        if step.results and signature.yields not in (None, len(step.results)):
            message = f"`{signature.name}` yields {signature.yields} loops, not {len(step.results)}"
            raise signature.error(
                message, step.results[0].span, "give one name for each, or leave out the `->`"
            )
        for result in step.results:
            self._bind(result, "loop")

    def _argument(self, signature: Signature, slot: Slot, argument: syntax.Argument) -> None:
        found = self._type(argument.value)
        wanted = transforms.KINDS.get(slot.type, (slot.type,))
        if signature.name in TRANSFORM_NAMES:
            self._placeholders(argument.value)
        if not any(accepts(each, found) for each in wanted):
            message = f"`{signature.name}` needs {' or '.join(map(article, wanted))} for `{slot.name}`"
            message += f", and `{syntax.show(argument.value)}` is {article(found)}"
            raise signature.error(message, argument.span)

    def _placeholders(self, expr: syntax.Expr) -> None:
        if isinstance(expr, syntax.Constant) and isinstance(expr.value, str):
            for name in PLACEHOLDER.findall(expr.value):
                self._type(syntax.Name(name, expr.span))
        for operand in expr.operands if isinstance(expr, syntax.Operation) else ():
            self._placeholders(operand)

    def _expect(self, expr: syntax.Expr, *wanted: str) -> str:
        found = self._type(expr)
        if not any(accepts(each, found) for each in wanted):
            message = f"`{syntax.show(expr)}` is {article(found)}"
            raise _mismatch(message, expr.span, wanted)
        return found

    def _number(self, operands: tuple[syntax.Expr, ...]) -> str:
        return "float" if "float" in [self._expect(each, *_NUMBERS) for each in operands] else "int"

    def _type(self, expr: syntax.Expr) -> str:
        match expr:
            case syntax.Constant(value):
                return "string" if isinstance(value, str) else type(value).__name__
            case syntax.Name(text, span):
                if found := self.types.get(text) or _BUILT_IN.get(text):
                    return found
                choices = [name for name in (*self.types, *_BUILT_IN) if ("." in name) == ("." in text)]
                raise NompError("domain-name", f"`{text}` is not defined", span, nearest(text, choices))
            case syntax.Call():
                return self._call_type(expr)
            case syntax.Operation():
                return self._operation_type(expr)
            case _:
                assert_never(expr)

    def _call_type(self, call: syntax.Call) -> str:
        operands = tuple(argument.value for argument in call.arguments)
        if call.name not in (*_QUERIES, "min", "max"):
            advice = nearest(call.name, (*_QUERIES, "min", "max"))
            raise NompError("domain-name", f"there is no function `{call.name}`", call.span, advice)
        is_query = call.name in _QUERIES
        if not operands or (is_query and operands[1:]) or any(each.keyword for each in call.arguments):
            advice = "give it one, without a name" if is_query else "give it numbers, without names"
            raise NompError("domain-argument", f"wrong arguments for `{call.name}`", call.span, advice)
        if not is_query:
            return self._number(operands)
        wanted, result = _QUERIES[call.name]
        self._expect(operands[0], *wanted)
        return result

    def _operation_type(self, expr: syntax.Operation) -> str:
        if expr.op == "list":
            for operand in expr.operands:
                self._type(operand)
            return "list"
        if expr.op in ("and", "or", "not"):
            for operand in expr.operands:
                self._expect(operand, "bool")
            return "bool"
        if expr.op in ("group", "local"):
            self._expect(expr.operands[0], "int")
            return "axis"
        if expr.op in ("if", "==", "!="):
            a, b = map(self._type, expr.operands[-2:])
            if not accepts(a, b) and not accepts(b, a):
                raise _mismatch(f"`{syntax.show(expr.operands[-1])}` is {article(b)}", expr.span, (a,))
            if expr.op != "if":
                return "bool"
            self._expect(expr.operands[0], "bool")
            return a if accepts(a, b) else b
        number = self._number(expr.operands)
        return "bool" if expr.op in ("<", "<=", ">", ">=") else number


def _mismatch(message: str, span: Span, wanted: tuple[str, ...]) -> NompError:
    return NompError("domain-type", message, span, f"expected {' or '.join(map(article, wanted))}")
