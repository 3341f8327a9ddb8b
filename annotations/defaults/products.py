"""Leave a product as a sum of plain factors, which is what its recipes look for."""

from __future__ import annotations

from collections.abc import Callable

from nomp.annotations.defaults import classes, cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Call
from nomp.annotations.steps.hoisting import hoist
from nomp.annotations.steps.rolling import roll
from nomp.annotations.steps.skipping import unskip
from nomp.kernels import ir
from nomp.kernels.ir import walk


def respell_products(nest: Nest) -> None:
    if nest.features.has_work_groups and not nest.features.emulates_work_groups:
        _respell_each(nest, "roll", roll, "was unrolled by hand, and is rolled up again")
    _respell_each(nest, "unskip", unskip, "stores each sum once, and tests less")


def hoist_shared_values(nest: Nest) -> None:
    for loop in [stmt for stmt in nest.body if isinstance(stmt, ir.Loop)]:
        is_placed = any(each.axis or each.style for each in walk.loops([loop]))
        if not is_placed and hoist(nest, nest.current(loop), cost.WORTH_A_VARIANT):
            nest.note(Call("hoist", [("", "loop", loop.name)]))
            nest.as_normalised = nest.body
            nest.decisions.append(f"what the iterations of loop `{loop.name}` share is worked out once")


def _respell_each(nest: Nest, name: str, respell: Callable[[Nest, ir.Loop], bool], outcome: str) -> None:
    for loop, is_launch in list(cost.outermost_parallel(nest.body, {})):
        known = cost.midpoints(nest.body, loop)
        if not is_launch or loop.counter in nest.time_tiles or not classes.is_product(nest, loop, known):
            continue
        if respell(nest, nest.current(loop)):
            nest.note(Call(name, [("", "loop", loop.name)]))
            nest.as_normalised = nest.body
            nest.decisions.append(f"the product in loop `{loop.name}` {outcome}")
