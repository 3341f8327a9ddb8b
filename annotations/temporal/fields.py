"""Read a cycle's accesses as fields over the grid, at fixed offsets from the point that a sweep writes.

    g[n * n + n * j + i] = g[n * j + i - 1] + g[n * j + n + i]    =>    second = first(0, -1) + first(1, 0)

A field is an array or a part of one. The launch shows that no two which change share an element.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

import islpy as isl

from nomp.annotations.temporal.sweeps import Cycle, Interval, Sweep, bounding_box
from nomp.kernels import ir
from nomp.kernels.analysis.atoms import Poly
from nomp.kernels.analysis.polyhedral.model import Unsuited, Use
from nomp.kernels.ir import formula, walk
from nomp.kernels.ir.formula import Formula, Input
from nomp.kernels.ir.speculation import may_trap

_FARTHEST = 8
Offset = tuple[int, ...]


@dataclass(eq=False, slots=True)
class Field:
    """Position `p` has the subscripts `base + p`, and is element `origin + p . strides` of the array.

    `hull` holds every position that is touched, and `written` those that change, slowest dimension first. It
    is dead before a trip in `dead_at`: the period from there overwrites all of these before it reads them. Of
    the array's elements, those that the kernel is given are `readable`, and those that it spans `writable`.
    """

    var: ir.Var
    base: tuple[Poly, ...]
    origin: Poly
    strides: tuple[Poly, ...]
    hull: list[Interval] = field(default_factory=list)
    written: list[Interval] = field(default_factory=list)
    dead_at: set[int] = field(default_factory=set)
    readable: Interval = (0, 0)
    writable: Interval = (0, 0)


@dataclass(frozen=True, slots=True)
class Stencil:
    """A sweep whose points are the positions in `box`, which its counters trail by `shift`."""

    sweep: Sweep
    box: list[Interval]
    shift: Offset
    places: dict[ir.Ref, tuple[Field, Offset]]
    writes: list[Field]


def as_stencils(cycle: Cycle) -> list[Stencil]:
    reader = _Reader(cycle)
    stencils = [reader.stencil(sweep) for sweep in cycle.sweeps]
    used = dict.fromkeys(each for stencil in stencils for each, _ in stencil.places.values())
    for each in used:
        _measure(cycle, stencils, each)
    for first, second in itertools.combinations(used, 2):
        may_clash = first.var == second.var and (first.written or second.written)
        if may_clash and not cycle.nest.launch.proves(_are_apart(first, second)):
            raise Unsuited(f"the parts of `{first.var}` that it uses may overlap")
    return stencils


class _Reader:
    def __init__(self, cycle: Cycle) -> None:
        self._cycle, self._fields = cycle, list[Field]()
        self._changing = {use.access.var for each in cycle.sweeps for use in _stores(each)}
        whole = [sweep for sweep in cycle.sweeps if all(sweep.loops)]
        if not whole:
            raise Unsuited("no sweep covers its grid")
        self._middle = whole[0].box
        uses = [(sweep, use) for sweep in whole for use in sweep.statement.uses]
        for sweep, use in sorted(uses, key=lambda pair: not pair[1].access.writes):
            if not self._place(use, _counters(sweep)):
                self._add(use, _counters(sweep))

    def stencil(self, sweep: Sweep) -> Stencil:
        _require_harmless(sweep)
        position = self._position(sweep)
        box, shift = [], []
        for (start, stop), counter, at in zip(sweep.box, _counters(sweep), position, strict=True):
            gap = at - counter
            if gap.constant is None if counter.terms else not gap.is_known:
                raise Unsuited("it writes at no fixed offset from its counters")
            shift.append((gap.constant or 0) if counter.terms else 0)
            box.append(
                (start + shift[-1], stop + shift[-1]) if counter.terms else (at.formula(), at.formula() + 1)
            )
        places: dict[ir.Ref, tuple[Field, Offset]] = {}
        for use in sweep.statement.uses:
            found = self._place(use, position)
            if use.access.var not in self._changing:
                # Of a coefficient, only a point's own column is worth registers.
                places |= {use.access.ref: found} if found and not any(found[1]) else {}
            elif not found or (use.access.writes and any(found[1])):
                raise Unsuited(f"it uses `{use.access.var}` at no fixed offset from the point that it writes")
            else:
                places[use.access.ref] = found
        if any(ref.var in self._changing and ref not in places for ref in walk.references(sweep.body)):
            raise Unsuited("it has accesses that never happen")
        writes = dict.fromkeys(places[use.access.ref][0] for use in _stores(sweep))
        return Stencil(sweep, box, tuple(shift), places, list(writes))

    def _position(self, sweep: Sweep) -> list[Poly]:
        """That of its first store, in the field where this is nearest to the grid."""
        store, peek = _stores(sweep)[0], self._cycle.nest.launch.peek

        def remoteness(position: list[Poly]) -> int:
            total = 0
            for (start, stop), counter, at in zip(self._middle, _counters(sweep), position, strict=True):
                value = peek((at - counter).formula())
                total += abs(value) if counter.terms else max(peek(start) - value, value + 1 - peek(stop), 0)
            return total

        found = (_position_in(each, store) for each in self._fields)
        known = [
            position
            for position in found
            if position and all((a - b).is_known for a, b in zip(position, _counters(sweep), strict=True))
        ]
        if not known:
            raise Unsuited(f"it does not write `{store.access.var}` as a grid")
        return min(known, key=remoteness)

    def _place(self, use: Use, position: Sequence[Poly]) -> tuple[Field, Offset] | None:
        found = []
        for each in self._fields:
            gaps = [(a - b).constant for a, b in zip(_position_in(each, use), position, strict=False)]
            if gaps and all(gap is not None and abs(gap) <= _FARTHEST for gap in gaps):
                found.append((each, tuple(gap or 0 for gap in gaps)))
        return min(found, key=lambda place: sum(map(abs, place[1])), default=None)

    def _add(self, use: Use, counters: Sequence[Poly]) -> None:
        if len(use.subscripts) != len(counters):
            return
        base = tuple(a - b for a, b in zip(use.subscripts[::-1], counters, strict=True))
        origin, strides = use.access.flat, []
        for counter in counters:
            stride, origin = origin.linear_in(next(iter(counter.atoms))) or (counter, origin)
            strides.append(stride)
        if all(each.is_known for each in (*base, origin, *strides)):
            self._fields.append(Field(use.access.var, base, origin, tuple(strides)))


def _position_in(grid: Field, use: Use) -> list[Poly]:
    """Empty if the access is not to an element of that field."""
    ref = use.access.ref
    is_plain = isinstance(ref.var.element, ir.Scalar) and not ref.view
    if ref.var != grid.var or not is_plain or len(use.subscripts) != len(grid.base):
        return []
    position = [a - b for a, b in zip(use.subscripts[::-1], grid.base, strict=True)]
    element = sum((a * b for a, b in zip(position, grid.strides, strict=True)), grid.origin)
    return position if element == use.access.flat else []


def _counters(sweep: Sweep) -> list[Poly]:
    """Zero for a dimension that it has no loop for."""
    own = {
        loop.counter: each for loop, each in zip(sweep.statement.loops, sweep.statement.counters, strict=True)
    }
    return [Poly.of(own[loop.counter] if loop else 0) for loop in sweep.loops]


def _stores(sweep: Sweep) -> list[Use]:
    return [use for use in sweep.statement.uses if use.access.writes]


def _require_harmless(sweep: Sweep) -> None:
    """The points at the rim of a tile compute with wrong operands, and their results are dropped."""
    counters = {loop.counter for loop in sweep.statement.loops}
    subscripts = [each for ref in walk.references(sweep.body) for each in walk.operands(ref)]
    may_spin = any(isinstance(stmt, ir.While) for stmt in walk.statements(sweep.body))
    if may_spin or any(map(may_trap, walk.expressions(sweep.body))) or walk.variables(*subscripts) - counters:
        raise Unsuited("a sweep has a `while`, divides integers, or loads a subscript")


def _measure(cycle: Cycle, stencils: Sequence[Stencil], grid: Field) -> None:
    def touched(stencil: Stencil, *, writes: bool) -> list[isl.Set]:
        statement = stencil.sweep.statement
        own = (use for use in statement.uses if stencil.places.get(use.access.ref, [None])[0] is grid)
        return [cycle.model.touched(statement, use).range() for use in own if use.access.writes == writes]

    def box(parts: Sequence[isl.Set]) -> list[Interval]:
        ends = bounding_box(cycle.universe, _union(parts).intersect_params(cycle.universe.context))[::-1]
        return [
            (a - base.formula(), b - base.formula()) for (a, b), base in zip(ends, grid.base, strict=True)
        ]

    grid.readable, grid.writable = _elements(cycle, grid.var)
    reads, writes = ([touched(each, writes=kind) for each in stencils] for kind in (False, True))
    stored = [part for each in writes for part in each]
    grid.hull = box([*stored, *(part for each in reads for part in each)])
    if not stored:
        return
    grid.written = box(stored)
    box_of_stores = _filled(_union(stored))

    def is_dead(trip: int) -> bool:
        stale, order = (
            box_of_stores,
            sorted(range(len(stencils)), key=lambda k: stencils[k].sweep.trip < trip),
        )
        for k in order:
            if reads[k] and not cycle.universe.is_empty(_union(reads[k]).intersect(stale)):
                return False
            body = stencils[k].sweep.body
            targets = {ref for ref, (each, _) in stencils[k].places.items() if each is grid}
            if _always_writes(body, targets) and not any(map(_is_exit, walk.statements(body))):
                stale = stale.subtract(_union(writes[k]))
        return cycle.universe.is_empty(stale)

    grid.dead_at = set(filter(is_dead, range(cycle.period)))


def _is_exit(stmt: ir.Stmt) -> bool:
    return isinstance(stmt, ir.Exit)


def _always_writes(block: ir.Block, targets: set[ir.Ref]) -> bool:
    return any(
        all(_always_writes(inner, targets) for inner in walk.blocks(stmt))
        if isinstance(stmt, ir.If | ir.Labeled)
        else walk.target(stmt) in targets
        for stmt in block
    )


def _union(parts: Sequence[isl.Set]) -> isl.Set:
    return reduce(isl.Set.union, parts).coalesce()


def _filled(points: isl.Set) -> isl.Set:
    """Their bounding box."""
    rank = points.dim(isl.dim_type.set)
    names = ", ".join(f"i{k}" for k in range(rank))
    between = (
        isl.Map(f"{{ [{names}] -> [{names.replace('i', 'o')}] : o{k} {op} i{k} }}")
        for k in range(rank)
        for op in ("<=", ">=")
    )
    return reduce(isl.Set.intersect, (points.apply(each).coalesce() for each in between)).coalesce()


def _elements(cycle: Cycle, var: ir.Var) -> tuple[Interval, Interval]:
    """A tile loads elements before it knows that they are needed, so no subscript may need a test."""
    nest = cycle.nest
    param = next((each for each in nest.kernel.params if each.var.name == var.name), None)
    if not param:
        raise Unsuited(f"`{var}` is a local array")
    footprint, given = (
        nest.footprints[var.name],
        (Input("mapping_start", var.name), Input("mapping_end", var.name)),
    )
    start, end = given if param.residence == "mapped" else nest.result_range(param)
    fits = formula.every(
        [formula.at_most(start, footprint.possible[0]), formula.at_most(footprint.possible[1], end)]
    )
    is_in_place = 0 if nest.features.has_work_groups else formula.less(1, Input("mapped", var.name))
    if not nest.launch.proves(formula.every([footprint.derived, formula.some([fits, is_in_place])])):
        raise Unsuited(f"its subscripts of `{var}` need tests")
    spanned, is_mapped = footprint.possible, nest.features.has_work_groups and param.residence == "mapped"
    readable, writable = (
        (formula.ceil_div(first, var.element.size), formula.floor_div(beyond, var.element.size))
        for first, beyond in (given if is_mapped else spanned, spanned)
    )
    return readable, writable


def _are_apart(first: Field, second: Field) -> Formula:
    cases = []
    for one, other in ((first, second), (second, first)):
        for (_, stop), (start, _), a, b in zip(one.hull, other.hull, one.base, other.base, strict=True):
            cases.append(formula.at_most(stop + a.formula(), start + b.formula()))
    return formula.some(cases)
