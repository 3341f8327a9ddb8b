"""The shape of time tile that should be fastest in this launch, if any beats a sweep for each step."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial

from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Call
from nomp.annotations.temporal import tiling
from nomp.annotations.temporal.sweeps import Cycle, analysing
from nomp.kernels import ir
from nomp.kernels.analysis.polyhedral.model import Unsuited

Plan = Callable[[], None]


def best_plan(nest: Nest, loop: ir.Loop) -> Plan | None:
    try:
        with analysing(nest):
            cycle = Cycle(nest, loop)
            return _for_threads(cycle)
    except Unsuited as reason:
        nest.decisions.append(f"loop `{loop.name}` is not tiled in time: {reason}")
        return None


def _for_threads(cycle: Cycle) -> Plan:
    sizes = eval(os.environ["TT"])
    return partial(tiling.put_in_slabs, cycle, *sizes)
