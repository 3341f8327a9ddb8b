"""Tell from a parallel nest's strides what kind of work it is, and give it that kind's recipe.

The recipes are in the shipped domains. Each keeps the order of every sum, but for one that is already free.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps.boundaries import index_tests
from nomp.annotations.steps.boxing import box_step
from nomp.annotations.steps.fusion import fuse_step, sole_child
from nomp.annotations.steps.hardware import map_step
from nomp.annotations.steps.operands import moving_operands
from nomp.annotations.steps.order import reorder_step
from nomp.annotations.steps.streaming import compressed_rows
from nomp.annotations.steps.tensor_cores import is_float_product
from nomp.annotations.steps.vectors import is_small, rolled_loops, unrolled_size
from nomp.kernels import ir
from nomp.kernels.analysis import linear, sizes
from nomp.kernels.ir import formula, walk
from nomp.kernels.ir.formula import Formula, Input
from nomp.kernels.ir.speculation import is_harmless

Known = dict[ir.Var, Formula]
_LIGHT_BODY = 16
_WIDEST_STRIP = 2048
# Narrow, so that the threads share the long columns and little of a strip lies beyond the diagonal.
_TRIANGLE_STRIP = 256
_WARP = 32
_MOST_WALKS = 3
_LONGEST_REMAINDER = 16
_WIDEST_STRIDE = 4
_MOST_STREAM_BYTES = 64
_MOST_ENTRY_BYTES = 32
_LONGEST_PRIVATE = 256
_LARGE_LAYER = 1 << 22
# This many keep enough loads in flight with a work item each.
_ENOUGH_COLUMNS = 100_000


@dataclass(frozen=True, slots=True)
class _Match:
    """The recipe takes the `loops`, and then the `others`. `batch` are the band's other loops."""

    kind: str
    recipe: str
    loops: Sequence[ir.Loop]
    others: Sequence[str | int | ir.Loop] = ()
    batch: Sequence[ir.Loop] = ()
    batch_axis: int = 2


@dataclass(frozen=True, slots=True)
class _Stream:
    """An operand of which each lane has its own row or column. One trip needs `bytes` of local memory."""

    array: ir.Var
    walk: ir.Loop
    bytes: int
    is_down: bool


def apply_class_recipe(nest: Nest, name: str) -> bool:
    (loop,) = nest.loops(name)
    known = cost.midpoints(nest.body, loop)
    band = _band(nest, loop)
    for match in _tuned_first(nest, _matches(nest, band, known)):
        before = nest.body
        with nest.attempt():
            _apply(nest, band, match)
            nest.decisions.append(f"loop `{name}` is {match.kind}, so it gets `{match.recipe}`")
        if nest.body is not before:
            return True
    return False


def _tuned_first(nest: Nest, matches: Iterator[_Match]) -> Iterable[_Match]:
    """A kernel keeps the recipe that it was tuned with. A recipe's parts have names that start as its own."""
    if not (tuned := nest.tuned_definitions):
        return matches
    return sorted(matches, key=lambda match: not any(name.startswith(match.recipe) for name in tuned))


def is_product(nest: Nest, loop: ir.Loop, known: Known) -> bool:
    band = _band(nest, loop)
    found = _product(nest, band, known)
    return found is not None and bool(nest.launch.peek(_is_large_product(found, band, known)))


def _band(nest: Nest, loop: ir.Loop) -> list[ir.Loop]:
    """The parallel loops that can be made a perfect nest with this one, as they would then be."""
    child = sole_child(nest, loop)
    if not (child and child.parallel and is_harmless(loop.start, loop.stop, child.start, child.stop)):
        return [loop]
    inner = _band(nest, child)
    return [replace(loop, body=(inner[0],)), *inner]


