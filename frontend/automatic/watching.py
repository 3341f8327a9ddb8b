"""Decide which host code is watched, so that arrays can stay on the device between its kernels.

That is all code in and under a `region`, and each function that leads to an OpenMP loop outside `target`.
OpenMP's other functions are left alone, since watching slows them and nobody asked for it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from pycparser import c_ast

from nomp.frontend import callees
from nomp.frontend.automatic.accesses import Access, Accesses
from nomp.frontend.automatic.entries import Entry
from nomp.frontend.automatic.search import Search, foreign_pragma
from nomp.frontend.directives.sites import Placed
from nomp.grammar.c.scopes import Function
from nomp.grammar.c.syntax import LOOPS, Directive, Node, children, descendants, extent
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import Diagnostic, NompError, Note
from nomp.grammar.directives import openmp

_TRANSPARENT = ("single", "master", "masked", "critical", "barrier")


@dataclass(slots=True)
class Watched:
    """A function's body or a `region`. One that `is_paused` cannot be watched after all.

    `opening` is how it starts to keep arrays. `plain` are the statements of which the host gets a second
    copy, to run at full speed while nothing is kept.
    """

    function: Function
    root: Node
    opening: Literal["region", "resume", "openmp", ""]
    is_paused: bool = False
    accesses: list[Access] = field(default_factory=list)
    plain: list[Node] = field(default_factory=list)


class Watching:
    def __init__(self, unit: Unit, entries: list[Entry], search: Search, placed: list[Placed]) -> None:
        self._unit, self._entries, self._search = unit, entries, search
        self._placed = {each.directive.start: each for each in placed}
        self._kernels = {id(each.statement) for each in search.found}
        entered = callees.entered(unit, unit.linkage.in_region)
        roots = [*(each.root for each in entries), *(each.node.body for each in entered)]
        self._in_region = callees.closure(unit, roots) | set(entered)
        loops = (
            each for each in placed if each.region and each.construct and each.construct.may_stay_on_host
        )
        self._in_openmp = set(callees.with_callers(unit, [each.function for each in loops if each.function]))
        self._quiet: dict[Function, bool] = {}
        self._pure: dict[Function, bool] = {}
        self.diagnostics: list[Diagnostic] = []
        unit.linkage.wanted |= callees.leaving(unit, roots)

    def scopes(self) -> Iterator[Watched]:
        for function in sorted(self._in_region | self._in_openmp, key=lambda each: extent(each.node.body)):
            opening: Literal["resume", "openmp", ""] = "" if self._is_quiet(function) else "resume"
            yield self._scope(
                function, function.node.body, "openmp" if function in self._in_openmp else opening
            )
        for entry in self._entries:
            yield self._scope(entry.function, entry.root, "region")

    def _accesses(self, function: Function, root: Node) -> list[Access]:
        if span := foreign_pragma(self._unit, root):
            raise NompError(
                "unsupported", "the host compiler runs this pragma", span, "build with `-fnomp-openmp`"
            )
        accesses = Accesses(self._unit, function, self._is_watched, self._treatment)
        accesses.visit(root)
        return accesses.found

    def _scope(
        self, function: Function, root: Node, opening: Literal["region", "resume", "openmp", ""]
    ) -> Watched:
        try:
            scope = Watched(function, root, opening, accesses=self._accesses(function, root))
        except NompError as error:
            if opening == "region" or function in self._in_region:
                cause, where = (
                    error.diagnostic,
                    "this region" if opening == "region" else f"`{function.name}`",
                )
                message = f"on a GPU, arrays cannot stay on the device during {where}: {cause.message}"
                hint = cause.help or "move this into a small function of its own"
                notes = (Note("it also does not see what kernels write to mapped arrays", cause.span),)
                self.diagnostics.append(
                    Diagnostic("unwatched-code", message, cause.span, hint, notes, "warning")
                )
            return Watched(function, root, opening, is_paused=True)
        scope.plain = list(self._plain(scope, root))
        return scope

    def _is_watched(self, function: Function) -> bool:
        return function in self._in_region or function in self._in_openmp or self._is_pure(function)

    def _is_pure(self, function: Function) -> bool:
        """Whether it has nothing to announce."""
        if function not in self._pure:
            self._pure[function] = False
            with suppress(NompError):
                self._pure[function] = not function.directives and not self._accesses(
                    function, function.node.body
                )
        return self._pure[function]

    def _treatment(self, node: Directive) -> Literal["enter", "pass", "pause"]:
        if node.word == "for":
            return "enter" if id(node.stmt) in self._kernels or isinstance(node.stmt, Directive) else "pass"
        if node.word in ("atomic", "region"):
            return "enter" if node.word == "atomic" else "pass"
        placed = self._placed.get(node.start)
        if placed and placed.region and placed.construct and placed.construct.may_stay_on_host:
            return "pass"
        is_transparent = node.word == "omp" and openmp.name_at(self._unit.source, node.start) in _TRANSPARENT
        return "enter" if is_transparent or (placed and placed.alone) else "pause"

    def _is_quiet(self, function: Function) -> bool:
        if function not in self._quiet:
            self._quiet[function] = False
            self._quiet[function] = self._launches_nothing(function.node.body)
        return self._quiet[function]

    def _launches_nothing(self, root: Node) -> bool:
        """Apart from the kernel that `root` itself may be."""
        for node in descendants(root):
            if (isinstance(node, Directive) and node.word != "atomic") or callees.leaves_file(
                self._unit, node
            ):
                return False
            if id(node) in self._kernels and node is not root:
                return False
        return all(map(self._is_quiet, callees.called(self._unit, root)))

    def _plain(self, scope: Watched, node: Node) -> Iterator[Node]:
        """The outermost loops, or the whole of a function, in which nothing can start to keep arrays."""
        start, end = extent(node)
        if isinstance(node, Directive) and self._treatment(node) != "enter":
            return
        if isinstance(node, LOOPS) or node is scope.function.node.body:
            if not any(start <= each.whole[0] < end for each in scope.accesses):
                return
            if self._launches_nothing(node) and _can_be_repeated(node):
                yield node
                return
        for child in children(node):
            yield from self._plain(scope, child)


def _can_be_repeated(root: Node) -> bool:
    nodes = list(descendants(root))
    in_switch = {id(each) for node in nodes if isinstance(node, c_ast.Switch) for each in descendants(node)}
    return not any(
        isinstance(node, c_ast.Label)
        or (isinstance(node, c_ast.Decl) and "static" in node.storage)
        or (isinstance(node, c_ast.Case | c_ast.Default) and id(node) not in in_switch)
        for node in nodes
    )
