"""Let the lanes past a ragged edge compute values that nothing reads, rather than branch.

for lane: if (x + lane < n) sum[lane] += tile[lane];   =>   for lane: sum[lane] += tile[lane];
"""

from __future__ import annotations

from nomp.annotations.nest import Nest
from nomp.kernels import ir
from nomp.kernels.ir import walk
from nomp.kernels.ir.speculation import may_trap


def remove_idle_guards(nest: Nest) -> None:
    homes: dict[ir.Var, set[ir.Var]] = {}

    def note_homes(block: ir.Block, counters: set[ir.Var]) -> None:
        for stmt in block:
            if isinstance(stmt, ir.Declare):
                homes[stmt.var] = counters
            for inner in walk.blocks(stmt):
                note_homes(inner, counters | {stmt.counter} if isinstance(stmt, ir.Loop) else counters)

    note_homes(nest.body, set())

    def is_idle(guard: ir.If, stmt: ir.Stmt) -> bool:
        if isinstance(stmt, ir.Assign) and stmt.target.var not in walk.declared(guard.then):
            lanes = {index.var for index in stmt.target.indices if isinstance(index, ir.Ref)}
            own = lanes | homes.get(stmt.target.var, set())
            if not stmt.target.var.is_expanded or not walk.variables(guard.condition) <= own:
                return False
        loads = [ref for ref in walk.own_references(stmt) if ref.indices or ref.members]
        in_range = all(
            (ref.var.is_expanded or ref.var.space) and all(isinstance(member, str) for member in ref.members)
            for ref in loads
        )
        is_bounded = not isinstance(stmt, ir.Loop) or not walk.variables(stmt.start, stmt.stop)
        simple = isinstance(stmt, ir.Declare | ir.Assign | ir.If | ir.Loop) and is_bounded
        return simple and in_range and not any(map(may_trap, walk.subexpressions(*walk.evaluated(stmt))))

    def unguarded(stmt: ir.Stmt) -> ir.Block:
        if not (isinstance(stmt, ir.If) and stmt.is_tile_guard):
            return (stmt,)
        return stmt.then if all(is_idle(stmt, inner) for inner in walk.statements(stmt.then)) else (stmt,)

    nest.body = walk.transform(nest.body, unguarded)
