"""Unions of many accesses, in few pieces, since isl compares every piece with every other.

    a[4 * i], a[4 * i + 100], a[4 * i + 200], ...   =>   a[4 * i + 100 * t] for 0 <= t < count

Unrolled and generated code has hundreds of accesses that differ only by constants.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import islice
from operator import sub

import islpy as isl

from nomp.kernels.analysis.atoms import Poly
from nomp.kernels.analysis.trace import Access

# Up to this many pieces are compared as they are.
FEW = 32
Offset = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class UnionPart:
    """An access, and its relation's text with no loop tiny and with no condition.

    `outputs` has a polynomial for each output of the relation: its value, or the first of its range.
    """

    access: Access
    ample: str
    unguarded: str
    outputs: tuple[Poly, ...]

    @property
    def offset(self) -> Offset:
        return _offset(self.outputs)

    @property
    def shape(self) -> Hashable:
        """Members of one shape and one region differ only by their offsets."""
        return _without_offset(self.outputs), self.access.ref.type.size


@dataclass
class Group:
    """Accesses that can be treated alike, by the text of their relations. Fill it before asking anything."""

    members: dict[str, UnionPart] = field(default_factory=dict)

    @cached_property
    def union(self) -> isl.Map:
        return _joined([isl.Map(text) for text in self.members] if len(self.members) <= FEW else self._runs)

    @property
    def is_large(self) -> bool:
        return len(self.members) > FEW and len(self._runs) > FEW

    @cached_property
    def sample(self) -> Group:
        return Group(dict(islice(self.members.items(), FEW))) if self.is_large else self

    @cached_property
    def hull(self) -> isl.Map:
        """A superset of the union, which ignores conditions and fills the gaps between offsets."""
        if not self.is_large:
            return self.union
        pieces = []
        for family in self._families(lambda access: tuple(map(id, access.region.frames))):
            first = self.members[family[0]]
            moves = []
            for column in zip(*(self._shift(text, first) for text in family), strict=True):
                moves.append((min(column), max(column), math.gcd(*column) or 1))
            bounds = " and ".join(
                f"{low} <= b{k} - a{k} <= {high} and (b{k} - a{k}) mod {step} = 0"
                for k, (low, high, step) in enumerate(moves)
            )
            pieces.append(_moved(isl.Map(first.unguarded), len(moves), bounds or "true"))
        return _joined(pieces)

    @cached_property
    def _runs(self) -> list[isl.Map]:
        """The union exactly, with a piece for each run of evenly spaced offsets."""
        pieces = []
        for family in self._families(lambda access: id(access.region)):
            relation, first = isl.Map(family[0]), self.members[family[0]]
            for start, step, count in _progressions(sorted(self._shift(text, first) for text in family)):
                moves = (f" and b{k} = a{k} + {start[k]} + {step[k]}*t" for k in range(len(start)))
                pieces.append(_moved(relation, len(start), f"exists (t : 0 <= t < {count}{''.join(moves)})"))
        return pieces

    def _families(self, place: Callable[[Access], Hashable]) -> list[list[str]]:
        found: dict[Hashable, list[str]] = defaultdict(list)
        for text, member in self.members.items():
            found[place(member.access), member.shape].append(text)
        return list(found.values())

    def _shift(self, text: str, origin: UnionPart) -> Offset:
        return tuple(map(sub, self.members[text].offset, origin.offset))


def have_many_shapes(rows: Iterable[tuple[Poly, ...]]) -> bool:
    return len(set(map(_without_offset, rows))) > FEW


def _offset(row: tuple[Poly, ...]) -> Offset:
    return tuple(each.terms.get((), 0) for each in row)


def _without_offset(row: tuple[Poly, ...]) -> tuple[Poly, ...]:
    return tuple(map(sub, row, _offset(row)))


def pair(count: int) -> str:
    """The tuples of a map from `a0, a1, ...` to `b0, b1, ...`."""
    return " -> ".join(f"[{', '.join(f'{side}{k}' for k in range(count))}]" for side in "ab")


def _moved(relation: isl.Map, count: int, constraints: str) -> isl.Map:
    return relation.apply_range(isl.Map(f"{{ {pair(count)} : {constraints} }}"))


def _progressions(offsets: Sequence[Offset]) -> Iterator[tuple[Offset, Offset, int]]:
    """Cut a list into arithmetic progressions, each as its start, its step and its length."""
    start = 0
    while start < len(offsets):
        end = min(start + 2, len(offsets))
        step = tuple(map(sub, offsets[end - 1], offsets[start]))
        while end < len(offsets) and tuple(map(sub, offsets[end], offsets[end - 1])) == step:
            end += 1
        yield offsets[start], step, end - start
        start = end


def _joined(maps: list[isl.Map]) -> isl.Map:
    while len(maps) > 1:
        pairs = (maps[k : k + 2] for k in range(0, len(maps), 2))
        maps = [reduce(lambda a, b: a.union(b).coalesce(), each) for each in pairs]
    return maps[0]
