"""Undo the counting of loops whose bounds the loop itself may change, through another pointer.

    for v in [a[0], b[0]): S   =>   first = a[0]; v = first; while (v < b[0]) { S; v++; }

The reader takes arrays of different names to be different memory, and only a launch can tell otherwise.
C reads a loop's start once, and its limit before every iteration.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from nomp.kernels import ir
from nomp.kernels.ir import build, walk
from nomp.kernels.ir.build import Names

Overlap = Callable[[ir.Var, ir.Var], bool]


def with_reread_bounds(kernel: ir.Kernel, overlap: Overlap) -> ir.Kernel:
    """For a kernel as the reader left it."""
    return replace(kernel, body=_block(kernel.body, overlap, Names(kernel.params, kernel.body)))


def _block(block: ir.Block, overlap: Overlap, names: Names) -> ir.Block:
    done: list[ir.Stmt] = []
    pending = list(reversed(block))
    while pending:
        stmt = pending.pop()
        loop, entered = _with_entry_test(stmt)
        if not loop or not any(
            overlap(read, written)
            for read in walk.variables(loop.start, loop.stop)
            if isinstance(read.type, ir.Array)
            for written in walk.written(loop.body)
        ):
            done.append(walk.with_blocks(stmt, lambda inner: _block(inner, overlap, names)))
            continue
        first, counter = loop.start, ir.Ref(loop.counter)
        if walk.variables(first):
            done.append(ir.Declare(var := names.var("first"), first, loop.span))
            first = ir.Ref(var)
        body = _block(_in_terms_of(first, loop), overlap, names)
        advance = ir.Assign(counter, build.binary("+", counter, 1), loop.span)
        repeated = ir.While(build.binary("<", counter, loop.stop), (*body, advance), loop.name, loop.span)
        done += [ir.Declare(loop.counter, first), *build.guarded([entered] if entered else [], (repeated,))]
        # The final values of the C variables follow the loop, as functions of its bounds.
        while pending and isinstance(pending[-1], ir.Assign | ir.Update):
            final = {loop.stop: counter, loop.start: first}
            done.append(walk.with_expressions(pending.pop(), partial(_replaced, final, entered)))
    return tuple(done)


def _with_entry_test(stmt: ir.Stmt) -> tuple[ir.Loop | None, ir.Expr | None]:
    match stmt:
        case ir.Loop():
            return stmt, None
        case ir.If(entered, (ir.Loop(_, ir.Const()) as loop,), ()):
            return loop, entered
    return None, None


def _replaced(values: dict[ir.Expr, ir.Expr], entered: ir.Expr | None, expr: ir.Expr) -> ir.Expr:
    if isinstance(expr, ir.Select) and expr.type == ir.INDEX and expr.condition == entered:
        expr = expr.then
    if expr in values and walk.variables(expr):
        return values[expr]
    return walk.with_operands(expr, partial(_replaced, values, entered))


def _in_terms_of(first: ir.Expr, loop: ir.Loop) -> ir.Block:
    """The body, with `first` for the start wherever that goes into a count of the trips so far."""
    trips = ir.Binary(ir.INDEX, "-", ir.Ref(loop.counter), loop.start)

    def change(expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Binary) and expr.type == ir.INDEX and trips in walk.subexpressions(expr):
            return _replaced({loop.start: first}, None, expr)
        return walk.with_operands(expr, change)

    return walk.transform(loop.body, lambda stmt: [walk.with_expressions(stmt, change)])
