"""Which loops the default schedule tiles in time: stencils that sweep a grid too large for the caches."""

from __future__ import annotations

from collections.abc import Callable

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps.vectors import is_small
from nomp.annotations.temporal.periods import period_of
from nomp.kernels import ir
from nomp.kernels.ir import formula, walk
from nomp.kernels.ir.formula import Formula

# A smaller grid stays in the last cache from one step to the next.
_CPU_CACHE = 48 << 20
_GPU_CACHE = 96 << 20
_FEWEST_TRIPS = 4


def tile_time(nest: Nest) -> None:
    """For a nest that needs no normal form. The loops that it makes are in `nest.time_tiles`."""
    for plan in time_plans(nest).values():
        plan()


def time_plans(nest: Nest) -> dict[ir.Var, Callable[[], None]]:
    """By their loops' counters. They wait for the normal form, which takes no nest with placed loops."""
    plans = {}
    for loop in [stmt for stmt in nest.body if isinstance(stmt, ir.Loop) and _is_regular(nest, stmt)]:
        if (is_large := _is_large(nest, loop)) or _hides_its_sweeps(nest, loop):
            from nomp.annotations.temporal.choice import best_plan  # most kernels never need the model

            if plan := best_plan(nest, loop, is_large=is_large):
                plans[loop.counter] = plan
    return plans


def _sweeps(loop: ir.Loop) -> list[ir.Loop]:
    return [each for each in walk.loops(loop.body) if not is_small(each)]


def _is_regular(nest: Nest, loop: ir.Loop) -> bool:
    if loop.parallel or loop.claim == "sequential" or nest.launch.is_lenient or not _sweeps(loop):
        return False
    return all(cost.trips(each) is not None for each in (loop, *_sweeps(loop)))


def _is_large(nest: Nest, loop: ir.Loop) -> bool:
    if nest.is_frugal or (nest.features.has_work_groups and nest.launch.device.type != "gpu"):
        return False
    # A CPU's tiles have no use for that recipe, so only another loop could have it as well.
    is_alone = sum(isinstance(stmt, ir.Loop) for stmt in nest.body) == 1
    if "stencil.sweep3" in nest.tuned_definitions and is_alone and not nest.features.has_work_groups:
        return False
    cache = _GPU_CACHE if nest.features.has_work_groups else _CPU_CACHE
    needs = (_FEWEST_TRIPS, cost.trips(loop) or 0), (cache, _bytes_swept(nest, loop))
    return nest.launch.proves(formula.every(formula.at_most(*each) for each in needs))


def _hides_its_sweeps(nest: Nest, loop: ir.Loop) -> bool:
    """Of three buffers in rotation, the proof of a loop cannot tell which is read and which is written."""
    if period_of(loop) == 1 or all(each.parallel for each in _sweeps(loop)):
        return False
    return nest.launch.prefers(formula.at_most(cost.GRAIN, cost.work((loop,), {})))


def _bytes_swept(nest: Nest, loop: ir.Loop) -> Formula:
    """An array with a plane for each step counts only with those that take turns."""
    nests = (walk.loops_around(loop.body, each.counter) for each in _sweeps(loop))
    points = formula.maximum(*(formula.product(cost.trips(each) or 0 for each in around) for around in nests))
    sizes = []
    for var in sorted(walk.mentioned(loop.body), key=lambda var: var.name):
        if footprint := nest.footprints.get(var.name):
            most = points * (var.element.size * max(period_of(loop), 2))
            start, end = footprint.possible
            sizes.append(formula.select(footprint.derived, formula.minimum(end - start, most), 0))
    return formula.total(sizes)
