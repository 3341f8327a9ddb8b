"""Schedule a kernel for one launch: by its annotations, or else by the device's default."""

from __future__ import annotations

from nomp.annotations import cpu, gpu, patterns, survey
from nomp.annotations.nest import Nest
from nomp.annotations.steps.hardware import arrange
from nomp.kernels import ir, walk
from nomp.kernels.launch import Launch


def schedule(kernel: ir.Kernel, launch: Launch, *, cooperative: bool = True) -> Nest:
    """Without `cooperative`, the default gives work items nothing to share."""
    nest = Nest(kernel, launch)
    nest.record("as written")
    written = nest.body
    if kernel.annotations:
        from nomp.annotations.recipes import apply_annotations

        apply_annotations(nest)
    if nest.stand_in:
        return nest
    if nest.body is written or (not nest.is_scripted and _is_unplaced(nest.body)):
        _default(nest, cooperative)
    with nest.blaming_recipes():
        arrange(nest)
    return nest


def _is_unplaced(body: ir.Block) -> bool:
    """Steps such as `reduce` or `specialize` alone leave the placing to the default schedule."""
    return not any(loop.axis or loop.style == "vector" for loop in walk.loops(body))


def _default(nest: Nest, cooperative: bool) -> None:
    survey.unique_names(nest)
    nest.body = survey.on_host(nest, nest.body, {})
    for loop, launchable in list(survey.outermost_parallel(nest.body, {})):
        if launchable and cooperative and patterns.apply_matching_recipe(nest, loop.name):
            continue
        with nest.attempt():
            if nest.launch.device.backend == "cpu":
                cpu.schedule_loop(nest, loop.name, launchable=launchable)
            elif launchable or cooperative:
                gpu.schedule_loop(nest, loop.name, launchable=launchable, cooperative=cooperative)
    nest.record("the default schedule")
