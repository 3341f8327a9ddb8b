"""The steps that the default schedule takes on any device, before it places a loop."""

from __future__ import annotations

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps.accumulation import accumulate_step, updated_elements
from nomp.annotations.steps.normal_form import normalize_step
from nomp.annotations.steps.sums import accumulations, reduce_step
from nomp.annotations.steps.tiling import specialize_step
from nomp.annotations.steps.vectors import is_small
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, formula, walk

_WIDEST_WINDOW = 7
_WORTH_A_VARIANT = 1 << 22
_SHORTEST_SHARED_SUM = 64


def prepare(nest: Nest) -> None:
    if not any(call.name == "normalize" for call in nest.calls):
        _specialise_windows(nest)
        normalize_step(nest)
    _free_sums(nest)
    _hold_elements(nest)


def _specialise_windows(nest: Nest) -> None:
    """Compile in the side of a small square window, such as a filter's, so that its loops are written out."""
    for outer in list(walk.loops(nest.body)):
        inner = outer.body[0] if len(outer.body) == 1 else None
        if not isinstance(inner, ir.Loop) or any(walk.loops(inner.body)) or outer.parallel or inner.parallel:
            continue
        side = cost.trips(outer)
        if side is None or isinstance(side, int) or side != cost.trips(inner):
            continue
        is_large = formula.at_most(_WORTH_A_VARIANT, cost.work(nest.body, {}))
        if nest.launch.branch_on(formula.every([formula.at_most(side, _WIDEST_WINDOW), is_large])):
            with nest.attempt():
                specialize_step(nest, outer.name)


def _hold_elements(nest: Nest) -> None:
    for counter in [loop.counter for loop in walk.loops(nest.body)]:
        loop = walk.loops_around(nest.body, counter)[-1]
        if not is_small(loop) and counter not in nest.fallbacks and updated_elements(nest, loop):
            accumulate_step(nest, loop.name)


def _free_sums(nest: Nest) -> None:
    """Let a long accumulation run in any order, where no order can change it or the build's flags allow it."""
    before = nest.body
    for counter in [loop.counter for loop in walk.loops(nest.body)]:
        *around, loop = walk.loops_around(nest.body, counter)
        if loop.parallel or loop.claim == "sequential" or is_small(loop) or counter in nest.fallbacks:
            continue
        found = accumulations(loop)
        if not found or not all(_may_reorder(nest, update) for update in found):
            continue
        outer = [each for each in around if each.parallel]
        # Lanes that are side by side in memory already fill a vector, or a warp.
        if any(cost.scatter(nest, each, (loop,)) <= cost.scatter(nest, loop, loop.body) for each in outer):
            continue
        trips = cost.trips(loop, cost.midpoints(nest.body, loop))
        if trips is not None and nest.launch.branch_on(formula.at_most(_SHORTEST_SHARED_SUM, trips)):
            with nest.attempt():
                reduce_step(nest, loop.name)
                nest.decisions.append(f"the sums of loop `{loop.name}` may run in any order")
    if nest.body is not before:
        nest.body = nest.as_normalised = cost.on_host(nest, nest.body, {})


def _may_reorder(nest: Nest, update: ir.Update) -> bool:
    kind = arithmetic.scalar(update.target)
    if kind.is_integer:
        return True
    if update.op in ("+", "*"):
        return nest.kernel.semantics.reassociates
    # Of 0 and -0 an extremum keeps the first, so only magnitudes are free.
    value = arithmetic.unwidened(update.value)
    is_magnitude = isinstance(value, ir.Call) and value.function == "fabs"
    return (
        update.op in ("max", "fmax")
        if is_magnitude
        else nest.kernel.semantics.reassociates and "nan" not in update.op
    )
