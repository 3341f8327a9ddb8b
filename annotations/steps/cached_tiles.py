"""The box of an array that one iteration uses: its shape and layout, and the loops that copy it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from nomp.annotations.nest import Nest
from nomp.annotations.steps.hardware import ALL_ITEMS
from nomp.annotations.steps.origins import with_early_loads
from nomp.annotations.steps.vectors import is_small
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.dependence.delinearise import choose_strides, decompose
from nomp.kernels.analysis.linear import IndexPoly, Ranges, Subexpression
from nomp.kernels.ir import build, formula, walk
from nomp.kernels.ir.speculation import is_harmless

BANK_BYTES = 16


@dataclass(frozen=True, slots=True)
class Tile:
    """An element of the box is at `origin + sum(subscript * stride)`. Dimensions go fastest first.

    `subscripts` gives those in the box for each flat subscript of the array.
    """

    origin: IndexPoly
    strides: list[IndexPoly]
    extents: list[int]
    subscripts: dict[ir.Expr, list[IndexPoly]]


def tile_of(
    nest: Nest, loop: ir.Loop, refs: list[ir.Ref], refuse: Callable[[str, str], NompError], may_load: bool
) -> Tile:
    ranges = linear.constant_ranges(loop.body)
    varying = walk.declared(loop.body) | walk.written(loop.body)

    def affine(
        index: ir.Expr | None, *, has_safe_loads: bool
    ) -> dict[tuple[Subexpression, ...], IndexPoly] | None:
        if index is None:
            return None
        part = linear.expand(index).coefficients(ranges.__contains__)
        for term, factor in part.items():
            is_safe = (has_safe_loads and not term) or is_harmless(linear.rebuild(factor))
            if len(term) > 1 or linear.variables(factor) & varying or not is_safe:
                return None
        return part

    parts, zero = {}, IndexPoly.of(0)
    for index in dict.fromkeys(ref.indices[0] for ref in refs):
        part = affine(index, has_safe_loads=False)
        if part is None and may_load:
            part = affine(with_early_loads(nest, loop, index), has_safe_loads=True)
        if part is None:
            advice = "`split` or `specialize` the loops that its subscripts use, or `assume` their extents"
            raise refuse("its subscripts must be affine in inner loops of constant extent", advice)
        parts[index] = part
    origin = next(iter(parts.values())).get((), zero)
    parts = {index: {**part, (): part.get((), zero) - origin} for index, part in parts.items()}
    strides = choose_strides(IndexPoly, [factor for part in parts.values() for factor in part.values()])
    rows = {
        index: [
            sum(
                (
                    piece * IndexPoly({term: 1})
                    for term, factor in part.items()
                    for piece in [decompose(factor, strides)[k]]
                ),
                zero,
            )
            for k in range(len(strides))
        ]
        for index, part in parts.items()
    }
    if any(not subscript.atoms <= ranges.keys() for row in rows.values() for subscript in row):
        raise refuse("its accesses are not a fixed distance apart", "cache an array that is read in one tile")
    tile = Tile(origin, [], [], {index: [] for index in rows})
    for k, stride in enumerate(strides):
        for scale, subscripts in _without_gaps([row[k] for row in rows.values()], ranges):
            low, high = _range(subscripts, ranges)
            tile = replace(tile, origin=tile.origin + stride * (scale * low))
            if high > low:
                tile.strides.append(stride * scale)
                tile.extents.append(high - low + 1)
                for row, subscript in zip(tile.subscripts.values(), subscripts, strict=True):
                    row.append(subscript - low)
    return tile


def _range(subscripts: list[IndexPoly], ranges: Ranges) -> tuple[int, int]:
    def end(subscript: IndexPoly, upper: bool) -> int:
        found = linear.extreme(subscript, ranges, upper=upper)
        assert found and found.constant is not None
        return found.constant

    return min(end(subscript, False) for subscript in subscripts), max(
        end(subscript, True) for subscript in subscripts
    )


def _without_gaps(subscripts: list[IndexPoly], ranges: Ranges) -> list[tuple[int, list[IndexPoly]]]:
    """Split `1024*i + k` into the subscripts `k` and `i`, if that makes the box much smaller."""

    def size(polys: list[IndexPoly]) -> int:
        low, high = _range(polys, ranges)
        return high - low + 1

    for scale in sorted(
        {abs(f) for subscript in subscripts for m, f in subscript.terms.items() if m and abs(f) > 1}
    ):
        highs = [
            IndexPoly({m: round(f / scale) for m, f in subscript.terms.items()}) for subscript in subscripts
        ]
        lows = [subscript - high * scale for subscript, high in zip(subscripts, highs, strict=True)]
        if size(lows) < scale and 4 * size(lows) * size(highs) < 3 * size(subscripts):
            return [(1, lows), *((scale * inner, rest) for inner, rest in _without_gaps(highs, ranges))]
    return [(1, subscripts)]


def require_writable(
    nest: Nest, loop: ir.Loop, array: ir.Var, tile: Tile, refuse: Callable[[str, str], NompError]
) -> None:
    """A written element needs a single slot: no two slots may be one element, unless only one is used."""
    stores = [stmt for stmt in walk.statements(loop.body) if (ref := walk.target(stmt)) and ref.var == array]
    if not all(isinstance(stmt, ir.Assign) for stmt in stores) or walk.escapes(loop.body):
        cause = "it is written by a sum in any order, or in a loop that may stop early"
        raise refuse(cause, "cache it further inside, or cache only arrays that are read")
    if any(isinstance(stmt, ir.Assign) and stmt.target.members for stmt in stores):
        raise refuse("only some of its fields are written", "cache only arrays that are read")
    is_steady = len(tile.strides) == 1 or not _has_sliding_guard(loop)
    if not (_has_slot_for_each_iteration(loop, tile) and is_steady) and not _has_separate_rows(nest, tile):
        raise refuse("it is written, and the rows of its box overlap", "cache it further inside")


def _has_slot_for_each_iteration(loop: ir.Loop, tile: Tile) -> bool:
    """Whether it has one subscript, of parallel loops only. Then no two slots in use are one element."""
    counters = {atom for row in tile.subscripts.values() for subscript in row for atom in subscript.atoms}
    loops = (each for each in walk.loops(loop.body) if linear.counter(each) in counters)
    return len(tile.subscripts) == 1 and all(each.parallel for each in loops)


def _has_sliding_guard(loop: ir.Loop) -> bool:
    """Whether the trips of a sequential inner loop may use different parts of the box."""
    for repeated in walk.statements(loop.body):
        if isinstance(repeated, ir.While) or (isinstance(repeated, ir.Loop) and not repeated.parallel):
            lanes = {each.counter for each in walk.loops(repeated.body) if each.parallel}
            changing = (walk.declared([repeated]) | walk.written([repeated])) - lanes
            guards = (each for each in walk.statements(repeated.body) if isinstance(each, ir.If))
            for guard in guards:
                used = walk.variables(guard.condition)
                if used & changing and (not guard.is_tile_guard or used & lanes):
                    return True
    return False


def _has_separate_rows(nest: Nest, tile: Tile) -> bool:
    """Whether each stride passes all that the faster dimensions span."""
    span = IndexPoly.of(0)
    for stride, extent in zip(tile.strides, tile.extents, strict=True):
        room = linear.launch_value(linear.rebuild(stride - span))
        if room is None or not nest.launch.branch_on(formula.less(0, room)):
            return False
        span += stride * (extent - 1)
    return True


def storage_order(loop: ir.Loop, tile: Tile, *, on_cpu: bool) -> list[int]:
    """The innermost loop's dimension comes last. A CPU gains nothing along an unrolled loop."""
    depth = {
        linear.counter(inner): -1 if on_cpu and _is_written_out(inner) else position
        for position, inner in enumerate(walk.loops(loop.body))
    }

    def innermost(k: int) -> tuple[int, int]:
        return max((depth[atom] for row in tile.subscripts.values() for atom in row[k].atoms), default=-1), -k

    return sorted(range(len(tile.extents)), key=innermost)


