"""Recognise the kernels that are worth fusing with their neighbours: one light pass over arrays."""

from __future__ import annotations

import math

from nomp.kernels import ir
from nomp.kernels.ir import build, walk

_CHEAP_MATH = ("fabs", "fmin", "fmax", "copysign", "sqrt")
_LARGEST_POINT = 1500
_LONGEST_SHORT_LOOP = 8


def manner(kernel: ir.Kernel) -> tuple[object, ...]:
    """How a sweep computes and is scheduled, whatever it calls its loops."""
    levels = {loop.name: f"level {level}" for level, loop in enumerate(band(kernel.body))}
    clauses = [
        (clause.name, [(each.keyword, levels.get(str(each.value), each.value)) for each in clause.arguments])
        for clause in kernel.annotations
    ]
    return kernel.semantics, clauses, (kernel.directory, kernel.files) if clauses else ()


def is_sweep(kernel: ir.Kernel) -> bool:
    """Whether a normalised kernel is one perfect nest, in which each point stores elements of its own.

    It may also add to sums for the host, and have scripts, or annotations that name only those loops. Whether
    they are parallel is for a launch to tell.
    """
    if kernel.carried or kernel.messages or kernel.has_rows or kernel.semantics.tests_exceptions:
        return False
    results = {param.var: param for param in kernel.params if param.residence == "result"}
    nest = band(kernel.body)
    if not nest or not all(map(_has_fixed_size, results.values())):
        return False
    words = {
        each.value
        for clause in (() if kernel.has_script else kernel.annotations)
        for each in clause.arguments
        if isinstance(each.value, str)
    }
    if not words <= {loop.name for loop in nest}:
        return False
    if any(map(walk.extents, walk.variables(*(end for loop in nest for end in (loop.start, loop.stop))))):
        return False
    inner = nest[-1].body
    if not is_light(inner):
        return False
    moving = [walk.derived(kernel.body, {loop.counter}) for loop in nest]
    own = walk.declared(inner)

    def is_plain(stmt: ir.Stmt) -> bool:
        if isinstance(stmt, ir.While | ir.Exchange) or (isinstance(stmt, ir.Update) and stmt.atomic):
            return False
        if not (target := walk.target(stmt)) or target.var in own:
            return True
        if target.var in results:
            return isinstance(stmt, ir.Update) and not walk.variables(*target.indices)
        return isinstance(stmt, ir.Assign) and all(walk.variables(*target.indices) & each for each in moving)

    return all(map(is_plain, walk.statements(inner)))


def is_light(point: ir.Block) -> bool:
    return _size(point) <= _LARGEST_POINT and not any(map(_is_costly, walk.expressions(point)))


def _has_fixed_size(result: ir.Param) -> bool:
    return all(build.constant(end) is not None for end in result.elements or walk.extents(result.var))


def band(block: ir.Block) -> list[ir.Loop]:
    """The loops of a perfect nest, from the outside in. Scalars may be declared before each."""
    last = block[-1] if block else None
    if not isinstance(last, ir.Loop) or not all(map(is_definition, block[:-1])):
        return []
    inner = band(last.body)
    return [last, *([] if inner and _trips(inner[0]) <= _LONGEST_SHORT_LOOP else inner)]


def is_definition(stmt: ir.Stmt) -> bool:
    """A scalar's declaration that loads no element."""
    if not isinstance(stmt, ir.Declare) or not isinstance(stmt.var.type, ir.Scalar):
        return False
    return not any(map(walk.extents, walk.read([stmt])))


def _trips(loop: ir.Loop) -> float:
    start, stop = build.constant(loop.start), build.constant(loop.stop)
    return math.inf if start is None or stop is None else max(stop - start, 1)


def _size(block: ir.Block) -> float:
    """How many expressions running it evaluates, at most."""
    return sum(
        len(list(walk.subexpressions(*walk.evaluated(stmt))))
        + (_trips(stmt) if isinstance(stmt, ir.Loop) else 1) * (1 + sum(map(_size, walk.blocks(stmt))))
        for stmt in block
    )


def _is_costly(expr: ir.Expr) -> bool:
    return isinstance(expr, ir.Call) and expr.function not in _CHEAP_MATH
