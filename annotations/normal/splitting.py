"""Cut a statement's instances into sets that can be scheduled apart."""

from __future__ import annotations

import math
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
            same = isl.Map.identity(sides[0].get_space())
            cut = [part.intersect(side.intersect(same).domain()) for part in parts for side in sides]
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


def blocks_of(rows: Rows, depth: int) -> Rows:
    block = sets.function(1, f"floor(i0 / {depth})")
    return {piece: replace(axis, row=axis.row.apply_range(block)) for piece, axis in rows.items()}


def around_bulk(model: Model, block: Graph, rows: Rows, least_axes: int, trips: int) -> Graph:
    """In one block of a sequential loop, set apart the elements that are only updated there.

    A block of columns in an LU factorisation updates all the matrix to its right, and reads none of it. Those
    updates can wait for the end of the block, and are then a matrix product. `rows` is the loop's own.
    """
    for piece in block.pieces:
        others = [axis.row for axis in block.free_axes[piece] if axis.loop is not rows[piece].loop]
        if len(others) < least_axes or len(others) == len(block.free_axes[piece]):
            continue
        element = sets.beside(block.placed[piece], *others)
        if not _is_one_element(model, piece, element):
            continue
        own = sets.agreeing(element, element)
        choices = []
        for side in (0, 1):
            tied = [
                (pairs.subtract(own) if ends == (piece, piece) else pairs)
                for ends, pairs in block.edges.items()
                if ends[side] is piece
            ]
            panel = isl.Set.empty(element.range().get_space())
            for pairs in tied:
                panel = panel.union((pairs.range() if side else pairs.domain()).apply(element))
            choices += [each.to_set() for each in element.range().subtract(panel).coalesce().get_basic_sets()]
        sizes = [(_widths(model, each, len(others)), each) for each in choices]
        widths, best = max(sizes, key=lambda each: math.prod(each[0]), default=([0], None))
        if min(widths) > trips // 4:
            bulk = element.intersect_range(best).domain()
            block = block.cut(piece, [piece.domain.subtract(bulk), bulk])
    return block


def _is_one_element(model: Model, piece: Piece, element: isl.Map) -> bool:
    """Whether the instances that agree on `element` all write to one place."""
    writes = (use for use in piece.statement.uses if use.access.writes)
    return all(sets.determines(element, model.touched(piece.statement, use)) for use in writes)


def _widths(model: Model, elements: isl.Set, count: int) -> list[int]:
    """Of the last `count` dimensions in this launch, where the block before them is a middle one."""
    block = elements.dim(isl.dim_type.set) - count - 1
    here = model.universe.in_this_launch(elements)
    if not here.is_empty():
        middle = here.dim_min_val(block).add(here.dim_max_val(block)).div(isl.Val(2)).floor()
        here = here.fix_val(isl.dim_type.set, block, middle)
    return sets.extents(here)[-count:]
