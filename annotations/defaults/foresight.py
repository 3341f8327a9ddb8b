"""Whether the default schedule will free a kernel that looks slow. A build asks before it warns."""

from __future__ import annotations

from functools import lru_cache

from nomp.annotations.defaults import cost, preparation, workload
from nomp.annotations.features import Threads
from nomp.annotations.nest import Nest
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir, typical
from nomp.kernels.ir import walk
from nomp.kernels.launch import Device, Settings, imagined


@lru_cache(maxsize=2)  # a region's search asks several times
def will_be_freed(kernel: ir.Kernel) -> bool:
    """A nest also gets a smaller size, for rows of a fixed length, and a lone loop a larger one."""
    is_nest = any(any(walk.loops(loop.body)) for loop in walk.loops(kernel.body))
    sizes = typical.SIZE, typical.MODERATE_SIZE if is_nest else typical.LARGE_SIZE
    return not kernel.annotations and any(_is_freed(kernel, size) for size in sizes)


def _is_freed(kernel: ir.Kernel, size: int) -> bool:
    sizes = {str(param.var): size for param in kernel.params if not param.jit}
    launch = imagined(kernel, Device("cpu", "cpu", compute_units=8), sizes, Settings())
    try:
        nest = Nest(kernel, launch, Threads())
        preparation.prepare(nest)
    except NompError:
        return False
    if nest.floating.traps or nest.floating.tests_exceptions or not nest.has_normal_form:
        return False
    spread = held_back = 0
    for part in workload.parts(nest.usual_path(), cost.is_parallel):
        work = launch.peek(part.work.actual)
        is_spread = part.loop and not part.is_always_tiny and not launch.peek(part.is_starved())
        spread, held_back = spread + work * bool(is_spread), held_back + work * (not is_spread)
    return spread > held_back
