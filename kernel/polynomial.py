"""Integer polynomials over opaque atoms: the form in which subscripts are compared and rebuilt."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache

from nomp.kernels import formula, ir
from nomp.kernels.formula import Formula

INVARIANT = -1


@dataclass(eq=False, slots=True)
class Atom:
    """An integer that is not itself a polynomial. Two atoms are equal only if they are one object.

    `depth` is that of the innermost loop it varies with. An atom is known at launch (`formula`), a loop
    counter, a piecewise affine function (`op` of `operands`), or else unknown but for its `limits`.
    An unknown that has `operands` is their quotient.
    """

    depth: int = INVARIANT
    formula: Formula | None = None
    is_counter: bool = False
    op: str = ""
    operands: tuple[Poly, ...] = ()
    limits: tuple[int, int] | None = None
    expr: ir.Expr | None = None
    serial: int = field(default_factory=itertools.count().__next__)


Monomial = tuple[Atom, ...]


def _rank(monomial: Monomial) -> tuple[int, list[int]]:
    return len(monomial), [atom.serial for atom in monomial]


def _product(atoms: Iterable[Atom]) -> Monomial:
    return tuple(sorted(atoms, key=lambda atom: -atom.serial))


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(monomial)
    for factor in factors:
        if factor not in rest:
            return None
        rest.remove(factor)
    return tuple(rest)


class Poly:
    __slots__ = ("terms",)

    def __init__(self, terms: Mapping[Monomial, int]) -> None:
        self.terms = {monomial: factor for monomial, factor in terms.items() if factor}

    @staticmethod
    def of(value: Poly | Atom | int) -> Poly:
        if isinstance(value, Poly):
            return value
        return Poly({(value,): 1}) if isinstance(value, Atom) else Poly({(): value})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Poly) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __add__(self, other: Poly | Atom | int) -> Poly:
        terms = dict(self.terms)
        for monomial, factor in Poly.of(other).terms.items():
            terms[monomial] = terms.get(monomial, 0) + factor
        return Poly(terms)

    def __neg__(self) -> Poly:
        return self * -1

    def __sub__(self, other: Poly | Atom | int) -> Poly:
        return self + -Poly.of(other)

    def __mul__(self, other: Poly | Atom | int) -> Poly:
        terms: dict[Monomial, int] = {}
        for (a, x), (b, y) in itertools.product(self.terms.items(), Poly.of(other).terms.items()):
            monomial = _product(a + b) if a and b else a or b
            terms[monomial] = terms.get(monomial, 0) + x * y
        return Poly(terms)

    def __divmod__(self, divisor: Poly) -> tuple[Poly, Poly]:
        """Long division. `self == quotient * divisor + remainder` however little divides."""
        lead, lead_factor = divisor.ordered()[0]
        quotient, rest = Poly({}), self
        while True:
            for monomial, factor in rest.ordered():
                left = _without(monomial, lead)
                if left is not None and abs(factor) >= abs(lead_factor):
                    step = Poly({left: formula.OPERATIONS["div"](factor, lead_factor)})
                    quotient, rest = quotient + step, rest - step * divisor
                    break
            else:
                return quotient, rest

    def ordered(self) -> list[tuple[Monomial, int]]:
        """The terms, highest degree first."""
        return sorted(self.terms.items(), key=lambda term: _rank(term[0]), reverse=True)

    @property
    def atoms(self) -> set[Atom]:
        return {atom for monomial in self.terms for atom in monomial}

    @property
    def constant(self) -> int | None:
        return None if any(self.terms) else self.terms.get((), 0)

    @property
    def degree(self) -> int:
        return max(map(len, self.terms), default=0)

    @property
    def depth(self) -> int:
        return max((atom.depth for atom in self.atoms), default=INVARIANT)

    @property
    def content(self) -> int:
        """The greatest common factor of the terms, signed like the leading one."""
        return math.gcd(*self.terms.values()) * (1 if self.ordered()[0][1] > 0 else -1)

    @property
    def is_known(self) -> bool:
        """Whether a launch can evaluate it."""
        return all(atom.formula is not None for atom in self.atoms)

    @property
    def is_affine(self) -> bool:
        """Products of launch values count as single symbols."""
        return all(len(monomial) < 2 or Poly({monomial: 1}).is_known for monomial in self.terms)

    def formula(self) -> Formula:
        assert self.is_known
        return formula.fold(
            "add",
            (
                formula.fold("mul", [*(atom.formula or 0 for atom in monomial), factor])
                for monomial, factor in self.ordered()
            ),
        )

    def coefficients(self, varies: Callable[[Atom], bool]) -> dict[Monomial, Poly]:
        """Each product of varying atoms, the empty one included, with its polynomial in the others."""
        found: dict[Monomial, dict[Monomial, int]] = {}
        for monomial, factor in self.terms.items():
            varying = tuple(atom for atom in monomial if varies(atom))
            found.setdefault(varying, {})[tuple(atom for atom in monomial if not varies(atom))] = factor
        return {varying: Poly(terms) for varying, terms in found.items()}

    def linear_in(self, atom: Atom) -> tuple[Poly, Poly] | None:
        """`(slope, rest)` with `self == slope * atom + rest`, unless the atom is raised to a power."""
        parts = self.coefficients(lambda each: each is atom)
        if any(len(monomial) > 1 for monomial in parts):
            return None
        return parts.get((atom,), Poly({})), parts.get((), Poly({}))

    def substitute(self, values: Mapping[Atom, Poly]) -> Poly:
        if not any(atom in values for atom in self.atoms):
            return self
        total = Poly({})
        for monomial, factor in self.terms.items():
            total += math.prod((values.get(atom, Poly.of(atom)) for atom in monomial), start=Poly.of(factor))
        return total


@cache
def known(value: Formula) -> Poly:
    """The polynomial that stands for a launch value."""
    return Poly.of(value if isinstance(value, int) else Atom(formula=value))
