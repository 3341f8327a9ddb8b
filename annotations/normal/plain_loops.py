"""Undo what was done to a loop by hand to save arithmetic on its counter. The order stays as it is.

for at in i * n .. i * n + n: use(a[at])                    =>   for at < n: use(a[i * n + at])
for t < n / 2: { use(a[2 * t]); use(a[2 * t + 1]); }
for k in n / 2 * 2 .. n: use(a[k])                          =>   for t < n: use(a[t])
for u < 8: { if (8 * i + u >= n) break; ... }               =>   for u < min(8, n - 8 * i): ...
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from nomp.annotations.nest import Nest
from nomp.annotations.steps.tiling import simplified
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.linear import IndexPoly
from nomp.kernels.ir import build, formula, walk
from nomp.kernels.ir.speculation import is_harmless

_MOST_COPIES = 32


def plain_loops(nest: Nest, block: ir.Block, around: tuple[ir.Loop, ...] = ()) -> ir.Block:
    plain: list[ir.Stmt] = []
    was_rolled = False
    for stmt in map(_with_second_end, block):
        if not isinstance(stmt, ir.Loop):
            plain.append(walk.with_blocks(stmt, partial(plain_loops, nest, around=around)))
            was_rolled = False
            continue
        loop = _from_zero(stmt, around)
        loop = replace(loop, body=plain_loops(nest, loop.body, (*around, loop)))
        rolled = _rolled(loop)
        if rolled:
            nest.decisions.append(f"loop `{loop.name}` was unrolled by hand, and is rolled up again")
        plain.append(rolled or loop)
        if (rolled or was_rolled) and len(plain) > 1 and (joined := _joined(nest, *plain[-2:])):
            plain[-2:] = [joined]
        was_rolled = rolled is not None
    return tuple(plain)


def _with_second_end(stmt: ir.Stmt) -> ir.Stmt:
    """A loop that starts each trip by leaving if its counter has reached a fixed value."""
    match stmt:
        case ir.Labeled(
            label,
            (
                ir.Loop(
                    body=(ir.If(ir.Binary(_, ">=" | ">" as op, left, right), (ir.Exit(way),), ()), *rest)
                ) as loop,
            ),
        ) if way == label and left.type == ir.INDEX and is_harmless(left, right):
            end = linear.expand(right) - linear.expand(left) + linear.counter(loop) + int(op == ">")
            is_fixed = not linear.variables(end) & (walk.declared([loop]) | walk.written(rest))
            if is_fixed and not walk.escapes(tuple(rest)):
                return replace(
                    loop, stop=build.binary("min", loop.stop, linear.rebuild(end)), body=tuple(rest)
                )
    return stmt


def _at(loop: ir.Loop, counter: IndexPoly) -> ir.Block:
    return simplified(walk.substitute(loop.body, {loop.counter: linear.rebuild(counter)}))


def _from_zero(loop: ir.Loop, around: tuple[ir.Loop, ...]) -> ir.Loop:
    """A counter that is itself a flat subscript has bounds that isl cannot describe."""
    start, extent = linear.expand(loop.start), linear.extent(loop)
    moving = {each.counter for each in around if (stride := linear.stride(loop.start, each)) and stride.atoms}
    is_fixed = walk.variables(loop.start, loop.stop) <= {each.counter for each in around}
    if not (moving and is_fixed) or loop.counter in walk.in_extents(walk.declared(loop.body)):
        return loop
    if any(linear.stride(linear.rebuild(extent), each) is None for each in around):
        return loop
    body = _at(loop, start + linear.counter(loop))
    return replace(loop, start=linear.computed(0), stop=linear.rebuild(extent), body=body)


def _is_bare(loop: ir.Loop) -> bool:
    """A promise about its iterations would not hold for other ones."""
    return not (loop.claim or walk.declared(loop.body) or walk.escapes(loop.body))


def _rolled(loop: ir.Loop) -> ir.Loop | None:
    start = build.constant(loop.start)
    if len(loop.body) < 2 or not _is_bare(loop) or start is None or abs(start) > _MOST_COPIES:
        return None
    counter, body = IndexPoly.of(linear.counter(loop)), simplified(loop.body)
    # The end of an empty loop could overflow.
    known = linear.launch_value(loop.stop)
    stop = (
        build.binary("max", loop.stop, start)
        if known is None
        else linear.computed(formula.maximum(known, start))
    )
    for copies in range(min(len(body), _MOST_COPIES), 1, -1):
        if len(body) % copies:
            continue
        ends = (linear.rebuild(linear.expand(end) * copies) for end in (loop.start, stop))
        first = walk.rewrite_block(body[: len(body) // copies], partial(with_shorter_step, loop, copies))
        rolled = replace(loop, start=next(ends), stop=next(ends), body=first)
        if body == tuple(stmt for copy in range(copies) for stmt in _at(rolled, counter * copies + copy)):
            return rolled
    return None


def with_shorter_step(loop: ir.Loop, times: int, expr: ir.Expr) -> ir.Expr:
    """Only a guess, which the caller checks by unrolling."""

    def shortened(index: ir.Expr) -> ir.Expr:
        step, rest = linear.expand(index).linear_in(linear.counter(loop)) or (None, None)
        if step is None or rest is None:
            return index
        return linear.rebuild(divmod(step, IndexPoly.of(times))[0] * linear.counter(loop) + rest)

    return walk.with_subscripts(expr, shortened) if isinstance(expr, ir.Ref) else expr


def _joined(nest: Nest, first: ir.Stmt, second: ir.Stmt) -> ir.Loop | None:
    """One loop for two of which the second goes on where the first stopped."""
    if not (isinstance(first, ir.Loop) and isinstance(second, ir.Loop)):
        return None
    ends = [linear.launch_value(end) for end in (first.start, first.stop, second.start, second.stop)]
    start, middle, resumed, stop = ends
    if start is None or middle is None or resumed is None or stop is None:
        return None
    counter, gap = (
        IndexPoly.of(linear.counter(first)),
        linear.expand(second.start) - linear.expand(first.stop),
    )
    for shift in (IndexPoly.of(0), gap) if _is_bare(first) and _is_bare(second) else ():
        if simplified(first.body) != _at(second, counter + shift):
            continue
        tests = [formula.at_most(start, middle), formula.at_most(resumed, stop)]
        if nest.launch.proves(formula.every(tests + [formula.equal(middle, resumed)] * (shift != gap))):
            return replace(first, stop=linear.rebuild(linear.expand(second.stop) - shift))
    return None
