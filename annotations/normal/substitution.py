"""Put a hoisted operand back where it is used, so that it does not tie its loops together.

factor = a[i][k]; for j: c[i][j] += factor * b[k][j];   =>   for j: c[i][j] += a[i][k] * b[k][j]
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
    sizes = walk.variables(*(extent for var in walk.declared(block) for extent in walk.extents(var)))
    values: dict[ir.Var, ir.Expr] = {}

    def placed(stmt: ir.Stmt) -> ir.Block:
        stmt = walk.with_expressions(stmt, lambda expr: arithmetic.substituted(expr, values))
        if isinstance(stmt, ir.Declare) and isinstance(stmt.var.type, ir.Scalar):
            var, value = stmt.var, stmt.value
            is_fixed = var not in changing and var not in viewed | sizes
            if is_fixed and not isinstance(value, tuple | None) and _is_cheap(value, changing):
                values[var] = value
                return ()
        return (walk.with_blocks(stmt, visit),)

    def visit(block: ir.Block) -> ir.Block:
        return tuple(new for stmt in block for new in placed(stmt))

    return visit(block)


def _is_cheap(value: ir.Expr, changing: Set[ir.Var]) -> bool:
    if arithmetic.is_larger(value, _LARGEST) or walk.variables(value) & changing:
        return False
    parts = [part for part in walk.subexpressions(value) if part.type != ir.INDEX]
    operations = [part for part in parts if isinstance(part, ir.Binary | ir.Unary | ir.Select)]
    is_slow = any(isinstance(part, ir.Call) or getattr(part, "op", "") in ("/", "%") for part in parts)
    return not is_slow and len(operations) <= _CHEAP_OPERATIONS
