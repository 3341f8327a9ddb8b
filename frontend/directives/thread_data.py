"""Fit the kernel of an `omp for` to the variables of which each thread has its own.

With one thread there is one of each, and all of the kernel's iterations would share it. So a per-thread sum
becomes a reduction, and a scratch array moves into the loop. The directive vouches only for shared memory:
a loop that writes any other must be proved parallel.
"""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from pycparser import c_ast

from nomp.frontend import callees, liveness
from nomp.frontend.automatic import tallies
from nomp.frontend.directives import trust
from nomp.frontend.directives.sites import Placed
from nomp.frontend.lower import reducing
from nomp.frontend.parameters import Root
from nomp.frontend.region import Region
from nomp.frontend.types import types
from nomp.grammar.c import tokens
from nomp.grammar.c.scopes import Declaration, Function
from nomp.grammar.c.syntax import Node, descendants, extent
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import NompError
from nomp.grammar.directives import openmp
from nomp.kernels import ir
from nomp.kernels.ir import walk
from nomp.kernels.ir.arithmetic import ZERO

_OPERATORS = ("+", "*", "min", "max", "&", "|", "^", "&&", "||")
_DEEPEST_TRACE = 8


class ThreadData:
    """`teams` are the file's `parallel` regions, and `loops` all of its `omp for`."""

    def __init__(self, unit: Unit, teams: list[Placed], loops: list[Placed]) -> None:
        self.unit, self._teams, self._loops = unit, teams, loops

    @staticmethod
    def own_names(unit: Unit, team: Placed, node: Node) -> set[str]:
        """Of the names in a statement that the team reaches, those of thread-private variables."""
        data = ThreadData(unit, [team], [])
        used = (each for each in descendants(node) if isinstance(each, c_ast.ID))
        return {each.name for each in used if data._own(each.name, extent(each)[0])}

    def fitted(self, placed: Placed) -> Region:
        region = placed.region
        assert region
        at, is_trusted = extent(placed.directive.stmt)[0], True
        written = walk.written(region.kernel.body)
        for root in (each for each in region.roots if each.var in written):
            if not (variable := self._own(_variable_name(root), at)):
                continue
            if root.whole.is_pointee:
                is_trusted &= self._leads_to_shared(variable, _DEEPEST_TRACE)
            elif not root.by_value and _is_scratch(region, root) and variable not in self._carried:
                region = _with_array_inside(region, root)
            elif summed := _with_sum(region, root):
                region = summed
            else:
                is_trusted &= root.by_value
        if not is_trusted:
            doubted = replace(region.kernel, body=trust.withdrawn(region.kernel.body))
            region = replace(region, kernel=tallies.with_atomic_tallies(doubted))
        trust.require_parallel(region.kernel)
        return region

    def _team_around(self, offset: int) -> Placed | None:
        spans = ((each, *extent(each.directive)) for each in reversed(self._teams))
        return next((each for each, start, end in spans if start <= offset < end), None)

    def _own(self, name: str, offset: int) -> Declaration | None:
        """The variable of that name, if each thread has its own."""
        variable, team = self.unit.resolve(name, offset), self._team_around(offset)
        if not variable or not variable.is_variable:
            return None
        if not team:
            return variable if variable.is_automatic else None
        is_inside = variable.start > team.directive.start and variable.is_automatic
        return (
            variable
            if is_inside or name in self._listed(team, "private", "firstprivate", "reduction")
            else None
        )

    def _listed(self, team: Placed, *clauses: str) -> set[str]:
        with suppress(NompError):
            line = openmp.parse_any(self.unit.source, team.directive.start)
            return {each.name for each in line.variables(*clauses)}
        return set()

    @cached_property
    def _carried(self) -> set[Declaration]:
        """The variables whose values may pass between a loop and other code of the thread."""
        found: set[Declaration] = set()
        scopes: dict[int, tuple[Node, Placed | None]] = {}
        for placed in self._loops:
            assert placed.function
            team = self._team_around(placed.directive.start)
            scope = team.directive if team else placed.function.node.body
            scopes[id(scope)] = scope, team
            region, at = placed.region, extent(placed.directive)[1] - 1
            if not region:
                found |= self._named(placed.directive)
            else:
                kept = (root for root in region.roots if not _is_scratch(region, root))
                found |= {each for root in kept if (each := self.unit.resolve(_variable_name(root), at))}
        loops = {id(each.directive) for each in self._loops}
        for scope, team in scopes.values():
            named = self._named(scope)
            found |= self._named(scope, without=loops)
            fresh = self._listed(team, "private") if team else set()
            outside = (each for each in named if each.start < extent(scope)[0] or each.node.init)
            found |= {each for each in outside if each.name not in fresh}
        return found

    def _named(self, root: Node, without: set[int] | None = None) -> set[Declaration]:
        found, pending = set(), [root]
        while pending:
            node = pending.pop()
            if isinstance(node, c_ast.ID) and (variable := self.unit.resolve(node.name, extent(node)[0])):
                found |= {variable} if variable.is_variable else set()
            pending += (child for child in node if id(child) not in (without or ()))
        return found

    def _leads_to_shared(self, pointer: Declaration, depth: int) -> bool:
        """Whether a thread's own pointer surely has the same value on all threads."""
        function = self.unit.function_at(pointer.start)
        if not depth or not function or liveness.may_change(function, pointer):
            return False
        if not pointer.is_parameter:
            is_pointer = isinstance(pointer.node.type, c_ast.PtrDecl) and pointer.node.init
            return bool(is_pointer) and self._is_shared(function, pointer.node.init, depth)
        position, calls = function.parameters.index(pointer), callees.uses(self.unit, function)
        return calls is not None and all(
            call.args and self._is_shared(caller, call.args.exprs[position], depth)
            for caller, call in calls
            if call.args is None or position < len(call.args.exprs)
        )

    def _is_shared(self, function: Function, address: Node, depth: int) -> bool:
        for node in descendants(address):
            if isinstance(node, c_ast.FuncCall | c_ast.CompoundLiteral):
                return False
            variable = isinstance(node, c_ast.ID) and self._own(node.name, extent(node)[0])
            is_number = (
                variable and _is_number(variable) and not liveness.is_address_taken(function, variable)
            )
            if variable and not is_number and not self._leads_to_shared(variable, depth - 1):
                return False
        return True


