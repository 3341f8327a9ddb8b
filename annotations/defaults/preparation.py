"""The steps that the default schedule takes on any device, before it places a loop."""

from __future__ import annotations

from nomp.annotations.defaults import elements, freeing, products, specialising, subscripts
from nomp.annotations.defaults.time_tiles import time_plans
from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Call
from nomp.annotations.steps.normal_form import name_apart, normalize


def prepare(nest: Nest) -> None:
    if not nest.time_tiles and not any(call.name == "normalize" for call in nest.calls):
        subscripts.slide_windows(nest)
        specialising.specialise_windows(nest)
        subscripts.look_up_tables(nest)
        specialising.specialise_blocks(nest)
        specialising.specialise_rows(nest)
        freeing.free_sums(nest, is_normalised=False)
        freeing.chunk_carriers(nest)
        freeing.defer_sums(nest)
        plans = time_plans(nest)
        with nest.calling(Call("normalize", [])):
            normalize(nest, skipped=plans)
        for plan in plans.values():
            plan()
    name_apart(nest)
    products.respell_products(nest)
    products.hoist_shared_values(nest)
    freeing.free_sums(nest, is_normalised=True)
    freeing.steer_from_host(nest)
    elements.hold_updated_elements(nest)
    subscripts.unwrap_indices(nest)
