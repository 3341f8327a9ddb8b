"""Undo a product's blocking by hand for registers, so that each iteration has one sum again.

    for J < n / 2: { s = t = 0;  for k: { s += f(2*J, k); t += f(2*J + 1, k); }  c[2*J] = s; c[2*J + 1] = t; }
    for J < n / 8: { s[8] = {0};  for k: for r < 8: s[r] += f(8*J + r, k);  for r < 8: c[8*J + r] = s[r]; }
    =>  for j: { s = 0;  for k: s += f(j, k);  c[j] = s; }

The old body interleaves several iterations of the new loop, and keeps the order within each. So the two agree
if the new loop is parallel, which is proved.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial, reduce

from nomp.annotations.defaults import cost
from nomp.annotations.finishing.unrolling import unrolled
from nomp.annotations.nest import Nest
from nomp.annotations.normal.packing import without_packing
from nomp.annotations.normal.plain_loops import with_shorter_step
from nomp.annotations.normal.substitution import with_operands_in_place
from nomp.annotations.steps.tensor_cores import product_in
from nomp.annotations.steps.tiling import simplified
from nomp.annotations.steps.vectors import is_small
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.linear import IndexPoly
from nomp.kernels.ir import arithmetic, build, formula, walk
from nomp.kernels.passes.dead_code import eliminate_dead_code

_MOST_COPIES = 16
_WIDEST_ELEMENT = 16
_LARGEST_BLOCK = 1 << 12


def undo_patches(nest: Nest, skipped: Collection[ir.Var]) -> None:
    roots = [stmt for stmt in nest.body if isinstance(stmt, ir.Loop) and stmt.counter not in skipped]
    for root in [each for each in roots if _is_in_product([each])]:
        plain = with_operands_in_place((root,), nest.changing())
        if (unpacked := without_packing(plain, nest.changing())) != plain and _is_wide(nest, root):
            nest.body = nest.canonical(nest.replaced(root, unpacked))
            nest.decisions.append(f"loop `{root.name}` reads its operands in place, and packs no copies")
    for respelt in (_with_one_sum, _without_blocks):
        for counter in reversed([loop.counter for loop in walk.loops(nest.body)]):
            path = walk.loops_around(nest.body, counter)
            if (
                path
                and path[0].counter not in skipped
                and _is_in_product(path)
                and (loop := respelt(nest, path[-1]))
            ):
                nest.body = nest.canonical(nest.replaced(path[-1], [loop]))


def _with_one_sum(nest: Nest, loop: ir.Loop) -> ir.Loop | None:
    if not (loop.parallel and _is_simple(loop)):
        return None
    plain = replace(loop, body=with_operands_in_place(loop.body, nest.changing()), claim="")
    for wider in (*_from_arrays(nest, plain), *_from_copies(nest, plain)):
        if nest.verdict(wider, nest.replaced(loop, [wider])).status != "sequential":
            nest.decisions.append(f"each trip of loop `{loop.name}` took several sums, and now takes one")
            return wider
    return None


def _without_blocks(nest: Nest, loop: ir.Loop) -> ir.Loop | None:
    """One loop for a sum that goes block by block. Its order stays."""
    match loop.body:
        case (ir.Loop(start=ir.Const(_, 0), body=(ir.Assign(),)) as inner,) if not (
            loop.parallel or loop.claim
        ):
            width = min(filter(None, map(build.constant, _limits(inner.stop))), default=0)
            if 0 < width <= _LARGEST_BLOCK and not (inner.parallel or inner.claim or is_small(inner)):
                return next(_by_points(nest, loop, [inner], width), None)
    return None


def _is_in_product(path: list[ir.Loop]) -> bool:
    """Whether the last loop is one of two long ones, or more, around a sum of products."""
    return any(
        any(map(product_in, walk.statements(inner.body)))
        and sum(not is_small(each) for each in walk.loops_around((path[0],), inner.counter)) > 1
        for inner in walk.loops(path[-1].body)
    )


def _is_wide(nest: Nest, root: ir.Loop) -> bool:
    """Whether a loop inside may be long. The small matrices of a mesh are worth a local copy."""
    counts = [cost.trips(loop) for loop in walk.loops(root.body)]
    return None in counts or nest.launch.prefers(
        formula.less(_WIDEST_ELEMENT, formula.maximum(0, *filter(None, counts)))
    )


def _is_simple(loop: ir.Loop) -> bool:
    kinds = all(
        isinstance(each, ir.Declare | ir.Assign | ir.If | ir.Loop) for each in walk.statements(loop.body)
    )
    is_whole = not any(ref.view or ref.members for ref in walk.references(loop.body))
    is_free = not any(each.claim == "sequential" for each in walk.loops(loop.body))
    return kinds and is_whole and is_free and not walk.in_extents(walk.declared(loop.body))


def _widened(loop: ir.Loop, times: int, body: ir.Block) -> Iterator[ir.Loop]:
    """The end of an empty loop could overflow."""
    start, stop = build.constant(loop.start), linear.launch_value(loop.stop)
    if start is not None and stop is not None and abs(start) <= _LARGEST_BLOCK:
        end = linear.computed(formula.maximum(stop, start) * times)
        yield replace(loop, start=build.index(start * times), stop=end, body=body)


# Sums in scalars, or in memory


def _from_copies(nest: Nest, loop: ir.Loop) -> Iterator[ir.Loop]:
    own = walk.declared(loop.body)

    def stores(block: ir.Block) -> list[ir.Ref]:
        return [ref for stmt in walk.statements(block) if (ref := walk.target(stmt)) and ref.var not in own]

    def marked(stmt: ir.Stmt) -> ir.Block:
        is_copying = isinstance(stmt, ir.Loop) and stmt.counter in walk.variables(*stores(stmt.body))
        return (
            replace(stmt, style="unroll")
            if isinstance(stmt, ir.Loop) and is_copying and is_small(stmt)
            else stmt,
        )

    body = simplified(unrolled(nest, walk.transform(loop.body, marked)))
    own = walk.declared(body)
    targets = stores(body)
    if not all(len(ref.indices) == 1 for ref in targets):
        return
    counter = IndexPoly.of(linear.counter(loop))
    for copies in range(min(len(set(targets)), _MOST_COPIES), 1, -1):
        places = {ref: _place(ref.indices[0], loop, copies) for ref in targets}
        if set(places.values()) != set(range(copies)):
            continue
        parts = [_only(body, own, {ref for ref in places if places[ref] != at}) for at in range(copies)]
        first = walk.rewrite_block(parts[0], partial(with_shorter_step, loop, copies))
        moved = ({loop.counter: linear.rebuild(counter * copies + at)} for at in range(copies))
        if all(map(_is_alike, (simplified(walk.substitute(first, each)) for each in moved), parts)):
            yield from _widened(loop, copies, first)


def _place(index: ir.Expr, loop: ir.Loop, copies: int) -> int | None:
    """A guess at which of the copies has this subscript."""
    stride = linear.stride(index, loop)
    for term, factor in stride.terms.items() if stride else ():
        if factor % copies == 0:
            return linear.expand(index).terms.get(term, 0) // (factor // copies) % copies
    return None


def _only(body: ir.Block, own: set[ir.Var], dropped: set[ir.Ref]) -> ir.Block:
    rest = walk.transform(body, lambda stmt: () if walk.target(stmt) in dropped else (stmt,))
    return eliminate_dead_code(rest, walk.mentioned(rest) - own)


def _is_alike(first: ir.Block, second: ir.Block) -> bool:
    """But for the names of their variables."""

    def locals_of(block: ir.Block) -> list[ir.Var]:
        every = (each for each in walk.statements(block) if isinstance(each, ir.Declare | ir.Loop))
        return [each.var if isinstance(each, ir.Declare) else each.counter for each in every]

    ours, theirs = locals_of(first), locals_of(second)
    if [each.type for each in ours] != [each.type for each in theirs]:
        return False
    return first == simplified(walk.rename(second, dict(zip(theirs, ours, strict=True))))


# Sums in a local array


def _from_arrays(nest: Nest, loop: ir.Loop) -> Iterator[ir.Loop]:
    declarations = [stmt for stmt in walk.statements(loop.body) if isinstance(stmt, ir.Declare)]
    arrays = [stmt for stmt in declarations if isinstance(stmt.var.type, ir.Array)]
    if len(arrays) != 1 or not isinstance(arrays[0].var.element, ir.Scalar):
        return
    array, initial = arrays[0].var, arrays[0].value
    is_uniform = initial is None or (
        isinstance(initial, tuple) and all(repr(each.value) in ("0", "0.0") for each in initial)
    )
    extents = [build.constant(each) for each in walk.extents(array)]
    body = walk.transform(loop.body, partial(_from_zero, array))
    refs = [ref for ref in walk.references(body) if ref.var == array]
    if not is_uniform or any(len(ref.indices) != len(extents) for ref in refs):
        return
    for dimension, width in enumerate(extents):
        indices = {linear.simplify(ref.indices[dimension]) for ref in refs}
        points = [each for each in walk.loops(body) if ir.Ref(each.counter) in indices]
        is_indexed = indices == {ir.Ref(each.counter) for each in points}
        shared = walk.declared(body) - walk.declared(points) - {array}
        is_apart = is_indexed and _holds_all_work(body, points) and not shared & walk.written(body)
        if width and 1 < width <= _LARGEST_BLOCK and is_apart:
            yield from _by_points(
                nest, replace(loop, body=_without_dimension(nest, body, array, dimension)), points, width
            )


def _from_zero(array: ir.Var, stmt: ir.Stmt) -> ir.Block:
    """For the loops that step through the array."""
    refs = (ref for ref in walk.references([stmt]) if ref.var == array)
    if not isinstance(stmt, ir.Loop) or stmt.counter not in walk.variables(*refs):
        return (stmt,)
    start = linear.expand(stmt.start)
    body = simplified(
        walk.substitute(stmt.body, {stmt.counter: linear.rebuild(start + linear.counter(stmt))})
    )
    stop = _least([linear.rebuild(linear.expand(each) - start) for each in _limits(stmt.stop)])
    return (replace(stmt, start=build.index(0), stop=stop, body=body),)


def _limits(stop: ir.Expr) -> list[ir.Expr]:
    is_least = isinstance(stop, ir.Binary) and stop.op == "min"
    return [limit for each in walk.operands(stop) for limit in _limits(each)] if is_least else [stop]


def _least(limits: list[ir.Expr]) -> ir.Expr:
    return reduce(partial(build.binary, "min"), limits)


def _holds_all_work(block: ir.Block, points: list[ir.Loop]) -> bool:
    """Whether each assignment is inside just one of these loops."""
    for stmt in block:
        if isinstance(stmt, ir.Loop) and stmt in points:
            if any(each in points for each in walk.loops(stmt.body)):
                return False
        elif isinstance(stmt, ir.Assign) or not all(
            _holds_all_work(each, points) for each in walk.blocks(stmt)
        ):
            return False
    return True


def _without_dimension(nest: Nest, body: ir.Block, array: ir.Var, dimension: int) -> ir.Block:
    def others(each: tuple[ir.Expr, ...]) -> tuple[ir.Expr, ...]:
        return each[:dimension] + each[dimension + 1 :]

    element, shape = array.element, others(walk.extents(array))
    assert isinstance(element, ir.Scalar)
    smaller = nest.names.like(array, ir.Array(element, shape) if shape else element)

    def declared(stmt: ir.Stmt) -> ir.Block:
        if not (isinstance(stmt, ir.Declare) and stmt.var == array):
            return (stmt,)
        zero = () if shape else arithmetic.make_constant(element, 0)
        return (replace(stmt, var=smaller, value=None if stmt.value is None else zero),)

    def moved(expr: ir.Expr) -> ir.Expr:
        is_use = isinstance(expr, ir.Ref) and expr.var == array
        return (
            replace(expr, var=smaller, indices=others(expr.indices))
            if isinstance(expr, ir.Ref) and is_use
            else expr
        )

    return walk.rewrite_block(walk.transform(body, declared), moved)


def _by_points(nest: Nest, loop: ir.Loop, points: list[ir.Loop], width: int) -> Iterator[ir.Loop]:
    """One iteration for each trip of the `points`, if the body needs only `width * block + point`."""
    whole, counters = nest.names.like(loop.counter), {each.counter for each in points}
    point = linear.rebuild(linear.expand(ir.Ref(whole)) - IndexPoly.of(linear.counter(loop)) * width)
    fixed = (map(build.constant, _limits(each.stop)) for each in points)
    if not all(any(limit is not None and limit <= width for limit in limits) for limits in fixed):
        return

    def opened(stmt: ir.Stmt) -> ir.Block:
        if not (isinstance(stmt, ir.Loop) and stmt.counter in counters):
            return (stmt,)
        limits = (each for each in _limits(stmt.stop) if (build.constant(each) or 0) < width)
        tests = [build.binary("<", point, each) for each in limits]
        return build.guarded(tests, walk.substitute(stmt.body, {stmt.counter: point}))

    body = walk.rewrite_block(walk.transform(loop.body, opened), linear.cancelled)
    if loop.counter not in walk.mentioned(body):
        yield from map(_shortened, _widened(replace(loop, counter=whole), width, body))


def _shortened(loop: ir.Loop) -> ir.Loop:
    """End it where the test around all its stores starts to fail."""
    outside = walk.written(loop.body) - walk.declared(loop.body)
    for guard in (stmt for stmt in walk.statements(loop.body) if isinstance(stmt, ir.If)):
        for test in arithmetic.conjuncts(guard.condition):
            is_limit = isinstance(test, ir.Binary) and test.op == "<" and test.left == ir.Ref(loop.counter)
            end = linear.launch_value(walk.operands(test)[1]) if is_limit else None
            if (
                end is not None
                and not walk.written(walk.transform(loop.body, partial(_decided, test, False))) & outside
            ):
                stop = linear.computed(formula.minimum(linear.launch_value(loop.stop) or 0, end))
                return replace(loop, stop=stop, body=walk.transform(loop.body, partial(_decided, test, True)))
    return loop


def _decided(test: ir.Expr, holds: bool, stmt: ir.Stmt) -> ir.Block:
    tests = arithmetic.conjuncts(stmt.condition) if isinstance(stmt, ir.If) else []
    if not isinstance(stmt, ir.If) or stmt.otherwise or test not in tests:
        return (stmt,)
    return build.guarded([each for each in tests if each != test], stmt.then) if holds else ()
