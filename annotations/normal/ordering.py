"""Choose the loops of the normal form, from the outside in.

At each level, statements that depend on each other in a cycle form a group, and other groups get loops of
their own. A group takes every axis along which it is parallel, the one with the shortest strides last. If it
has none, it takes the sequential loop that frees the most work inside it. Neighbouring groups then share
their loops again where they can.

    for k: for i: for j: c[i][j] += a[i][k] * b[k][j]      =>   for i, j in parallel: for k: ...
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import islpy as isl

from nomp.annotations.normal import skewing, splitting
from nomp.annotations.normal.axes import Axis, counter_axis
from nomp.annotations.normal.graph import FORWARD, SAME, Graph, Piece, Rows
from nomp.annotations.normal.tree import Leaf, Level, Node, leaves
from nomp.kernels import typical
from nomp.kernels.analysis.polyhedral import sets
from nomp.kernels.analysis.polyhedral.model import Model, Unsuited
from nomp.kernels.ir import walk

_MOST_PERMUTED = 4
# For ranking orders: a launch in one thread's operations, and how many threads a device has.
_LAUNCH, _WIDEST = 10, 100_000


@dataclass(frozen=True, slots=True)
class Style:
    """`block` trips of a sequential loop are taken at once. A wavefront is of tiles, unless `tile` is 0.

    Tiles double the chain of steps that must follow each other. So a GPU `tiles_only_planes`, whose
    wavefronts are lines, with too little work to be worth a launch each.
    """

    block: int
    tile: int
    deadline: float
    tiles_only_planes: bool

    def mind_the_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise Unsuited("the search ran out of time")


@dataclass(frozen=True, slots=True)
class _Group:
    """`band` is its parallel loops, or one sequential loop. With none, `nodes` is its whole order."""

    graph: Graph
    band: tuple[Rows, ...] = ()
    is_parallel: bool = False
    nodes: tuple[Node, ...] | None = None


@dataclass(frozen=True, slots=True)
class _Place:
    is_shared_out: bool = False  # inside a parallel loop
    may_block: bool = True
    may_split: bool = True


def ordered(model: Model, style: Style) -> tuple[Node, ...]:
    return _Search(model, style).order(Graph.of(model), _Place())


class _Search:
    def __init__(self, model: Model, style: Style) -> None:
        self.model, self.style = model, style

    def order(self, graph: Graph, place: _Place) -> tuple[Node, ...]:
        groups: list[_Group] = []
        for component in graph.components():
            self.style.mind_the_time()
            groups.append(self._group(component, place))
            while len(groups) > 1 and (both := _fused(graph, *groups[-2:])):
                groups[-2:] = [both]
        return tuple(node for group in groups for node in group.nodes or self._nested(group, place))

    def _nested(self, group: _Group, place: _Place) -> tuple[Node, ...]:
        graph = group.graph
        for rows in group.band:
            graph = graph.inside(rows)
        nodes = self.order(graph, replace(place, is_shared_out=place.is_shared_out or group.is_parallel))
        for rows in reversed(group.band):
            nodes = _level(group.graph, rows, nodes, is_parallel=group.is_parallel)
        return nodes

    def _group(self, graph: Graph, place: _Place) -> _Group:
        lead = graph.lead
        if not graph.edges and not graph.free_axes[lead]:
            return _Group(graph, nodes=(Leaf(lead.statement, graph.placed[lead]),))
        band, rest = self._parallel_band(graph)
        is_plain = len(rest.pieces) == 1 and all(axis.is_summed for axis in rest.free_axes[lead])
        may_block = place.may_block and not place.is_shared_out and not (band and is_plain)
        if may_block and (nodes := self._in_blocks(graph, place, least_axes=2 if band else 1)):
            return _Group(graph, nodes=nodes)
        if band:
            return _Group(graph, band, is_parallel=True)
        if place.may_split and not place.is_shared_out:
            parts = splitting.around_pivots(self.model, graph)
            if len(parts.pieces) > len(graph.pieces) and len(parts.components()) > 1:
                nodes = self.order(parts, replace(place, may_split=False))
                if _is_spread(nodes):
                    return _Group(graph, nodes=nodes)
        return self._sequential(graph, place)

    def _loops(self, graph: Graph, direction: isl.Map) -> Iterator[Rows]:
        """For each axis of the leading piece, a loop along it whose dependences all go in that direction."""
        lead = graph.lead
        pieces = [lead, *(piece for piece in graph.pieces if piece is not lead)]

        def either_way(axes: Sequence[Axis]) -> list[Axis]:
            backwards = (
                replace(axis, row=axis.row.neg(), is_reversed=True) for axis in axes if direction is FORWARD
            )
            return [*axes, *backwards]

        def completed(rows: dict[Piece, Axis]) -> Iterator[Rows]:
            self.style.mind_the_time()
            if not graph.keeps(rows, direction, around=pieces[len(rows) - 1]):
                return
            if len(rows) == len(pieces):
                yield rows
                return
            piece = pieces[len(rows)]
            alike = sorted(graph.free_axes[piece], key=lambda axis: axis.is_summed != rows[lead].is_summed)
            for axis in either_way(alike):
                yield from completed({**rows, piece: axis})

        for axis in graph.free_axes[lead]:
            found = (rows for each in either_way([axis]) for rows in completed({lead: each}))
            yield from itertools.islice(found, 1)

    def _parallel_band(self, graph: Graph) -> tuple[tuple[Rows, ...], Graph]:
        band = []
        while rows := next(self._loops(graph, SAME), None):
            band.append(rows)
            graph = graph.inside(rows)
        return tuple(sorted(band, key=lambda rows: -sum(axis.scatter for axis in rows.values()))), graph

    def _sequential(self, graph: Graph, place: _Place) -> _Group:
        choices = list(self._loops(graph, FORWARD))
        written = _first_carrying_loop(graph)
        if not any(_is_alike(graph, rows, written) for rows in choices):
            choices.append(written)
        groups = [_Group(graph, (rows,)) for rows in choices]
        groups = [replace(each, nodes=self._nested(each, place)) for each in groups]
        is_spread = place.is_shared_out or any(_is_spread(each.nodes or (), plainly=True) for each in groups)
        if not is_spread and (nodes := self._wavefront(graph, place)):
            groups.insert(0, _Group(graph, nodes=nodes))
        return min(groups, key=lambda each: _rank(each.nodes or ()))

    def _in_blocks(self, graph: Graph, place: _Place, least_axes: int) -> tuple[Node, ...]:
        lead = graph.lead
        if (width := len(graph.free_axes[lead]) - 1) < least_axes:
            return ()
        for rows in self._loops(graph, FORWARD):
            here = self.model.universe.in_this_launch(lead.domain.apply(rows[lead].row))
            if not rows[lead].is_summed or sets.extents(here)[0] < 2 * self.style.block:
                continue
            blocks = splitting.blocks_of(rows, self.style.block)
            parts = splitting.around_diagonal(graph.inside(blocks), rows, self.style.block)
            bulks = (each for each in parts.components() if each.lead.statement is lead.statement)
            if any(len(each.pieces) == 1 and len(self._parallel_band(each)[0]) == width for each in bulks):
                inner = self.order(parts, replace(place, may_block=False))
                remark = f"takes {self.style.block} trips at a time, and updates the rest once for each block"
                return _level(graph, blocks, inner, suffix="_block", remark=remark)
        return ()

    def _wavefront(self, graph: Graph, place: _Place) -> tuple[Node, ...]:
        slants = skewing.slanted(graph)
        if len(slants) < 2:
            return ()
        depths, formulas = list(slants), list(slants.values())
        loops = [(" + ".join(formulas), depths[0], "_wave")]
        is_plane = all(len(axes) <= 2 for axes in graph.free_axes.values())
        is_tiled = bool(self.style.tile) and (is_plane or not self.style.tiles_only_planes)
        if is_tiled:
            side = max(self.style.tile >> (len(slants) - 2), 2)
            tiles = [f"floor(({each}) / {side})" for each in formulas]
            loops = [
                (" + ".join(tiles), depths[0], "_wave"),
                *zip(tiles[:-1], depths, itertools.repeat("_tile")),
                *zip(formulas[:-2], depths, itertools.repeat("")),
                (" + ".join(formulas[-2:]), depths[-2], "_front"),
            ]
        inner, band = graph, [skewing.rows_of(graph, formula, depth) for formula, depth, _ in loops]
        for rows in band:
            inner = inner.inside(rows)
        nodes = self.order(inner, replace(place, is_shared_out=is_tiled, may_block=False))
        for rows, (_, _, suffix) in reversed(list(zip(band, loops, strict=True))):
            remark = "runs in wavefronts, whose points do not depend on each other" * (suffix == "_wave")
            nodes = _level(graph, rows, nodes, is_parallel=suffix == "_tile", suffix=suffix, remark=remark)
        return nodes


def _level(
    graph: Graph,
    rows: Rows,
    nodes: tuple[Node, ...],
    *,
    is_parallel: bool = False,
    suffix: str = "",
    remark: str = "",
) -> tuple[Node, ...]:
    origin = rows[graph.lead].loop
    return (Level(f"{origin.counter}{suffix}", origin, is_parallel, nodes, remark),)


def _first_carrying_loop(graph: Graph) -> Rows:
    """Some loop of the source is around a whole cycle and carries it, and that loop is always allowed."""
    depths = range(skewing.shared_depth(graph))
    loops = ({piece: counter_axis(piece.statement, depth) for piece in graph.pieces} for depth in depths)
    return next(rows for rows in loops if not graph.keeps(rows, SAME))


def _is_alike(graph: Graph, a: Rows, b: Rows) -> bool:
    return all(
        sets.determines(sets.beside(placed, a[piece].row), b[piece].row)
        for piece, placed in graph.placed.items()
    )


def _is_spread(nodes: Sequence[Node], *, plainly: bool = False) -> bool:
    """Whether the deepest statements are in parallel loops. `plainly` does not count a wavefront's."""
    paths = [path for _, path in leaves(nodes)]
    deepest = [path for path in paths if len(path) == max(map(len, paths))]
    if plainly and any(level.name.endswith("_wave") for path in deepest for level in path):
        return False
    return all(any(level.is_parallel for level in path) for path in deepest)


