"""Let a loop's accumulations run in any order.

    sum = sum + a[k]   =>   Update(sum, "+", a[k])

An array element that stays the same throughout the loop, as in `y[i] += a[k]`, is summed in a variable.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Example, LoopName, step
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, combining, walk
from nomp.kernels.ir.arithmetic import TRUE
from nomp.kernels.passes import updates
from nomp.kernels.passes.wrapping import unwrapped, wrapped


def with_updates(block: ir.Block, change: Callable[[ir.Update], ir.Update | None]) -> ir.Block:
    """Replace each accumulation by what `change` makes of its `Update`, if anything."""

    def visit(stmt: ir.Stmt) -> ir.Stmt:
        if (form := updates.recognise(_unwrapped(stmt))) and (value := updates.converted_operand(form)):
            update = change(ir.Update(form.target, form.op, _regrouped(value, stmt), span=stmt.span))
            if update:
                guarded = update if form.guard == TRUE else ir.If(form.guard, (update,), (), stmt.span)
                return updates.without_traps(guarded)[0]
        if (split := updates.split_choice(stmt)) and (found := visit(split)) != split:
            return found
        return walk.with_blocks(stmt, lambda inner: tuple(map(visit, inner)))

    return tuple(map(visit, block))


def _unwrapped(stmt: ir.Stmt) -> ir.Stmt:
    """Under `-fwrapv` the target is hidden among casts to unsigned."""
    if not isinstance(stmt, ir.Assign):
        return stmt
    target = stmt.target
    value = walk.rewrite(stmt.value, lambda expr: unwrapped(expr) if updates.reads(expr, target) else expr)
    return replace(stmt, value=value)


def _regrouped(operand: ir.Expr, source: ir.Stmt) -> ir.Expr:
    """`s + a + b` may fit an `int` where `a + b` does not, so arithmetic that the source lacks wraps."""
    written = set(walk.expressions([source]))

    def visit(expr: ir.Expr) -> ir.Expr:
        return expr if expr in written else wrapped(walk.with_operands(expr, visit))

    return visit(operand)


def flags(loop: ir.Loop) -> dict[ir.Var, ir.Const]:
    """The scalars that the loop only ever sets to one constant, as in `changed = 1`."""
    stores: dict[ir.Var, set[ir.Expr | None]] = defaultdict(set)
    for stmt in walk.statements(loop.body):
        for var in () if walk.blocks(stmt) else walk.written([stmt]):
            is_plain = isinstance(stmt, ir.Assign) and stmt.target == ir.Ref(var)
            stores[var].add(stmt.value if is_plain and isinstance(stmt, ir.Assign) else None)
    otherwise_used = walk.read([loop]) | walk.declared(loop.body)
    return {
        var: value
        for var, (value, *others) in stores.items()
        if isinstance(value, ir.Const) and value.type.is_integer and not others and var not in otherwise_used
    }


def _with_free_flags(nest: Nest, loop: ir.Loop) -> ir.Block:
    found = {var: value for var, value in flags(loop).items() if not nest.may_overlap(var)}
    seen = {var: ir.Ref(nest.names.var("is_set", ir.INT)) for var in found}

    def noted(stmt: ir.Stmt) -> ir.Block:
        var = walk.assigned_whole(stmt)
        return (ir.Update(seen[var], "|", TRUE),) if var in seen else (stmt,)

    return (
        *(ir.Declare(each.var, ir.Const(ir.INT, 0)) for each in seen.values()),
        *_reorderable(nest, replace(loop, body=walk.transform(loop.body, noted))),
        *(ir.If(seen[var], (ir.Assign(ir.Ref(var), value),)) for var, value in found.items()),
    )


def accumulations(loop: ir.Loop) -> list[ir.Update]:
    """What the loop adds, or otherwise folds, into places that stay the same throughout it."""
    varying = walk.declared([loop]) | walk.written(loop.body)
    found: list[ir.Update] = []
    with_updates(loop.body, found.append)
    own = walk.declared(loop.body)
    return [
        each
        for each in found
        if each.target.var not in own and not walk.variables(*walk.operands(each.target)) & varying
    ]


def is_faithful(loop: ir.Loop) -> bool:
    """Whether its accumulations can be freed with no word from the user.

    An `Update` loads what `ok && a[k]` or `v > most && a[k]` would have skipped, and it ignores a conversion
    of its target that loses something.
    """
    for stmt in walk.statements(loop.body):
        if (split := updates.split_choice(stmt)) and not is_faithful(replace(loop, body=(split,))):
            return False
        if not (form := updates.recognise(_unwrapped(stmt))):
            continue
        skippable = form.operand if form.op in ("&&", "||") else form.guard
        if arithmetic.loads_array(skippable) or not updates.is_faithful(stmt, form):
            return False
    return True


def sole_extremum(loop: ir.Loop) -> ir.Ref | None:
    """The floating-point minimum or maximum that is all the loop changes."""
    found = accumulations(loop)
    if (
        len(found) != 1
        or not found[0].op.endswith(("min", "max"))
        or found[0].target.type not in (ir.FLOAT, ir.DOUBLE)
    ):
        return None
    is_alone = walk.written(loop.body) - walk.declared(loop.body) == {found[0].target.var}
    return found[0].target if is_alone and not walk.escapes(loop.body) else None


def _checked_extremum(nest: Nest, loop: ir.Loop) -> ir.Block:
    if sole_extremum(loop) is None or len(freed := _reorderable(nest, loop)) != 3:
        return (loop,)
    start, parallel, store = freed
    assert isinstance(start, ir.Declare)
    total = ir.Ref(start.var)
    zero = arithmetic.make_constant(arithmetic.scalar(total), 0)
    is_finite = arithmetic.binary("==", arithmetic.binary("*", total, zero), zero)
    is_plain = arithmetic.conjunction([arithmetic.binary("!=", total, zero), is_finite])
    return start, parallel, ir.If(is_plain, (store,), nest.fallback(loop))


def _reorderable(nest: Nest, loop: ir.Loop) -> ir.Block:
    varying = walk.declared([loop]) | walk.written(loop.body)
    recognised: list[ir.Update] = []

    def noted(update: ir.Update) -> ir.Update:
        recognised.append(update)
        return update

    updated = with_updates(loop.body, noted)
    sums = [stmt for stmt in walk.statements(updated) if isinstance(stmt, ir.Update) and not stmt.atomic]
    plain = walk.transform(updated, lambda stmt: [] if stmt in sums else [stmt])
    otherwise_used = walk.mentioned(plain) | walk.read(sums) | walk.declared(loop.body)
    totals: dict[ir.Ref, ir.Var] = {}
    before: list[ir.Stmt] = []
    after: list[ir.Stmt] = []
    for var in dict.fromkeys(update.target.var for update in sums):
        first, *others = (update for update in sums if update.target.var == var)
        alike = all((other.target, other.op) == (first.target, first.op) for other in others)
        fixed = not walk.variables(*walk.operands(first.target)) & varying
        aliased = nest.may_overlap(var)
        if var in otherwise_used or not (alike and fixed) or aliased or first not in recognised:
            continue
        totals[first.target] = total = nest.names.var("total", first.target.type)
        nothing = combining.identity(combining.partial(first.op, total.type), total.type)
        before.append(ir.Declare(total, nothing))
        store = ir.Assign(first.target, combining.combined(first.op, first.target, ir.Ref(total)), first.span)
        # If nothing was added the element may not even exist.
        changed = combining.differs(ir.Ref(total), nothing)
        after.append(ir.If(changed, (store,)) if first.target.indices else store)

    def redirected(update: ir.Update) -> ir.Update | None:
        if (total := totals.get(update.target)) is None:
            return None
        return replace(update, target=ir.Ref(total), op=combining.partial(update.op, total.type))

    return (*before, replace(loop, body=with_updates(loop.body, redirected)), *after)


@step(
    Example(
        "for (int i = 0; i < 64; i++) { float s = 0; for (int k = 0; k < 64; k++) s += c[i][k]; a[i] = s; }",
        "reduce(k)",
    )
)
def reduce_step(nest: Nest, loop: LoopName, exact: bool = False) -> None:
    """Let the sums, products, extrema and flags of a loop run in any order.

    The loop is then parallel, so `vectorize` or `map` can take it. This may change how a sum rounds. It is
    refused if another dependence remains.

    Order also decides a floating-point minimum or maximum that is zero, infinite or NaN. With `exact=true`, a
    loop that finds one such extremum and does nothing else runs again, in order, in those cases.
    """
    if exact:
        nest.update(lambda each: _checked_extremum(nest, each), loop)
    nest.update(lambda each: (each,) if walk.escapes(each.body) else _with_free_flags(nest, each), loop)
    nest.require_parallel(loop)
