"""Schedule a kernel for one launch: by its annotations, or else by the device's default."""

from __future__ import annotations

from dataclasses import replace

from nomp.annotations.defaults import classes, cost, cpu, gpu, workload
from nomp.annotations.nest import Nest
from nomp.annotations.steps.accumulation import accumulate_step, updated_elements
from nomp.annotations.steps.guards import keep_inner_loops_short
from nomp.annotations.steps.hardware import arrange
from nomp.annotations.steps.normal_form import normalize_step
from nomp.annotations.steps.vectors import is_small
from nomp.kernels import ir
from nomp.kernels.ir import formula, walk


def schedule(nest: Nest) -> None:
    nest.record("as written")
    if nest.floating.traps or nest.floating.tests_exceptions:
        _without_speculation(nest)
    else:
        _place(nest)
    nest.as_scheduled = nest.body


def _place(nest: Nest) -> None:
    keep_inner_loops_short(nest)
    written = nest.body
    if nest.kernel.annotations:
        from nomp.annotations.language.recipes import apply_annotations

        apply_annotations(nest)
    if nest.handwritten:
        return
    if nest.body is written or (not nest.is_scripted and _is_unplaced(nest.body)):
        _default(nest, cooperative=not nest.is_frugal or bool(nest.kernel.annotations))
    with nest.blaming_recipes():
        arrange(nest)


def _without_speculation(nest: Nest) -> None:
    """Steps let lanes compute values that nothing uses, which could raise an exception that C does not."""
    if not nest.floating.tests_exceptions:
        outermost = {loop.counter for loop, _ in cost.outermost_parallel(nest.body, None)}
        nest.update(lambda loop: [replace(loop, style="threads") if loop.counter in outermost else loop])


def _is_unplaced(body: ir.Block) -> bool:
    """Steps such as `reduce` or `specialize` alone leave the placing to the default schedule."""
    return not any(loop.axis or loop.style == "vector" for loop in walk.loops(body))


def _starved(nest: Nest) -> set[ir.Var]:
    """The counters of the parallel loops in each long serial loop that holds only tiny ones.

    A launch for each trip would cost far more than the trip, so the whole loop runs in one.
    """
    found = set()
    for stmt in nest.body:
        parts = [part for part in workload.parts((stmt,), cost.is_parallel) if part.loop]
        starved = formula.every(part.is_starved() for part in parts)
        if parts and starved != 0 and nest.launch.branch_on(starved):
            found |= {part.loop.counter for part in parts if part.loop}
    return found


def _default(nest: Nest, *, cooperative: bool) -> None:
    """Without `cooperative`, work items get nothing to share."""
    if not any(call.name == "normalize" for call in nest.calls):
        normalize_step(nest)
    for loop in list(walk.loops(nest.body)):
        if not is_small(loop) and loop.counter not in nest.fallbacks and updated_elements(nest, loop):
            accumulate_step(nest, loop.name)
    nest.record("the normal form")
    starved = _starved(nest)
    for loop, launchable in list(cost.outermost_parallel(nest.body, {})):
        if loop.counter in starved and nest.launch.device.type == "cpu":
            continue
        launchable = launchable and loop.counter not in starved
        if launchable and cooperative and classes.apply_class_recipe(nest, loop.name):
            continue
        with nest.attempt():
            if not nest.features.has_work_groups:
                cpu.schedule_loop(nest, loop.name, launchable=launchable)
            elif launchable or cooperative:
                gpu.schedule_loop(nest, loop.name, launchable=launchable, cooperative=cooperative)
    nest.record("the default schedule")
