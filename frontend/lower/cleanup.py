"""Remove what lowering leaves behind: copies, dead stores and misplaced tables."""

from __future__ import annotations

from dataclasses import replace

from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, walk
from nomp.kernels.passes.dead_code import without_dead_stores


def without_dead_code(block: ir.Block, removable: set[ir.Var]) -> ir.Block:
    """Drop unused labels, and the removable variables that reach nothing else and have no `Update`."""

    def unlabelled(stmt: ir.Stmt) -> ir.Block:
        is_unused = isinstance(stmt, ir.Labeled) and ir.Exit(stmt.label) not in walk.escapes(stmt.body)
        return walk.blocks(stmt)[0] if is_unused else (stmt,)

    updated = walk.written(stmt for stmt in walk.statements(block) if isinstance(stmt, ir.Update))
    return walk.transform(without_dead_stores(block, removable - updated), unlabelled)


def without_copies(block: ir.Block, candidates: set[ir.Var]) -> ir.Block:
    """Replace each candidate that is only another name for an unchanging value."""
    written = walk.written(block)
    refs = [ref for stmt in walk.statements(block) for ref in walk.refs(*walk.evaluated(stmt))]
    fixed = {ref.var for ref in refs if ref.view}.union(
        *(walk.variables(*walk.extents(var)) for var in walk.declared(block))
    )
    values: dict[ir.Var, ir.Expr] = {}
    for stmt in walk.statements(block):
        if not isinstance(stmt, ir.Declare) or stmt.value is None or isinstance(stmt.value, tuple):
            continue
        if stmt.var in candidates and stmt.var not in written and stmt.var not in fixed:
            inner = value = arithmetic.substituted(stmt.value, values)
            while isinstance(inner, ir.Cast):
                inner = inner.operand
            is_name = isinstance(inner, ir.Ref) and inner == ir.Ref(inner.var) and inner.var not in written
            if isinstance(value.type, ir.Scalar) and (is_name or isinstance(inner, ir.Const)):
                values[stmt.var] = value
    return walk.rewrite_block(block, arithmetic.replacer(values)) if values else block


def with_table(block: ir.Block, var: ir.Var, definition: ir.Block) -> ir.Block:
    """Put a constant's definition in the innermost block that holds all its uses."""
    users = [k for k, stmt in enumerate(block) if var in walk.mentioned((stmt,))]
    if not users:
        return block
    first, stmt = users[0], block[users[0]]
    inner = [body for body in walk.blocks(stmt) if var in walk.mentioned(body)]
    if len(users) == len(inner) == 1 and var not in walk.variables(*walk.evaluated(stmt)):
        return (
            *block[:first],
            walk.with_blocks(stmt, lambda body: with_table(body, var, definition)),
            *block[first + 1 :],
        )
    return (*block[:first], *definition, *block[first:])


def with_plain_counter_names(block: ir.Block, taken: set[ir.Var]) -> ir.Block:
    """Give a loop's counter its C name, once the C variable is gone."""
    used = {var.name for var in taken | walk.declared(block) | walk.mentioned(block)}
    names = {}
    for loop in walk.loops(block):
        if loop.name not in used and loop.name.isascii() and loop.name.isidentifier():
            used.add(loop.name)
            names[loop.counter] = replace(loop.counter, name=loop.name)
    return walk.rename(block, names)


def out_of_scope(block: ir.Block, visible: set[ir.Var]) -> ir.Stmt | None:
    """A statement that uses a variable outside the block that declares it."""
    visible = set(visible)
    for stmt in block:
        if isinstance(stmt, ir.Declare):
            visible.add(stmt.var)
        if not walk.variables(*walk.own_references(stmt)) <= visible:
            return stmt
        for body in walk.blocks(stmt):
            if found := out_of_scope(
                body, visible | {stmt.counter} if isinstance(stmt, ir.Loop) else visible
            ):
                return found
    return None
