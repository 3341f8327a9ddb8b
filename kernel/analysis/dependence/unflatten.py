"""See a loop that divides its counter into coordinates as the nest that it stands for.

    for t < nx * ny: a[(t / nx) * ld + t % nx]   =>   for y < ny: for x < nx: a[y * ld + x]

isl cannot divide by a launch value, but it can compare the nest's subscripts. The divisors of `t` give the
extents. Then `t` is replaced by `y * nx + x`, and the quotient `t / nx` by `y`. The remainder needs no
rule, since `symbolic` writes it as `t - nx * (t / nx)`, which is now `x`.

That is right only if `t` is not negative and the divisors are positive, which the launch tests. The nest
may have more iterations than the loop, so it can show that there is no conflict, but never that there is.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from nomp.kernels.analysis.atoms import Atom, Counter, Poly, Quotient, known
from nomp.kernels.analysis.ranges import Condition, IterationSet, Junction, LoopFrame
from nomp.kernels.analysis.trace import Access
from nomp.kernels.ir import formula
from nomp.kernels.ir.formula import Formula


@dataclass(frozen=True, slots=True)
class Coordinates:
    """Where `valid` holds, each iteration has its own `counters`, and `accesses` cover the loop's."""

    counters: list[Counter]
    accesses: list[Access]
    valid: Formula


def unflatten(
    frame: LoopFrame, quotients: Sequence[Quotient], accesses: Sequence[Access]
) -> Coordinates | None:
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
    counters = [Counter(frame.counter.depth) for _ in units]

    # `spans[j, k]` is the offset that coordinates `j` up to `k` give, and the size that it stays below.
    spans: dict[tuple[int, int], tuple[Poly, Poly]] = {}
    for j in range(len(units)):
        value, size = Poly.of(0), Poly.of(1)
        for k in range(j, len(units)):
            value, size = value + size * counters[k], size * extents[k]
            spans[j, k] = value, size
    values: dict[Atom, Poly] = {frame.counter: spans[0, len(units) - 1][0]}
    for atom in quotients:
        number = atom.dividend.substitute(values)
        for (j, k), (value, _) in spans.items():
            for cut in range(j, k) if value == number else ():
                if spans[j, cut][1] == atom.divisor:
                    values[atom] = spans[cut + 1, k][0]

    frames = [
        LoopFrame(frame.loop, *each)
        for each in zip(counters, [Poly.of(0)] * len(units), extents, strict=True)
    ]

    def moved(access: Access) -> Access:
        region = IterationSet(
            tuple(new for old in access.region.frames for new in (frames if old is frame else [old])),
            tuple(_substituted(condition, values) for condition in access.region.conditions),
            exact=False,
        )
        return replace(access, region=region, index=tuple(each.substitute(values) for each in access.index))

    return Coordinates(counters, list(map(moved, accesses)), valid)


def _units(counter: Counter, quotients: Sequence[Quotient]) -> list[Poly]:
    """How many iterations a step in each coordinate is worth, least first."""
    units: dict[Atom, Poly] = {counter: Poly.of(1)}
    for atom in quotients:
        source = next((each for each in units if atom.dividend.terms.get((each,)) == 1), None)
        if source and atom.divisor.is_known and atom.divisor.terms:
            units[atom] = units[source] * atom.divisor
    return sorted(dict.fromkeys(units.values()), key=lambda unit: unit.degree)


def _substituted(condition: Condition, values: Mapping[Atom, Poly]) -> Condition:
    if isinstance(condition, Junction):
        return Junction(condition.kind, tuple(_substituted(part, values) for part in condition.parts))
    return condition and condition.substitute(values)
