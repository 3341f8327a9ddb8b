"""Which loops the default schedule tiles in time: stencils that sweep a grid too large for the caches."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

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


@contextmanager
def tiling_time(nest: Nest) -> Iterator[None]:
    """Around the normal form, which must leave such a loop alone, and takes no nest with placed loops."""
    plans = {}
    for loop in [stmt for stmt in nest.body if isinstance(stmt, ir.Loop) and _may_gain(nest, stmt)]:
        from nomp.annotations.temporal.choice import best_plan  # most kernels never need the model

        if plan := best_plan(nest, loop):
            plans[loop.counter] = plan
    if plans:
        nest.update(lambda loop: [replace(loop, claim="sequential") if loop.counter in plans else loop])
    yield
    for plan in plans.values():
        plan()


def _may_gain(nest: Nest, loop: ir.Loop) -> bool:
    sweeps = [each for each in walk.loops(loop.body) if not is_small(each)]
    is_emulated = nest.features.has_work_groups and nest.launch.device.type == "cpu"
    if loop.parallel or loop.claim == "sequential" or nest.is_frugal or nest.launch.is_lenient or is_emulated:
        return False
    trips = cost.trips(loop)
    if trips is None or not sweeps or any(cost.trips(each) is None for each in sweeps):
        return False
    cache = _GPU_CACHE if nest.features.has_work_groups else _CPU_CACHE
    is_large = formula.at_most(cache, _bytes_swept(nest, loop, sweeps))
    return nest.launch.prefers(formula.every([formula.at_most(_FEWEST_TRIPS, trips), is_large]))


def _bytes_swept(nest: Nest, loop: ir.Loop, sweeps: list[ir.Loop]) -> Formula:
    """An array with a plane for each step counts only with those that take turns."""
    nests = (walk.loops_around(loop.body, each.counter) for each in sweeps)
    points = formula.maximum(*(formula.product(cost.trips(each) or 0 for each in around) for around in nests))
    sizes = []
    for var in sorted(walk.mentioned(loop.body), key=lambda var: var.name):
        if footprint := nest.footprints.get(var.name):
            most = points * (var.element.size * max(period_of(loop), 2))
            start, end = footprint.possible
            sizes.append(formula.select(footprint.derived, formula.minimum(end - start, most), 0))
    return formula.total(sizes)
