"""Give flat subscripts their dimensions back, since loopy can only sweep subscripts that are affine.

    u[n * j + i - n]   =>   u[j - 1, i]

Any such split names the same element, so it needs no proof. Only loopy sees it: checks use the flat form.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from operator import mul

from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.linear import IndexPoly
from nomp.kernels.ir import build, walk

_SHORTEST_ROW = 8  # a smaller constant factor is more likely a step, as in `x[2 * i + k]`

# The length of each dimension but the first, for arrays by name.
RowLengths = dict[str, tuple[ir.Expr, ...]]


def row_lengths(params: Sequence[ir.Param], written: ir.Block, current: ir.Block) -> RowLengths:
    """Both bodies are canonical. Strides are read before any step, as a split makes factors of its own."""
    counters = {linear.counter(loop) for loop in walk.loops(written)}
    strides: dict[str, set[IndexPoly]] = defaultdict(set)
    for ref in walk.references(written):
        terms = linear.expand(ref.indices[0]).coefficients(counters.__contains__) if ref.indices else {}
        factors = [factor if factor.content > 0 else -factor for moving, factor in terms.items() if moving]
        least = min((factor.constant for factor in factors if factor.constant), default=None)
        for factor in factors:
            if factor.constant is None or factor.constant >= max(_SHORTEST_ROW, (least or 0) + 1):
                strides[ref.var.name].add(factor)
    refs = [ref for ref in walk.references(current) if ref.indices]
    sizes = {atom for ref in refs for atom in linear.expand(ref.indices[0]).atoms}
    sizes = {atom for atom in sizes if isinstance(atom.expr, ir.Computed)}
    viewed = {ref.var for ref in refs if ref.view}
    found = {}
    for var in (param.var for param in params if param.var not in viewed):
        declared = walk.extents(var)[1:]
        if declared and None not in map(build.constant, declared):
            found[var.name] = tuple(map(build.index, declared))
        elif lengths := _lengths([each for each in strides[var.name] if each.atoms <= sizes]):
            found[var.name] = lengths
    return found


def _lengths(strides: list[IndexPoly]) -> tuple[ir.Expr, ...]:
    """The ratios between strides, of those that are a multiple of the one before."""
    lengths, below = [], IndexPoly.of(1)
    for stride in sorted(strides, key=lambda each: (each.degree, each.content, len(each.terms))):
        length, rest = divmod(stride, below)
        if not rest.terms:
            lengths.append(linear.rebuild(length))
            below = stride
    return tuple(reversed(lengths))


def subscripts(flat: ir.Expr, lengths: Sequence[ir.Expr]) -> tuple[ir.Expr, ...]:
    rest, found = linear.expand(flat), []
    for stride in reversed(list(accumulate(map(linear.expand, reversed(lengths)), mul))):
        row = _nearest_row(rest, stride.constant) if stride.constant else divmod(rest, stride)[0]
        found.append(row)
        rest -= row * stride
    return tuple(map(linear.rebuild, (*found, rest)))


def _nearest_row(offset: IndexPoly, stride: int) -> IndexPoly:
    """With rows of 40, `40 * j + i - 39` is in row `j - 1`."""
    whole = {term: factor // stride for term, factor in offset.terms.items() if term and not factor % stride}
    return IndexPoly(whole) + ((offset.terms.get((), 0) + stride // 2) // stride if whole else 0)
