"""Change which loop is inside which.

    for i: { A; for k: B; C }   =>   for i: A;  for k: for i: B;  for i: C

Moving a parallel loop inward is always allowed, and is how tiles end up in registers and vector lanes.
Any other exchange is checked for a pair of iterations that would swap places.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Example, LoopName, step
from nomp.annotations.steps.distribution import apart, cut
from nomp.annotations.steps.guards import Wanted, open_guards
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import arithmetic, build, walk
from nomp.kernels.ir.speculation import is_harmless


def sink(nest: Nest, loop: ir.Loop, wanted: Wanted) -> None:
    """Move a loop one level in, past each of its child loops that is or holds a wanted one."""
    body = open_guards(nest, loop.body, wanted, walk.declared([loop]))
    copies = cut(nest, loop, apart(body, lambda stmt: walk.contains(stmt, wanted)))
    nest.body = nest.replaced(loop, copies)
    for copy in copies:
        if isinstance(copy, ir.Loop) and walk.contains(copy.body[0], wanted):
            _exchange(nest, copy)


def _exchange(nest: Nest, outer: ir.Loop) -> None:
    (inner,) = outer.body
    if not isinstance(inner, ir.Loop) or walk.escapes(inner.body):
        message = f"loop `{outer.name}` cannot move inside a `while`, a loop that may stop early, "
        place = inner if isinstance(inner, ir.Loop | ir.While) else outer  # a step may have made the rest
        raise NompError(
            "bad-step", message + "or a guarded one with loaded bounds", place.span, "leave it outside"
        )
    if not outer.parallel:
        title = f"loops `{outer.name}` and `{inner.name}` cannot change places"
        band = [
            next(each for each in walk.loops(nest.body) if each.counter == c.counter) for c in (outer, inner)
        ]
        nest.require_order_free(nest.body, band, title, "a0 < b0 and a1 > b1")
        inner = replace(inner, parallel=False, claim="")
    inner = rectangular(outer, inner)
    moved = replace(inner, body=(replace(outer, body=inner.body),))
    body = nest.replaced(outer, [moved])
    if not outer.parallel and nest.verdict(moved, body).status != "sequential":
        body = nest.replaced(outer, [replace(moved, parallel=True)])
    elif inner.axis and not inner.parallel:
        message = f"mapped loop `{inner.name}` is not parallel outside loop `{outer.name}`"
        raise NompError("bad-step", message, inner.span, f"map `{outer.name}` too, or neither")
    nest.body = body


def rectangular(outer: ir.Loop, inner: ir.Loop, *, is_tile_guard: bool = False) -> ir.Loop:
    """Widen the inner loop to bounds that do not depend on the outer counter, and guard its body."""
    unsafe = not is_harmless(inner.start, inner.stop)
    tests = []

    def widened(bound: ir.Expr, op: str, test: str) -> ir.Expr:
        tighter = "max" if op == "min" else "min"
        if isinstance(bound, ir.Binary) and bound.op == tighter and outer.counter in walk.variables(bound):
            return build.binary(tighter, widened(bound.left, op, test), widened(bound.right, op, test))
        slope = linear.stride(bound, outer)
        if slope is None or unsafe or walk.variables(bound) & walk.written(outer.body):
            message = f"the bounds of loop `{inner.name}` are only known inside loop `{outer.name}`"
            raise NompError("bad-step", message, inner.span, f"keep `{inner.name}` inside")
        if not slope.terms:
            return bound
        first, last = (
            linear.rebuild(linear.expand(bound).substitute({linear.counter(outer): end}))
            for end in (linear.expand(outer.start), linear.expand(outer.stop) - 1)
        )
        tests.append(build.binary(test, inner.counter, bound))
        if slope.constant is None:
            return build.binary(op, first, last)
        return last if (slope.constant > 0) == (op == "max") else first

    start, stop = widened(inner.start, "min", ">="), widened(inner.stop, "max", "<")
    guard = ir.If(arithmetic.conjunction(tests), inner.body, is_tile_guard=is_tile_guard)
    return replace(inner, start=start, stop=stop, body=(guard,) if tests and inner.body else inner.body)


def sink_all(nest: Nest, belongs_outside: Callable[[ir.Loop, ir.Loop], bool]) -> None:
    """Sink loops, innermost first, until none holds a loop that `belongs_outside(that, it)`."""
    while True:
        for loop in reversed(list(walk.loops(nest.body))):

            def wanted(stmt: ir.Stmt, loop: ir.Loop = loop) -> bool:
                return isinstance(stmt, ir.Loop) and belongs_outside(stmt, loop)

            if any(walk.contains(stmt, wanted) for stmt in loop.body):
                sink(nest, loop, wanted)
                break
        else:
            return


@step(
    Example(
        "for (int i = 0; i < 64; i++) { float s = 0; for (int k = 0; k < 64; k++) s += c[k][i]; a[i] = s; }",
        "reorder(k, i)",
    )
)
def reorder_step(nest: Nest, *loops: LoopName) -> None:
    """Nest the loops in this order, outermost first. Statements between them get loops of their own.

    A scalar such as `s` then becomes an array, since all 64 sums are in progress at once. That needs a
    constant extent: if `i` ran to `n`, you would split it and move only the inner half. It is refused if two
    dependent iterations would swap.
    """
    for name in loops:
        nest.loops(name)
    if len(set(loops)) < len(loops):
        raise NompError("bad-step", "`reorder` names a loop twice", nest.kernel.span, "name each loop once")
    rank = {name: position for position, name in enumerate(loops)}
    sink_all(nest, lambda inner, outer: rank.get(inner.name, len(rank)) < rank.get(outer.name, -1))
