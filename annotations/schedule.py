"""Schedule a kernel for one launch: by its annotations, or else by the device's default."""

from __future__ import annotations

from dataclasses import replace

from nomp.annotations.defaults import classes, cost, cpu, elements, gpu, launches, preparation
from nomp.annotations.nest import Nest
from nomp.annotations.steps.guards import keep_inner_loops_short
from nomp.annotations.steps.hardware import arrange
from nomp.annotations.steps.merging import hands_sums_on, merge_step
from nomp.kernels import ir
from nomp.kernels.ir import walk


def schedule(nest: Nest) -> None:
    nest.record("as written")
    if nest.floating.traps or nest.floating.tests_exceptions:
        _without_speculation(nest)
    else:
        _place(nest)
    nest.as_scheduled = nest.body


def _place(nest: Nest) -> None:
    if not nest.kernel.annotations:
        keep_inner_loops_short(nest)
    else:
        from nomp.annotations.language.following import follow_annotations

        if follow_annotations(nest):
            return
    _default(nest, cooperative=not nest.is_frugal or bool(nest.kernel.annotations))
    with nest.blaming_recipes():
        arrange(nest)


def _without_speculation(nest: Nest) -> None:
    """Steps let lanes compute values that nothing uses, which could raise an exception that C does not."""
    if not nest.floating.tests_exceptions:
        outermost = {loop.counter for loop, _ in cost.outermost_parallel(nest.body, None)}
        nest.update(lambda loop: [replace(loop, style="threads") if loop.counter in outermost else loop])


def _default(nest: Nest, *, cooperative: bool) -> None:
    """Without `cooperative`, work items get nothing to share."""
    preparation.prepare(nest)
    _merge_time_loops(nest)
    if nest.has_normal_form:
        nest.record("the normal form")
    packed = launches.packed_loops(nest)
    for loop, launchable in list(cost.outermost_parallel(nest.body, {})):
        if loop.counter in nest.time_tiles:
            continue
        if loop.counter in packed and nest.launch.device.type == "cpu":
            if not nest.features.has_work_groups:
                cpu.fill_lanes(nest, loop.name)
            continue
        launchable = launchable and loop.counter not in packed
        if launchable and cooperative and classes.apply_class_recipe(nest, loop.name):
            continue
        with nest.attempt():
            elements.preload_elements(nest, loop.name)
            if not nest.features.has_work_groups:
                cpu.schedule_loop(nest, loop.name, launchable=launchable)
            elif launchable or cooperative:
                gpu.schedule_loop(nest, loop.name, launchable=launchable, cooperative=cooperative)
    nest.record("the default schedule")


def _merge_time_loops(nest: Nest) -> None:
    for loop in [stmt for stmt in nest.body if isinstance(stmt, ir.Loop)]:
        is_placed = loop.counter in nest.time_tiles or any(
            each.axis or each.style for each in walk.loops([loop])
        )
        if not loop.parallel and not is_placed and hands_sums_on(loop):
            merge_step(nest, loop.name)
            nest.as_normalised = nest.body
            nest.decisions.append(
                f"loop `{loop.name}` hands sums from sweep to sweep, in as few launches as it can"
            )
