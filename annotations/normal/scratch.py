"""Give each iteration its own copy of an array that it fills before it reads it.

    for i: { for p: sum[p] = ...; use(sum); }
    =>  for i: { double own[P]; for p: own[p] = ...; use(own); if (i is the last) for p: sum[p] = own[p]; }

Every iteration must write the same elements, so that the last one leaves what the loop would have.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

import islpy as isl

from nomp.annotations.nest import Nest
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.polyhedral import sets
from nomp.kernels.analysis.polyhedral.model import Model, Statement, Unsuited, Use
from nomp.kernels.analysis.ranges import outermost
from nomp.kernels.ir import build, formula, walk
from nomp.kernels.ir.formula import Formula
from nomp.kernels.passes.canonical import flattened

_MOST_BYTES = 1 << 18
Users = list[tuple[Statement, Use]]


def privatised(nest: Nest, model: Model) -> ir.Loop:
    """The model's loop with one more array made private, of those that keep some of its loops in order."""
    root = model.root
    by_array: dict[ir.Var, Users] = {}
    for statement in model.statements:
        for use in statement.uses:
            by_array.setdefault(use.access.var, []).append((statement, use))
    for array, users in by_array.items():
        if not isinstance(array.type, ir.Array) or array in model.locals or not _is_plain(users):
            continue
        first = users[0][0]
        for depth in range(min(first.shared_loops(each) for each, _ in users), 0, -1):
            around = first.loops[:depth]
            if all(loop.parallel for loop in around) or not all(map(_is_rectangular, around)):
                continue
            if array in walk.mentioned(nest.replaced(around[-1], [], within=(root,))):
                continue
            if (fills := _fills(model, users, depth)) and (span := _span(nest, users)):
                nest.decisions.append(f"each iteration of loop `{around[-1].name}` has its own `{array}`")
                return _with_copy(nest, root, array, span, fills, depth)
    raise Unsuited("it has no array that each iteration fills before reading it")


def _is_rectangular(loop: ir.Loop) -> bool:
    return None not in (linear.launch_value(loop.start), linear.launch_value(loop.stop))


def _is_plain(users: Users) -> bool:
    """Whether whole elements are read and assigned, and the model knows which."""
    is_whole = not any(use.access.ref.members or use.access.ref.view for _, use in users)
    stores = [use.access.stmt for _, use in users if use.access.writes]
    is_named = all(use.subscripts for _, use in users)
    return is_whole and is_named and bool(stores) and all(isinstance(stmt, ir.Assign) for stmt in stores)


def _is_certain(model: Model, statement: Statement, use: Use, depth: int) -> bool:
    """Whether the store happens in every trip of its loops, at a place that their counters give."""
    inner = statement.loops[depth:]
    parts = [*use.access.ref.indices, *(end for loop in inner for end in (loop.start, loop.stop))]
    is_unguarded = statement.region.conditions == model.universe.outside.conditions
    if not (use.access.writes and is_unguarded and use.access.region is statement.region):
        return False
    is_exact = all(model.row(statement, subscript) is not None for subscript in use.subscripts)
    is_own = any(use.access.stmt is stmt for stmt in statement.body)
    return is_exact and is_own and walk.variables(*parts) <= {loop.counter for loop in inner}


def _fills(model: Model, users: Users, depth: int) -> Users:
    """Stores that reach all that any iteration writes. None, unless each read follows one of its own."""

    def elements(statement: Statement, use: Use) -> isl.Map:
        iteration = sets.function(len(statement.loops), *(f"i{k}" for k in range(depth)))
        return sets.beside(iteration, model.touched(statement, use)).intersect_params(model.universe.context)

    certain = [(statement, use) for statement, use in users if _is_certain(model, statement, use, depth)]
    needed: Users = []
    for statement, use in users:
        exposed = elements(statement, use)
        for writer, store in certain if not use.access.writes else ():
            exposed = exposed.subtract(
                model.before(writer, statement).reverse().apply_range(elements(writer, store))
            )
        for writer, store in needed if use.access.writes else ():
            exposed = exposed.subtract_range(elements(writer, store).range())
        if exposed.is_empty():
            continue
        if not any(use is store for _, store in certain):
            return []
        needed.append((statement, use))
    return needed


def _span(nest: Nest, users: Users) -> tuple[Formula, Formula] | None:
    """The first element that is touched, and how many there are from it to the last."""
    accesses = [use.access for _, use in users if use.access.writes]
    ends = [[each.region.box.extreme(each.flat, upper=upper) for each in accesses] for upper in (False, True)]
    if None in ends[0] + ends[1]:
        return None
    low, high = (
        reduce(partial(outermost, op), filter(None, each))
        for op, each in zip(("min", "max"), ends, strict=True)
    )
    length = formula.maximum((high - low + 1).formula(), 1)
    is_small = formula.at_most(length * accesses[0].var.element.size, _MOST_BYTES)
    return (low.formula(), length) if nest.launch.branch_on(is_small) else None


def _with_copy(
    nest: Nest, root: ir.Loop, array: ir.Var, span: tuple[Formula, Formula], fills: Users, depth: int
) -> ir.Loop:
    own = nest.names.like(array, ir.Array(array.element, (linear.computed(span[1]),)))

    def moved(expr: ir.Expr) -> ir.Expr:
        if not isinstance(expr, ir.Ref) or expr.var != array:
            return expr
        index = linear.simplify(build.binary("-", flattened(expr).indices[0], linear.computed(span[0])))
        return replace(expr, var=own, indices=(index,))

    copies: ir.Block = ()
    for statement, use in fills:
        block: ir.Block = (ir.Assign(use.access.ref, moved(use.access.ref)),)
        for loop in reversed(statement.loops[depth:]):
            block = (replace(loop, body=block, claim=""),)
        copies += nest.names.copy(block)
    around = fills[0][0].loops[:depth]
    is_last = [
        build.binary("==", loop.counter, linear.simplify(build.binary("-", loop.stop, 1))) for loop in around
    ]
    inner = next(loop for loop in walk.loops([root]) if loop.counter == around[-1].counter)
    body = (ir.Declare(own), *walk.rewrite_block(inner.body, moved), *build.guarded(is_last, copies))
    (changed,) = nest.replaced(inner, [replace(inner, body=body)], within=(root,))
    assert isinstance(changed, ir.Loop)
    return changed
