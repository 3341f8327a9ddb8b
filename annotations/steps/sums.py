"""Let a loop's accumulations run in any order.

    sum = sum + a[k]   =>   Update(sum, "+", a[k])

An array element that stays the same throughout the loop, as in `y[i] += a[k]`, is summed in a variable.
"""

from __future__ import annotations

from dataclasses import replace

from nomp.annotations.nest import Nest
from nomp.kernels import build, ir, walk

_COMMUTING = ("+", "*", "&", "|", "^", "min", "max")


def as_update(stmt: ir.Stmt) -> ir.Update | None:
    if isinstance(stmt, ir.If) and len(stmt.then) == 1 and not stmt.otherwise:
        inner = stmt.then[0]
        if isinstance(inner, ir.Assign):
            stmt = replace(
                inner, value=ir.Select(inner.target.type, stmt.condition, inner.value, inner.target)
            )
    if not isinstance(stmt, ir.Assign) or not isinstance(type_ := stmt.target.type, ir.Scalar):
        return None
    target, found = stmt.target, None
    match stmt.value:
        case ir.Binary(_, op, left, right) if op in _COMMUTING and target in (left, right):
            found = op, right if left == target else left
        case ir.Binary(_, "-", left, right) if left == target:
            found = "+", ir.Unary(type_, "-", right)
        case ir.Call(_, "fmin" | "fmax" as op, (left, right)) if target in (left, right):
            found = op, right if left == target else left
        case ir.Select(_, ir.Binary(_, "<" | "<=" | ">" | ">=" as op, a, b), then, otherwise):
            if {a, b} == {then, otherwise} and target in (a, b):
                found = "min" if (op[0] == "<") == (then == a) else "max", b if a == target else a
    if found is None or target.var in walk.variables(found[1]):
        return None
    return ir.Update(target, *found, span=stmt.span)


def _reorderable(nest: Nest, loop: ir.Loop) -> ir.Block:
    varying = walk.declared([loop]) | walk.written(loop.body)
    updated = walk.transform(loop.body, lambda stmt: [as_update(stmt) or stmt])
    updates = [stmt for stmt in walk.statements(updated) if isinstance(stmt, ir.Update) and not stmt.atomic]
    plain = walk.transform(updated, lambda stmt: [] if stmt in updates else [stmt])
    otherwise_used = walk.mentioned(plain) | walk.read(updates) | walk.declared(loop.body)
    totals: dict[ir.Ref, ir.Var] = {}
    before: list[ir.Stmt] = []
    after: list[ir.Stmt] = []
    for var in dict.fromkeys(update.target.var for update in updates):
        first, *others = (update for update in updates if update.target.var == var)
        alike = all((other.target, other.op) == (first.target, first.op) for other in others)
        fixed = not walk.variables(*walk.operands(first.target)) & varying
        aliased = var.name in {each.name for each in nest.aliases.unsure}
        if var in otherwise_used or not (alike and fixed) or aliased or first not in _converted(loop):
            continue
        totals[first.target] = total = nest.names.var("total", first.target.type)
        nothing = build.identity(first.op, total.type)
        before.append(ir.Declare(total, nothing))
        store = ir.Assign(first.target, build.combined(first.op, first.target, ir.Ref(total)), first.span)
        # If nothing was added the element may not even exist.
        changed = ir.Binary(ir.INT, "!=", ir.Ref(total), nothing)
        after.append(ir.If(changed, (store,)) if first.target.indices else store)

    def redirected(stmt: ir.Stmt) -> list[ir.Stmt]:
        update = as_update(stmt)
        return [
            replace(update, target=ir.Ref(totals[update.target]))
            if update and update.target in totals
            else stmt
        ]

    def outermost_first(block: ir.Block) -> ir.Block:
        return tuple(walk.with_blocks(redirected(stmt)[0], outermost_first) for stmt in block)

    if walk.escapes(loop.body):
        return (loop,)
    return (*before, replace(loop, body=outermost_first(loop.body)), *after)


def _converted(loop: ir.Loop) -> list[ir.Update | None]:
    return [as_update(stmt) for stmt in walk.statements(loop.body)]


def reduce_step(nest: Nest, loop: str) -> None:
    nest.update(lambda each: _reorderable(nest, each), loop)
    nest.require_parallel(loop)
