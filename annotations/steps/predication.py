"""Replace jumps by a flag, so that vector lanes can share a loop that each leaves in its own time.

for k: { A; if (c) break; B }   =>   k = 0; while (k < n && live) { A; if (c) live = 0; if (live) B; k++ }
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from nomp.annotations.steps.guards import Wanted
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, build, walk
from nomp.kernels.ir.build import Names


def without_jumps(block: ir.Block, names: Names) -> ir.Block:
    return walk.transform(
        block, lambda stmt: flagged(stmt, names) if isinstance(stmt, ir.Labeled) else (stmt,)
    )


def flagged(labeled: ir.Labeled, names: Names, is_steered: Wanted = lambda stmt: False) -> ir.Block:
    """A loop that `is_steered` keeps its counter, and tests the flag at the top of each trip."""
    live = names.var("live", ir.LONG)
    flag = _Flag(labeled.label, ir.Ref(live), is_steered)
    return ir.Declare(live, ir.Const(ir.LONG, 1)), *flag.block(labeled.body)


@dataclass(frozen=True, slots=True)
class _Flag:
    label: str
    live: ir.Ref
    is_steered: Wanted

    def block(self, block: ir.Block) -> ir.Block:
        for position, stmt in enumerate(block):
            if any(each.label == self.label for each in walk.escapes((stmt,))):
                rest = build.guarded([self.live], self.block(block[position + 1 :]))
                return *block[:position], *self._statement(stmt), *rest
        return block

    def _statement(self, stmt: ir.Stmt) -> ir.Block:
        live = self.live
        if isinstance(stmt, ir.Exit):
            return (ir.Assign(live, ir.Const(ir.LONG, 0)),)
        stmt = walk.with_blocks(stmt, self.block)
        if isinstance(stmt, ir.While):
            return (replace(stmt, condition=arithmetic.conjunction([live, stmt.condition])),)
        if not isinstance(stmt, ir.Loop):
            return (stmt,)
        if self.is_steered(stmt):
            return (replace(stmt, body=(ir.If(live, stmt.body, is_steered=True),)),)
        more = arithmetic.conjunction([live, build.binary("<", stmt.counter, stmt.stop)])
        advance = ir.Assign(ir.Ref(stmt.counter), build.binary("+", stmt.counter, 1))
        return ir.Declare(stmt.counter, stmt.start), ir.While(more, (*stmt.body, advance), span=stmt.span)
