"""Conditions on loop counters, and the launch-time range of a polynomial under them.

An `IterationSet` says when a statement runs: the loops around it, and the tests that it is under.
Its `Box` keeps a lower and an upper bound for each counter. A test tightens a bound where it can, and is
otherwise left out, so the box may be larger than the set but never smaller.

`Box.extreme` bounds a polynomial by replacing its atoms, innermost first. A polynomial that is linear in an
atom is greatest at one of that atom's ends. For `0 <= i < n` and `0 <= j <= i`, the most that `i - j` and
`4*i + j` can be is:

    i - j     =>   i - 0     =>   n - 1
    4*i + j   =>   4*i + i   =>   5*(n - 1)

Where the slope's sign is known only at launch, the result is the `max` of both ends. An atom that has no
useful bound, or is raised to a power, gives None. A bound says nothing if the set is empty, so use it
together with `Box.inhabited`.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Literal

from nomp.kernels import ir
from nomp.kernels.analysis.atoms import (
    Atom,
    Counter,
    LaunchValue,
    Piecewise,
    Poly,
    Quotient,
    known,
    limits_of,
)
from nomp.kernels.ir import formula
from nomp.kernels.ir.formula import Formula


@dataclass(frozen=True, slots=True)
class Junction:
    kind: Literal["and", "or"]
    parts: tuple[Condition, ...]


# A polynomial means `>= 0`, and None that nothing is known.
Condition = Poly | Junction | None
ALWAYS = Junction("and", ())
NEVER = Junction("or", ())
# Wider unknowns, such as an `int` loaded from memory, bound nothing that is worth knowing.
_USEFUL_RANGE = 1 << 24
_CHOICES = ("min", "max", "select")


def junction(kind: Literal["and", "or"], parts: Iterable[Condition]) -> Condition:
    flat: list[Condition] = []
    for part in parts:
        flat += part.parts if isinstance(part, Junction) and part.kind == kind else [part]
    decisive = NEVER if kind == "and" else ALWAYS
    if decisive in flat:
        return decisive
    flat = list(dict.fromkeys(flat))
    return flat[0] if len(flat) == 1 else Junction(kind, tuple(flat))


def negated(condition: Condition) -> Condition:
    if isinstance(condition, Junction):
        return junction("or" if condition.kind == "and" else "and", map(negated, condition.parts))
    return None if condition is None else -condition - 1


def launch_test(condition: Condition) -> Formula | None:
    """The condition as a formula, if a launch can decide it."""
    if isinstance(condition, Junction):
        parts = [test for part in condition.parts if (test := launch_test(part)) is not None]
        if len(parts) < len(condition.parts):
            return None
        return formula.every(parts) if condition.kind == "and" else formula.some(parts)
    return formula.at_most(0, condition.formula()) if condition and condition.is_known else None


def outermost(op: str, a: Poly, b: Poly) -> Poly:
    """The `min` or `max` of two launch values."""
    if (gap := (a - b).constant) is not None:
        return a if (gap >= 0) == (op == "max") else b
    return known(formula.apply(op, a.formula(), b.formula()))


def _with_remainder(quotient: Quotient, slope: Poly, rest: Poly) -> Poly | None:
    """`slope * quotient + rest` in terms of the division's remainder, whose range is known."""
    dividend, divisor = quotient.dividend, quotient.divisor
    if not (divisor.terms and divisor.is_known):
        return None
    times, left = divmod(-slope, divisor)
    if left.terms:
        return None
    remainder = Piecewise(quotient.depth, "rem", (dividend, outermost("max", divisor, -divisor)))
    return rest + times * (Poly.of(remainder) - dividend)


@dataclass(eq=False, slots=True)
class LoopFrame:
    """A loop around some statements. A `While` has no bounds. `accesses` indexes those made inside."""

    loop: ir.Loop | ir.While
    counter: Counter
    start: Poly | None = None
    stop: Poly | None = None
    accesses: range = range(0)


@dataclass(slots=True)
class IterationSet:
    """The iterations in which a statement runs. `exact` is false once they are a mere upper bound."""

    frames: tuple[LoopFrame, ...] = ()
    conditions: tuple[Condition, ...] = ()
    needs: frozenset[Formula] = frozenset()
    exact: bool = True
    _box: Box | None = field(default=None, init=False)

    @property
    def box(self) -> Box:
        self._box = self._box or Box(self)
        return self._box