def _apply(nest: Nest, band: list[ir.Loop], match: _Match) -> None:
    from nomp.annotations.language.recipes import apply_annotation  # most kernels never need a domain

    nest.body = nest.replaced(band[0], band[:1])
    counters = {loop.counter for loop in band}
    named = [each for each in (*match.loops, *match.others) if isinstance(each, ir.Loop)]
    for loop in (*band, *(each for each in named if each.counter not in counters)):
        if walk.variables(loop.start, loop.stop) & counters and is_harmless(loop.start, loop.stop):
            box_step(nest, loop.name)
    batch = [loop.name for loop in match.batch]
    order = [*batch, *(loop.name for loop in match.loops if loop.counter in counters)]
    if order != [loop.name for loop in band] and len(match.loops) > len(order) - len(batch):
        reorder_step(nest, *order)  # so that a tile's sums lie as its lanes do
    while len(batch) > 1:
        batch[-2:] = fuse_step(nest, *batch[-2:])
    arguments = (each.name if isinstance(each, ir.Loop) else each for each in (*match.loops, *match.others))
    apply_annotation(nest, match.recipe, *arguments)
    if batch:
        map_step(nest, batch[0], ir.Axis("group", match.batch_axis))


def _matches(nest: Nest, band: list[ir.Loop], known: Known) -> Iterator[_Match]:
    def are_large(*least: tuple[ir.Loop, int]) -> bool:
        return nest.launch.prefers(_are_large(least, band, known))

    product = _product(nest, band, known)
    if product and nest.launch.prefers(_is_large_product(product, band, known)):
        if _is_large_layer(nest, product, band, known):
            yield replace(
                product, kind="a layer of filters", recipe="linalg.layer", others=product.others[:3]
            )
        yield product
    inner = _long_loops(nest, band[-1].body)
    moves, on_gpu = _Moves(nest, band, inner), nest.features.has_work_groups
    walks = [loop for loop in inner if isinstance(loop, ir.Loop) and is_harmless(loop.start, loop.stop)]
    if len(band) == 1 and len(inner) == len(walks) == 1:
        i, k = band[0], walks[0]
        rows = moves.rows_along(k, i)
        if rows and _is_free_sum(k) and are_large((k, 64)):
            yield _Match("a sum along rows, in any order", "linalg.gemv", (i, k))
    if on_gpu and len(walks) == len(inner):
        yield from _walks_in_tiles(nest, band, walks, known)
    is_down = len(band) == 1 and walks and walks == inner and moves.walks_down(band[0], walks)
    if is_down and are_large((band[0], 128), *((k, 64) for k in walks)):
        only = [k for k in walks if len(walks) == 1 and unrolled_size(k.body) <= _LIGHT_BODY // 2]
        limits = walk.variables(*(end for k in walks for end in (k.start, k.stop))) & walk.declared(band)
        strip = _WARP if on_gpu else _TRIANGLE_STRIP if limits else _strip(nest, band[0], known)
        # Only a walk that the recipe is given can be boxed.
        is_rectangular = not limits or (only and limits == {band[0].counter})
        if is_rectangular and (only or not on_gpu):
            yield _Match("a walk down columns", "linalg.columns", band, (strip, *only))
    if on_gpu and len(band) == len(inner) == 1 and isinstance(entries := inner[0], ir.Loop):
        yield from _sparse_rows(nest, band[0], entries, known)
    for a, b in itertools.permutations(band, 2) if not inner else ():
        across, batch = moves.rows_along(a, b), [loop for loop in band if loop is not a and loop is not b]
        side = _WARP if batch else 2 * _WARP
        if len(across) == 1 and moves.writes_along(b) and are_large((a, side), (b, side)):
            yield _Match("a transpose", "linalg.transpose", (a, b), across, batch)
    is_stencil = not inner and len(band) == 3 and moves.writes_along(band[2]) and moves.has_neighbours()
    if is_stencil and are_large((band[0], 8), (band[1], 16), (band[2], 48)):
        yield _Match("a 3-D stencil", "stencil.sweep3", band)


def _sparse_rows(nest: Nest, rows: ir.Loop, entries: ir.Loop, known: Known) -> Iterator[_Match]:
    """Streaming is the faster even for a free sum, unless the rows are few, and so probably long."""

    def are_at_least(count: int) -> bool:
        return nest.launch.prefers(_are_large([(rows, count)], [rows], known))

    is_free = _is_free_sum(entries)
    found = compressed_rows(nest, rows, entries.name) if is_free or not entries.parallel else None
    if found and found.bytes_per_entry <= _MOST_ENTRY_BYTES and are_at_least(50_000 if is_free else 1024):
        yield _Match(
            "a walk along sparse rows", "sparse.csr_stream", [rows], (entries, found.bytes_per_entry)
        )
    if is_free and not is_harmless(entries.start, entries.stop) and are_at_least(1024):
        yield _Match("a sum along sparse rows", "sparse.csr_rows", (rows, entries))


def _walks_in_tiles(nest: Nest, band: list[ir.Loop], loops: list[ir.Loop], known: Known) -> Iterator[_Match]:
    """Each iteration has its own rows or columns, and must go through at least one of them in order."""
    body = band[-1].body
    walks = [loop for loop in loops if not _long_loops(nest, loop.body)]
    arrays = (var for var in walk.declared(body) if isinstance(var.type, ir.Array))
    are_small = all(0 < sizes.length(var) <= _LONGEST_PRIVATE for var in arrays)
    if not are_small or walk.escapes(body) or len(walks) > _MOST_WALKS:
        return
    if any(unrolled_size(k.body) > 4 * _LIGHT_BODY for k in walks):
        return
    inner_first = band[::-1]
    for i in sorted(inner_first, key=lambda loop: cost.scatter(nest, loop, body)):
        streams = [stream for k in walks for stream in _streams(nest, i, k)]
        size = sum(stream.bytes for stream in streams)
        is_tuned = "linalg.rows" in nest.tuned_definitions
        ordered = [stream for stream in streams if is_tuned or not stream.walk.parallel]
        if not ordered or size > _MOST_STREAM_BYTES:
            continue
        k = ordered[0].walk
        # The cache serves an item's loads along a short row, but each of its stores goes out alone.
        stores_along = any(not each.is_down and each.array in walk.written(body) for each in streams)
        shortest = 15 if stores_along else 64
        if not nest.launch.prefers(
            _are_large(((i, _WARP // 2), (k, shortest)), band, _around(k, band, known))
        ):
            continue
        is_down = all(stream.is_down for stream in streams)
        width = formula.product(cost.trips(loop, known) or 1 for loop in band)
        if is_down and nest.launch.prefers(formula.at_most(_ENOUGH_COLUMNS, width)):
            return
        later = [each for each in walks if each is not k]
        yield _Match(
            "a walk down columns" if is_down else "a walk along rows",
            "linalg.rows",
            (i, k),
            (str(ordered[0].array), size, *later),
            [loop for loop in band if loop is not i],
            batch_axis=0,
        )


def _streams(nest: Nest, lanes: ir.Loop, along: ir.Loop) -> Iterator[_Stream]:
    written = walk.written(along.body)
    for operand in moving_operands(along, along.name):
        ref = next(filter(operand.includes, walk.references(along.body)))
        strides = [cost.stride(ref, loop) for loop in (lanes, along)]
        if not nest.is_in_memory(ref.var) or not all(each and each.terms for each in strides):
            continue
        across, forward = (abs(each.constant or math.inf) for each in strides if each)
        if min(across, forward) <= _WIDEST_STRIDE < max(across, forward):
            size = (ref.var.element.size + (ref.var in written)) * int(min(across, forward))
            yield _Stream(ref.var, along, size, is_down=across < forward)


def _strip(nest: Nest, columns: ir.Loop, known: Known) -> int:
    """One thread's share of the columns, rounded up so that a variant serves similar sizes."""
    share = formula.ceil_div(cost.trips(columns, known) or 0, Input("threads"))
    if nest.launch.prefers(formula.less(_WIDEST_STRIP, share)):
        return _WIDEST_STRIP // 2
    unit = max(1 << nest.launch.peek(share).bit_length() >> 3, 32)
    width = -(-nest.launch.peek(share) // unit) * unit
    nest.launch.prefers(formula.within(share, width // 2, width + 1))
    return width


def _long_loops(nest: Nest, block: ir.Block) -> list[ir.Loop | ir.While]:
    usual = (
        each
        for each in rolled_loops(block)
        if isinstance(each, ir.While) or each.counter not in nest.fallbacks
    )
    return [loop for loop in usual if not is_small(loop) and not _is_remainder(nest, loop)]


def _is_remainder(nest: Nest, loop: ir.Loop | ir.While) -> bool:
    """Whether it takes the last few trips of a loop that was unrolled by hand."""
    if not isinstance(loop, ir.Loop) or rolled_loops(loop.body):
        return False
    start, trips = linear.launch_value(loop.start), cost.trips(loop)
    if isinstance(start, int | None) or trips is None:
        return False
    return nest.launch.prefers(formula.less(trips, _LONGEST_REMAINDER))


def _is_free_sum(loop: ir.Loop | ir.While) -> bool:
    """Whether it is a sum that may run in any order."""
    is_sum = any(isinstance(stmt, ir.Update) and not stmt.atomic for stmt in walk.statements(loop.body))
    return isinstance(loop, ir.Loop) and loop.parallel and is_sum


def _product(nest: Nest, band: list[ir.Loop], known: Known) -> _Match | None:
    """A long inner loop reads one operand that all `j` share, and another that all `i` share."""
    inner = _long_loops(nest, band[-1].body)
    k = inner[-1] if inner else None
    if len(band) < 2 or not isinstance(k, ir.Loop) or len(k.body) > _LIGHT_BODY:
        return None
    for outer, child in itertools.pairwise(inner):
        if child not in outer.body or not isinstance(outer, ir.Loop) or cost.trips(outer) is None:
            return None
    counters = {each.counter for each in inner if isinstance(each, ir.Loop)}
    locals_ = walk.declared(band[-1].body) - counters
    if not is_harmless(k.start, k.stop) or walk.variables(k.start, k.stop) & locals_:
        return None
    window = max(
        (math.prod(map(_trips, walk.loops_around(k.body, each.counter))) for each in walk.loops(k.body)),
        default=1,
    )
    if window > 1 and nest.features.emulates_work_groups:  # PoCL would take a minute to compile the tiles
        return None
    moves = _Moves(nest, band, [k])
    if walk.variables(*_Moves(nest, band, inner[:1]).inner_writes) & counters:
        return None
    # Only a GPU also keeps in registers what the loops around `k` add up.
    summing = inner[0] if nest.features.has_work_groups else k
    sums = max(len(walk.written(summing.body) - walk.declared(k.body)), 1)
    if nest.features.has_work_groups and any(var.element.size > 8 for var in walk.written(k.body)):
        sums *= 2  # a complex number
    inner_first = band[::-1]
    # A CPU's lanes are fast only if they meet the edges of a padded image together.
    edges = (
        walk.variables(*index_tests(k.body)) if window > 1 and not nest.features.has_work_groups else set()
    )
    for j in sorted(inner_first, key=lambda loop: (loop.counter in edges, not moves.writes_along(loop))):
        for i in (loop for loop in inner_first if loop is not j):
            left, right = moves.shared_by(j, i, k), moves.shared_by(i, j, k)
            if left and right:
                batch = [loop for loop in band if loop is not i and loop is not j]
                return _Match(
                    "a matrix product", "linalg.gemm", (i, j, k), (left[0], right[0], window, sums), batch
                )
    return None


def _trips(loop: ir.Loop) -> int:
    return max(linear.extent(loop).constant or 1, 1)


def _is_large_product(product: _Match, band: list[ir.Loop], known: Known) -> Formula:
    window = product.others[2]
    assert isinstance(window, int)
    known = _around(product.loops[-1], band, known)
    return _are_large(tuple(zip(product.loops, (32, 32, -(-16 // window)), strict=True)), band, known)


def _is_large_layer(nest: Nest, product: _Match, band: list[ir.Loop], known: Known) -> bool:
    """With fewer results, groups of 64 items would leave a GPU idle."""
    window = product.others[2]
    assert isinstance(window, int)
    if not (nest.features.has_work_groups and 1 < window <= 9 and is_float_product(product.loops[-1])):
        return False
    results = formula.product(cost.trips(loop, known) or 0 for loop in band)
    return nest.launch.prefers(formula.at_most(_LARGE_LAYER, results))


def _around(inner: ir.Loop, band: list[ir.Loop], known: Known) -> Known:
    """With the middles of the loops between the band and one inside it."""
    for loop in walk.loops_around(band[-1].body, inner.counter)[:-1]:
        known = known | cost.halfway(loop, known)
    return known


def _are_large(least: Sequence[tuple[ir.Loop, int]], band: list[ir.Loop], known: Known) -> Formula:
    for loop in band:
        known = known | cost.halfway(loop, known)
    return formula.every(formula.at_most(size, cost.trips(loop, known) or 0) for loop, size in least)


class _Moves:
    """The subscripts that the innermost loops only read, by array, and those that the nest writes."""

    def __init__(self, nest: Nest, band: list[ir.Loop], inner: list[ir.Loop | ir.While]) -> None:
        def stores(block: ir.Block) -> list[ir.Ref]:
            targets = (walk.target(stmt) for stmt in walk.statements(block))
            return [ref for ref in targets if ref and ref.indices and nest.is_in_memory(ref.var)]

        body = band[-1].body
        written = stores(body)
        self.reads: dict[str, list[ir.Expr]] = defaultdict(list)
        self.inner = [ref for ref, _ in cost.weighted_accesses(nest, tuple(inner) or body)]
        for ref in self.inner:
            if ref not in written and (inner or ref.var not in walk.written(body)):
                self.reads[str(ref.var)].append(ref.indices[0])
        self.writes = [ref.indices[0] for ref in written]
        self.inner_writes = [ref.indices[0] for ref in stores(tuple(inner))]

    @staticmethod
    def _steps(indices: list[ir.Expr], loop: ir.Loop) -> set[str]:
        strides = (linear.stride(index, loop) for index in indices)
        kinds: dict[int | None, str] = {0: "still", 1: "unit"}
        return {"unknown" if stride is None else kinds.get(stride.constant, "far") for stride in strides}

    def shared_by(self, still: ir.Loop, *moving: ir.Loop) -> list[str]:
        return [
            name
            for name, indices in self.reads.items()
            for index in indices
            if self._steps([index], still) == {"still"}
            and all(self._steps([index], loop) != {"still"} for loop in moving)
        ]

    def rows_along(self, unit: ir.Loop, far: ir.Loop) -> list[str]:
        return [
            name
            for name, indices in self.reads.items()
            if self._steps(indices, unit) == {"unit"} and self._steps(indices, far) == {"far"}
        ]

    def walks_down(self, lanes: ir.Loop, walks: list[ir.Loop]) -> bool:
        """Whether neighbouring lanes stay side by side, while each inner loop jumps from row to row."""
        strides = [cost.stride(ref, lanes) for ref in self.inner]
        moving = [
            ref.indices[0] for ref, step in zip(self.inner, strides, strict=True) if step and step.terms
        ]
        is_even = all(step is not None and step.constant in (0, 1) for step in strides)
        return is_even and all("far" in self._steps(moving, k) for k in walks)

    def writes_along(self, loop: ir.Loop) -> bool:
        return self._steps(self.writes[:1] if self.inner_writes else self.writes, loop) == {"unit"}

    def has_neighbours(self) -> bool:
        return any(len(set(indices)) > 4 for indices in self.reads.values())
