"""Slant some sequential loops until every dependence goes forward along all of them.

    a[i][j] from a[i - 1][j + 1] and a[i][j - 1]      =>   i and i + j

Instances with one sum of these values then depend on no other: they are a wavefront. So do whole tiles.
"""

from __future__ import annotations

import itertools

import islpy as isl

from nomp.annotations.normal.axes import Axis, counter_axis
from nomp.annotations.normal.graph import Graph, Rows
from nomp.kernels.analysis.polyhedral import sets

_STEEPEST = 4
_MOST_LOOPS = 4


def shared_depth(graph: Graph) -> int:
    """How many of the source's loops are around all the pieces."""
    first = graph.pieces[0].statement
    return min(first.shared_loops(piece.statement) for piece in graph.pieces)


def rows_of(graph: Graph, formula: str, depth: int) -> Rows:
    """A formula in the shared counters as a loop, which stands for the source's loop at `depth`."""
    return {
        piece: Axis(sets.function(len(piece.statement.loops), formula), piece.statement.loops[depth])
        for piece in graph.pieces
    }


def slanted(graph: Graph) -> dict[int, str]:
    """A formula for each of the outermost shared loops that are still open, by its depth."""
    count, lead = shared_depth(graph), graph.lead
    open_ = [
        depth
        for depth in range(count)
        if not sets.determines(graph.placed[lead], counter_axis(lead.statement, depth).row)
    ][:_MOST_LOOPS]
    names = [f"i{depth}" for depth in range(count)]
    counters = {piece: sets.function(len(piece.statement.loops), *names) for piece in graph.pieces}
    moves = (
        pairs.apply_domain(counters[a]).apply_range(counters[b]) for (a, b), pairs in graph.edges.items()
    )
    distances = sets.union(moves).deltas()
    found: dict[int, str] = {}
    for position, depth in enumerate(open_):
        slopes = sorted(itertools.product(range(_STEEPEST + 1), repeat=position), key=sum)
        terms = ([f"{slope}*i{outer}" for slope, outer in zip(each, open_, strict=False)] for each in slopes)
        for formula in (" + ".join([*each, f"i{depth}"]) for each in terms):
            if distances.is_subset(isl.Set(f"{{ [{', '.join(names)}] : {formula} >= 0 }}")):
                found[depth] = formula
                break
        else:
            break
    return found
