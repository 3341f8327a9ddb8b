"""Keep a CPU's innermost loop down to arithmetic on registers."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from nomp.annotations.nest import Nest
from nomp.annotations.steps.boxing import slack_of
from nomp.annotations.steps.vectors import rolled_loops
from nomp.kernels import ir
from nomp.kernels.analysis import linear, sizes
from nomp.kernels.ir import build, walk

_MOST_ELEMENTS = 256
_WIDEST_MASKED = 64


def promote_register_tiles(nest: Nest) -> None:
    if not nest.features.has_work_groups:
        nest.update(lambda loop: _sunk(loop, loop.body) if _is_around_window(loop) else [loop])
        nest.update(lambda loop: _in_parts(nest, _shortened(loop)) if _is_innermost(loop) else [loop])
        nest.update(lambda loop: [_shortened(loop) if _is_wide(loop) else loop])
        nest.update(lambda loop: [replace(loop, style="") if _gains_no_registers(loop) else loop])


def _is_around_window(loop: ir.Loop) -> bool:
    """Whether it goes through a patch of sums, each of which adds up a short loop of its own."""
    if not _is_patch(loop) or walk.escapes(loop.body):
        return False
    sums = walk.written(loop.body) - walk.declared(loop.body)
    has_window = any(each.style == "unroll" and not each.parallel for each in walk.loops(loop.body))
    return has_window and all(var.is_expanded for var in sums)


def _is_patch(loop: ir.Loop) -> bool:
    return loop.parallel and loop.style in ("vector", "unroll") and (linear.extent(loop).constant or 0) > 0


def _sunk(loop: ir.Loop, block: ir.Block) -> ir.Block:
    """Move the loop inside all that its iterations do alike.

    The sums then take turns, rather than wait for themselves, and lanes share each test for an image's edge.
    """
    first, *rest = block or (None,)
    varying = {loop.counter} | walk.written(loop.body)
    if first and not walk.variables(*walk.evaluated(first)) & varying:
        if (
            isinstance(first, ir.Declare)
            and first.var not in varying
            and isinstance(first.var.type, ir.Scalar)
        ):
            return first, *_sunk(loop, tuple(rest))
        is_window = isinstance(first, ir.Loop) and first.style == "unroll" and not first.parallel
        if not rest and (is_window or (isinstance(first, ir.If) and not first.otherwise)):
            return (walk.with_blocks(first, lambda inner: inner and _sunk(loop, inner)),)
    return (replace(loop, body=block),)


def _gains_no_registers(loop: ir.Loop) -> bool:
    """Unrolling a copy in or out of a whole tile of sums only adds to the time that compiling takes."""
    if loop.style != "unroll" or not any(each.style == "vector" for each in walk.loops(loop.body)):
        return False
    arrays = [var for var in walk.mentioned(loop.body) if walk.extents(var) and sizes.length(var)]
    return any(var.is_expanded for var in arrays) and min(map(sizes.length, arrays)) > _MOST_ELEMENTS


def _is_wide(loop: ir.Loop) -> bool:
    """A strip of many vectors, whose ragged end would be slow under masks."""
    return loop.style == "vector" and (linear.extent(loop).constant or 0) > _WIDEST_MASKED


def _is_innermost(stmt: ir.Stmt) -> bool:
    """An ordinary loop around nothing but unrolled and vector loops."""
    if not isinstance(stmt, ir.Loop) or stmt.style or stmt.axis or walk.escapes(stmt.body):
        return False
    inner = rolled_loops(stmt.body)
    return bool(inner) and all(isinstance(each, ir.Loop) and each.style == "vector" for each in inner)


def _shortened(loop: ir.Stmt) -> ir.Loop:
    """End a ragged last tile at the loop's bound, instead of testing in every iteration."""
    assert isinstance(loop, ir.Loop)
    inner = walk.declared(loop.body) | walk.written(loop.body)
    for guard in walk.statements(loop.body):
        test = guard.condition if isinstance(guard, ir.If) and guard.is_tile_guard else None
        if not isinstance(test, ir.Binary) or test.op != "<" or walk.variables(test) & inner:
            continue
        room = (linear.expand(test.right) - linear.expand(test.left)).linear_in(linear.counter(loop))
        if not room or room[0].constant != -1 or loop.counter in linear.variables(room[1]):
            continue

        def matches(stmt: ir.Stmt, test: ir.Expr = test) -> bool:
            return isinstance(stmt, ir.If) and stmt.condition == test and not stmt.otherwise

        unguarded = walk.transform(loop.body, lambda stmt: [] if matches(stmt) else [stmt])
        if not walk.written(unguarded) - walk.declared(loop.body):
            body = walk.transform(loop.body, lambda stmt: walk.blocks(stmt)[0] if matches(stmt) else [stmt])
            return replace(loop, stop=build.binary("min", loop.stop, linear.rebuild(room[1])), body=body)
    return loop


