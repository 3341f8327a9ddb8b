"""See a loop that divides its counter into coordinates as the nest that it stands for.

    for t < nx * ny: a[(t / nx) * ld + t % nx]   =>   for y < ny: for x < nx: a[y * ld + x]

isl cannot divide by a launch value, but it can compare the nest's subscripts.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from nomp.kernels import formula
from nomp.kernels.formula import Formula
from nomp.kernels.polynomial import Atom, Poly, known
from nomp.kernels.ranges import Condition, Frame, Junction, Region
from nomp.kernels.trace import Access

Quotients = Mapping[Atom, tuple[Poly, Poly]]


@dataclass(frozen=True, slots=True)
class Coordinates:
    """Where `valid` holds, each iteration has its own `counters`, and `accesses` cover the loop's."""

    counters: list[Atom]
    accesses: list[Access]
    valid: Formula


def unflatten(frame: Frame, quotients: Quotients, accesses: Sequence[Access]) -> Coordinates | None:
    start, stop = frame.start, frame.stop
    units = _units(frame.counter, quotients)
    if len(units) < 2 or not (start and stop and start.is_known and stop.is_known):
        return None
    ratios = [divmod(larger, smaller) for smaller, larger in pairwise(units)]
    if any(rest.terms for _, rest in ratios):
        return None
    extents = [ratio for ratio, _ in ratios]
    valid = formula.every(formula.at_most(0, each.formula()) for each in [start, *(e - 1 for e in extents)])
    whole, rest = divmod(stop, units[-1])
    extents.append(known(formula.ceil_div(stop.formula(), units[-1].formula())) if rest.terms else whole)
    counters = [Atom(frame.counter.depth, is_counter=True) for _ in units]

    # `spans[j, k]` is the number with digits `j` up to `k`, and the size that it stays below.
    spans: dict[tuple[int, int], tuple[Poly, Poly]] = {}
    for j in range(len(units)):
        value, size = Poly.of(0), Poly.of(1)
        for k in range(j, len(units)):
            value, size = value + size * counters[k], size * extents[k]
            spans[j, k] = value, size
    values = {frame.counter: spans[0, len(units) - 1][0]}
    for atom, (dividend, divisor) in quotients.items():
        number = dividend.substitute(values)
        for (j, k), (value, _) in spans.items():
            for cut in range(j, k) if value == number else ():
                if spans[j, cut][1] == divisor:
                    values[atom] = spans[cut + 1, k][0]

    frames = [
        Frame(frame.loop, *each) for each in zip(counters, [Poly.of(0)] * len(units), extents, strict=True)
    ]

    def moved(access: Access) -> Access:
        region = Region(
            tuple(new for old in access.region.frames for new in (frames if old is frame else [old])),
            tuple(_substituted(condition, values) for condition in access.region.conditions),
            exact=False,
        )
        return replace(access, region=region, index=tuple(each.substitute(values) for each in access.index))

    return Coordinates(counters, list(map(moved, accesses)), valid)


def _units(counter: Atom, quotients: Quotients) -> list[Poly]:
    """How many iterations a step in each coordinate is worth, least first."""
    units = {counter: Poly.of(1)}
    for atom, (dividend, divisor) in quotients.items():
        source = next((each for each in units if dividend.terms.get((each,)) == 1), None)
        if source and divisor.is_known and divisor.terms:
            units[atom] = units[source] * divisor
    return sorted(dict.fromkeys(units.values()), key=lambda unit: unit.degree)


def _substituted(condition: Condition, values: Mapping[Atom, Poly]) -> Condition:
    if isinstance(condition, Junction):
        return Junction(condition.kind, tuple(_substituted(part, values) for part in condition.parts))
    return condition and condition.substitute(values)
