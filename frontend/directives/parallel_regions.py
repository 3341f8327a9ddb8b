"""Decide which `omp parallel` regions one thread runs, launching each `omp for` as a kernel.

OpenMP lets a team have one thread, and the program then does what plain C does. A region keeps its threads
if anything in it counts them or gives them other work, or if one of its loops cannot be a parallel kernel.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from pycparser import c_ast

from nomp.frontend import callees
from nomp.frontend.directives import targets
from nomp.frontend.directives.constructs import Construct, from_openmp
from nomp.frontend.directives.sites import Placed
from nomp.frontend.directives.thread_data import ThreadData
from nomp.grammar.c.scopes import Function
from nomp.grammar.c.syntax import Directive, Node, Unparsed, children, descendants, extent
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import Diagnostic, NompError
from nomp.grammar.directives import openmp

_CLAUSES = ("private", "firstprivate", "shared", "default", "num_threads", "if", "proc_bind", "reduction")
_ON_ONE_THREAD = ("single", "master", "masked")
_IN_TURN = ("critical", "atomic")
_SAME_FOR_ANY_TEAM = ("wtime", "wtick", "max_threads", "num_procs", "lock")


@dataclass(slots=True)
class _Team:
    """`loops` are those in the region's text, and `orphans` those in the functions that it calls."""

    placed: Placed
    construct: Construct | None = None
    loops: list[Placed] = field(default_factory=list)
    orphans: list[Placed] = field(default_factory=list)
    functions: set[Function] = field(default_factory=set)
    obstacle: Diagnostic | None = None


