"""The one analysis behind `nomp-cc` and `nomp-lint`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from nomp.frontend import clauses
from nomp.frontend.directives.findings import check_directives
from nomp.frontend.findings import check_annotations, parallelism
from nomp.frontend.program import Program, read_program
from nomp.grammar.c.preprocess import preprocess, read_preprocessed
from nomp.grammar.c.source import Source
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import Diagnostic, NompError
from nomp.grammar.pragma import pragmas
from nomp.kernels import ir

# `WholeProgram.home` gives one that sees other files.
UnitMaker = Callable[[Source], Unit]


@dataclass(frozen=True, slots=True)
class Analysis:
    """`program` is None if not even the pragmas' macros could be expanded."""

    program: Program | None
    diagnostics: list[Diagnostic]

    @property
    def has_errors(self) -> bool:
        return any(each.severity == "error" for each in self.diagnostics)


def analyse_file(
    file: str, flags: Iterable[str] = (), text: str | None = None, unit: UnitMaker = Unit
) -> Analysis:
    """`text` stands in for the file's contents. Raises CompilerError if the preprocessor objects."""
    try:
        return analyse(unit(preprocess(file, flags, text)))
    except NompError as error:
        return Analysis(None, [error.diagnostic])


def analyse_preprocessed(output: bytes, file: str, unit: UnitMaker = Unit) -> Analysis:
    """`output` is that of `cc -E -dD`."""
    try:
        return analyse(unit(read_preprocessed(output, file)))
    except NompError as error:
        return Analysis(None, [error.diagnostic])


def analyse(unit: Unit) -> Analysis:
    program = read_program(unit)
    found = [*program.diagnostics, *check_directives(program)]
    for site in program.sites:
        found += _check(site.region.kernel) if site.region else []
    for pragma in program.refused:
        found += _unknown_clauses(pragma)
    ordered = sorted(
        dict.fromkeys(found), key=lambda each: (each.span.file, each.span.line, each.span.column)
    )
    return Analysis(program, ordered)


def _unknown_clauses(pragma: pragmas.For) -> list[Diagnostic]:
    """A misspelt clause is often why its kernel was refused."""
    others = (
        ir.Annotation(each.name, (), each.span) for each in pragma.clauses if each.name not in clauses.NAMES
    )
    kernel = ir.Kernel("", (), (), tuple(others), str(Path(pragma.span.file).absolute().parent), pragma.span)
    return [each for each in check_annotations(kernel) if each.rule == "unknown-clause"]


def _check(kernel: ir.Kernel) -> list[Diagnostic]:
    try:
        return [*check_annotations(kernel), *parallelism(kernel)]
    except NompError as error:
        return [error.diagnostic]
