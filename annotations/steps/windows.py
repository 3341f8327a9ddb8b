"""Give a window that is cut off at a grid's edges the same trips everywhere.

    for k in max(x - r, 0) .. min(x + r + 1, n): S(k)
    =>  for d in 0 .. 2 * r + 1: if (x - r + d >= 0 && x - r + d < n) S(x - r + d)

Neighbouring iterations then keep in step, and tiles away from the edges lose the test.
"""

from __future__ import annotations

import itertools
from dataclasses import replace

from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Call, Example, LoopName, step
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import arithmetic, build, formula, walk
from nomp.kernels.ir.speculation import is_harmless

_WIDEST = 64


@step(
    Example(
        "for (int i = 0; i < n; i++) for (int k = i > 2 ? i - 2 : 0; k < i + 1; k++) a[i] += b[k];",
        "slide(k)",
    )
)
def slide_step(nest: Nest, loop: LoopName) -> None:
    """Count a window's trips from where it would start if no edge cut it off, and guard its body.

    It is refused unless a `max` or `min` cuts its bounds, and the whole window has at most 64 trips.
    """

    def changed(each: ir.Loop) -> ir.Block:
        if (found := _slid(nest, each)) is None:
            message = f"loop `{each.name}` is not a short window that is cut off at an edge"
            raise NompError("bad-step", message, each.span, "leave this loop as it is")
        return (found,)

    nest.update(changed, loop)


def slide_window(nest: Nest, loop: ir.Loop) -> bool:
    """As the step, for the only loop of its name. Returns whether it is such a window."""
    if (found := _slid(nest, loop)) is None:
        return False
    with nest.calling(Call("slide", [("", "loop", loop.name)])):
        nest.body = nest.replaced(loop, [found])
    return True


def _sides(bound: ir.Expr, op: str) -> tuple[ir.Expr, ...]:
    return (bound.left, bound.right) if isinstance(bound, ir.Binary) and bound.op == op else (bound,)


def _slid(nest: Nest, loop: ir.Loop) -> ir.Loop | None:
    starts, stops = _sides(loop.start, "max"), _sides(loop.stop, "min")
    if len(starts) + len(stops) == 2 or loop.axis or not is_harmless(loop.start, loop.stop):
        return None
    for start, stop in itertools.product(starts, stops):
        first = linear.expand(start)
        width = linear.launch_value(linear.rebuild(linear.expand(stop) - first))
        # A block of a loop that is tiled by hand moves by its whole width.
        slopes = first.coefficients(lambda atom: bool(walk.variables(atom.expr)))
        is_sliding = [slope.constant for term, slope in slopes.items() if term] in ([1], [2])
        if width is None or not is_sliding or not nest.launch.proves(formula.within(width, 3, _WIDEST + 1)):
            continue
        place = linear.rebuild(first + linear.expand(ir.Ref(loop.counter)))
        tests = [build.binary(">=", place, each) for each in starts if each is not start]
        tests += [build.binary("<", place, each) for each in stops if each is not stop]
        body = _guarded(arithmetic.conjunction(tests), walk.substitute(loop.body, {loop.counter: place}))
        return replace(loop, start=build.index(0), stop=linear.computed(width), body=body)
    return None


def _guarded(test: ir.Expr, block: ir.Block) -> ir.Block:
    """Inside a window's other dimension, so that the two stay one nest."""
    inner = block[0] if len(block) == 1 else None
    if isinstance(inner, ir.Loop) and None not in map(linear.launch_value, (inner.start, inner.stop)):
        return (replace(inner, body=_guarded(test, inner.body)),)
    return (ir.If(test, block),)
