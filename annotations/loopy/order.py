"""Which iterations of the C program a script's schedule runs in a new order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from pymbolic.mapper.coefficient import CoefficientCollector

from nomp.annotations.loopy.lifting import Lifting
from nomp.annotations.loopy.linearising import Instruction
from nomp.grammar.diagnostics import Span
from nomp.kernels import ir
from nomp.kernels.ir import walk


@dataclass(frozen=True, slots=True)
class Reordering:
    """Iteration `a` of the `band` ran before iteration `b` wherever `pairs` holds, and may now run after it.

    With `sides`, that goes only for the statements at the first spans in `a` and at the second in `b`.
    """

    action: str
    band: tuple[ir.Var, ...]
    pairs: str
    sides: tuple[frozenset[Span], frozenset[Span]] | None = None


def reorderings(lifting: Lifting) -> list[Reordering]:
    original = [each for each in lifting.instructions if each.origin and each.node.id in lifting.nesting]
    found = [change for each in original for change in _interchanges(each, lifting)]
    return list(dict.fromkeys([*found, *_distributions(original, lifting)]))


def remappings(lifting: Lifting) -> Iterator[Reordering]:
    """Loops that were joined, skewed or reversed. Nothing is known of their new order."""
    for each in lifting.instructions:
        for position, loop in enumerate(each.origin.loops if each.origin else ()):
            others = {name for at, names in enumerate(each.inames) if at != position for name in names}
            counter = each.node.expression.parameters[position]
            if others.intersection(each.inames[position]) or not _rises(counter):
                yield Reordering(f"remaps the iterations of `{loop.name}`", (loop.counter,), "a0 < b0")


def _rises(counter: Any) -> bool:
    """Whether it is a sum of positive multiples of inames, as splits leave it."""
    try:
        factors = CoefficientCollector()(counter)
    except (RuntimeError, ValueError):  # it is not affine
        return False
    return all(isinstance(factor, int) and factor > 0 for term, factor in factors.items() if term != 1)


def _interchanges(instruction: Instruction, lifting: Lifting) -> Iterator[Reordering]:
    assert instruction.origin
    loops, nesting = instruction.origin.loops, list(lifting.nesting[instruction.node.id])
    depths = [[nesting.index(name) for name in inames] for inames in instruction.inames]
    for loop, inames, its_depths in zip(loops, instruction.inames, depths, strict=True):
        if inames and all(name in lifting.axes for name in inames):
            yield Reordering(f"runs `{loop.name}` in parallel", (loop.counter,), "a0 < b0")
        # A mapped part counts too: it may be parallel only because it has sunk below a finer one.
        elif its_depths != sorted(its_depths):
            yield Reordering(f"reorders the iterations of `{loop.name}`", (loop.counter,), "a0 < b0")
    for outer, inner in combinations(range(len(loops)), 2):
        if not depths[outer] or not depths[inner] or depths[outer] == depths[inner]:
            continue
        if min(depths[inner]) < max(depths[outer]):
            last = inner - outer
            # A loop that now encloses both decides the order whenever its iterations differ.
            same = [k for k in range(1, last) if max(depths[outer + k], default=-1) < min(depths[inner])]
            swapped = f"a{last} > b{last}"
            # Once the inner loop is itself out of order, a later iteration of it may come first too.
            if depths[inner] != sorted(depths[inner]) or not _rises(
                instruction.node.expression.parameters[inner]
            ):
                swapped = f"({swapped} or a{last} < b{last})"
            pairs = " and ".join([f"a0 < b0 and {swapped}", *(f"a{k} = b{k}" for k in same)])
            action = f"moves `{loops[inner].name}` outside `{loops[outer].name}`"
            yield Reordering(action, tuple(loop.counter for loop in loops[outer : inner + 1]), pairs)


def _distributions(original: list[Instruction], lifting: Lifting) -> Iterator[Reordering]:
    """A C loop whose statements ended up in several loops runs all of one part before the next."""
    parts: dict[ir.Var, dict[tuple[ir.Var, ...], set[Span]]] = defaultdict(dict)
    for each in original:
        assert each.origin
        spans = {stmt.span for stmt in walk.statements(each.origin.template)}
        for loop, inames in zip(each.origin.loops, each.inames, strict=True):
            counters = tuple(lifting.nesting[each.node.id][name] for name in inames)
            parts[loop.counter].setdefault(counters, set()).update(spans)
    for counter, by_loop in parts.items():
        ordered = list(by_loop.values())
        for cut in range(1, len(ordered)):
            sides = frozenset().union(*ordered[cut:]), frozenset(ordered[cut - 1])
            action = (
                f"cuts the body of `{lifting.lowering.loops[lifting.lowering.names[counter]].name}` apart"
            )
            yield Reordering(action, (counter,), "a0 < b0", sides)
