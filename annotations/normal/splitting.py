"""Cut a statement's instances into sets that can be scheduled apart."""

from __future__ import annotations

from dataclasses import replace

import islpy as isl

from nomp.annotations.normal.graph import Graph, Piece, Rows
from nomp.kernels.analysis.polyhedral import sets
from nomp.kernels.analysis.polyhedral.model import Model

_MOST_PIECES = 27


def around_pivots(model: Model, graph: Graph) -> Graph:
    """Set apart the row or column that the other instances read, and those before and after it.

    In `d[i][j] = min(d[i][j], d[i][k] + d[k][j])` with `k` fixed, that cuts at `i == k` and at `j == k`.
    """
    for piece in graph.pieces:
        parts = [piece.domain]
        for moving, fixed in _pivots(model, piece, graph.placed[piece]):
            sides = (moving.lex_lt_map(fixed), sets.agreeing(moving, fixed), moving.lex_gt_map(fixed))
            cut = [part.intersect(_where(piece, side)) for part in parts for side in sides]
            parts = [part for part in cut if not part.is_empty()]
        if len(parts) > 1 and len(graph.pieces) + len(parts) <= _MOST_PIECES:
            graph = graph.cut(piece, parts)
    return graph


def _pivots(model: Model, piece: Piece, placed: isl.Map) -> list[tuple[isl.Map, isl.Map]]:
    """Each subscript that is written all along, with one in its place that stays fixed."""
    uses = piece.statement.uses
    pairs = dict.fromkeys(
        pair
        for write in uses
        for read in uses
        if write.access.writes and not read.access.writes and write.access.var == read.access.var
        for pair in zip(write.subscripts, read.subscripts, strict=True)
    )
    rows = ((model.row(piece.statement, a), model.row(piece.statement, b)) for a, b in pairs if a != b)
    return [
        (moving, fixed)
        for moving, fixed in rows
        if moving is not None and fixed is not None
        if sets.determines(placed, fixed) and not sets.determines(placed, moving)
    ][:3]


def blocks_of(rows: Rows, trips: int) -> Rows:
    return {piece: replace(axis, row=_block_of(axis.row, trips)) for piece, axis in rows.items()}


def _block_of(row: isl.Map, trips: int) -> isl.Map:
    return row.apply_range(sets.function(1, f"floor(i0 / {trips})"))


def around_diagonal(block: Graph, rows: Rows, trips: int) -> Graph:
    """In one block of a sequential loop, set apart what lies in that block along each triangular axis.

    That cuts a step of LU into a small factorisation, the rows and the columns beside it, and all the rest,
    which is then a matrix product. `rows` is the loop itself, and a block has that many `trips`.
    """
    for piece, axes in list(block.free_axes.items()):
        along, parts = rows[piece], [piece.domain]
        for axis in axes:
            row = axis.row.neg() if along.is_reversed else axis.row
            before, after = (
                _where(piece, side) for side in (row.lex_lt_map(along.row), row.lex_gt_map(along.row))
            )
            if before.is_empty() != after.is_empty():
                own, current = _block_of(row, trips), _block_of(along.row, trips)
                beyond = own.lex_gt_map(current) if before.is_empty() else own.lex_lt_map(current)
                sides = [_where(piece, each) for each in (sets.agreeing(own, current), beyond)]
                parts = [part.intersect(side) for part in parts for side in sides]
        if len(parts) > 1 and len(block.pieces) + len(parts) <= _MOST_PIECES:
            block = block.cut(piece, parts)
    return block


def _where(piece: Piece, pairs: isl.Map) -> isl.Set:
    """The instances that are paired with themselves."""
    return pairs.intersect(isl.Map.identity(pairs.get_space())).domain().intersect(piece.domain)
