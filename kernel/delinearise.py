"""Recover the dimensions of flat subscripts, which isl cannot multiply out.

    a[(i + 1) * (n + 2) + j]   =>   digits (j, i + 1) with strides (1, n + 2)

Any choice of digits is sound, since they always sum back to the subscript and the dependence test allows
for a digit that spills past its stride. A good choice makes that test succeed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from nomp.kernels import formula
from nomp.kernels.formula import Formula
from nomp.kernels.polynomial import INVARIANT, Atom, Poly, known
from nomp.kernels.trace import Access

_TYPICAL_SIZE = 1000
_LONGEST_CARRY = 3
# `literal` leaves alone a digit that merely looks too large, as `k` does in `d[i * n + k]`.
# `planes` also takes the distance between two accesses for a stride: `size` in `f[at]` and `f[size + at]`.
Reading = Literal["usual", "literal", "planes"]


@dataclass(frozen=True, slots=True)
class Digits:
    """For each access its digits, fastest first. `limits[k]` is where digit `k` spills into the next."""

    rows: list[tuple[Poly, ...]]
    limits: tuple[Poly, ...]


def delinearise(
    accesses: Sequence[Access], depth: int, peek: Callable[[Formula], int], reading: Reading = "usual"
) -> Digits:
    """Strides may use whatever stays fixed while the loop at `depth` runs."""
    flats = [access.flat for access in accesses]
    outer_factors = {
        atom
        for flat in flats
        for monomial in flat.terms
        if any(each.depth >= depth for each in monomial)
        for atom in monomial
        if atom.depth < depth
    }

    def varies(atom: Atom) -> bool:
        return atom.depth != INVARIANT and atom not in outer_factors

    parts = [flat.coefficients(varies) for flat in flats]
    factors = [factor for part in parts for term, factor in part.items() if term]
    if reading == "planes":
        offsets = [part.get((), Poly.of(0)) for part in parts]
        distances = [offset - offsets[0] for offset in offsets]
        factors += [Poly({term: size}) for distance in distances for term, size in distance.terms.items()]
    strides = choose_strides(factors, peek)
    rows = []
    for access, part in zip(accesses, parts, strict=True):
        digits = [Poly.of(0)] * len(strides)
        for term, factor in part.items():
            pieces = decompose(factor, strides)
            digits = [digit + piece * Poly({term: 1}) for digit, piece in zip(digits, pieces, strict=True)]
        rows.append(digits)
        _carry(digits, strides, access, most=_LONGEST_CARRY if reading == "usual" else 0)
    return Digits([tuple(row) for row in rows], tuple(map(_ratio, strides[1:], strides)))


def choose_strides(factors: Sequence[Poly], peek: Callable[[Formula], int]) -> list[Poly]:
    """1, then the symbolic factors that are no combination of smaller ones."""
    contents: dict[Poly, int] = {}
    for factor in factors:
        if factor.constant is None:
            primitive = divmod(factor, Poly.of(factor.content))[0]
            contents[primitive] = math.gcd(contents.get(primitive, 0), factor.content)

    def size(stride: Poly) -> tuple[int, int, int]:
        return stride.degree, len(stride.terms), abs(peek(stride.formula())) if stride.is_known else 0

    strides = [Poly.of(1)]
    for stride in sorted((primitive * content for primitive, content in contents.items()), key=size):
        if any(piece.constant is None for piece in decompose(stride, strides)):
            strides.append(stride)
    return strides


def decompose(value: Poly, strides: Sequence[Poly]) -> list[Poly]:
    digits = []
    for stride in reversed(strides):
        digit, value = divmod(value, stride)
        digits.append(digit)
    return digits[::-1]


def _ratio(stride: Poly, smaller: Poly) -> Poly:
    quotient, rest = divmod(stride, smaller)
    if not rest.terms:
        return quotient
    if stride.is_known and smaller.is_known:
        return known(formula.apply("floor_div", stride.formula(), smaller.formula()))
    return Poly.of(0)


def _carry(digits: list[Poly], strides: list[Poly], access: Access, *, most: int) -> None:
    """Turn (-1 - j, i + 1) into (n - 1 - j, i), judging by the middle of loops of a typical size."""
    middle: dict[Atom, float] = {}

    def size(atom: Atom) -> float:
        if atom.op in ("div", "floor_div"):
            return typical(atom.operands[0]) / typical(atom.operands[1])
        if atom.op in ("min", "max", "select"):
            return (min if atom.op == "min" else max)(map(typical, atom.operands[-2:]))
        return middle.get(atom, _TYPICAL_SIZE if atom.formula else 0)

    def typical(poly: Poly) -> float:
        return sum(factor * math.prod(map(size, monomial)) for monomial, factor in poly.terms.items())

    for frame in access.region.frames:
        if frame.start and frame.stop:
            middle[frame.counter] = typical(frame.start + frame.stop - 1) / 2
    for k in range(len(strides) - 1):
        limit, rest = divmod(strides[k + 1], strides[k])
        if not rest.terms and typical(limit) > 0:
            carry = math.floor(typical(digits[k]) / typical(limit))
            if -_LONGEST_CARRY <= carry <= most:
                digits[k], digits[k + 1] = digits[k] - limit * carry, digits[k + 1] + carry
