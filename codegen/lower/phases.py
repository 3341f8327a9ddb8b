"""Cut a scheduled nest into launches, and the host loops around them.

    for t: { s = ...; for i (group): use(s) }   =>   repeat t: [one thread: s = ...], [grid: use(s)]

A variable that one launch leaves for the next is recomputed there if it can be, and else lives in
scratch memory on the device.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from nomp.annotations.defaults.cost import runs_on_host
from nomp.annotations.nest import Nest
from nomp.annotations.steps.distribution import apart, initialisation
from nomp.annotations.steps.guards import open_guards
from nomp.annotations.steps.hardware import is_group
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import formula, walk
from nomp.kernels.ir.formula import Formula

_ENDLESS = 1 << 62


@dataclass(frozen=True, slots=True, eq=False)
class Phase:
    """One launch: `prologue` in every thread, then `body`. `known` are the host loops' counters."""

    prologue: ir.Block
    body: ir.Block
    known: dict[ir.Var, Formula]

    @property
    def groups(self) -> list[ir.Loop]:
        found, block = [], self.body
        while len(block) == 1 and isinstance(block[0], ir.Loop) and is_group(block[0]):
            found.append(block[0])
            block = block[0].body
        return found


@dataclass(frozen=True, slots=True)
class HostLoop:
    """It stops early if the scratch variable `flag` is zero before a trip."""

    counter: str
    start: Formula
    stop: Formula
    body: tuple[Phase | HostLoop, ...]
    flag: ir.Var | None = None


class Phases:
    def __init__(self, nest: Nest, body: ir.Block) -> None:
        self.nest = nest
        self.scratch: list[ir.Var] = []
        self._changing = nest.changing() | walk.written(body)
        self.steps = tuple(self._cut(body, (), {}))

    def _cut(
        self, block: ir.Block, prologue: ir.Block, known: dict[ir.Var, Formula]
    ) -> Iterator[Phase | HostLoop]:
        opened_up = [
            opened
            for stmt in block
            for opened in (
                (stmt,) if runs_on_host(stmt, known) else open_guards(self.nest, (stmt,), is_group)
            )
        ]
        runs = apart(opened_up, lambda stmt: _launches(stmt, known))
        users = Counter(var for run in runs for var in walk.mentioned(run) | walk.declared(run))
        for run in runs:
            first = run[0]
            if not _launches(first, known):
                serial, prologue_after = self._serial(run, prologue, {var for var in users if users[var] > 1})
                if any(not isinstance(stmt, ir.Declare) for stmt in serial):
                    yield Phase(_needed(prologue, serial), serial, known)
                prologue = prologue_after
            elif is_group(first):
                yield Phase(_needed(prologue, run), run, known)
            elif isinstance(first, ir.Loop):
                counter = linear.host_counter(first)
                start, stop = (linear.launch_value(end, known) or 0 for end in (first.start, first.stop))
                body = self._cut(first.body, prologue, {**known, first.counter: counter})
                yield HostLoop(counter.name, start, stop, tuple(body))
            elif isinstance(first, ir.While):
                (flag,) = walk.variables(first.condition)
                body = self._cut(first.body, prologue, known)
                yield HostLoop(self.nest.names.name("turn"), 0, _ENDLESS, tuple(body), flag)
            elif isinstance(first, ir.If):
                skipped = formula.negation(linear.launch_value(first.condition, known) or 0)
                for branch, times in ((first.then, formula.negation(skipped)), (first.otherwise, skipped)):
                    if steps := tuple(self._cut(branch, prologue, known)):
                        yield HostLoop(self.nest.names.name("branch"), 0, times, steps)

    def _serial(self, run: ir.Block, prologue: ir.Block, shared: set[ir.Var]) -> tuple[ir.Block, ir.Block]:
        kept: list[ir.Stmt] = []
        for stmt in walk.transform(run, _ungrouped):
            if not isinstance(stmt, ir.Declare) or stmt.var not in shared:
                kept.append(stmt)
            elif (walk.read([stmt]) | {stmt.var}) & (
                self._changing | walk.declared(kept) - walk.declared(prologue)
            ):
                self.scratch.append(stmt.var)
                self._changing.add(stmt.var)
                kept += initialisation(self.nest, stmt)
            else:
                prologue += (stmt,)
                kept.append(stmt)
        return tuple(kept), prologue


def _launches(stmt: ir.Stmt, known: dict[ir.Var, Formula]) -> bool:
    return is_group(stmt) or (walk.contains(stmt, is_group) and runs_on_host(stmt, known))


def _ungrouped(stmt: ir.Stmt) -> list[ir.Stmt]:
    """Under control flow that only the device can follow, one group takes every group's turn."""
    return [replace(stmt, axis=None) if isinstance(stmt, ir.Loop) and is_group(stmt) else stmt]


def _needed(prologue: ir.Block, body: ir.Block) -> ir.Block:
    used, kept = walk.mentioned(body), list[ir.Stmt]()
    for stmt in reversed(prologue):
        if isinstance(stmt, ir.Declare) and stmt.var in used:
            used |= walk.read([stmt])
            kept.append(stmt)
    return tuple(reversed(kept))