def _in_parts(nest: Nest, loop: ir.Loop) -> ir.Block:
    """Where a tile meets a diagonal, most trips are wanted by all its rows or by none. Few need the guard."""
    guards = [stmt for stmt in walk.statements(loop.body) if isinstance(stmt, ir.If) and stmt.is_tile_guard]
    ranges, inner = linear.constant_ranges(loop.body), walk.declared(loop.body) | walk.written(loop.body)
    for condition in dict.fromkeys(guard.condition for guard in guards):
        slack = slack_of(condition)
        parts = slack and slack.linear_in(linear.counter(loop))
        if not parts or parts[0].constant not in (1, -1) or loop.counter in linear.variables(parts[1]):
            continue
        least, most = (linear.extreme(parts[1], ranges, upper=upper) for upper in (False, True))
        if not least or not most or (linear.variables(least) | linear.variables(most)) & inner:
            continue

        def without(body: Callable[[ir.If], ir.Block], condition: ir.Expr = condition) -> ir.Block:
            return walk.transform(
                loop.body,
                lambda stmt: (
                    body(stmt) if isinstance(stmt, ir.If) and stmt.condition == condition else [stmt]
                ),
            )

        if walk.written(without(lambda guard: guard.otherwise)) - walk.declared(loop.body):
            continue
        is_upper = parts[0].constant == -1
        cuts = [linear.rebuild(end + 1 if is_upper else -end) for end in (least, most)]
        full = _clipped(replace(loop, body=without(lambda guard: guard.then)), cuts[0], is_upper)
        edge = _clipped(_clipped(loop, cuts[0], not is_upper), cuts[1], is_upper)
        pieces = [_in_parts(nest, full), nest.names.copy((edge,))]
        return (*pieces[not is_upper], *pieces[is_upper])
    return _promoted(nest, loop)


def _clipped(loop: ir.Loop, at: ir.Expr, is_upper: bool) -> ir.Loop:
    if is_upper:
        return replace(loop, stop=build.binary("min", loop.stop, at))
    return replace(loop, start=build.binary("max", loop.start, at))


def _promoted(nest: Nest, loop: ir.Loop) -> ir.Block:
    """Copy the patch of a larger array of sums that the loop works on to a small one, and back."""
    inner = {each.counter: each for each in walk.loops(loop.body) if linear.extent(each).constant}
    varying = walk.declared([loop])
    before: ir.Block = ()
    after: ir.Block = ()
    patches: dict[ir.Expr, ir.Expr] = {}
    for var in sorted(walk.written(loop.body) - varying, key=lambda var: var.name):
        used = {ref for ref in walk.references(loop.body) if ref.var == var}
        ref = used.pop()
        if not var.is_expanded or used or ref.members:
            continue
        moving = [index for index in ref.indices if walk.variables(index) & varying]
        loops = [inner[index.var] for index in moving if isinstance(index, ir.Ref) and index.var in inner]
        sizes = [linear.extent(each).constant or 0 for each in loops]
        if not 0 < len(loops) == len(moving) < len(ref.indices) or math.prod(sizes) > _MOST_ELEMENTS:
            continue
        patch = ir.Ref(
            nest.names.like(var, ir.Array(var.element, tuple(map(build.index, sizes)))), tuple(moving)
        )

        def copied(target: ir.Ref, source: ir.Ref, loops: list[ir.Loop] = loops) -> ir.Block:
            block: ir.Block = (ir.Assign(target, source),)
            for each in reversed(loops):
                block = (replace(each, body=block),)
            return nest.names.copy(block)

        before += (ir.Declare(patch.var), *copied(patch, ref))
        after += copied(ref, patch)
        patches[ref] = patch
    body = walk.rewrite_block(loop.body, lambda expr: patches.get(expr, expr))
    return *before, replace(loop, body=body), *after
