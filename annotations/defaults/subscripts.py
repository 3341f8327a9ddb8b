"""Give windows, tables and indices that wrap round the plain subscripts that later steps look for."""

from __future__ import annotations

from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Call
from nomp.annotations.steps.tables import look_up
from nomp.annotations.steps.windows import slide_window
from nomp.annotations.steps.wrapping import unwrap
from nomp.kernels.ir import walk


def slide_windows(nest: Nest) -> None:
    """Innermost first, and only those that the lanes of a parallel loop would share."""
    for counter in reversed([loop.counter for loop in walk.loops(nest.body)]):
        *around, loop = walk.loops_around(nest.body, counter)
        moving = [each for each in around if each.counter in walk.variables(loop.start)]
        is_shared = not loop.parallel and moving and all(each.parallel for each in moving)
        if is_shared and len(nest.loops(loop.name)) == 1 and slide_window(nest, loop):
            nest.as_normalised = nest.body = nest.canonical(nest.body)


def look_up_tables(nest: Nest) -> None:
    if look_up(nest):
        nest.note(Call("look_up", []))
        nest.decisions.append("the values of constant tables are compiled in")


def unwrap_indices(nest: Nest) -> None:
    if not nest.time_tiles and unwrap(nest):
        nest.note(Call("unwrap", []))
        nest.decisions.append("indices that wrap round or are clamped become tests for the edges")
