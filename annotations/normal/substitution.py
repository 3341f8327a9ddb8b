"""Put a hoisted operand, or an element held in a scalar, back, so that it does not tie its loops together.

factor = a[i][k]; for j: c[i][j] += factor * b[k][j];   =>   for j: c[i][j] += a[i][k] * b[k][j]
s = c[i][j]; for k: s += f(k); c[i][j] = s;             =>   for k: c[i][j] += f(k)
"""

from __future__ import annotations

from collections.abc import Set

from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, walk

_CHEAP_OPERATIONS = 3
_LARGEST = 64


def with_operands_in_place(block: ir.Block, changing: Set[ir.Var]) -> ir.Block:
    """`changing` has what the block may write. A value that is small, and reads none of it, moves."""
    viewed = {ref.var for ref in walk.references(block) if ref.view}
    sizes = walk.in_extents(walk.declared(block))
    values: dict[ir.Var, ir.Expr] = {}

    def placed(stmt: ir.Stmt) -> ir.Block:
        stmt = walk.with_expressions(stmt, lambda expr: arithmetic.substituted(expr, values))
        if isinstance(stmt, ir.Declare) and isinstance(stmt.var.type, ir.Scalar):
            var, value = stmt.var, stmt.value
            is_fixed = var not in changing and var not in viewed | sizes
            if is_fixed and not isinstance(value, tuple | None) and is_cheap(value, changing):
                values[var] = value
                return ()
        return (walk.with_blocks(stmt, visit),)

    def visit(block: ir.Block) -> ir.Block:
        return tuple(new for stmt in block for new in placed(stmt))

    return visit(block)


def with_sums_in_place(block: ir.Block) -> ir.Block:
    """No two arrays may overlap."""
    block = tuple(walk.with_blocks(stmt, with_sums_in_place) for stmt in block)
    for first in reversed(range(len(block))):
        block = block[:first] + (_without_holder(block[first:]) or block[first:])
    return block


def _without_holder(block: ir.Block) -> ir.Block | None:
    """If the block starts by loading an element into a scalar, whose last use stores it back."""
    load = block[0]
    if not (isinstance(load, ir.Declare) and isinstance(element := load.value, ir.Ref)):
        return None
    held = ir.Ref(load.var)
    if not element.indices or element.view or element.members or element.type != held.type:
        return None
    assignments = ((at, stmt) for at, stmt in enumerate(block) if isinstance(stmt, ir.Assign))
    stores = [at for at, stmt in assignments if (stmt.value, stmt.target) == (held, element)]
    if not stores:
        return None
    between, after = block[1 : stores[-1]], block[stores[-1] + 1 :]
    if load.var in walk.mentioned(after):
        return None
    if not between or walk.escapes(between) or element.var in walk.mentioned(between):
        return None
    place = walk.variables(*element.indices)
    if place & {element.var, *walk.written(between)} or load.var in walk.in_extents(walk.declared(between)):
        return None
    for stmt in walk.statements(between):
        uses = {ref for ref in walk.own_references(stmt) if ref.var == load.var}
        if uses and (uses != {held} or not isinstance(stmt, ir.Assign | ir.Declare | ir.If)):
            return None
    return walk.rewrite_block(between, lambda expr: element if expr == held else expr) + after


def is_cheap(value: ir.Expr, changing: Set[ir.Var], operations: int = _CHEAP_OPERATIONS) -> bool:
    if arithmetic.is_larger(value, _LARGEST) or walk.variables(value) & changing:
        return False
    parts = [part for part in walk.subexpressions(value) if part.type != ir.INDEX]
    found = [part for part in parts if isinstance(part, ir.Binary | ir.Unary | ir.Select)]
    is_slow = any(isinstance(part, ir.Call) or getattr(part, "op", "") in ("/", "%") for part in parts)
    return not is_slow and len(found) <= operations
