"""Polynomials with integer coefficients: the normal form in which subscripts are compared.

C has many spellings of one subscript, and multiplying out leaves one. A polynomial maps each monomial, a
sorted product of atoms, to its coefficient:

    (i + 1) * n + j - n   =>   {(i, n): 1, (j,): 1}

So two subscripts are equal if their maps are, and a fixed distance apart if their difference is constant.
The arithmetic is exact. An atom is any integer that is not a sum or a product, and this module asks only
that atoms can be told apart and sorted. There are two kinds, which never mix:

- `linear.IndexPoly` is over subexpressions of the tree, and can be turned back into code.
- `atoms.Poly` is over the values that `symbolic` finds, and is what proofs use.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, KeysView, Mapping
from operator import attrgetter
from typing import Any, Generic, Protocol, Self, TypeVar

from nomp.kernels.ir import formula


class Ranked(Hashable, Protocol):
    @property
    def rank(self) -> tuple[Any, ...]:
        """Its place among atoms. It shows in generated code, so must not depend on earlier kernels."""


A = TypeVar("A", bound=Ranked)
P = TypeVar("P", bound="Polynomial[Any]")
Number = TypeVar("Number", int, float)
_rank = attrgetter("rank")


def _without(monomial: tuple[A, ...], factors: tuple[A, ...]) -> tuple[A, ...] | None:
    rest = list(monomial)
    for factor in factors:
        if factor not in rest:
            return None
        rest.remove(factor)
    return tuple(rest)


class Polynomial(Generic[A]):
    """Immutable. No coefficient in `terms` is zero, and each monomial has its highest rank first."""

    __slots__ = ("terms",)

    def __init__(self, terms: Mapping[tuple[A, ...], int]) -> None:
        self.terms = {monomial: factor for monomial, factor in terms.items() if factor}

    @classmethod
    def of(cls, value: Self | A | int) -> Self:
        if isinstance(value, int):
            return cls({(): value})
        return value if isinstance(value, Polynomial) else cls({(value,): 1})

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __add__(self, other: Self | A | int) -> Self:
        return self._plus(other, 1)

    def __sub__(self, other: Self | A | int) -> Self:
        return self._plus(other, -1)

    def _plus(self, other: Self | A | int, sign: int) -> Self:
        terms = dict(self.terms)
        for monomial, factor in self.of(other).terms.items():
            terms[monomial] = terms.get(monomial, 0) + sign * factor
        return type(self)(terms)

    def __neg__(self) -> Self:
        return self * -1

    def __mul__(self, other: Self | A | int) -> Self:
        if isinstance(other, int):
            return type(self)({monomial: factor * other for monomial, factor in self.terms.items()})
        terms: dict[tuple[A, ...], int] = {}
        for (a, x), (b, y) in itertools.product(self.terms.items(), self.of(other).terms.items()):
            monomial = tuple(sorted(a + b, key=_rank, reverse=True)) if a and b else a or b
            terms[monomial] = terms.get(monomial, 0) + x * y
        return type(self)(terms)

    def __divmod__(self, divisor: Self) -> tuple[Self, Self]:
        """Long division. `self == quotient * divisor + remainder` however little divides."""
        lead, lead_factor = divisor.ordered()[0]
        quotient, rest = self.of(0), self
        while True:
            for monomial, factor in rest.ordered():
                left = _without(monomial, lead)
                if left is not None and abs(factor) >= abs(lead_factor):
                    step = type(self)({left: formula.OPERATIONS["div"](factor, lead_factor)})
                    quotient, rest = quotient + step, rest - step * divisor
                    break
            else:
                return quotient, rest

    def ordered(self) -> list[tuple[tuple[A, ...], int]]:
        """The terms, highest degree first, and then highest rank."""
        return sorted(self.terms.items(), key=lambda term: (len(term[0]), *map(_rank, term[0])), reverse=True)

    @property
    def atoms(self) -> KeysView[A]:
        """A set whose order does not depend on hashes."""
        return {atom: None for monomial in self.terms for atom in monomial}.keys()

    @property
    def constant(self) -> int | None:
        """Its value, if it has no atoms."""
        return None if any(self.terms) else self.terms.get((), 0)

    @property
    def without_constant(self) -> Self:
        """The same for all polynomials that are a constant apart."""
        return self - self.terms.get((), 0)

    @property
    def degree(self) -> int:
        return max(map(len, self.terms), default=0)

    @property
    def content(self) -> int:
        """The greatest common factor of the terms, signed like the leading one."""
        return math.gcd(*self.terms.values()) * (1 if self.ordered()[0][1] > 0 else -1)

    def coefficients(self, varies: Callable[[A], bool]) -> dict[tuple[A, ...], Self]:
        """Each product of varying atoms, the empty one included, with its polynomial in the others."""
        found: dict[tuple[A, ...], dict[tuple[A, ...], int]] = {}
        for monomial, factor in self.terms.items():
            varying = tuple(atom for atom in monomial if varies(atom))
            found.setdefault(varying, {})[tuple(atom for atom in monomial if not varies(atom))] = factor
        return {varying: type(self)(terms) for varying, terms in found.items()}

    def linear_in(self, atom: A) -> tuple[Self, Self] | None:
        """`(slope, rest)` with `self == slope * atom + rest`, unless the atom is raised to a power."""
        slope, rest = {}, {}
        for monomial, factor in self.terms.items():
            others = _without(monomial, (atom,))
            if others is None:
                rest[monomial] = factor
            elif atom in others:
                return None
            else:
                slope[others] = factor
        return type(self)(slope), type(self)(rest)

    def substitute(self, values: Mapping[A, Self]) -> Self:
        if not any(atom in values for atom in self.atoms):
            return self
        return self.translate(type(self), lambda atom: values.get(atom) or self.of(atom))

    def translate(self, kind: type[P], meaning: Callable[[A], P]) -> P:
        """The polynomial of that kind in which each atom is replaced by its meaning."""
        total = kind.of(0)
        for monomial, factor in self.terms.items():
            total += math.prod(map(meaning, monomial), start=kind.of(factor))
        return total

    def evaluate(self, value: Callable[[A], Number]) -> Number:
        return sum(factor * math.prod(map(value, monomial)) for monomial, factor in self.terms.items())
