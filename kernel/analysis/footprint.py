"""The bytes of each array that a launch touches, as formulas over its scalar arguments.

    for (i = 1; i < n; i++) if (x[i] > 0) y[i] = x[i - 1] + z[col[i]];      with 8-byte elements

    x: possible [0, 8*n), certain [8, 8*n)       y: possible [8, 8*n), nothing certain       z: not derived

Each access of the trace is bounded over its box, and an array's ranges are joined into one hull. The two
ranges err in opposite directions. `possible` may be too wide, so it can show that arrays do not overlap, or
that a mapping is large enough. `certain` may be too narrow, and its first and last byte are really touched,
so it can show that a mapping is too small. Where a subscript has no bound, or may wrap, `derived` is false
and `possible` means nothing.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.analysis.atoms import Poly, Row
from nomp.kernels.analysis.trace import Access, Trace
from nomp.kernels.ir import build, formula, walk
from nomp.kernels.ir.formula import Formula

Range = tuple[Formula, Formula]
Parts = tuple[tuple[int, int], ...]
_FAR = 1 << 60
_MOST_GROUPS = 8


@dataclass(frozen=True, slots=True)
class Footprint:
    """`possible` covers every access where `derived` holds. `certain` spans accesses that surely happen."""

    derived: Formula = 1
    possible: Range = (0, 0)
    certain: Range = (0, 0)

    def provided(self, condition: Formula) -> Footprint:
        """What is still known if nothing is, in launches where the condition fails or a bound overflows."""
        defined = [condition, *map(formula.is_defined, (*self.possible, *self.certain))]
        is_valid = formula.surely(formula.every(defined))
        start, end = (formula.select(is_valid, each, 0) for each in self.certain)
        return Footprint(formula.surely(formula.every([is_valid, self.derived])), self.possible, (start, end))


def footprints(kernel: ir.Kernel) -> dict[ir.Var, Footprint]:
    """For a normalised kernel. It holds however the arguments alias, since no load is taken as known."""
    return footprints_of(kernel.params, Trace(kernel.params, kernel.body, None))


def footprints_of(params: tuple[ir.Param, ...], trace: Trace) -> dict[ir.Var, Footprint]:
    arrays = [param.var for param in params if isinstance(param.var.type, ir.Array)]
    by_array: dict[ir.Var, list[Access]] = defaultdict(list)
    for access in trace.accesses:
        by_array[access.var].append(access)
    return {array: _footprint(by_array[array]) for array in arrays}


def row_footprints(params: tuple[ir.Param, ...], trace: Trace) -> dict[ir.Var, Footprint]:
    """For the arrays that are made of rows: the bytes of any one row, counted from its pointer."""
    found: dict[ir.Var, list[Access]] = {param.var: [] for param in params if param.sources}
    for access in trace.accesses:
        if access.var in found:
            starts = [atom for atom in access.index[0].atoms if isinstance(atom, Row)]
            inside = access.index[0].substitute(dict.fromkeys(starts, Poly.of(0)))
            found[access.var].append(replace(access, index=(inside,)))
    return {var: replace(_footprint(accesses), certain=(0, 0)) for var, accesses in found.items()}


def copied_range(param: ir.Param, params: tuple[ir.Param, ...]) -> Range:
    """The bytes of a `result` or `constant` parameter, which move if it is not mapped."""
    size = param.var.element.size
    ends = param.elements or walk.extents(param.var)
    evaluator = Trace(params, (), None)
    polys = [evaluator.offset(end).poly for end in ends]
    if not all(poly.is_known for poly in polys):
        message = f"the range of `{param.var}` must be plain integer arithmetic on variables"
        raise NompError("bad-range", message, param.span, "compute it into a variable before the pragma")
    values = [poly.formula() for poly in polys]
    if param.elements:
        return values[0] * size, values[1] * size
    return 0, formula.product([*values, size])


def stores_of(trace: Trace) -> dict[ir.Var, list[tuple[Footprint, Parts]]]:
    """Each array's stores, in groups. A hull of casts into a struct would cover the members between them."""
    groups: dict[ir.Var, dict[Poly | None, list[Access]]] = defaultdict(lambda: defaultdict(list))
    for access in trace.accesses:
        if access.writes and isinstance(access.var.type, ir.Array):
            own = groups[access.var]
            is_apart = (
                access.ref.view and isinstance(access.var.element, ir.Struct) and len(own) < _MOST_GROUPS
            )
            own[access.first_byte if is_apart else None].append(access)
    return {var: [_stores(each) for each in own.values()] for var, own in groups.items()}


