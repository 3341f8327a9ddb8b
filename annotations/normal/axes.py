"""The directions in which a statement's loops could run, read from its subscripts.

    for jj in steps of 32: for i: for j in 0..32: c[i][jj + j] += ...      =>   axes i and jj + j
    for i: for d in 0..i: x[i - d] -= ...                                  =>   axes i - d and i

Two spellings of one job have different counters, but the same subscripts. An axis is only a suggestion:
any that tell a statement's instances apart will do.
"""

from __future__ import annotations

from dataclasses import dataclass

import islpy as isl

from nomp.kernels import ir
from nomp.kernels.analysis.atoms import Atom, Counter, LaunchValue, Poly
from nomp.kernels.analysis.polyhedral import sets
from nomp.kernels.analysis.polyhedral.model import Model, Statement


@dataclass(frozen=True, slots=True, eq=False)
class Axis:
    """`row` gives each instance its place along the axis, and `loop` is the source's loop most like it.

    `scatter` counts the accesses that jump between neighbours. Along an axis that `is_summed`, the statement
    keeps writing to one place.
    """

    row: isl.Map
    loop: ir.Loop
    scatter: int = 0
    is_summed: bool = False
    is_reversed: bool = False


def counter_axis(statement: Statement, depth: int) -> Axis:
    return Axis(sets.function(len(statement.loops), f"i{depth}"), statement.loops[depth])


def axes_of(model: Model, statement: Statement) -> list[Axis]:
    """In the order of the source's loops."""
    uses = sorted(statement.uses, key=lambda use: not use.access.writes)
    forms = [
        form
        for use in uses
        for subscript in use.subscripts
        if (form := _unit_form(statement, subscript))
        if use.access.writes or len(_counters(statement, form)) == 1
    ]
    forms += map(Poly.of, reversed(statement.counters))
    tiles = _tiles(model, statement)
    inside: dict[Atom, Poly] = {
        point: Poly.of(point) + Poly.of(tile) * width for tile, (point, width) in tiles.items()
    }
    whole = [form.substitute(dict.fromkeys(tiles, Poly.of(0))).substitute(inside) for form in forms]
    stores = [model.touched(statement, use) for use in uses if use.access.writes]
    chosen: dict[Axis, int] = {}
    known = sets.function(len(statement.loops)).intersect_domain(statement.domain)
    for form in dict.fromkeys([*whole, *map(Poly.of, statement.counters)]):
        row = model.row(statement, form) if _counters(statement, form) else None
        if row is not None and not sets.determines(known, row):
            known = sets.beside(known, row)
            depth = max(map(statement.counters.index, _counters(statement, form)))
            is_summed = not all(sets.determines(store, row) for store in stores)
            chosen[Axis(row, statement.loops[depth], _scatter(statement, depth), is_summed)] = depth
    return sorted(chosen, key=chosen.__getitem__)


def _counters(statement: Statement, form: Poly) -> list[Counter]:
    return [counter for counter in statement.counters if counter in form.atoms]


def _unit_form(statement: Statement, subscript: Poly) -> Poly | None:
    """The subscript, if it is a plain sum of counters. Otherwise its one counter, if it has just one."""
    counters = _counters(statement, subscript)
    is_plain = all(isinstance(atom, LaunchValue) or atom in counters for atom in subscript.atoms)
    if is_plain and subscript.is_affine and all(abs(subscript.terms[(each,)]) == 1 for each in counters):
        return subscript
    return Poly.of(counters[0]) if len(counters) == 1 else None


def _slopes(statement: Statement, counter: Counter) -> list[Poly]:
    found = (access.flat.linear_in(counter) for access in statement.accesses if access.ref.indices)
    return [each[0] if each else Poly.of(counter) for each in found]


def _scatter(statement: Statement, depth: int) -> int:
    arrays = (access for access in statement.accesses if access.ref.indices)
    moves = zip(arrays, _slopes(statement, statement.counters[depth]), strict=True)
    return sum(1 + access.writes for access, slope in moves if slope.constant not in (0, 1, -1))


def _tiles(model: Model, statement: Statement) -> dict[Atom, tuple[Counter, int]]:
    """Each counter that only picks a block of a loop further in, with that loop's counter and the width."""
    found: dict[Atom, tuple[Counter, int]] = {}
    for depth, tile in enumerate(statement.counters):
        coarse = _slopes(statement, tile)
        for point in statement.counters[depth + 2 :]:
            fine = _slopes(statement, point)
            width = next((divmod(a, b)[0].constant for a, b in zip(coarse, fine, strict=True) if b.terms), 0)
            if not width or width < 2 or coarse != [slope * width for slope in fine]:
                continue
            row = model.row(statement, Poly.of(point) + Poly.of(tile) * width)
            assert row is not None
            reach = statement.domain.apply(row)
            if reach.remove_divs().is_subset(reach):
                found[tile] = point, width
                break
    return found