def _rank(nodes: Sequence[Node]) -> float:
    """Roughly the time on a wide device, if every loop were long."""
    total = 0.0
    for leaf, path in leaves(nodes):
        starts = sum(1 for _ in itertools.takewhile(lambda level: not level.is_parallel, path))
        width = sum(level.is_parallel for level in path)
        work = typical.SIZE ** len(leaf.statement.loops)
        total += work / min(typical.SIZE**width, _WIDEST) + bool(width) * _LAUNCH * typical.SIZE**starts
    return total


def _fused(graph: Graph, first: _Group, second: _Group) -> _Group | None:
    """Neighbours that hand data on, or began together, share their loops if they stay as parallel."""
    if not first.band or (first.is_parallel, len(first.band)) != (second.is_parallel, len(second.band)):
        return None
    both = graph.only([*first.graph.pieces, *second.graph.pieces])
    hands_on = len(both.edges) > len(first.graph.edges) + len(second.graph.edges)
    heavy, light = sorted((first, second), key=_has_inner_loops, reverse=True)
    orders = itertools.permutations(light.band) if len(light.band) <= _MOST_PERMUTED else [light.band]
    for order in orders:
        band = tuple({**a, **b} for a, b in zip(heavy.band, order, strict=True))
        a, b = heavy.graph.lead, light.graph.lead
        is_kin = all(rows[a].loop is rows[b].loop for rows in band)
        if first.is_parallel and _has_inner_loops(light):
            is_wanted = is_kin and a.statement.counters == b.statement.counters
        else:
            is_wanted = is_kin or (hands_on and first.is_parallel)
        if not is_wanted or not all(
            both.keeps(rows, SAME if first.is_parallel else FORWARD) for rows in band
        ):
            continue
        wide, narrow = (_reach(each.graph, band) for each in (light, heavy))
        if narrow.is_equal(wide) or (_has_inner_loops(heavy) and narrow.is_subset(wide)):
            return _Group(both, band, first.is_parallel)
    return None


def _has_inner_loops(group: _Group) -> bool:
    return any(
        len(axes) > len(group.band) or any(True for _ in walk.loops(piece.statement.body))
        for piece, axes in group.graph.free_axes.items()
    )


def _reach(graph: Graph, band: Sequence[Rows]) -> isl.Set:
    places = (
        sets.beside(placed, *(rows[piece].row for rows in band)) for piece, placed in graph.placed.items()
    )
    return sets.union(each.project_out(sets.INPUT, 0, each.dim(sets.INPUT)) for each in places).range()
