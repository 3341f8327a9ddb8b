"""The host code that only OpenMP needs: dependences, regions that the host runs, and declarations."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

from nomp.frontend.directives import declared
from nomp.frontend.directives.constructs import Construct
from nomp.frontend.directives.sites import Placed
from nomp.frontend.program import Program
from nomp.grammar.c.source import Source
from nomp.grammar.directives.lines import OPENMP_MACRO
from nomp.grammar.directives.syntax import Line
from nomp.kernels import ir
from nomp.kernels.ir import walk


def task(line: Line) -> str:
    """The task that a directive with dependences runs in. It is never deferred."""
    # Few compilers know `inoutset`, and `inout` only orders more.
    clauses = [
        re.sub(r"\binoutset\s*:", "inout:", each.written) for each in line.every("depend", "in_reduction")
    ]
    return " ".join(["#pragma omp task if(0) default(shared)", *clauses]) if clauses else ""


def blocks(source: Source, placed: Placed, place: str, templates: Any) -> Iterator[tuple[str, str]]:
    """What comes before and after a statement, for the host to run it."""
    if placed.residents:
        yield templates.declare(placed.residents), ""
    if placed.named:  # so that the compiler does not call them unused
        yield "{ " + " ".join(f"(void){name};" for name in placed.named), "}"
    if placed.private:
        yield templates.copies(placed.private, False), "} }"
    if not placed.environment:
        return
    if placed.may_be_hosted:
        assert placed.function and placed.construct
        name = f"{placed.function.name}_{placed.construct.line.span.line}_on_host"
        yield templates.hosted(place, name, placed.environment.used), "}"
    yield templates.copies(placed.environment.copies, placed.may_be_hosted), "} }"
    if placed.teams and placed.teams.are_kept and "__clang__" in source.macros:
        yield f"nomp_hosted_check_level({place}, nomp_omp_level());", ""
    if placed.teams and not placed.teams.are_kept:
        # A team of its own, so that nothing in the region binds to the host's threads.
        yield "#pragma omp parallel num_threads(1)", ""


def ending(program: Program, templates: Any) -> str:
    residents, unifies_memory = program.directives.residents, declared.of(program.unit).unifies_memory
    return str(templates.declarations(residents, unifies_memory)) if residents or unifies_memory else ""


@lru_cache(maxsize=1)
def _sets_threads(source: Source) -> bool:
    calls = re.finditer(r"\bomp_set_num_threads\b", source.text)
    return any(not source.origin(each.start()).is_system for each in calls)


def concurrency(source: Source, construct: Construct) -> list[str]:
    """C conditions without which the construct runs on one thread."""
    is_set = construct.may_stay_on_host and not construct.line.first("num_threads") and _sets_threads(source)
    return [*construct.concurrency, *(["nomp_omp_max_threads() > 1"] if is_set else [])]


def taking(source: Source) -> list[str]:
    """C conditions without which nomp leaves a directive to the host compiler."""
    return ["nomp_open_regions"] if source.macros.get(OPENMP_MACRO) == "region" else []


def in_order(kernel: ir.Kernel, construct: Construct) -> ir.Kernel:
    """The kernel for one thread. A loop that teams share may still be parallel, where that is proved."""
    is_one_loop = construct.has_loop and "teams" not in construct.line.name

    def untrusted(stmt: ir.Stmt) -> list[ir.Stmt]:
        if isinstance(stmt, ir.Loop) and stmt.claim:
            return [replace(stmt, claim="sequential" if is_one_loop or stmt.claim == "sequential" else "")]
        return [stmt]

    body = walk.transform(kernel.body, untrusted)
    return replace(kernel, name=f"{kernel.name}_one_thread", body=body, annotations=())
