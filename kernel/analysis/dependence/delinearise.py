"""Recover the dimensions of flat subscripts, which isl cannot multiply out.

    a[(i + 1) * (n + 2) + j]   =>   subscripts (j, i + 1) with strides (1, n + 2)

The strides are the factors that multiply the counters. Dividing the flat polynomial by them, largest first,
leaves one subscript for each dimension, much as dividing a number by 100 and 10 leaves its digits.

C does not promise that `j` stays below `n + 2`. Yet any choice is sound, since the subscripts always sum
back to the flat one, and the dependence test allows for one that overflows its dimension. A good choice
makes that test succeed, and only for that does this module guess at sizes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from nomp.kernels import typical
from nomp.kernels.analysis.atoms import INVARIANT, Atom, LaunchValue, Piecewise, Poly, known
from nomp.kernels.analysis.polynomial import P
from nomp.kernels.analysis.trace import Access
from nomp.kernels.ir import formula
from nomp.kernels.ir.formula import Formula

_LONGEST_CARRY = 3
# `literal` leaves alone a subscript that merely looks too large, as `k` does in `d[i * n + k]`.
# `planes` also takes the distance between two accesses for a stride: `size` in `f[at]` and `f[size + at]`.
Reading = Literal["usual", "literal", "planes"]


@dataclass(frozen=True, slots=True)
class Subscripts:
    """For each access its subscripts, fastest first. Number `k` overflows at `extents[k]`."""

    rows: list[tuple[Poly, ...]]
    extents: tuple[Poly, ...]


def _typical_size(atom: Atom) -> int:
    return typical.SIZE if isinstance(atom, LaunchValue) else 0


def delinearise(
    accesses: Sequence[Access],
    depth: int,
    peek: Callable[[Formula], int],
    reading: Reading = "usual",
    size_of: Callable[[Atom], int] = _typical_size,
) -> Subscripts:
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
    strides = choose_strides(
        Poly, factors, lambda stride: abs(peek(stride.formula())) if stride.is_known else 0
    )
    rows = []
    for access, part in zip(accesses, parts, strict=True):
        subscripts = [Poly.of(0)] * len(strides)
        for term, factor in part.items():
            pieces = decompose(factor, strides)
            subscripts = [
                subscript + piece * Poly({term: 1})
                for subscript, piece in zip(subscripts, pieces, strict=True)
            ]
        rows.append(subscripts)
        carry(subscripts, strides, access, size_of, most=_LONGEST_CARRY if reading == "usual" else 0)
    return Subscripts([tuple(row) for row in rows], tuple(map(_ratio, strides[1:], strides)))


def choose_strides(
    kind: type[P], factors: Sequence[P], magnitude: Callable[[P], int] = lambda _: 0
) -> list[P]:
    """1, then the symbolic factors that are no combination of smaller ones."""
    contents: dict[P, int] = {}
    for factor in factors:
        if factor.constant is None:
            primitive = divmod(factor, kind.of(factor.content))[0]
            contents[primitive] = math.gcd(contents.get(primitive, 0), factor.content)

    def size(stride: P) -> tuple[int, int, int]:
        return stride.degree, len(stride.terms), magnitude(stride)

    strides = [kind.of(1)]
    for stride in sorted((primitive * content for primitive, content in contents.items()), key=size):
        if any(piece.constant is None for piece in decompose(stride, strides)):
            strides.append(stride)
    return strides


def decompose(value: P, strides: Sequence[P]) -> list[P]:
    subscripts = []
    for stride in reversed(strides):
        subscript, value = divmod(value, stride)
        subscripts.append(subscript)
    return subscripts[::-1]


def _ratio(stride: Poly, smaller: Poly) -> Poly:
    quotient, rest = divmod(stride, smaller)
    if not rest.terms:
        return quotient
    if stride.is_known and smaller.is_known:
        return known(formula.floor_div(stride.formula(), smaller.formula()))
    return Poly.of(0)


def carry(
    subscripts: list[Poly],
    strides: list[Poly],
    access: Access,
    size_of: Callable[[Atom], int],
    *,
    most: int = _LONGEST_CARRY,
) -> None:
    """Turn (-1 - j, i + 1) into (n - 1 - j, i), judging by the middle of the loops."""
    middle: dict[Atom, float] = {}

    def size(atom: Atom) -> float:
        if isinstance(atom, Piecewise) and atom.op in ("div", "floor_div"):
            return estimate(atom.operands[0]) / estimate(atom.operands[1])
        if isinstance(atom, Piecewise) and atom.op in ("min", "max", "select"):
            return (min if atom.op == "min" else max)(map(estimate, atom.operands[-2:]))
        return middle[atom] if atom in middle else size_of(atom)

    def estimate(poly: Poly) -> float:
        return poly.evaluate(size)

    for frame in access.region.frames:
        if frame.start and frame.stop:
            middle[frame.counter] = estimate(frame.start + frame.stop - 1) / 2
    for k in range(len(strides) - 1):
        limit, rest = divmod(strides[k + 1], strides[k])
        if not rest.terms and estimate(limit) > 0:
            rows = math.floor(estimate(subscripts[k]) / estimate(limit))
            if -_LONGEST_CARRY <= rows <= most:
                subscripts[k], subscripts[k + 1] = subscripts[k] - limit * rows, subscripts[k + 1] + rows
