"""Findings on OpenACC and OpenMP directives: races, and what nomp cannot run.

`nomp-cc` runs a racing loop in order, so there a race is a warning. Other compilers would not, so when
the directives are only being checked it is an error, and nomp's own limits are mere hints.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from nomp.frontend.directives import strictness
from nomp.frontend.findings import check_annotations, mostly_sequential, unless_freed
from nomp.frontend.program import Program
from nomp.grammar.diagnostics import Diagnostic, NompError
from nomp.grammar.directives.lines import OPENACC_MACRO
from nomp.kernels import ir
from nomp.kernels.analysis.dependence import verdicts

_INVALID = ("invalid-c", "c-syntax", "unknown-name", "jump-out-of-kernel", "limit", "atomic-form")


def check_directives(program: Program) -> Iterator[Diagnostic]:
    directives = program.directives
    only_checks = directives.unit.source.macros.get(OPENACC_MACRO) == "check"
    for each in directives.diagnostics:
        yield replace(each, severity="error") if only_checks and each.rule == strictness.RULE else each
    reported = {each.span for each in program.diagnostics}
    for each in directives.unsupported:
        if each.span not in reported:
            yield replace(each, severity="hint") if only_checks and each.rule not in _INVALID else each
    for placed in directives.placed:
        if placed.region and placed.construct:
            try:
                yield from check_annotations(placed.region.kernel)
                if not placed.construct.line.name.startswith("serial"):
                    yield from _races(placed.region.kernel, only_checks)
            except NompError as error:
                yield error.diagnostic


def _races(kernel: ir.Kernel, are_errors: bool) -> Iterator[Diagnostic]:
    body, found = verdicts.outer_verdicts(kernel)
    is_reported = False
    for verdict in found:
        if error := verdicts.broken_claim(verdict, kernel):
            yield error
        is_trusted = isinstance(verdict.loop, ir.Loop) and verdict.loop.claim == "trusted"
        if is_trusted and verdict.status == "sequential" and (reason := verdict.reason):
            is_reported, is_error = True, are_errors and verdict.proved and not verdict.only_writes
            message = reason.message if is_error else f"{reason.message}; nomp runs it in order"
            yield Diagnostic(
                "race",
                message,
                reason.span,
                verdicts.reason_for(verdict, kernel).help,
                reason.notes,
                "error" if is_error else "warning",
            )
    if is_reported or not found:
        return
    if any(each.status != "sequential" for each in found):
        yield from unless_freed(kernel, mostly_sequential(kernel, body, found))
    elif (reason := verdicts.reason_for(verdicts.most_promising(found), kernel)).rule != "sequential-loop":
        message = f"this region runs on one thread: {reason.message}"
        yield from unless_freed(
            kernel, [replace(reason, rule="sequential-kernel", message=message, severity="warning")]
        )
