"""What a call in host code leads to: a function of the file, the C library, or code that nomp cannot see."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import PurePath

from pycparser import c_ast

from nomp.grammar.c.scopes import Function
from nomp.grammar.c.syntax import Node, extent
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import NompError

_CALLED = re.compile(r"\s*\(")


def name(unit: Unit, call: Node) -> str:
    """Empty for a call through a pointer."""
    if not isinstance(call.name, c_ast.ID):
        return ""
    declared = unit.resolve(call.name.name, extent(call.name)[0])
    return "" if declared and declared.is_variable else str(call.name.name)


def header(unit: Unit, function: str) -> str:
    """The file name of the system header that declares a function, if one does."""
    origins = (unit.source.origin(each.start) for each in unit.file_scope(function))
    return next((PurePath(each.file).name for each in origins if each.is_system), "")


def is_library(unit: Unit, function: str) -> bool:
    return function.startswith("__builtin_") or bool(header(unit, function))


def definition(unit: Unit, function: str) -> Function | None:
    """Outside the system's headers, and in C that nomp can read."""
    try:
        found = unit.definition(function) if function else None
    except NompError:
        return None
    return found if found and not unit.source.origin(extent(found.node.body)[0]).is_system else None


def readable_functions(unit: Unit) -> Iterator[Function]:
    for start in unit.definition_starts():
        try:
            yield from filter(None, [unit.function_at(start)])
        except NompError:
            continue


def uses(unit: Unit, function: Function) -> list[tuple[Function, Node]] | None:
    """Each call of a static function, with its caller. None if there may be others."""
    if not any("static" in each.node.storage for each in unit.file_scope(function.name)):
        return None
    found = []
    for word in re.finditer(rf"(?<!\w){re.escape(function.name)}(?!\w)", unit.source.text):
        try:
            caller = unit.function_at(word.start())
        except NompError:
            return None
        if not caller or word.start() < extent(caller.node.body)[0]:
            if not _CALLED.match(unit.source.text, word.end()):
                return None
            continue
        for use in caller.uses.get(None, ()):
            if isinstance(use, c_ast.ID) and extent(use)[0] == word.start():
                call = caller.parents[id(use)]
                if not isinstance(call, c_ast.FuncCall) or call.name is not use:
                    return None
                found.append((caller, call))
    return found
