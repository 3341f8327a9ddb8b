"""Free a minimum and a maximum that share one test, so that each is a search of its own.

    if (v < least) least = v; else if (v > most) most = v;

The `else` changes nothing while `least <= most`. The loop keeps that so, and the host tests it beforehand.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from nomp.frontend import liveness
from nomp.frontend.lower.context import Context
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, walk
from nomp.kernels.passes import updates


def with_separate_tests(ctx: Context, body: ir.Block, conditions: list[str]) -> ir.Block:
    """`conditions` gains, as C, what must hold when the kernel starts."""
    stores = Counter(ref.var for stmt in walk.statements(body) if (ref := walk.target(stmt)))
    names = {
        root.var: root.declaration.name
        for root in ctx.outer.roots.values()
        if root.by_value and not root.path and stores[root.var] == 1
        if root.declaration and root.declaration.is_automatic
        if not liveness.is_address_taken(ctx.frame.function, root.declaration)
    }

    def visit(stmt: ir.Stmt) -> ir.Block:
        match stmt:
            case ir.If(otherwise=(ir.If(otherwise=()) as second,)):
                first = replace(stmt, otherwise=())
                if (pair := _bounds(first, second)) and all(each in names for each in pair):
                    conditions.append(" <= ".join(names[each] for each in pair))
                    return first, second
        return (stmt,)

    return walk.transform(body, visit)


def _bounds(first: ir.If, second: ir.If) -> tuple[ir.Var, ir.Var] | None:
    """The lower and the upper one, if no value between or beyond them passes both tests."""
    one, other = _extreme(first), _extreme(second)
    if not one or not other or one.operand != other.operand or {one.op, other.op} != {"min", "max"}:
        return None
    tests = (each.condition for each in (first, second))
    if not any(isinstance(each, ir.Binary) and each.op in ("<", ">") for each in tests):
        return None
    if walk.written(first.then) & walk.variables(second.condition) or one.target.type != other.target.type:
        return None
    return (one.target.var, other.target.var) if one.op == "min" else (other.target.var, one.target.var)


def _extreme(branch: ir.If) -> updates.UpdateForm | None:
    """Its other statements may only set scalars, such as the extreme's index."""
    if not all(isinstance(each, ir.Assign) and not each.target.indices for each in branch.then):
        return None
    if len(walk.written(branch.then) & walk.variables(branch.condition)) != 1:
        return None
    forms = (updates.recognise(replace(branch, then=(each,))) for each in branch.then)
    form = next((each for each in forms if each and each.guard == arithmetic.TRUE), None)
    return form if form and arithmetic.unwidened(form.operand).type == form.target.type else None
