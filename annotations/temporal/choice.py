"""What the default schedule does with a time loop that may be a stencil's."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import astuple
from functools import partial

from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Call
from nomp.annotations.temporal import tiling
from nomp.annotations.temporal.fields import as_stencils
from nomp.annotations.temporal.shapes import best_shape
from nomp.annotations.temporal.slab_sizes import slab_sizes
from nomp.annotations.temporal.sweeps import ISL_OPERATIONS, Cycle
from nomp.kernels import ir
from nomp.kernels.analysis.polyhedral.model import Unsuited, analysing

Plan = Callable[[], None]


def best_plan(nest: Nest, loop: ir.Loop, *, is_large: bool) -> Plan | None:
    """A loop that gets no tiles may still gain from having its periods written out."""
    cycle = None
    try:
        with analysing(nest.launch, ISL_OPERATIONS):
            found = Cycle(nest, loop, has_fixed_offsets=nest.features.has_work_groups)
            if not any(map(found.lag, range(found.rank))):
                raise Unsuited("its points have no neighbours, or only far ones")
        cycle = found
        if is_large:
            with analysing(nest.launch, ISL_OPERATIONS):
                return _tiles(cycle)
    except Unsuited as reason:
        nest.decisions.append(f"loop `{loop.name}` is not tiled in time: {reason}")
    return partial(_write_out, cycle) if cycle and not cycle.was_parallel else None


def _write_out(cycle: Cycle) -> None:
    tiling.put_plainly(cycle)
    cycle.nest.decisions.append(f"loop `{cycle.loop.name}` is written out until its buffers come round")


def _tiles(cycle: Cycle) -> Plan:
    nest, unit = cycle.nest, "trips"
    if nest.features.has_work_groups:
        # In three dimensions, a tile has room for three sweeps but hardly for four.
        if by_halves := cycle.rank == 3 and cycle.can_halve:
            cycle.halve()
            unit = "half trips"
        stencils = as_stencils(cycle)
        depth, shape = best_shape(cycle, stencils)
        step, sizes = "overlap_time", (*astuple(shape), *(True,) * by_halves)
        put = partial(tiling.put_in_overlapped_tiles, cycle, stencils, depth, shape)
    else:
        depth, width, height = slab_sizes(cycle)
        step, sizes = "tile_time", (width, height)
        put = partial(tiling.put_in_slabs, cycle, depth, width, height, 0)

    def plan() -> None:
        name = nest.current(cycle.loop).name
        numbers = (("", type(each).__name__, each) for each in (depth, *sizes))
        with nest.calling(Call(step, [("", "loop", name), *numbers])):
            put()
        nest.decisions.append(f"loop `{name}` sweeps a large grid, so it takes {depth} {unit} in one pass")

    return plan
