"""Estimate how much parallel work each part of a plain C program holds, following calls across its files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from pycparser import c_ast

from nomp.frontend import callees
from nomp.frontend.automatic import effort
from nomp.frontend.automatic.search import Search
from nomp.grammar.c.scopes import Function
from nomp.grammar.c.syntax import Directive, Node, children, descendants, extent, is_loop
from nomp.grammar.c.unit import Unit
from nomp.grammar.directives import openmp
from nomp.grammar.pragma.pragmas import Argument, Clause, Fragment
from nomp.kernels import ir
from nomp.kernels.analysis.dependence import verdicts
from nomp.kernels.analysis.trace import Trace
from nomp.kernels.ir import build, walk
from nomp.kernels.passes.normalise import normalise

_LEAST_ITERATIONS = 256
_MOST_REDUCTIONS = 8
_ADVISED_REDUCTION = re.compile(r'`reduce\(("[^"]+"), ("[^"]+")\)`')
_READS_INPUT = re.compile(r"\w*scanf|f?get[cs]|getchar|get(?:line|delim|opt\w*)|strtok\w*|strsep")


@dataclass(frozen=True, slots=True)
class Judgement:
    """A loop `is_kernel` under its `clauses`, or `reason` says why it is not worth one."""

    is_kernel: bool
    clauses: str = ""
    reason: str = ""


class Work:
    """Work is counted in nodes of the syntax tree. `units` are the program's files."""

    def __init__(self, units: list[Unit]) -> None:
        self._units = units
        self._unit_of = {each: unit for unit in units for each in callees.readable_functions(unit)}
        self._external = {
            each.name: each
            for each, unit in self._unit_of.items()
            if all(map(unit.is_external, unit.file_scope(each.name)))
        }
        self._judged: dict[int, Judgement] = {}
        self._sums: dict[tuple[int, bool], float] = {}

    def unit(self, function: Function) -> Unit:
        return self._unit_of[function]

    def starts(self) -> list[Function]:
        """`main`, or else the functions that nothing calls."""
        if main := self._external.get("main"):
            return [main]
        calls = ((each, node) for each in self._unit_of for node in each.nodes)
        called = {callee for each, node in calls for callee in self.callees(each, node) if callee is not each}
        return [each for each in self._unit_of if each not in called]

    def callees(self, function: Function, node: Node) -> Iterator[Function]:
        if not isinstance(node, c_ast.FuncCall):
            return
        name = callees.link_name(self.unit(function), node)
        for unit in self._units if name.startswith("*") else [self.unit(function)]:
            found = callees.entered(unit, [name])
            names = callees.pointed_at_elsewhere(unit, name) if name.startswith("*") else [name] * (not found)
            yield from (each for each in (*found, *map(self._external.get, names)) if each in self._unit_of)

    def parallel(self, function: Function, node: Node) -> float:
        """The work of the kernels that one run of this code would launch."""
        return self._sum(function, node, False)

    def _sum(self, function: Function, node: Node, is_in_kernel: bool) -> float:
        key = id(node), is_in_kernel
        if key not in self._sums:
            self._sums[key] = 0  # for recursion
            is_inside = is_in_kernel or self.judgement(function, node).is_kernel
            total = is_inside + sum(self._sum(function, each, is_inside) for each in children(node))
            called = (self._sum(each, each.node.body, is_inside) for each in self.callees(function, node))
            trips = effort.likely_trips(self.unit(function), node) if is_loop(node) else 1
            self._sums[key] = min(trips * (total + max(called, default=0)), 1e100)
        return self._sums[key]

    def judgement(self, function: Function, node: Node) -> Judgement:
        unit = self.unit(function)
        if isinstance(node, Directive):
            words = openmp.name_at(unit.source, node.start).split() if node.word == "omp" else []
            return Judgement("for" in words or "loop" in words)
        if not is_loop(node):
            return Judgement(False)
        if id(node) not in self._judged:
            self._judged[id(node)] = _judge(unit, function, node)
        return self._judged[id(node)]


def _judge(unit: Unit, function: Function, loop: Node) -> Judgement:
    given: list[Clause] = []
    start, span = extent(loop)[0], unit.span(loop)
    while True:
        search = Search(unit)
        found = search.take(function, loop, given)
        causes = [*search.left, *search.diagnostics]
        advised = next(filter(None, (_ADVISED_REDUCTION.search(each.help) for each in causes)), None)
        if not advised or len(given) == _MOST_REDUCTIONS or advised[0].strip("`") in map(_written, given):
            break
        given.append(
            Clause("reduce", tuple(Argument(Fragment(each, start, span)) for each in advised.groups()), span)
        )
    if not found or found.only_follows_data:
        reason = search.left[0].message.partition(": ")[2] if search.left else ""
        return Judgement(False, reason=reason or "it does too little, or is not parallel as a whole")
    if _handles_input(unit, function, loop):
        return Judgement(False, reason="it is part of reading the input")
    kernel = normalise(found.region.kernel)
    if _parallel_iterations(kernel) < _LEAST_ITERATIONS or not _computes(kernel):
        return Judgement(False, reason="it does too little to pay for its transfers")
    return Judgement(True, "".join(f" {_written(each)}" for each in given))


def _written(clause: Clause) -> str:
    return f"{clause.name}({', '.join(each.value.text for each in clause.arguments)})"


def _handles_input(unit: Unit, function: Function, loop: Node) -> bool:
    """A single loop beside calls that read text. A nest there may well be the program's real work."""
    calls = (callees.name(unit, each) for each in function.nodes if isinstance(each, c_ast.FuncCall))
    is_single = not any(is_loop(each) for each in descendants(loop.stmt))
    return is_single and function.name != "main" and any(map(_READS_INPUT.fullmatch, calls))


def _computes(kernel: ir.Kernel) -> bool:
    """Rather than fills or copies."""
    statements = list(walk.statements(kernel.body))
    stored = [stmt.value for stmt in statements if isinstance(stmt, ir.Assign) and stmt.target.indices]
    firsts = {
        each.var: each for each in reversed(Trace(kernel.params, kernel.body, None).accesses) if each.index
    }
    loads = any(not each.writes for each in firsts.values())
    only_copies = len(stored) + len(list(walk.loops(kernel.body))) == len(statements) and all(
        isinstance(each, ir.Ref) for each in stored
    )
    parts = (*walk.expressions(kernel.body), *statements)
    return any(isinstance(each, ir.Call | ir.While | ir.Update) for each in parts) or (
        loads and not only_copies
    )


def _parallel_iterations(kernel: ir.Kernel) -> int:
    """At most, if all its parallel loops lie in one nest."""
    total = 1
    for verdict in verdicts.analyse(kernel):
        if verdict.status != "sequential" and isinstance(verdict.loop, ir.Loop):
            start, stop = build.constant(verdict.loop.start), build.constant(verdict.loop.stop)
            total *= _LEAST_ITERATIONS if start is None or stop is None else max(stop - start, 1)
    return total if total > 1 else _LEAST_ITERATIONS  # the scheduler will make a loop parallel