class ParallelRegions:
    """After `settle`, `alone` has each region that one thread runs, with the loops in its text.

    `threaded` has each that keeps its threads although its orphaned loops are kernels elsewhere, and why.
    """

    def __init__(self, unit: Unit, placed: Mapping[int, Placed]) -> None:
        self.unit, self._placed = unit, placed
        self.alone: list[tuple[Placed, Construct, list[Placed]]] = []
        self.threaded: list[tuple[Placed, Diagnostic]] = []

    def settle(self) -> Iterator[tuple[Placed, Diagnostic]]:
        """Yields each `omp for` that was read as a kernel and must stay on the host after all, and why."""
        shared = [each for each in self._placed.values() if self._name(each.directive) in openmp.WORKSHARING]
        if not any(each.region for each in shared):
            return
        teams = [self._team(each) for each in self._placed.values() if self._starts_team(each)]
        data = ThreadData(self.unit, [team.placed for team in teams], shared)
        for placed in shared:
            try:
                placed.region = placed.region and data.fitted(placed)
            except NompError as error:
                yield placed, error.diagnostic
        for team in teams:
            if hosted := next((each for each in team.loops + team.orphans if not each.region), None):
                self._object(team, hosted.directive, "has another loop that stays there")
            if team.obstacle:
                yield from ((each, team.obstacle) for each in team.loops if each.region)
            elif team.construct and team.loops + team.orphans:
                self.alone.append((team.placed, team.construct, team.loops))
        for placed in shared:
            around = [team for team in teams if any(each is placed for each in team.orphans)]
            causes = [team.obstacle for team in around if team.obstacle]
            if placed.region and causes and len(causes) == len(around) and self._is_only_in(placed, around):
                yield placed, causes[0]
        for team in teams:
            if team.obstacle and not team.loops and any(each.region for each in team.orphans):
                self.threaded.append((team.placed, team.obstacle))

    def _name(self, node: Node) -> str:
        is_openmp = isinstance(node, Directive) and node.word == "omp"
        return openmp.name_at(self.unit.source, node.start) if is_openmp else ""

    def _starts_team(self, placed: Placed) -> bool:
        return self._name(placed.directive) == "parallel" and placed.directive.stmt is not None

    def _object(self, team: _Team, node: Node, reason: str) -> None:
        message = f"its `parallel` region needs its threads, since it {reason}"
        team.obstacle = team.obstacle or Diagnostic("unsupported", message, self.unit.span(node))

    def _team(self, placed: Placed) -> _Team:
        team = _Team(placed)
        try:
            team.construct = from_openmp(openmp.parse_any(self.unit.source, placed.directive.start))
        except NompError as error:
            team.obstacle = error.diagnostic
        self._check_clauses(team)
        for node in descendants(placed.directive):
            is_static = isinstance(node, c_ast.Decl) and "static" in node.storage
            if is_static or isinstance(node, c_ast.Label):  # the host gets the region's text twice
                self._object(team, node, f"holds the {'static' if is_static else 'label'} `{node.name}`")
        self._follow(team)
        return team

    def _check_clauses(self, team: _Team) -> None:
        if not team.construct or not (function := team.placed.function):
            return
        directive = team.placed.directive
        for clause in team.construct.line.clauses:
            if clause.name not in _CLAUSES:
                self._object(team, directive, f"has a `{clause.name}` clause")
        reduced = {variable.name for _, variable in team.construct.reductions}
        for node in descendants(directive):
            is_store = isinstance(node, c_ast.Assignment) and node.op == "="
            name = getattr(node.lvalue, "name", "") if is_store else ""
            if name in reduced and name not in _names(node.rvalue) and not self._is_in_loop(function, node):
                self._object(team, node, f"sets each thread's own `{name}`")

    def _is_in_loop(self, function: Function, node: Node) -> bool:
        while node := function.parents.get(id(node)):
            if self._name(node) in openmp.WORKSHARING:
                return True
        return False

    def _follow(self, team: _Team) -> None:
        """Visit the code outside the loops. `is_once` says that one thread runs it."""
        pending: list[tuple[Node, bool]] = [(team.placed.directive.stmt, False)]
        while pending:
            node, is_once = pending.pop()
            name = self._name(node)
            if node and name in openmp.WORKSHARING:
                start, end = extent(team.placed.directive)
                if node.start in self._placed:
                    (team.loops if start <= node.start < end else team.orphans).append(
                        self._placed[node.start]
                    )
                continue
            if isinstance(node, Directive):
                self._check_directive(team, node, name, is_once)
            elif isinstance(node, c_ast.FuncCall):
                called = callees.name(self.unit, node)
                if not (function := callees.definition(self.unit, called)):
                    self._check_call(team, node, called, is_once)
                elif function not in team.functions:
                    team.functions.add(function)
                    pending.append((function.node.body, is_once))
            elif isinstance(node, c_ast.ID):
                variable = self.unit.resolve(node.name, extent(node)[0])
                if variable and targets.is_thread_private(self.unit, variable):
                    self._object(team, node, f"uses each thread's own `{node.name}`")
            elif isinstance(node, Unparsed):
                self._object(team, node, "holds code that nomp cannot read")
            pending += [(child, is_once or name in _ON_ONE_THREAD) for child in reversed(children(node))]

    def _check_directive(self, team: _Team, node: Directive, name: str, is_once: bool) -> None:
        text = self.unit.source.text[node.start : node.end]
        if name not in (*_ON_ONE_THREAD, *_IN_TURN, "barrier", "simd") or "filter" in text:
            self._object(team, node, f"holds `{f'omp {name}' if name else text.removeprefix('#pragma ')}`")
        elif "firstprivate" in text:  # the host compiler refuses that outside a region
            self._object(team, node, f"holds a `{name}` with `firstprivate`")
        elif name in _IN_TURN and not is_once:
            own = ThreadData.own_names(self.unit, team.placed, node)
            if not own & _names(node):
                self._object(team, node, "does this once for each thread")

    def _check_call(self, team: _Team, node: Node, called: str, is_once: bool) -> None:
        # Even `single` may not learn of one thread: it may size what a later region's threads use.
        if called.startswith("omp_") and not called.endswith(_SAME_FOR_ANY_TEAM):
            self._object(team, node, f"calls `{called}`")
        elif is_once:
            return
        elif not callees.is_library(self.unit, called):
            self._object(
                team, node, f"calls {f'`{called}`' if called else 'a function'}, which nomp cannot see"
            )
        elif callees.header(self.unit, called).startswith("stdio"):
            self._object(team, node, f"calls `{called}` on every thread")

    def _is_only_in(self, placed: Placed, teams: list[_Team]) -> bool:
        """Whether nothing but these regions can reach an orphaned loop."""
        inside = set.union(*(team.functions for team in teams))
        regions = [extent(team.placed.directive) for team in teams]
        pending, seen = [placed.function], {placed.function}
        while pending:
            function = pending.pop()
            if not function or not (uses := callees.uses(self.unit, function)):
                return False
            for caller, use in uses:
                if any(start <= extent(use)[0] < end for start, end in regions) or caller in seen:
                    continue
                if caller not in inside:
                    return False
                seen.add(caller)
                pending.append(caller)
        return True


def _names(root: Node) -> set[str]:
    return {each.name for each in descendants(root) if isinstance(each, c_ast.ID)}
