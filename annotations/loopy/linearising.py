"""Have loopy put a script's instructions in order, keeping the C program's nesting where it may.

Left alone, loopy nests loops in any order that it likes, even where that changes the result.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import loopy as lp
import pymbolic.primitives as p
from loopy import check
from loopy.kernel.data import ConcurrentTag, LocalInameTag
from loopy.schedule import Barrier, EnterLoop, LeaveLoop, RunInstruction
from loopy.symbolic import get_dependencies
from pymbolic import evaluate

from nomp.annotations.loopy.lowering import Translation
from nomp.annotations.loopy.statements import StandIn
from nomp.kernels import ir


@dataclass(frozen=True, slots=True)
class Instruction:
    """`origin` is None if the script made it. `inames` derive from each of its C loops, major first."""

    node: Any
    origin: StandIn | None
    inames: tuple[tuple[str, ...], ...]


@dataclass(frozen=True, slots=True)
class Sync:
    is_global: bool


@dataclass(frozen=True, slots=True)
class Repeat:
    """A sequential loop. Hardware axes are not loops here: they show in the instructions' inames."""

    iname: str
    items: list[Item] = field(default_factory=list)


Item = Instruction | Sync | Repeat


def leaves(*items: Item) -> Iterator[Instruction | Sync]:
    for item in items:
        yield from leaves(*item.items) if isinstance(item, Repeat) else [item]


def instructions(*items: Item) -> list[Instruction]:
    return [leaf for leaf in leaves(*items) if isinstance(leaf, Instruction)]


def origin_of(expr: Any, unit: lp.TranslationUnit, lowering: Translation) -> StandIn | None:
    if not isinstance(expr, p.Call):
        return None
    name = getattr(expr.function, "name", "")
    return lowering.origins.get(getattr(unit.callables_table.get(name), "name", name))


def _major_first(counter: Any) -> tuple[str, ...]:
    """The inames of `i_inner + 32*i_outer`, ordered by how far a step of each moves the C counter."""
    zeros = dict.fromkeys(get_dependencies(counter), 0)
    strides = {name: abs(evaluate(counter, zeros | {name: 1}) - evaluate(counter, zeros)) for name in zeros}
    return tuple(sorted(zeros, key=lambda name: (-strides[name], name)))


def _described(node: Any, unit: lp.TranslationUnit, lowering: Translation) -> Instruction:
    origin = origin_of(getattr(node, "expression", None), unit, lowering)
    if node.id not in lowering.ids and set(node.assignee_var_names()) - lowering.variables.keys():
        origin = None  # `precompute` has put a statement's right side into a temporary of its own
    counters = node.expression.parameters[: len(origin.loops)] if origin else ()
    inames = (tuple(name for name in _major_first(each) if name in node.within_inames) for each in counters)
    return Instruction(node, origin, tuple(inames))


def prioritised(unit: lp.TranslationUnit, lowering: Translation) -> lp.TranslationUnit:
    """Add the source's order to whatever order the script asked for."""
    kernel = unit.default_entrypoint
    pairs = [pair for priority in sorted(kernel.loop_priority) for pair in combinations(priority, 2)]
    for node in kernel.instructions:
        names = [name for loop in _described(node, unit, lowering).inames for name in loop]
        pairs += combinations(dict.fromkeys(names), 2)
    inside: dict[str, set[str]] = {name: set() for name in kernel.all_inames()}
    sequential = {name for name in inside if not kernel.iname_tags_of_type(name, ConcurrentTag)}
    for outer, inner in dict.fromkeys(pairs):
        if {outer, inner} <= sequential and outer not in inside[inner]:
            for name, below in inside.items():
                if name == outer or outer in below:
                    below |= {inner} | inside[inner]
    priority = frozenset((outer, inner) for outer, below in inside.items() for inner in below)
    return unit.with_kernel(kernel.copy(loop_priority=priority))


