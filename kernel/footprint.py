"""The bytes of each array that a launch touches, as formulas over its scalar arguments."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from nomp.grammar.diagnostics import NompError
from nomp.kernels import formula, ir, walk
from nomp.kernels.formula import Formula
from nomp.kernels.polynomial import Poly
from nomp.kernels.trace import Access, Trace

Range = tuple[Formula, Formula]
_FAR = 1 << 60


@dataclass(frozen=True, slots=True)
class Footprint:
    """`possible` covers every access where `derived` holds. `certain` spans accesses that surely happen."""

    derived: Formula = 1
    possible: Range = (0, 0)
    certain: Range = (0, 0)


def footprints(kernel: ir.Kernel) -> dict[ir.Var, Footprint]:
    """For a normalised kernel. It holds however the arguments alias, since no load is taken as known."""
    arrays = {param.var for param in kernel.params if isinstance(param.var.type, ir.Array)}
    by_array: dict[ir.Var, list[Access]] = defaultdict(list)
    for access in Trace(kernel.params, kernel.body, None).accesses:
        if access.var in arrays:
            by_array[access.var].append(access)
    return {array: _footprint(by_array[array]) for array in arrays}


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
        return formula.apply("mul", values[0], size), formula.apply("mul", values[1], size)
    return 0, formula.fold("mul", [*values, size])


def _footprint(accesses: list[Access]) -> Footprint:
    # A stencil's accesses differ by constants, and share one pair of formulas.
    families: dict[tuple[int, Poly, frozenset[Formula]], list[Access]] = defaultdict(list)
    for access in accesses:
        first = access.first_byte
        families[id(access.region), first - first.terms.get((), 0), access.needs].append(access)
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
        if box.exact and all(atom.is_counter or atom.formula is not None for atom in base.atoms):
            certain[formula.every([runs, *needs])].append((start.formula(), end.formula()))
    return Footprint(formula.every(derived), _hull(possible), _hull(certain))


def _hull(ranges: dict[Formula, list[Range]]) -> Range:
    def end(op: str, side: int, otherwise: int) -> Formula:
        cases = (
            formula.apply("select", when, formula.fold(op, (each[side] for each in found)), otherwise)
            for when, found in ranges.items()
        )
        return formula.apply("select", formula.some(ranges), formula.fold(op, cases), 0)

    return end("min", 0, _FAR), end("max", 1, -_FAR)
