"""OpenACC's and OpenMP's data clauses as events. Of nested references, only the outermost copies."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from nomp.frontend.directives import declared
from nomp.frontend.directives.constructs import Action, Item
from nomp.frontend.directives.sites import Placed
from nomp.frontend.types.types import ArrayOf
from nomp.grammar.c.syntax import Directive
from nomp.grammar.directives import openmp
from nomp.grammar.directives.syntax import Variable
from nomp.lint.flow import numbers
from nomp.lint.flow.program import Host, NamedMemory
from nomp.lint.flow.state import State


class StructuredHost(Host):
    @property
    def _has_openmp_data(self) -> bool:
        return any(
            each.construct and each.construct.line.name in openmp.DATA
            for each in self.analysis.placed.values()
        )

    def prepare(self) -> None:
        for variable in declared.of(self.unit).entered:
            if variable.at_file_scope and (place := self.variable(variable)):
                self._give_up(place.address)
        for placed in self.analysis.placed.values():
            if placed.construct and placed.construct.kind == "declare" and not placed.function:
                self._give_up_on(placed.construct.items)

    def directive(self, node: Directive) -> None:
        placed = self.analysis.placed.get(node.start)
        construct = placed and placed.construct
        is_annotation = node.word == "for" and isinstance(node.stmt, Directive)
        if is_annotation or (placed and not construct and node.word == "omp"):
            self.run(node.stmt)
        elif not placed or not construct or not self.state or self.sweep:
            super().directive(node)
        elif construct.kind in ("loop", "atomic", "hint", "routine", "control"):
            self.run(node.stmt)
        elif construct.may_stay_on_host and self._has_openmp_data:
            self.skip(node)  # it uses the host's copy or the device's, by who mapped it
        elif (
            construct.conditions
            or construct.device
            or construct.device_pointers
            or construct.kind == "declare"
        ):
            self._give_up_on(construct.items)
            if construct.kind == "data" and not construct.device_pointers:
                self.run(node.stmt)
            else:
                self.skip(node)
            self._give_up_on(construct.items)
        else:
            self.ledger.findings.dialect = node.word
            self._construct(self.state, node, placed)

    def _give_up_on(self, items: list[Item]) -> None:
        self.abandon([section.block for item in items for section in self._sections(item.variable)])

    def _sections(self, variable: Variable) -> list[NamedMemory]:
        if not variable.extents:
            return self.sections(variable.base, None, is_pointer_itself=True)
        first = variable.extents[0]
        start = self.integer(first.start) if first.start else numbers.ZERO
        length = numbers.ONE if first.is_single else self.integer(first.length) if first.length else None
        found = self.sections(variable.base, (start, numbers.apply("+", start, length)))
        if len(variable.extents) > 1 and (
            name := self.parsed(f"{variable.base.text}[0]", variable.base.start)
        ):
            self.unevaluated += 1
            rows = self.place(name).type
            self.unevaluated -= 1
            if not isinstance(rows, ArrayOf):  # an array of pointers, whose rows are not followed
                self.abandon(self.ledger.blocks)
                return []
        return found

    def _construct(self, state: State, node: Directive, placed: Placed) -> None:
        assert placed.construct
        kind = placed.construct.kind
        named = [
            (item.action, section)
            for item in placed.construct.items
            if not item.action & Action.ATTACHES
            for section in self._sections(item.variable)
        ]
        self.ledger.forget(state, [section.block for _, section in named if not section.is_sure])
        if kind != "update":  # clauses of one directive that name the same memory act as one
            actions: dict[object, Action] = defaultdict(lambda: Action.NONE)
            for action, section in named:
                actions[section.block, section.extent] |= action
            named = [(actions[section.block, section.extent], section) for _, section in named]
        if kind == "update":
            for action, section in named:
                self._update_clause(state, action, section)
            return
        held = named if kind == "exit" else [each for each in named if self._enter_clause(state, *each)]
        for clause in placed.construct.line.every("copyout", "create"):
            for variable in clause.variables if clause.label == "zero" else ():
                for section in self._sections(variable):
                    self.ledger.zero(state, section.block)
        if kind == "compute" and placed.region:
            self.launch(state, node, placed.region, copies=placed.moves)
        elif kind == "compute":
            self.skip(node)
        else:
            self.run(node.stmt)
        for action, section in reversed(held) if self.state and kind != "enter" else ():
            assert self.state
            self._exit_clause(self.state, action, section)

    def _update_clause(self, state: State, action: Action, section: NamedMemory) -> None:
        status = state.status(section.block)
        if action & Action.REQUIRED:
            self.ledger.require(state, section.use, section.block, section.extent, "`update` names")
        if status.mapped or status.is_foreign:
            self.copy(state, section, to_device=bool(action & Action.TO))

    def _enter_clause(self, state: State, action: Action, section: NamedMemory) -> bool:
        """Whether the clause now holds a reference."""
        use, block, reach = section.use, section.block, self.whole(state, section)
        status = state.status(block)
        is_other_part = status.mapped and not self.ledger.is_mapped(state, block, reach)
        if status.is_foreign or is_other_part or self.ledger.check_range(state, use, block, reach):
            self.ledger.forget(state, [block])
            return False
        if not status.mapped and not action & Action.ALLOCATES:
            if action & Action.REQUIRED:
                self.ledger.require(state, use, block, None, "`present` names")
                self.ledger.forget(state, [block])
            return False
        if not status.mapped:
            self.ledger.map(state, use, block, reach)
        if action & Action.TO and (not status.mapped or action & Action.ALWAYS):
            self.ledger.copy(state, use, block, reach, to_device=True)
        state.statuses[block] = replace(state.status(block), holders=status.holders + 1)
        return True

    def _exit_clause(self, state: State, action: Action, section: NamedMemory) -> None:
        use, block, status = section.use, section.block, state.status(section.block)
        if status.is_foreign or not status.holders:
            self.ledger.forget(state, [block] if status.is_foreign or status.mapped else [])
            return
        holders = 0 if action & Action.FINALIZES else status.holders - 1
        if action & Action.FROM and (not holders or action & Action.ALWAYS):
            self.ledger.copy(state, use, block, self.whole(state, section), to_device=False)
            self.clobber([block], keeps_pointers=True)
        state.statuses[block] = replace(state.status(block), holders=holders)
        if not holders:
            self.ledger.unmap(state, use, block, None)
