"""Compile in the small sizes of a large launch, where they are unlikely to change."""

from __future__ import annotations

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps.tiling import specialize_step
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import formula, walk

_WIDEST_WINDOW = 7
_WIDEST_BLOCK = 1024
_LONGEST_HELD_ROW = 32


def specialise_windows(nest: Nest) -> None:
    """Compile in the side of a small square window, such as a filter's, so that its loops are written out."""
    for outer in [] if nest.launch.is_lenient else list(walk.loops(nest.body)):
        inner = outer.body[0] if len(outer.body) == 1 else None
        if not isinstance(inner, ir.Loop) or any(walk.loops(inner.body)) or outer.parallel or inner.parallel:
            continue
        side = cost.trips(outer)
        if side is None or isinstance(side, int) or side != cost.trips(inner):
            continue
        is_large = formula.at_most(cost.WORTH_A_VARIANT, cost.work(nest.body, {}))
        if nest.launch.proves(formula.every([formula.at_most(side, _WIDEST_WINDOW), is_large])):
            with nest.attempt():
                specialize_step(nest, outer.name)


def specialise_blocks(nest: Nest) -> None:
    """Compile in the sizes by which a nest is blocked by hand, so that the normal form can see through it."""
    sizes = []
    for inner in walk.loops(nest.body):
        for outer in walk.loops_around(nest.body, inner.counter)[:-1]:
            step, count = linear.stride(inner.start, outer), linear.launch_value(outer.stop)
            if step and step.constant is None and isinstance(count, formula.Apply) and count.op == "div":
                sizes.append(linear.launch_value(linear.rebuild(step)))
    known = [size for size in sizes if size is not None]
    # With one such loop, the blocks may be rows whose length changes from launch to launch.
    if len(known) > 1 and not nest.launch.is_lenient:
        is_large = formula.at_most(cost.WORTH_A_VARIANT, cost.work(nest.body, {}))
        if nest.launch.proves(
            formula.every([is_large, formula.at_most(formula.maximum(*known), _WIDEST_BLOCK)])
        ):
            for size in known:
                nest.fix(size)
            nest.prove()


def specialise_rows(nest: Nest) -> None:
    """Compile in the length of a short row that an iteration reads many times, so that registers hold it."""
    for inner in [] if nest.launch.is_lenient else list(walk.loops(nest.body)):
        *around, inner = walk.loops_around(nest.body, inner.counter)
        length = cost.trips(inner)
        if len(around) < 2 or any(walk.loops(inner.body)) or isinstance(length, int | None):
            continue
        if around[-1].parallel or not any(
            _is_own_row(nest, ref, around, inner) for ref in walk.references(inner.body)
        ):
            continue
        is_large = formula.at_most(cost.WORTH_A_VARIANT, cost.work(nest.body, {}))
        if nest.launch.proves(formula.every([formula.at_most(length, _LONGEST_HELD_ROW), is_large])):
            with nest.attempt():
                specialize_step(nest, inner.name)


def _is_own_row(nest: Nest, ref: ir.Ref, around: list[ir.Loop], inner: ir.Loop) -> bool:
    """Its length is also the distance between the rows, and so unlikely to change from launch to launch."""
    if not ref.indices or not nest.is_in_memory(ref.var):
        return False
    *outer, again, along = (cost.stride(ref, loop) for loop in (*around, inner))
    is_reread = again is not None and not again.terms and along is not None and along.constant == 1
    return is_reread and linear.extent(inner) in outer
