"""What a file's `declare target`, `requires` and other declarative OpenMP directives say."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from nomp.grammar.c import tokens
from nomp.grammar.c.scopes import Declaration
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import Diagnostic, NompError
from nomp.grammar.directives.forms import Form, variables
from nomp.grammar.directives.lines import OPENMP_MACRO
from nomp.grammar.directives.syntax import Line, parse_line

_DECLARATIVE = re.compile(
    r"^#pragma nomp omp\s+((?:begin\s+|end\s+)?declare\s+target|requires|declare\s+mapper"
    r"|(?:begin\s+)?metadirective(?=.*[:(]\s*target\b))\b.*",
    re.MULTILINE,
)
# nomp's <omp.h> renames these, so one that is still here would be the host library's.
_ROUTINE = re.compile(
    r"\bomp_(?:get_(?:num_devices|initial_device|device_num|mapped_ptr)|is_initial_device"
    r"|target_(?:alloc|free|is_present|memcpy|memcpy_rect|(?:dis)?associate_ptr))(?=\s*\()"
    rf"|{tokens.STRING}"
)
_UNIFIED = ("unified_shared_memory", "self_maps")
_FOR_HOST = ("atomic_default_mem_order", "dynamic_allocators")
_DEVICE_TYPE = Form("any", words=("any", "host", "nohost"))


@dataclass(slots=True)
class Declared:
    """`entered` variables are on the device for the whole run, and `linked` ones when a clause maps them.

    `replacements` has, by offset, what the host compiler gets for each of these directives.
    """

    entered: dict[Declaration, int] = field(default_factory=dict)
    linked: dict[Declaration, int] = field(default_factory=dict)
    unifies_memory: bool = False
    orders_atomics: bool = False
    replacements: dict[int, str] = field(default_factory=dict)
    errors: list[Diagnostic] = field(default_factory=list)

    @property
    def variables(self) -> dict[Declaration, int]:
        """Each with the offset of its directive."""
        return self.linked | self.entered


@lru_cache(maxsize=16)
def of(unit: Unit) -> Declared:
    found = Declared()
    opened: list[Line] = []
    starts: list[int] = []
    for each in _DECLARATIVE.finditer(unit.source.text):
        name, span = " ".join(each[1].split()), unit.source.span(*each.span())
        found.replacements[each.start()] = ""
        try:
            if name == "declare mapper":
                hint = "name the members in each `map` clause"
                raise NompError("unsupported", "nomp does not run `declare mapper`", span, hint)
            if name.endswith("metadirective"):
                hint = "write the `target` directive itself"
                raise NompError(
                    "unsupported", "nomp does not choose a `target` by `metadirective`", span, hint
                )
            line = parse_line(unit.source, each.start(), [name])
            if name == "requires":
                found.replacements[each.start()] = _require(found, line)
            elif name.startswith("end"):
                if not opened:
                    raise NompError("misplaced-pragma", "this ends no `declare target`", span, "remove it")
                inside = _declared_between(unit, starts.pop(), each.start())
                if not _is_for_host(opened.pop()):
                    found.entered |= dict.fromkeys(inside, each.start())
            elif not _list(unit, found, line, each.start()):
                opened.append(line)
                starts.append(each.end())
        except NompError as error:
            found.errors.append(error.diagnostic)
    for line in opened:
        hint = "add `#pragma omp end declare target` after the last declaration"
        found.errors.append(
            Diagnostic("misplaced-pragma", "this `declare target` never ends", line.span, hint)
        )
    found.errors += _foreign_routines(unit) if OPENMP_MACRO in unit.source.macros else ()
    found.entered = {each: at for each, at in found.entered.items() if each not in found.linked}
    return found


def _foreign_routines(unit: Unit) -> Iterator[Diagnostic]:
    for each in _ROUTINE.finditer(unit.source.text):
        if each[0].startswith("omp_") and not unit.source.origin(each.start()).is_system:
            message = f"this `{each[0]}` would not describe nomp's device"
            hint = "declare it with `#include <omp.h>`, and keep the compiler's own folder out of `-I`"
            yield Diagnostic("unsupported", message, unit.source.span(*each.span()), hint)
            return


def _require(found: Declared, line: Line) -> str:
    for clause in line.clauses:
        if clause.name not in (*_UNIFIED, *_FOR_HOST, "unified_address"):
            message = f"nomp's device does not meet the requirement `{clause.name}`"
            raise NompError("unsupported", message, clause.span, "build this file without -fnomp-openmp")
        found.unifies_memory |= clause.name in _UNIFIED
        found.orders_atomics |= clause.name == "atomic_default_mem_order" and clause.text != "relaxed"
    kept = " ".join(each.written for each in line.every(*_FOR_HOST))
    return kept and f"#pragma omp requires {kept}"


def _is_for_host(line: Line) -> bool:
    return any(each.text == "host" for each in line.every("device_type"))


def _list(unit: Unit, found: Declared, line: Line, start: int) -> bool:
    """Add the variables that a directive names. False if it has no list, and so opens a block."""
    for clause in line.clauses:
        if clause.name == "device_type":
            _DEVICE_TYPE.check(clause)
        elif clause.name not in ("to", "enter", "link", "indirect"):
            message = f"`declare target` does not take `{clause.name}`"
            raise NompError("unknown-clause", message, clause.span, "use `enter` or `link`")
    lists = [*([line.head] if line.head.listed else []), *line.every("to", "enter", "link")]
    for clause in lists:
        variables().check(clause)
        for variable in clause.variables:
            named = unit.resolve(variable.name, start)
            if not named or (named.is_variable and named.is_automatic):
                message = f"`{variable.name}` is not a function, or a global or static variable"
                raise NompError("clause-arguments", message, variable.whole.span, "declare it first")
            if named.is_variable and not _is_for_host(line):
                (found.linked if clause.name == "link" else found.entered)[named] = start
    return bool(lists)


def _declared_between(unit: Unit, start: int, end: int) -> list[Declaration]:
    names = dict.fromkeys(re.findall(tokens.WORD, unit.source.text[start:end]))
    inside = (
        name
        for name in names
        if any(each.is_variable and start <= each.start < end for each in unit.file_scope(name))
    )
    return [found for name in inside if (found := unit.resolve(name, len(unit.source.text)))]
