"""Read an operand where it lies, in place of the local copy that a product has packed by hand.

    for kk: { for k: for j: tile[j][k] = b[kk + k][j];  for i, j, k: c[i][j] += a[i][kk + k] * tile[j][k]; }
    =>  for kk: for i, j, k: c[i][j] += a[i][kk + k] * b[kk + k][j];

One perfect nest fills the array, and every read follows it in its block, in loops with the same ends.
"""

from __future__ import annotations

from collections.abc import Set
from functools import partial

from nomp.annotations.normal.substitution import is_cheap
from nomp.annotations.steps.tiling import simplified
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import arithmetic, walk


def without_packing(block: ir.Block, changing: Set[ir.Var]) -> ir.Block:
    """`changing` has what the block may write."""
    for array in sorted(walk.declared(block), key=lambda var: var.name):
        stores = [stmt for stmt in walk.statements(block) if (ref := walk.target(stmt)) and ref.var == array]
        if isinstance(array.type, ir.Array) and len(stores) == 1 and isinstance(stores[0], ir.Assign):
            forwarded = _forwarded(block, stores[0], changing)
            if array not in walk.read(forwarded):
                block = walk.transform(forwarded, partial(_unless_for, array))
    return block


def _unless_for(array: ir.Var, stmt: ir.Stmt) -> ir.Block:
    target = walk.target(stmt)
    is_use = (target and target.var == array) or (isinstance(stmt, ir.Declare) and stmt.var == array)
    return () if is_use or (isinstance(stmt, ir.Loop) and not stmt.body) else (stmt,)


def _forwarded(block: ir.Block, store: ir.Assign, changing: Set[ir.Var]) -> ir.Block:
    for position, stmt in enumerate(block):
        if loops := _filling(stmt, store, changing):
            return block[: position + 1] + _read_in_place(block[position + 1 :], store, loops, ())
    return tuple(walk.with_blocks(stmt, lambda inner: _forwarded(inner, store, changing)) for stmt in block)


def _filling(stmt: ir.Stmt, store: ir.Assign, changing: Set[ir.Var]) -> list[ir.Loop]:
    """For each subscript, the loop that steps through it, if the statement is just a box of such loops."""
    loops: list[ir.Loop] = []
    while isinstance(stmt, ir.Loop):
        loops.append(stmt)
        inside = [each for each in stmt.body if store in walk.statements([each])]
        if len(inside) != 1 or walk.escapes(stmt.body):
            return []
        (stmt,) = inside
    counters = {loop.counter for loop in loops}
    ends = walk.variables(*(end for loop in loops for end in (loop.start, loop.stop)))
    inner = walk.declared(loops) - counters
    if stmt != store or ends & (counters | changing) or walk.variables(store.target, store.value) & inner:
        return []
    if store.target.view or store.target.members or not is_cheap(store.value, changing, operations=8):
        return []
    own = [
        [loop for loop in loops if loop.counter in walk.variables(index)] for index in store.target.indices
    ]
    steps = [
        each[0]
        for each, index in zip(own, store.target.indices, strict=True)
        if len(each) == 1 and (stride := linear.stride(index, each[0])) and stride.constant == 1
        if not walk.variables(index) & changing
    ]
    return steps if len(own) == len({loop.counter for loop in steps}) == len(loops) else []


def _read_in_place(
    block: ir.Block, store: ir.Assign, filling: list[ir.Loop], around: tuple[ir.Loop, ...]
) -> ir.Block:
    def forwarded(expr: ir.Expr) -> ir.Expr:
        if not isinstance(expr, ir.Ref) or expr.var != store.target.var or expr.view or expr.members:
            return expr
        if len(expr.indices) != len(filling):
            return expr
        values = {}
        for loop, written, read in zip(filling, store.target.indices, expr.indices, strict=True):
            trip = linear.expand(read) - linear.expand(written) + linear.counter(loop)
            twins = (each for each in around if (each.start, each.stop) == (loop.start, loop.stop))
            if not any(trip == linear.IndexPoly.of(linear.counter(each)) for each in twins):
                return expr
            values[loop.counter] = linear.rebuild(trip)
        return arithmetic.substituted(store.value, values)

    def visited(stmt: ir.Stmt) -> ir.Stmt:
        inside = (*around, stmt) if isinstance(stmt, ir.Loop) else around
        stmt = walk.with_expressions(stmt, lambda expr: walk.rewrite(expr, forwarded))
        return walk.with_blocks(stmt, lambda inner: _read_in_place(inner, store, filling, inside))

    return simplified(tuple(map(visited, block)))
