"""Check a `.nomp` file by itself: its syntax, what it uses, and each of its definitions."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from nomp.annotations.language.lookup import Library, environment_path
from nomp.annotations.language.typing_rules import Checker
from nomp.grammar.diagnostics import Diagnostic, NompError, Span


def check_domain(file: str, text: str | None = None) -> list[Diagnostic]:
    path = Path(file).absolute()
    library = Library([str(path.parent), *environment_path()], texts={} if text is None else {path: text})
    found = []
    try:
        definitions = list(library.domain(path.stem, Span(file, 1)).definitions.values())
    except NompError as error:
        found, definitions = [error.diagnostic], []
    checker = Checker(library)
    for definition in definitions:
        try:
            checker.check(definition)
        except NompError as error:
            found.append(error.diagnostic)
    return [
        replace(each, span=replace(each.span, file=file)) if each.span.file == str(path) else each
        for each in found
    ]
