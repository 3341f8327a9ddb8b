"""Respell sweeps to show their grid: one loop for each dimension, and subscripts at fixed offsets."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

from nomp.annotations.steps.vectors import is_small
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.linear import IndexPoly
from nomp.kernels.analysis.symbolic import is_integer
from nomp.kernels.ir import arithmetic, build, formula, walk
from nomp.kernels.ir.build import Names
from nomp.kernels.ir.speculation import is_harmless
from nomp.kernels.launch import Launch

_MOST_COLOURS = 3
_MOST_CHOICES = 3
_LARGEST_SUBSCRIPT = 64


def without_short_loops(block: ir.Block, names: Names) -> ir.Block:
    """A loop over neighbours becomes an access for each, and one over colours or fields a sweep for each."""

    def written_out(stmt: ir.Stmt) -> ir.Block:
        if not isinstance(stmt, ir.Loop):
            return (stmt,)
        start, stop = build.constant(stmt.start), build.constant(stmt.stop)
        if start is None or stop is None or not (is_small(stmt) or stop - start <= _MOST_COLOURS):
            return (stmt,)
        return tuple(each for trip in names.trips(stmt, range(start, stop)) for each in trip)

    return walk.transform(block, written_out)


def in_rows(block: ir.Block, names: Names, launch: Launch) -> ir.Block:
    """Beside a sweep over `a[n * j + i]`, a loop over `0 .. n * m` becomes `m` rows of `n`."""
    strides = _row_lengths(block, launch)

    def cut(stmt: ir.Stmt) -> ir.Stmt:
        if not isinstance(stmt, ir.Loop) or any(walk.loops(stmt.body)) or build.constant(stmt.start) != 0:
            return stmt
        if _strides(stmt, [stmt]) != [IndexPoly.of(1)]:
            return stmt
        extents, count = list[IndexPoly](), linear.extent(stmt)
        for length in strides:
            count, rest = divmod(count, length)
            if rest.terms or count.constant == 1:
                return stmt
            extents.append(length)
        lengths = (linear.launch_value(linear.rebuild(each)) or 0 for each in extents)
        if not launch.proves(formula.every(formula.less(0, each) for each in lengths)):
            return stmt
        counters = [names.like(stmt.counter) for _ in range(len(extents) + 1)]
        flat = IndexPoly.of(0)
        for counter, extent in reversed(list(zip(counters, (*extents, count), strict=True))):
            flat = flat * extent + linear.expand(ir.Ref(counter))
        body = walk.substitute(stmt.body, {stmt.counter: linear.rebuild(flat)})
        for counter, extent in zip(counters, (*extents, count), strict=True):
            body = (replace(stmt, counter=counter, stop=linear.rebuild(extent), body=body),)
        return body[0]

    return tuple(map(cut, block)) if strides else block


def _row_lengths(block: ir.Block, launch: Launch) -> list[IndexPoly]:
    """Of the first array that the deepest nest stores to, fastest first."""
    nests = (walk.loops_around(block, loop.counter) for loop in walk.loops(block))
    deepest = max(nests, key=len, default=[])
    sizes: dict[IndexPoly, int] = {}
    for stride in _strides(deepest[-1], deepest) if deepest else ():
        if not stride or not (size := linear.launch_value(linear.rebuild(stride))):
            return []
        sizes[stride] = launch.peek(size)
    strides = sorted(sizes, key=sizes.__getitem__)
    lengths = [divmod(outer, inner) for inner, outer in itertools.pairwise(strides)]
    is_grid = strides[:1] == [IndexPoly.of(1)] and not any(rest.terms for _, rest in lengths)
    return [length for length, _ in lengths] if is_grid else []


def _strides(inner: ir.Loop, loops: Sequence[ir.Loop]) -> list[IndexPoly | None]:
    """Of the first element that the inner loop stores to."""
    stores = (walk.target(stmt) for stmt in walk.statements(inner.body))
    subscript = next((ref.indices[0] for ref in stores if ref and len(ref.indices) == 1), None)
    return [linear.stride(subscript, loop) if subscript else None for loop in loops]


def with_choices_outside(block: ir.Block) -> ir.Block:
    """a[i > 0 ? i - 1 : i]   =>   i > 0 ? a[i - 1] : a[i]"""
    changing = walk.written(block) | {ref.var for ref in walk.references(block) if ref.view}

    def is_constant(var: ir.Var, value: ir.Expr) -> bool:
        is_plain = is_harmless(value) and not arithmetic.is_larger(value, _LARGEST_SUBSCRIPT)
        return is_integer(var.type) and is_plain and not (walk.variables(value) | {var}) & changing

    values = arithmetic.local_constants(walk.statements(block), is_constant)

    def chosen(expr: ir.Expr) -> ir.Expr:
        if not isinstance(expr, ir.Ref) or len(expr.indices) != 1:
            return expr
        return _lifted(
            replace(expr, indices=(arithmetic.substituted(expr.indices[0], values),)), _MOST_CHOICES
        )

    def in_reads(stmt: ir.Stmt) -> ir.Block:
        if isinstance(stmt, ir.Assign | ir.Declare) and not isinstance(stmt.value, tuple | None):
            return (replace(stmt, value=walk.rewrite(stmt.value, chosen)),)
        return (stmt,)

    return walk.transform(block, in_reads)


def _lifted(ref: ir.Ref, choices: int) -> ir.Expr:
    for part in walk.subexpressions(*ref.indices) if choices and is_harmless(*ref.indices) else ():
        if isinstance(part, ir.Select):
            test, sides = part.condition, (part.then, part.otherwise)
        elif isinstance(part, ir.Binary) and part.op in ("min", "max"):
            sides = part.left, part.right
            test = arithmetic.binary("<=" if part.op == "min" else ">=", *sides)
        else:
            continue
        then, otherwise = (_lifted(_with(ref, part, side), choices - 1) for side in sides)
        return ir.Select(ref.type, test, then, otherwise)
    return ref


def _with(ref: ir.Ref, old: ir.Expr, new: ir.Expr) -> ir.Ref:
    return walk.with_subscripts(
        ref, lambda index: walk.rewrite(index, lambda each: new if each == old else each)
    )