class Box:
    """Bounds on each counter of a region. `exact` says that the region is exactly this rectangle."""

    def __init__(self, region: IterationSet) -> None:
        self.bounds: dict[Atom, list[Poly]] = {
            frame.counter: [frame.start, frame.stop - 1]
            for frame in region.frames
            if frame.start and frame.stop
        }
        self.exact = region.exact and len(self.bounds) == len(region.frames)
        self._tests: list[Formula] = []
        whole = junction("and", region.conditions)
        for condition in whole.parts if isinstance(whole, Junction) and whole.kind == "and" else [whole]:
            if (test := launch_test(condition)) is not None:
                self._tests.append(test)
            elif not (isinstance(condition, Poly) and self._tighten(condition)):
                self.exact = False
        self.exact &= all(bound.is_known for pair in self.bounds.values() for bound in pair)

    def _tighten(self, condition: Poly) -> bool:
        unknown = [atom for atom in condition.atoms if not isinstance(atom, LaunchValue)]
        if len(unknown) != 1 or unknown[0] not in self.bounds:
            return False
        parts = condition.linear_in(unknown[0])
        if not parts or parts[0].constant not in (1, -1):
            return False
        upper = parts[0].constant == -1
        pair = self.bounds[unknown[0]]
        if not pair[upper].is_known:
            return False
        pair[upper] = outermost("min" if upper else "max", pair[upper], parts[1] if upper else -parts[1])
        return True

    def inhabited(self) -> Formula:
        """False only if the region is empty."""
        gaps = (self.extreme(high - low, upper=True) for low, high in self.bounds.values())
        return formula.every([*self._tests, *(formula.at_most(0, gap.formula()) for gap in gaps if gap)])

    def extreme(self, poly: Poly, *, upper: bool) -> Poly | None:
        """A launch value that bounds the polynomial wherever the region is not empty."""
        unknown = [atom for atom in poly.atoms if not isinstance(atom, LaunchValue)]
        if not unknown:
            return poly
        # Bounds mention only outer atoms, so going from the inside out lets terms cancel.
        atom = max(unknown, key=lambda each: (each.depth, each.rank))
        parts = poly.linear_in(atom)
        if parts is None:
            return None
        slope, rest = parts
        if isinstance(atom, Quotient) and (folded := _with_remainder(atom, slope, rest)):
            return self.extreme(folded, upper=upper)
        if slope.constant is not None:
            end = self._end(atom, upper == (slope.constant > 0))
            return end and self.extreme(slope * end + rest, upper=upper)
        low, high = self._end(atom, False), self._end(atom, True)
        if low is None or high is None:
            return None
        op = "max" if upper else "min"
        if slope.is_known and low.is_known and high.is_known:
            return self.extreme(rest + outermost(op, slope * low, slope * high), upper=upper)
        a, b = (self.extreme(slope * end + rest, upper=upper) for end in (low, high))
        return a and b and outermost(op, a, b)

    def _end(self, atom: Atom, upper: bool) -> Poly | None:
        if atom in self.bounds:
            return self.bounds[atom][upper]
        if isinstance(atom, Piecewise) and atom.op != "mod":
            return self._piecewise_end(atom, upper)
        limits = limits_of(atom)
        return Poly.of(limits[upper]) if limits and limits[1] - limits[0] <= _USEFUL_RANGE else None

    def _piecewise_end(self, atom: Piecewise, upper: bool) -> Poly | None:
        if atom.op in ("div", "floor_div"):
            end = self.extreme(atom.operands[0], upper=upper)
            return end and known(formula.apply(atom.op, end.formula(), atom.operands[1].formula()))
        if atom.op == "rem":
            least = self.extreme(atom.operands[0], upper=False)
            largest = atom.operands[1] - 1
            return largest if upper else outermost("min", least, Poly.of(0)) if least else -largest
        return self._choice_end(atom, (), upper)

    def _choice_end(self, atom: Piecewise, slacks: tuple[Poly, ...], upper: bool) -> Poly | None:
        """A side is chosen only while its test holds: `i + 1 < n ? i + 1 : 0` stays below `n`."""
        tests = [(atom.operands[0],), (-atom.operands[0] - 1,)] if atom.op == "select" else [(), ()]
        a, b = (
            self._side_end(side, slacks + test, upper)
            for side, test in zip(atom.operands[-2:], tests, strict=True)
        )
        if a and b:
            return outermost(atom.op if atom.op != "select" else "max" if upper else "min", a, b)
        return (a or b) if atom.op == ("min" if upper else "max") else None

    def _side_end(self, side: Poly, slacks: tuple[Poly, ...], upper: bool) -> Poly | None:
        """A bound that holds wherever none of the `slacks` is negative."""
        if side.is_known:
            return side
        choices = (atom for atom in side.atoms if isinstance(atom, Piecewise) and atom.op in _CHOICES)
        inner = next((atom for atom in choices if side == Poly.of(atom)), None)
        ends = [self._choice_end(inner, slacks, upper) if inner else self.extreme(side, upper=upper)]
        ends += [limit for slack in slacks if (limit := side + slack if upper else side - slack).is_known]
        found = [end for end in ends if end]
        return reduce(partial(outermost, "min" if upper else "max"), found) if found else None

    def decided(self, condition: Poly) -> Condition:
        """`condition >= 0`, or ALWAYS or NEVER where the bounds alone settle it."""
        least, most = self.extreme(condition, upper=False), self.extreme(condition, upper=True)
        if least and least.constant is not None and least.constant >= 0:
            return ALWAYS
        if most and most.constant is not None and most.constant < 0:
            return NEVER
        return condition