def _is_written_out(loop: ir.Loop) -> bool:
    return loop.style == "unroll" or (is_small(loop) and not loop.parallel)


def has_bank_conflicts(loop: ir.Loop, tile: Tile, order: list[int], row_bytes: int) -> bool:
    """Whether neighbouring work items use or fill different rows, which start in the same few banks."""
    lanes = {linear.counter(each) for each in walk.loops(loop.body) if each.axis == ir.Axis("local", 0)}
    rows = (subscripts[k] for subscripts in tile.subscripts.values() for k in order[:-1])
    if any(row.atoms & lanes for row in rows):
        return row_bytes % (2 * BANK_BYTES) == 0
    return order[-1] != 0 and row_bytes % (8 * BANK_BYTES) == 0


def copy_loops(
    nest: Nest, tile: Tile, move: Callable[[list[IndexPoly]], ir.Block], together: bool
) -> ir.Block:
    """Visit the box in memory order: shared out among the group's work items, or in plain loops."""
    zero = build.index(0)
    if together:
        item, subscripts, below = nest.names.var("item"), [], 1
        total = math.prod(tile.extents)
        for extent in tile.extents:
            subscript = build.binary("/", item, below) if below > 1 else ir.Ref(item)
            below *= extent
            subscripts.append(
                linear.expand(build.binary("%", subscript, extent) if below < total else subscript)
            )
        return (ir.Loop(item, zero, build.index(total), move(subscripts), "", parallel=True, axis=ALL_ITEMS),)
    counters = [nest.names.var("element") for _ in tile.extents]
    block = move([linear.expand(ir.Ref(counter)) for counter in counters])
    for counter, extent in zip(counters, tile.extents, strict=True):
        small = nest.features.has_work_groups and math.prod(tile.extents) <= 64
        block = (
            ir.Loop(
                counter, zero, build.index(extent), block, "", parallel=True, style="unroll" if small else ""
            ),
        )
    return block
