"""Replace jumps by a flag, so that vector lanes can share a loop that each leaves in its own time.

for k: { A; if (c) break; B }   =>   k = 0; while (k < n && live) { A; if (c) live = 0; if (live) B; k++ }
"""

from __future__ import annotations

from dataclasses import replace

from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, build, walk
from nomp.kernels.ir.build import Names


def without_jumps(block: ir.Block, names: Names) -> ir.Block:
    return walk.transform(
        block, lambda stmt: flagged(stmt, names) if isinstance(stmt, ir.Labeled) else (stmt,)
    )


def flagged(labeled: ir.Labeled, names: Names) -> ir.Block:
    live = names.var("live", ir.LONG)
    return ir.Declare(live, ir.Const(ir.LONG, 1)), *_block(labeled.body, labeled.label, ir.Ref(live))


def uncounted(loop: ir.Loop, *conditions: ir.Expr) -> ir.Block:
    """The loop as a `while`, which also ends once one of the conditions fails."""
    more = arithmetic.conjunction([*conditions, build.binary("<", loop.counter, loop.stop)])
    advance = ir.Assign(ir.Ref(loop.counter), build.binary("+", loop.counter, 1))
    return ir.Declare(loop.counter, loop.start), ir.While(more, (*loop.body, advance), span=loop.span)


def _leaves(stmt: ir.Stmt, label: str) -> bool:
    return any(each.label == label for each in walk.escapes((stmt,)))


def _block(block: ir.Block, label: str, live: ir.Ref) -> ir.Block:
    for position, stmt in enumerate(block):
        if _leaves(stmt, label):
            rest = build.guarded([live], _block(block[position + 1 :], label, live))
            return *block[:position], *_statement(stmt, label, live), *rest
    return block


def _statement(stmt: ir.Stmt, label: str, live: ir.Ref) -> ir.Block:
    if isinstance(stmt, ir.Exit):
        return (ir.Assign(live, ir.Const(ir.LONG, 0)),)
    stmt = walk.with_blocks(stmt, lambda inner: _block(inner, label, live))
    if isinstance(stmt, ir.While):
        return (replace(stmt, condition=arithmetic.conjunction([live, stmt.condition])),)
    return uncounted(stmt, live) if isinstance(stmt, ir.Loop) else (stmt,)
