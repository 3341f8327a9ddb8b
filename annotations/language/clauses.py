"""What a scheduling clause names, and the values that it passes."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from nomp.annotations.language import signatures
from nomp.annotations.language.expressions import Value
from nomp.annotations.language.lookup import Library
from nomp.annotations.language.signatures import Signature, Slot, article
from nomp.grammar.diagnostics import NompError, Span, nearest
from nomp.grammar.domain.syntax import Definition
from nomp.kernels import ir
from nomp.kernels.ir import walk
from nomp.kernels.ir.formula import Input

_SCRIPT_CLAUSES = {
    "transform": Signature("transform", (Slot("module", "string"), Slot("function", "string"))),
    "annotate": Signature("annotate", (Slot("key", "string"), Slot("value", "string"))),
}


@dataclass(frozen=True, slots=True)
class Scope:
    """The names that a clause may use. With `open_ended`, an earlier clause may have made more loops."""

    kernel: ir.Kernel
    loops: Collection[str]
    arrays: Collection[str]
    open_ended: bool = False


def arrays_of(kernel: ir.Kernel) -> dict[str, ir.Var]:
    variables = (*walk.declared(kernel.body), *(param.var for param in kernel.params))
    return {str(var): var for var in variables if isinstance(var.type, ir.Array)}


def span_of(clause: ir.Annotation, kernel: ir.Kernel) -> Span:
    return clause.span if clause.span.line else kernel.span


def two_strings(clause: ir.Annotation, span: Span) -> tuple[str, str]:
    """The arguments of `transform` or `annotate`."""
    signature = _SCRIPT_CLAUSES[clause.name]
    given = {slot.name: str(argument.value) for slot, argument in signature.bind(clause.arguments, span)}
    return given[signature.slots[0].name], given[signature.slots[1].name]


def resolve(
    clause: ir.Annotation, library: Library, span: Span, clause_names: Collection[str] = ()
) -> tuple[Definition, Sequence[ir.Argument]] | None:
    """The domain annotation behind a clause. Only `annotate` may name one that is not there."""
    if clause.name == "annotate":
        key, text = two_strings(clause, span)
        owner, _, short = key.rpartition(".")
        is_plausible = owner in library.paths() if owner else short.isidentifier()
        found = library.annotation(key, span) if is_plausible else None
        return (found, _spelt_out(text, span)) if found else None
    if found := library.annotation(clause.name, span):
        return found, clause.arguments
    notes = library.explain_absence(clause.name, span)
    owner, _, short = clause.name.rpartition(".")
    if owner:
        definitions = library.domain(owner, span).definitions.values()
        advice = nearest(short, (each.name for each in definitions if each.kind == "annotation"))
        raise NompError(
            "unknown-clause", f"domain `{owner}` has no annotation `{short}`", span, advice, notes
        )
    advice = nearest(short, [*clause_names, *_SCRIPT_CLAUSES, *library.annotation_names()])
    raise NompError(
        "unknown-clause", f"`{short}` is neither a clause nor a visible annotation", span, advice, notes
    )


def _spelt_out(text: str, span: Span) -> list[ir.Argument]:
    """`annotate` passes its arguments in one string, such as `j, i, rows=8`."""
    arguments = []
    for part in filter(str.strip, text.split(",")):
        keyword, _, word = (each.strip() for each in part.rpartition("="))
        value: int | float | str = word
        if re.match(r"[-+.]?\d", word):
            with suppress(ValueError):
                value = float(word)
                value = int(word)
        arguments.append(ir.Argument(value, keyword, span))
    return arguments


def argument_values(
    definition: Definition, arguments: Sequence[ir.Argument], scope: Scope, span: Span
) -> dict[str, Value]:
    signature = signatures.of_definition(definition)
    return {
        slot.name: _value(
            signature, slot, argument.value, scope, argument.span if argument.span.line else span
        )
        for slot, argument in signature.bind(arguments, span)
    }


def _value(
    signature: Signature, slot: Slot, value: int | float | bool | str, scope: Scope, span: Span
) -> Value:
    match slot.type, value:
        case "loop" | "array", str(name):
            known = scope.loops if slot.type == "loop" else scope.arrays
            derived = slot.type == "loop" and scope.open_ended and name.startswith(tuple(known))
            if name in known or derived:
                return name
            if name == "none" and slot.optional:
                return None
            message = f"`{signature.name}` needs {article(slot.type)} for `{slot.name}`"
            message += f", and the nest has no {slot.type} `{name}`"
            raise NompError(f"unknown-{slot.type}", message, span, nearest(name, known))
        case "bool", "true" | "false" | 0 | 1:
            return value in ("true", 1)
        case "int", int(number) if not isinstance(number, bool):
            return number
        case "int", str(name):
            for param in scope.kernel.params:
                is_integer = isinstance(param.var.type, ir.Scalar) and param.var.type.is_integer
                if str(param.var) == name and is_integer and param.residence in ("value", "field"):
                    return Input("value", param.var.name)
        case "float", int(number) | float(number):
            return float(number)
        case ("string", str()) | ("space", "local" | "private"):
            return value
    message = f"`{signature.name}` needs {article(slot.type)} for `{slot.name}`, not `{value}`"
    if slot.type == "int" and isinstance(value, str):
        message += ": a name must be an enumerator, or an integer variable that the nest reads"
    raise signature.error(message, span)
