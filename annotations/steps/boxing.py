"""Make a triangular nest rectangular, so that it can be tiled, and then skip the tiles that are empty.

for i: for j <= i: S   =>   for i: for j < n: if (j <= i) S
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Example, LoopName, step
from nomp.annotations.steps.order import rectangular
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.linear import IndexPoly
from nomp.kernels.ir import arithmetic, build, walk
from nomp.kernels.ir.speculation import is_harmless

_TRIANGLE = "for (int i = 0; i < 64; i++) for (int j = 0; j <= i; j++) c[i][j] = 0;"


@step(Example(_TRIANGLE, "box(j)"))
def box_step(nest: Nest, loop: LoopName) -> None:
    """Widen a loop until its bounds do not depend on the parallel loops around it, and guard its body.

    It is refused if the bounds are loaded from memory.
    """
    for counter in [each.counter for each in nest.loops(loop)]:
        *around, inner = walk.loops_around(nest.body, counter)
        widened = inner
        for outer in reversed(around):
            if not outer.parallel:
                break
            if outer.counter in walk.variables(widened.start, widened.stop):
                widened = rectangular(outer, widened, is_tile_guard=True)
        nest.body = nest.replaced(inner, [widened])


@step(Example(_TRIANGLE, "box(j); tile(i, j, 8, 8) -> rows, columns, y, x; trim(columns)"))
def trim_step(nest: Nest, loop: LoopName) -> None:
    """Skip those iterations of a loop over tiles in which the guards of `box` or `split` let nothing run."""
    nest.update(partial(_trimmed, nest), loop)


def _trimmed(nest: Nest, loop: ir.Loop) -> ir.Block:
    inside = walk.declared(loop.body) | walk.written(loop.body)
    guards = list(_guards_of_effects(loop.body, walk.declared(loop.body), frozenset()))
    ranges, tests = linear.constant_ranges(loop.body), []
    for slack in [each for each in guards[0] if all(each in others for others in guards)] if guards else ():
        most = linear.extreme(slack, ranges, upper=True)
        counters = linear.variables(most) if most else set()
        # A test of this loop's counter alone is one that its bounds already make.
        if most and loop.counter in counters and len(counters) > 1 and not counters & inside:
            tests.append(most)
    tests.sort(key=lambda each: repr(linear.rebuild(each)))
    if loop.parallel:
        conditions = (build.binary("<=", 0, linear.rebuild(each)) for each in tests)
        return (replace(loop, body=build.guarded(conditions, loop.body)),)
    for test in tests:
        parts = test.linear_in(linear.counter(loop))
        if not parts or not (slope := parts[0].constant) or loop.counter in linear.variables(parts[1]):
            continue
        # Truncation only ever widens these, and the guards inside stay.
        if slope < 0:
            end = build.binary("/", linear.rebuild(parts[1] - slope), -slope)
            loop = replace(loop, stop=build.binary("min", loop.stop, end))
        else:
            first = build.binary("/", linear.rebuild(-parts[1]), slope)
            loop = replace(loop, start=build.binary("max", loop.start, first))
    return (loop,)


def _guards_of_effects(
    block: ir.Block, own: set[ir.Var], above: frozenset[IndexPoly]
) -> Iterator[frozenset[IndexPoly]]:
    """For each statement that is felt outside, what its tile guards keep from being negative."""
    for stmt in block:
        if isinstance(stmt, ir.If) and stmt.is_tile_guard and not stmt.otherwise:
            slacks = filter(None, map(slack_of, arithmetic.conjuncts(stmt.condition)))
            yield from _guards_of_effects(stmt.then, own, above.union(slacks))
        elif isinstance(stmt, ir.Exit) or (not walk.blocks(stmt) and walk.written([stmt]) - own):
            yield above
        else:
            for inner in walk.blocks(stmt):
                yield from _guards_of_effects(inner, own, above)


def slack_of(test: ir.Expr) -> IndexPoly | None:
    """What a comparison of indices keeps from being negative."""
    if not isinstance(test, ir.Binary) or test.left.type != ir.INDEX or not is_harmless(test):
        return None
    gap = linear.expand(test.right) - linear.expand(test.left)
    return {"<": gap - 1, "<=": gap, ">": -gap - 1, ">=": -gap}.get(test.op)
