"""The dependences that are left between statements, once some loops have been put around them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import islpy as isl

from nomp.annotations.normal.axes import Axis, axes_of
from nomp.kernels.analysis.polyhedral import sets
from nomp.kernels.analysis.polyhedral.model import Model, Statement

SAME, FORWARD = isl.Map("{ [a] -> [a] }"), isl.Map("{ [a] -> [b] : a <= b }")


@dataclass(frozen=True, slots=True, eq=False)
class Piece:
    """Some instances of a statement."""

    statement: Statement
    domain: isl.Set
    axes: tuple[Axis, ...]


# One loop around several pieces: the axis along which it runs each.
Rows = Mapping[Piece, Axis]


@dataclass(frozen=True, eq=False)
class Graph:
    """`placed` maps each piece's instances to the counters of the loops so far.

    `edges` has the dependent pairs of instances that lie in one iteration of all those loops.
    """

    placed: dict[Piece, isl.Map]
    edges: dict[tuple[Piece, Piece], isl.Map]

    @staticmethod
    def of(model: Model) -> Graph:
        context = model.universe.context
        pieces = {
            each: Piece(each, each.domain.intersect_params(context), tuple(axes_of(model, each)))
            for each in model.statements
        }
        placed = {each: sets.function(len(each.statement.loops)) for each in pieces.values()}
        return Graph(
            {piece: rows.intersect_domain(piece.domain) for piece, rows in placed.items()},
            {(pieces[a], pieces[b]): pairs for (a, b), pairs in model.dependences.items()},
        )

    @property
    def pieces(self) -> list[Piece]:
        return list(self.placed)

    @cached_property
    def free_axes(self) -> dict[Piece, list[Axis]]:
        """Those that the loops so far do not fix."""
        return {
            piece: [axis for axis in piece.axes if not sets.determines(rows, axis.row)]
            for piece, rows in self.placed.items()
        }

    @property
    def lead(self) -> Piece:
        """The piece with the most loops to come."""
        return max(self.placed, key=lambda piece: len(self.free_axes[piece]))

    def only(self, pieces: Iterable[Piece]) -> Graph:
        placed = {piece: self.placed[piece] for piece in pieces}
        edges = {(a, b): pairs for (a, b), pairs in self.edges.items() if a in placed and b in placed}
        return Graph(placed, edges)

    def inside(self, rows: Rows) -> Graph:
        """What is left in one iteration of a further loop."""
        placed = {piece: sets.beside(before, rows[piece].row) for piece, before in self.placed.items()}
        edges = {
            (a, b): pairs.intersect(sets.agreeing(rows[a].row, rows[b].row))
            for (a, b), pairs in self.edges.items()
        }
        return Graph(placed, _inhabited(edges))

    def cut(self, piece: Piece, domains: Sequence[isl.Set]) -> Graph:
        """With one piece for each of these sets, which divide the piece's domain between them."""
        parts = [replace(piece, domain=each.coalesce()) for each in domains if not each.is_empty()]
        heirs = {each: parts if each is piece else [each] for each in self.placed}
        placed = {
            heir: rows.intersect_domain(heir.domain)
            for old, rows in self.placed.items()
            for heir in heirs[old]
        }
        edges = {
            (a, b): pairs.intersect_domain(a.domain).intersect_range(b.domain) if piece in ends else pairs
            for ends, pairs in self.edges.items()
            for a in heirs[ends[0]]
            for b in heirs[ends[1]]
        }
        return Graph(placed, _inhabited(edges))

    def keeps(self, rows: Rows, direction: isl.Map, around: Piece | None = None) -> bool:
        """Whether the edges between these pieces, or those that touch one of them, go in that direction."""
        return all(
            pairs.apply_domain(rows[a].row).apply_range(rows[b].row).is_subset(direction)
            for (a, b), pairs in self.edges.items()
            if a in rows and b in rows and around in (None, a, b)
        )

    def components(self) -> list[Graph]:
        """The cycles and lone pieces, in an order that can run. Each comes just before its first user."""
        sources = {piece: {a for a, b in self.edges if b is piece} | {piece} for piece in self.placed}
        for middle in self.placed:
            for found in sources.values():
                found |= sources[middle] if middle in found else set()
        done: set[Piece] = set()

        def visit(piece: Piece) -> Iterator[Graph]:
            group = [each for each in self.placed if each in sources[piece] and piece in sources[each]]
            done.update(group)
            for earlier in self.placed:
                if earlier in sources[piece] and earlier not in done:
                    yield from visit(earlier)
            yield self.only(group)

        def is_last(piece: Piece) -> bool:
            return all(later in sources[piece] for later in self.placed if piece in sources[later])

        return [
            group for piece in self.placed if is_last(piece) and piece not in done for group in visit(piece)
        ]


def _inhabited(edges: dict[tuple[Piece, Piece], isl.Map]) -> dict[tuple[Piece, Piece], isl.Map]:
    return {ends: pairs for ends, pairs in edges.items() if not pairs.is_empty()}
