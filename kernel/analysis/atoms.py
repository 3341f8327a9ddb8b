"""The integers that proofs treat as indivisible, and polynomials over them.

    for (i = 0; i < n; i++)  a[min(i + 1, n) + i / m + col[i]]

Here `n` and `m` are launch values, `i` is a counter, the `min` is piecewise, `i / m` is a quotient, and
`col[i]` is opaque. Launch values are equal if their formulas are. Any other atom equals only itself: two
loads of `x[0]` may differ, so `symbolic.Evaluator` decides when to use one atom twice.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Any, ClassVar

from nomp.kernels import ir
from nomp.kernels.analysis.polynomial import Polynomial
from nomp.kernels.ir import formula
from nomp.kernels.ir.formula import Formula

INVARIANT = -1
Limits = tuple[int, int]
_serials = itertools.count()


@dataclass(frozen=True, slots=True)
class LaunchValue:
    """A value that the launch can work out before the kernel starts."""

    formula: Formula
    depth: ClassVar[int] = INVARIANT

    @property
    def rank(self) -> tuple[Any, ...]:
        return 0, formula.sort_key(self.formula)


@dataclass(frozen=True, eq=False, slots=True)
class _KernelValue:
    """`depth` is that of the innermost loop it varies with. Each ranks above those that it is made from."""

    depth: int
    rank: tuple[int, int] = field(default_factory=lambda: (1, next(_serials)), init=False)


@dataclass(frozen=True, eq=False, slots=True)
class Counter(_KernelValue):
    """Counts a loop's iterations. `var` is the variable that has the same value, if one does."""

    var: ir.Var | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Piecewise(_KernelValue):
    """A function that isl can express: `min`, `max`, `select`, or a division by a positive constant.

    `div` and `rem` truncate, and `floor_div` and `mod` round down. `select` tests its first operand `>= 0`.
    """

    op: str
    operands: tuple[Poly, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Quotient(_KernelValue):
    """C's division by something other than a positive constant."""

    dividend: Poly
    divisor: Poly
    limits: Limits | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Opaque(_KernelValue):
    """A value of which nothing is known but the `limits` of its type, such as one loaded from memory."""

    limits: Limits | None = None


@dataclass(frozen=True, slots=True)
class Path:
    """The place of a loaded pointer: the arrays and members that lead to it, and their subscripts."""

    names: tuple[str, ...]
    subscripts: tuple[Poly, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Pointer(Opaque):
    """One that the kernel has loaded, and follows."""

    path: Path | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Row(Opaque):
    """Where the row that a pointer leads to starts; see `ir.rows`."""

    path: Path | None = None


Atom = LaunchValue | Counter | Piecewise | Quotient | Opaque
Monomial = tuple[Atom, ...]


def limits_of(atom: Atom) -> Limits | None:
    """The least and the greatest value, if they are the same in every launch and iteration."""
    if isinstance(atom, Piecewise) and atom.op == "mod":
        return 0, (atom.operands[1].constant or 1) - 1
    return atom.limits if isinstance(atom, Quotient | Opaque) else None


def operands_of(atom: Atom) -> tuple[Poly, ...]:
    if isinstance(atom, Quotient):
        return atom.dividend, atom.divisor
    return atom.operands if isinstance(atom, Piecewise) else ()


class Poly(Polynomial[Atom]):
    __slots__ = ()

    @property
    def depth(self) -> int:
        return max((atom.depth for monomial in self.terms for atom in monomial), default=INVARIANT)

    @property
    def is_known(self) -> bool:
        """Whether a launch can evaluate it."""
        return all(isinstance(atom, LaunchValue) for monomial in self.terms for atom in monomial)

    @property
    def is_plain(self) -> bool:
        """Whether loop counters and launch values alone give its value."""
        return all(isinstance(atom, LaunchValue | Counter) for monomial in self.terms for atom in monomial)

    @property
    def is_affine(self) -> bool:
        """Products of launch values count as single symbols."""
        return all(len(monomial) < 2 or Poly({monomial: 1}).is_known for monomial in self.terms)

    def formula(self) -> Formula:
        """Of a polynomial that is known."""
        products = ([*map(formula_of, monomial), factor] for monomial, factor in self.ordered())
        return formula.total(formula.product(product) for product in products)


def formula_of(atom: Atom) -> Formula:
    assert isinstance(atom, LaunchValue)
    return atom.formula


def known(value: Formula) -> Poly:
    """The polynomial that stands for a launch value."""
    return Poly.of(value if isinstance(value, int) else LaunchValue(value))
