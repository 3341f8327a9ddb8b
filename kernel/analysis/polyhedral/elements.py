"""Name each element that a variable's accesses touch by a tuple, so that equal elements have equal tuples.

    a[i * n + j], a[k * n + j]       =>   (j, i), (j, k)      if no two `j` are `n` apart
    a[2000 * i + j], a[2001 * k]     =>   (j, i), (k, k)      if none are 2000 apart

A dependence query allows for a subscript that overflows its row. Here the launch rules that out instead,
which keeps the sets simple. Where it cannot, every element gets the empty tuple, and all accesses conflict.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import islpy as isl

from nomp.kernels.analysis.atoms import Atom, Counter, LaunchValue, Poly
from nomp.kernels.analysis.dependence.delinearise import carry, delinearise
from nomp.kernels.analysis.polyhedral.sets import Universe, union
from nomp.kernels.analysis.ranges import IterationSet
from nomp.kernels.analysis.trace import Access

Column = list[Poly]


def subscripts(universe: Universe, accesses: Sequence[Access]) -> list[tuple[Poly, ...]]:
    """For each access, fastest first. For a variable that is only read they are a guess, with no guard."""
    splitter = _Splitter(universe, accesses)
    flat = _offsets(accesses)
    columns = splitter.symbolic(flat) if flat else []
    columns = [part for column in columns for part in splitter.constant(column)]
    return [tuple(column[position] for column in columns) for position in range(len(accesses))]


def _offsets(accesses: Sequence[Access]) -> Column | None:
    """In units of the accesses' size if that divides them all, or else in whole elements."""
    size = Poly.of(accesses[0].ref.type.size or 1)
    divided = [divmod(access.first_byte, size) for access in accesses]
    if len({access.ref.type.size for access in accesses}) == 1 and not any(rest.terms for _, rest in divided):
        return [offset for offset, _ in divided]
    return None if any(access.ref.view for access in accesses) else [access.flat for access in accesses]


class _Splitter:
    def __init__(self, universe: Universe, accesses: Sequence[Access]) -> None:
        self.universe = universe
        self.accesses = accesses

    def symbolic(self, flat: Column) -> list[Column]:
        pairs = zip(self.accesses, flat, strict=True)
        accesses = [replace(access, index=(offset,), extents=()) for access, offset in pairs]
        depth, peek = self.universe.symbols.depth, self.universe.launch.peek
        found = delinearise(accesses, depth, peek, size_of=self._size_of)
        columns = [list(column) for column in zip(*found.rows, strict=True)]
        return columns if all(map(self._stays_within, columns, found.extents)) else []

    def constant(self, column: Column) -> list[Column]:
        factors = {
            abs(factor)
            for subscript in column
            for monomial, factor in subscript.terms.items()
            if any(isinstance(atom, Counter) for atom in monomial)
        }
        for stride in sorted(factors - {1})[:4]:
            rows = []
            for access, subscript in zip(self.accesses, column, strict=True):
                high = Poly({term: round(factor / stride) for term, factor in subscript.terms.items()})
                rows.append([subscript - high * stride, high])
                carry(rows[-1], [Poly.of(1), Poly.of(stride)], access, self._size_of)
            low, high_column = (list(each) for each in zip(*rows, strict=True))
            if self._stays_within(low, Poly.of(stride)):
                return [low, *self.constant(high_column)]
        return [column]

    def _size_of(self, atom: Atom) -> int:
        return self.universe.launch.peek(atom.formula) if isinstance(atom, LaunchValue) else 0

    def _stays_within(self, column: Column, extent: Poly) -> bool:
        """Whether no two values of a subscript are a whole row apart."""
        universe = self.universe
        if not extent.is_known:
            return False
        distinct = {
            (id(access.region), each): access for access, each in zip(self.accesses, column, strict=True)
        }
        values = union(
            universe.relation(access.region, (), [each])[0] for (_, each), access in distinct.items()
        )
        gaps = values.sum(values.neg()).range()
        row = universe.relation(IterationSet(), (), [extent])[0].range()
        overflows = isl.Set.lex_ge_set(gaps, row).domain()
        if universe.may_hold(overflows):
            return False
        return not any(access.writes for access in self.accesses) or universe.is_empty(overflows)