def _is_number(variable: Declaration) -> bool:
    declarator = variable.node.type
    words = getattr(declarator.type, "names", [""]) if isinstance(declarator, c_ast.TypeDecl) else [""]
    return words[-1] in ("int", "long", "short", "unsigned", "size_t")


def _variable_name(root: Root) -> str:
    found = re.search(tokens.WORD, root.whole.var.label)
    return found[0] if found else ""


def _shared_loop(region: Region) -> ir.Loop | None:
    return next((stmt for stmt in region.kernel.body if isinstance(stmt, ir.Loop)), None)


def _is_scratch(region: Region, root: Root) -> bool:
    """Whether the loop first stores to a declared array, at a place that is not one iteration's own."""
    loop = _shared_loop(region)
    if not loop or root.by_value or root.is_pointee or root.parent or None in types.shape(root.type):
        return False
    if root.var in walk.mentioned(tuple(stmt for stmt in region.kernel.body if stmt is not loop)):
        return False
    uses = ((stmt, ref) for stmt in walk.statements(loop.body) for ref in walk.own_references(stmt))
    first = next((stmt for stmt, ref in uses if ref.var == root.var), None)
    if not isinstance(first, ir.Assign) or root.var in walk.read([first]):
        return False
    return loop.counter not in walk.variables(*first.target.indices)


def _with_array_inside(region: Region, root: Root) -> Region:
    kernel, loop = region.kernel, _shared_loop(region)
    assert loop
    moved = replace(loop, body=(ir.Declare(root.var, None, loop.span), *loop.body))
    return replace(
        region,
        roots=tuple(each for each in region.roots if each is not root),
        kernel=replace(
            kernel,
            params=tuple(each for each in kernel.params if each.var != root.var),
            body=tuple(moved if stmt is loop else stmt for stmt in kernel.body),
        ),
    )


def _with_sum(region: Region, root: Root) -> Region | None:
    """The threads' parts of a sum are combined in no fixed order, so a reduction may reorder it too."""
    kernel = region.kernel
    count = None if root.by_value or None in types.shape(root.type) else types.count(root.type)
    is_whole = root.residence == "result" if root.by_value else isinstance(count, ir.Const)
    for op in _OPERATORS if is_whole and isinstance(root.var.element, ir.Scalar) else ():
        with suppress(NompError):
            reduction = reducing.Reduction(op, str(root.var), kernel.span)
            body = reducing.reduce(kernel.body, root.var, reduction, is_local=False)
            root.residence, root.elements = "result", (ZERO, count) if count else None
            params = (
                replace(each, residence="result", elements=root.elements) if each.var == root.var else each
                for each in kernel.params
            )
            return replace(region, kernel=replace(kernel, params=tuple(params), body=body))
    return None
