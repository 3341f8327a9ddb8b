"""Give each iteration its own copy of a `lastprivate` array that it fills before reading.

for i: { fill(t); use(t); }   =>   for i: { int own[4]; fill(own); use(own); if (i == n - 1) t = own; }
"""

from __future__ import annotations

from dataclasses import replace

from nomp.kernels import ir
from nomp.kernels.ir import build, walk
from nomp.kernels.ir.build import Names


def with_last_copies(kernel: ir.Kernel, body: ir.Block, names: Names) -> ir.Block:
    listed = {(each.span, each.name) for each in kernel.carried if each.kind == "last"}

    def visit(stmt: ir.Stmt) -> ir.Stmt:
        if isinstance(stmt, ir.Loop) and not walk.escapes(stmt.body):
            for var in sorted(walk.written(stmt.body) - walk.declared(stmt.body), key=lambda var: var.name):
                if (stmt.span, str(var)) in listed and isinstance(var.type, ir.Array):
                    stmt = _with_copy(stmt, var, names, kernel.semantics.wraps)
        return walk.with_blocks(stmt, lambda block: tuple(map(visit, block)))

    return tuple(map(visit, body)) if listed else body


def _with_copy(loop: ir.Loop, array: ir.Var, names: Names, wraps: bool) -> ir.Loop:
    from nomp.kernels.analysis.filling import is_filled  # isl is slow to import, and rarely needed here

    assert isinstance(array.type, ir.Array)
    if None in array.type.shape or array in walk.variables(loop.start, loop.stop):
        return loop
    own, counters = names.like(array), [names.var(f"{array.name}_element") for _ in array.type.shape]
    element = tuple(map(ir.Ref, counters))
    copy: ir.Block = (ir.Assign(ir.Ref(array, element), ir.Ref(own, element), loop.span),)
    for counter, length in zip(counters[::-1], walk.extents(array)[::-1], strict=True):
        copy = (ir.Loop(counter, build.index(0), build.index(length), copy, counter.name, span=loop.span),)
    body = walk.rename(loop.body, {array: own})
    # An element that the last iteration leaves alone must keep what an earlier one stored.
    if not is_filled(own, (*body, *copy), wraps=wraps):
        return loop
    is_last = build.binary("==", loop.counter, build.binary("-", loop.stop, 1))
    return replace(loop, body=(ir.Declare(own), *body, ir.If(is_last, copy)))
