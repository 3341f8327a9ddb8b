"""Remove the variables whose values reach no result, and the statements that are then empty.

int t; int unused = 0; t = a[i]; if (t) unused += t; b[i] = t;   =>   int t = a[i]; b[i] = t;
"""

from __future__ import annotations

from collections import defaultdict

from nomp.kernels import ir
from nomp.kernels.ir import walk


def eliminate_dead_code(body: ir.Block, outside: set[ir.Var], *, keep_loops: bool = False) -> ir.Block:
    """Drop dead locals and empty statements until none is left, and declare at the first assignment."""
    removable = (walk.declared(body) | walk.written(body)) - outside
    while True:
        pruned = without_dead_stores(body, removable, keep_loops=keep_loops)
        if _length(pruned) == _length(body):
            return _merge_declarations(pruned)
        body = pruned


def without_dead_stores(block: ir.Block, removable: set[ir.Var], *, keep_loops: bool = True) -> ir.Block:
    """One round: what only a statement that it drops as empty had read is left for the next."""
    dead = removable - _live(block, removable)

    def kept(stmt: ir.Stmt) -> list[ir.Stmt]:
        may_go = isinstance(stmt, ir.If | ir.Labeled) or (isinstance(stmt, ir.Loop) and not keep_loops)
        return [] if (may_go and not any(walk.blocks(stmt))) or _assigned(stmt) in dead else [stmt]

    return walk.transform(block, kept)


def _live(block: ir.Block, removable: set[ir.Var]) -> set[ir.Var]:
    """The variables that feed, however indirectly, a test, an exchange or a variable that must stay."""
    sources: dict[ir.Var | None, set[ir.Var]] = defaultdict(set)
    for stmt in walk.statements(block):
        var = _assigned(stmt)
        sources[var if var in removable else None] |= walk.variables(*walk.evaluated(stmt))
        if isinstance(stmt, ir.Exchange):
            sources[None] |= walk.written([stmt])
    live: set[ir.Var] = set()
    pending = list(sources[None])
    while pending:
        if (var := pending.pop()) not in live:
            live.add(var)
            pending += sources[var]
    return live


def _assigned(stmt: ir.Stmt) -> ir.Var | None:
    if isinstance(stmt, ir.Declare):
        return stmt.var
    return stmt.target.var if isinstance(stmt, ir.Assign | ir.Update) else None


def _length(block: ir.Block) -> int:
    return sum(1 for _ in walk.statements(block))


def _merge_declarations(block: ir.Block) -> ir.Block:
    merged: list[ir.Stmt | None] = []
    bare: dict[ir.Var, int] = {}
    for stmt in block:
        stmt = walk.with_blocks(stmt, _merge_declarations)
        var = walk.assigned_whole(stmt)
        if isinstance(stmt, ir.Assign) and var in bare and var not in walk.variables(stmt.value):
            merged[bare.pop(var)] = None
            stmt = ir.Declare(var, stmt.value, stmt.span)
        for used in walk.mentioned((stmt,)) if bare else ():
            bare.pop(used, None)
        if isinstance(stmt, ir.Declare) and stmt.value is None:
            bare[stmt.var] = len(merged)
        merged.append(stmt)
    return tuple(stmt for stmt in merged if stmt)
