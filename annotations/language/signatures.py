"""Match the arguments of a clause or call to the parameters of what it names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from nomp.annotations.language import transforms
from nomp.annotations.steps.catalogue import STEPS
from nomp.grammar.diagnostics import NOWHERE, NompError, Note, Span, nearest
from nomp.grammar.domain import syntax
from nomp.kernels import ir

PARAMETER_TYPES = ("loop", "array", "int", "float", "bool", "string", "axis", "space", "list")
AnyArgument = TypeVar("AnyArgument", syntax.Argument, ir.Argument)


@dataclass(frozen=True, slots=True)
class Slot:
    name: str
    type: str
    optional: bool = False
    variadic: bool = False


@dataclass(frozen=True, slots=True)
class Signature:
    """`yields` counts the loops that may be named after `->`, or is None if that depends on the nest.

    With `keywords`, any name is a parameter of that type.
    """

    name: str
    slots: tuple[Slot, ...]
    yields: int | None = 0
    span: Span = NOWHERE
    doc: str = ""
    keywords: str = ""

    def __str__(self) -> str:
        shown = (f"{slot.name}: {slot.type}" + "..." * slot.variadic for slot in self.slots)
        return f"{self.name}({', '.join(shown)})"

    def error(self, message: str, span: Span, advice: str = "") -> NompError:
        notes = [Note(f"`{self.name}` is defined here", self.span)] if self.span.line else []
        return NompError("domain-argument", message, span, advice or f"the signature is `{self}`", notes)

    def bind(self, arguments: Sequence[AnyArgument], span: Span) -> list[tuple[Slot, AnyArgument]]:
        by_name = {slot.name: slot for slot in self.slots}
        remaining = list(self.slots)
        bound: list[tuple[Slot, AnyArgument]] = []
        for argument in arguments:
            at = argument.span if argument.span.line else span
            if argument.keyword:
                if self.keywords:
                    by_name.setdefault(argument.keyword, Slot(argument.keyword, self.keywords))
                if argument.keyword not in by_name:
                    message = f"`{self.name}` has no parameter `{argument.keyword}`"
                    raise self.error(message, at, nearest(argument.keyword, by_name))
                slot = by_name[argument.keyword]
                if slot.variadic:
                    raise self.error(f"`{slot.name}` cannot be passed by name", at)
                if any(slot is other for other, _ in bound):
                    raise self.error(f"`{slot.name}` is given twice", at)
            elif bound and bound[-1][1].keyword:
                raise self.error("an argument without a name follows one with a name", at)
            elif not remaining:
                raise self.error(f"too many arguments for `{self.name}`", at)
            else:
                slot = remaining[0] if remaining[0].variadic else remaining.pop(0)
            bound.append((slot, argument))
        for slot in self.slots:
            if not slot.optional and all(slot is not other for other, _ in bound):
                raise self.error(f"`{self.name}` needs {article(slot.type)} for `{slot.name}`", span)
        return bound


def article(type: str) -> str:
    return "`none`" if type == "none" else f"{'an' if type[0] in 'aeiou' else 'a'} {type}"


def of_definition(definition: syntax.Definition) -> Signature:
    slots = (Slot(each.name.text, each.type.text, each.default is not None) for each in definition.parameters)
    return Signature(definition.name, tuple(slots), len(definition.results), definition.span)


_PYTHON_STEP = Signature(
    "python",
    (Slot("module", "string"), Slot("function", "string")),
    doc="Run `function(knl, context)` on the loopy form of the nest.",
)
STEP_NAMES = frozenset((*STEPS, _PYTHON_STEP.name))
TRANSFORM_NAMES = frozenset(transforms.PREFIX + name for name in transforms.TRANSFORMS)


def of_step(name: str) -> Signature:
    if name == _PYTHON_STEP.name:
        return _PYTHON_STEP
    if name in TRANSFORM_NAMES:
        return _of_transform(name.removeprefix(transforms.PREFIX))
    step = STEPS[name]
    slots = (Slot(each.name, each.type, each.is_optional, each.is_variadic) for each in step.parameters)
    return Signature(name, tuple(slots), step.yields, doc=step.doc)


def _of_transform(name: str) -> Signature:
    transform, kinds = transforms.TRANSFORMS[name], transforms.parameters(name)
    slots = tuple(Slot(each, kind.rstrip("?"), kind.endswith("?")) for each, kind in kinds.items())
    is_open = any(kinds[each].startswith("names") for each in transform.yields)
    keywords = "int" if name == "fix_parameters" else ""
    yields = None if is_open else len(transform.yields)
    return Signature(transforms.PREFIX + name, slots, yields, doc=transform.doc, keywords=keywords)
