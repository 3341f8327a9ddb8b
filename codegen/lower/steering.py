"""Find what decides the elements that a kernel's tested subscripts reach.

A launch whose steering parameters are those of an earlier launch goes to the same elements. If that one
stayed inside its memory, this one needs no tests. An iterative solver so pays for them only once.
"""

from __future__ import annotations

from nomp.annotations.nest import Nest
from nomp.kernels import ir
from nomp.kernels.ir import walk


def steering(nest: Nest) -> tuple[str, ...] | None:
    """The parameters' names, or None if the kernel itself may change one."""
    kernel = nest.kernel
    ranges = (end for param in kernel.params for end in param.elements or ())
    found = walk.variables(*ranges)
    while _spread(kernel.body, nest.checked, found):
        pass
    params = [param for param in kernel.params if param.var in found]
    if (
        kernel.has_rows
        or nest.aliases.clashes
        or any(param.var in walk.written(kernel.body) for param in params)
    ):
        return None
    return tuple(param.var.name for param in params)


def _spread(block: ir.Block, checked: set[str], found: set[ir.Var]) -> bool:
    """Add the variables on which the subscripts, and those found so far, depend. Says if any were new."""
    count = len(found)

    def is_checked(expr: ir.Expr) -> bool:
        return any(ref.var.name in checked for ref in walk.refs(expr))

    def matters(stmt: ir.Stmt) -> bool:
        changed = walk.written([stmt]) | walk.declared([stmt])
        leaves = any(isinstance(each, ir.Exit) for each in walk.statements([stmt]))
        return leaves or bool(changed & found) or any(map(is_checked, walk.references([stmt])))

    for stmt in walk.statements(block):
        own = (*walk.evaluated(stmt), *filter(None, [walk.target(stmt)]))
        decides = (
            matters(stmt) if walk.blocks(stmt) else (walk.written([stmt]) | walk.declared([stmt])) & found
        )
        if decides:
            found |= walk.variables(*own)
        for expr in walk.subexpressions(*own):
            if isinstance(expr, ir.Ref) and expr.var.name in checked:
                found |= walk.variables(*walk.operands(expr), *walk.extents(expr.var))
            elif isinstance(expr, ir.Select) and (is_checked(expr.then) or is_checked(expr.otherwise)):
                found |= walk.variables(expr.condition)
            elif isinstance(expr, ir.Binary) and expr.op in ("&&", "||") and is_checked(expr.right):
                found |= walk.variables(expr.left)
    return len(found) > count
