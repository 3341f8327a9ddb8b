"""Find out at launch which array arguments are the same array, and which merely overlap."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace

from nomp.kernels import build, formula, ir, walk
from nomp.kernels.footprint import Footprint, Range
from nomp.kernels.formula import Formula, Input
from nomp.kernels.launch import Launch


@dataclass(frozen=True, slots=True)
class Aliases:
    """`body` uses one name for equal arrays. `unsure` arrays may overlap another, so are not `restrict`."""

    body: ir.Block
    overlapping: frozenset[frozenset[ir.Var]]
    unsure: frozenset[ir.Var]


def resolve_aliases(kernel: ir.Kernel, touched: dict[ir.Var, Footprint], launch: Launch) -> Aliases:
    written, used = walk.written(kernel.body), walk.mentioned(kernel.body)
    arrays = [param for param in kernel.params if param.var in touched and param.var in used]
    clashes = {
        (a.var, b.var): _overlap(a, b, touched)
        for a, b in itertools.combinations(arrays, 2)
        if a.var in written or b.var in written
    }
    if not launch.holds(formula.some(clashes.values())):
        return Aliases(kernel.body, frozenset(), frozenset())
    same: dict[ir.Var, ir.Var] = {}
    overlapping = []
    for (a, b), clash in clashes.items():
        if not launch.holds(clash):
            continue
        if _interchangeable(a, b, launch):
            if b not in same:
                same[b] = same.get(a, a)
            elif same.get(a, a) != same[b]:
                overlapping.append((a, b))
        else:
            overlapping.append((a, b))
    pairs = frozenset(frozenset(same.get(var, var) for var in pair) for pair in overlapping)
    pairs = frozenset(pair for pair in pairs if len(pair) == 2)
    unsure = frozenset().union(*pairs)
    body = walk.rename(walk.rewrite_block(kernel.body, lambda expr: _own_rows(expr, same)), same)
    return Aliases(
        walk.transform(body, lambda stmt: [_in_place(stmt, unsure | set(same.values()))]), pairs, unsure
    )


def _own_rows(expr: ir.Expr, same: dict[ir.Var, ir.Var]) -> ir.Expr:
    """An array that takes another's name keeps its own row lengths."""
    if not isinstance(expr, ir.Ref) or expr.var not in same or len(expr.indices) < 2:
        return expr
    extents = walk.extents(expr.var)[1:]
    if extents == walk.extents(same[expr.var])[1:]:
        return expr
    total = build.index(expr.indices[0])
    for extent, index in zip(extents, expr.indices[1:], strict=True):
        total = build.binary("+", build.binary("*", total, extent), index)
    return replace(expr, indices=(total,))


def _in_place(stmt: ir.Stmt, aliased: frozenset[ir.Var]) -> ir.Stmt:
    """A sum that other accesses can see must be made in order, in memory."""
    if isinstance(stmt, ir.Update) and not stmt.atomic and stmt.target.var in aliased:
        return ir.Assign(stmt.target, build.combined(stmt.op, stmt.target, stmt.value), stmt.span)
    return stmt


def _interchangeable(a: ir.Var, b: ir.Var, launch: Launch) -> bool:
    equal = formula.apply("equal", Input("address", a.name), Input("address", b.name))
    return a.element == b.element and launch.holds(equal)


def _overlap(a: ir.Param, b: ir.Param, touched: dict[ir.Var, Footprint]) -> Formula:
    (a_start, a_end), (b_start, b_end) = _bytes(a.var, touched[a.var]), _bytes(b.var, touched[b.var])
    start, end = formula.apply("max", a_start, b_start), formula.apply("min", a_end, b_end)
    overlap = formula.apply("less", start, end)
    if a.restrict or b.restrict:
        # Where the ranges are only whole mappings, `restrict` knows better, short of equal pointers.
        equal = formula.apply("equal", Input("address", a.var.name), Input("address", b.var.name))
        derived = formula.every([touched[a.var].derived, touched[b.var].derived])
        return formula.every([overlap, formula.some([derived, equal])])
    return overlap


def _bytes(array: ir.Var, footprint: Footprint) -> Range:
    """Host addresses. An argument that is not mapped has memory of its own, and so an empty range."""
    ends = []
    for op, possible, mapping in (
        ("max", footprint.possible[0], Input("mapping_start", array.name)),
        ("min", footprint.possible[1], Input("mapping_end", array.name)),
    ):
        offset = formula.apply("select", footprint.derived, formula.apply(op, possible, mapping), mapping)
        ends.append(formula.apply("add", Input("address", array.name), offset))
    return ends[0], ends[1]