def _stores(accesses: list[Access]) -> tuple[Footprint, Parts]:
    footprint, element = _footprint(accesses), accesses[0].var.element
    starts = {access.first_byte.terms.get((), 0) for access in accesses}
    if footprint.derived == 0 and isinstance(element, ir.Struct) and all(each.ref.view for each in accesses):
        # As in `memset(&s->force[index[i]], ...)`, where only the member tells how far the stores reach.
        arrays = [
            member_run(element, [each.name]) for each in element.fields if isinstance(each.type, ir.Array)
        ]
        runs = [
            next((run for run in arrays if run[0] <= start < run[1]), (0, element.size)) for start in starts
        ]
        return footprint, tuple(sorted(set(runs)))
    return footprint, member_bytes(accesses[0].var, [access.ref for access in accesses])


def member_bytes(var: ir.Var, refs: Iterable[ir.Ref]) -> Parts:
    """The runs of bytes in each struct of an array that the references cover. Other arrays have none."""
    if not isinstance(var.element, ir.Struct):
        return ()
    return tuple(sorted({member_run(var.element, () if ref.view else ref.members) for ref in refs}))


def member_run(struct: ir.Struct, members: Iterable[str | ir.Expr]) -> tuple[int, int]:
    """The run of a flexible array member goes far beyond the struct."""
    start = 0
    inner: ir.Type = struct
    for name in itertools.takewhile(lambda member: isinstance(member, str), members):
        assert isinstance(inner, ir.Struct)
        member = next(each for each in inner.fields if each.name == name)
        start, inner = start + member.offset, member.type
    if not isinstance(inner, ir.Array):
        return start, start + inner.size
    size = inner.element.size * math.prod(build.constant(extent) or 0 for extent in inner.shape)
    return start, start + size if size else _FAR


def _footprint(accesses: list[Access]) -> Footprint:
    # A stencil's accesses differ by constants, and share one pair of formulas.
    families: dict[tuple[int, Poly, frozenset[Formula]], list[Access]] = defaultdict(list)
    for access in accesses:
        first = access.first_byte
        families[id(access.region), first.without_constant, access.needs].append(access)
    derived: list[Formula] = []
    possible: dict[Formula, list[Range]] = defaultdict(list)
    certain: dict[Formula, list[Range]] = defaultdict(list)
    for (_, base, needs), family in families.items():
        region = family[0].region
        box = region.box
        runs = box.inhabited()
        low, high = box.extreme(base, upper=False), box.extreme(base, upper=True)
        if low is None or high is None:
            derived.append(formula.every([*region.needs, formula.negation(runs)]))
            continue
        shifts = [(access.first_byte.terms.get((), 0), access.ref.type.size) for access in family]
        start = low + min(shift for shift, _ in shifts)
        end = high + max(shift + size for shift, size in shifts)
        derived += needs
        possible[runs].append((start.formula(), end.formula()))
        if box.exact and base.is_plain:
            certain[formula.every([runs, *needs])].append((start.formula(), end.formula()))
    return Footprint(formula.every(derived), _hull(possible), _hull(certain)).provided(1)


def _hull(ranges: dict[Formula, list[Range]]) -> Range:
    def end(op: str, side: int, otherwise: int) -> Formula:
        cases = (
            formula.select(when, formula.fold(op, (each[side] for each in found)), otherwise)
            for when, found in ranges.items()
        )
        return formula.select(formula.some(ranges), formula.fold(op, cases), 0)

    return end("min", 0, _FAR), end("max", 1, -_FAR)
