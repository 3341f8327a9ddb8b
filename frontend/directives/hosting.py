"""Which `target` regions the host must run, and with which directives.

The host compiler never sees `target`, so it builds no device code, and linking needs no offload compiler.
"""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass

from pycparser import c_ast

from nomp.frontend.directives import checks, nests, routines, targets
from nomp.frontend.directives.constructs import Action, Construct
from nomp.frontend.lower.context import Context
from nomp.frontend.region import Region
from nomp.frontend.types.types import Pointer
from nomp.grammar.c.syntax import Directive, Node
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import NompError
from nomp.grammar.directives import openmp
from nomp.grammar.directives.syntax import Line
from nomp.kernels.ir import walk


@dataclass(frozen=True, slots=True)
class Teams:
    """A region has one team, unless it sizes its `teams` and stands in no other construct.

    `thread_limit` is C, where no `teams` directive is left to take it.
    """

    are_kept: bool
    thread_limit: str

    def changes(self, name: str) -> bool:
        """Whether the host compiler must get a directive in the region in another form."""
        if self.thread_limit and "parallel" in name.split():
            return True
        return not self.are_kept and name.startswith(("teams", "distribute", "loop"))

    def directive(self, line: Line) -> str:
        return openmp.for_host(line, self.are_kept, self.thread_limit)


def _inner_teams(unit: Unit, directive: Directive) -> tuple[Line, Directive] | None:
    """The `teams` that is all of a bare `target`."""
    inner = next(iter(nests.statements_of(directive)), None)
    if is_named(unit, inner, "teams"):
        assert inner
        with suppress(NompError):  # reported where it stands
            return openmp.parse_any(unit.source, inner.start), inner
    return None


def is_named(unit: Unit, node: Node, *words: str) -> bool:
    is_openmp = isinstance(node, Directive) and node.word == "omp"
    return is_openmp and openmp.name_at(unit.source, node.start).startswith(words)


def teams_of(unit: Unit, line: Line, directive: Directive, is_outermost: bool) -> Teams:
    inner = _inner_teams(unit, directive)
    teams = inner[0] if inner else line
    are_kept = is_outermost and "teams" in teams.name and teams.first("num_teams", "thread_limit") is not None
    lines = ([line] if inner else []) if are_kept else [line, *(inner[:1] if inner else ())]
    return Teams(are_kept, next((found.text for each in lines if (found := each.first("thread_limit"))), ""))


def check_variants(unit: Unit, line: Line, directive: Directive) -> None:
    """Neither a kernel nor the host would call a variant that is meant for the device."""
    selectors = routines.variants(unit)
    for each in targets.names_reached(unit, directive, follows_calls=True) if selectors else ():
        if each.is_function and re.search(r"\b(?:kind|target)\b", selectors.get(each.name, "")):
            message = f"nomp cannot choose the `declare variant` of `{each.name}` for the device"
            raise NompError("unsupported", message, line.span, "call the variant by its own name")


def check_offloadable(ctx: Context, construct: Construct, directive: Directive) -> None:
    line = openmp.parse(ctx.unit.source, directive.start)
    checks.check_clauses(ctx, construct)
    teams, node = _inner_teams(ctx.unit, directive) or (line, directive)
    count = teams.first("num_teams")
    if teams.name.endswith("teams") and count and count.text != "1":
        for each in nests.statements_of(node):
            if not isinstance(each, c_ast.Decl) and not is_named(ctx.unit, each, "distribute", "loop"):
                message = "each of the teams must run this statement, and a kernel runs it once"
                raise NompError("unsupported", message, ctx.unit.span(each), "remove `num_teams`")


def check_pointers(unit: Unit, construct: Construct, region: Region) -> None:
    """Kernels take a pointer's value from the host, so they cannot change one that is mapped itself."""
    returned = Action.IS_POINTER | Action.FROM
    names = {each.variable.base.text for each in construct.items if returned in each.action}
    for root in region.roots:
        is_pointer = isinstance(root.type, Pointer) and root.var.label in names
        if is_pointer and root.var in walk.written(region.kernel.body):
            raise NompError("unsupported", f"it changes the mapped pointer `{root.var}`", root.span)