def _after_their_sources(unit: lp.TranslationUnit, lowering: Translation) -> lp.TranslationUnit:
    """Have each copy wait for the statements that write what it reads, where those precede all its uses.

    loopy looks for them only among a use's direct dependencies, and here that is just the statement before.
    Failing that it waits for a variable's only writer, even if that is the use itself.
    """
    kernel = unit.default_entrypoint
    own = [kernel.id_to_insn[each] for each in lowering.ids if each in kernel.id_to_insn]
    added = [node for node in kernel.instructions if node.id not in lowering.ids]
    copies = [node for node in added if not lowering.variables.keys() & node.assignee_var_names()]

    def delayed(node: Any) -> Any:
        made, read = set(node.assignee_var_names()), node.read_dependency_names()
        for _ in copies:
            made.update(*(each.assignee_var_names() for each in copies if made & each.dependency_names()))
        first = next((at for at, each in enumerate(own) if made & each.dependency_names()), None)
        if node not in copies or first is None:
            return node
        earlier = [
            each
            for each in own[:first]
            if each.within_inames & own[first].within_inames <= node.within_inames
        ]
        writers = {each.id for each in (*earlier, *copies) if read.intersection(each.assignee_var_names())}
        return node.copy(depends_on=node.depends_on | writers - {node.id}, depends_on_is_final=True)

    return unit.with_kernel(kernel.copy(instructions=list(map(delayed, kernel.instructions))))


def _shares_within_nest(kernel: lp.LoopKernel, lowering: Translation) -> bool:
    """Whether a work-group array of the script's is written and read under the same local inames.

    Otherwise the nests of local loops already end wherever a barrier is needed, and loopy's would add more.
    """
    temporaries = kernel.temporary_variables.items()
    shared = {name for name, each in temporaries if each.address_space == lp.AddressSpace.LOCAL}
    shared -= lowering.variables.keys()
    writes, reads = set(), set()
    for node in kernel.instructions:
        lanes = frozenset(
            name for name in node.within_inames if kernel.iname_tags_of_type(name, LocalInameTag)
        )
        writes |= {(name, lanes) for name in shared.intersection(node.assignee_var_names())}
        reads |= {(name, lanes) for name in shared & node.read_dependency_names()}
    return bool(writes & reads)


def linearise(unit: lp.TranslationUnit, lowering: Translation) -> tuple[lp.TranslationUnit, list[Item]]:
    unit = lp.set_options(lp.expand_subst(unit), disable_global_barriers=True)
    unit = lp.preprocess_kernel(prioritised(_after_their_sources(unit, lowering), lowering))
    # loopy's other checks are of races and bounds, which are judged on the IR, where guards are understood.
    check.check_for_double_use_of_hw_axes(unit)
    check.check_multiple_tags_allowed(unit)
    check.check_for_inactive_iname_access(unit)
    kernel = lp.get_one_linearized_kernel(unit.default_entrypoint, unit.callables_table)
    return unit, items_of(kernel, unit, lowering)


def items_of(kernel: lp.LoopKernel, unit: lp.TranslationUnit, lowering: Translation) -> list[Item]:
    """The tree of a kernel that loopy has linearised."""
    needs_barriers = _shares_within_nest(kernel, lowering)
    open_loops: list[list[Item]] = [[]]
    for step in kernel.linearization or ():
        if isinstance(step, EnterLoop):
            open_loops[-1].append(loop := Repeat(step.iname))
            open_loops.append(loop.items)
        elif isinstance(step, LeaveLoop):
            open_loops.pop()
        elif isinstance(step, Barrier) and (step.originating_insn_id or needs_barriers):
            open_loops[-1].append(Sync(step.synchronization_kind == "global"))
        elif isinstance(step, RunInstruction):
            node = kernel.id_to_insn[step.insn_id]
            if not isinstance(node, lp.NoOpInstruction):
                open_loops[-1].append(_described(node, unit, lowering))
    return open_loops[0]


def derived_inames(items: list[Item]) -> dict[ir.Var, set[str]]:
    """For each C loop's counter, the inames that the script made of it."""
    found: dict[ir.Var, set[str]] = {}
    for each in instructions(*items):
        for loop, inames in zip(each.origin.loops if each.origin else (), each.inames, strict=True):
            found.setdefault(loop.counter, set()).update(inames)
    return found
