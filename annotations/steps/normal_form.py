"""The step with which the default schedule starts. `annotations/normal` does the work."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from dataclasses import replace

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Example, step
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.ir import formula, walk

_WIDEST = 1 << 12


@step(
    Example(
        "for (int k = 0; k < 64; k++) for (int i = 0; i < 64; i++) a[i] += c[i][k];", "normalize(always=true)"
    )
)
def normalize_step(nest: Nest, always: bool = False, block: int = 64, tile: int = 64) -> None:
    """Rebuild the nest from its dependences, with its parallel loops outside, if that should be faster.

    It may distribute, interchange, fuse and skew loops, and give scalars and scratch arrays more room. Each
    sum keeps its order. A solver's sequential loop is taken `block` trips at a time. A wavefront is made of
    tiles `tile` wide, or of points if that is 0; a GPU takes tiles only in a nest of two loops. With
    `always=true` the cost model is not asked. Afterwards each loop has a name of its own, which
    `nomp explain` shows and `loop("name")` reaches. It is refused once a loop is mapped.
    """
    normalize(nest, always, block, tile)


def normalize(
    nest: Nest, always: bool = False, block: int = 64, tile: int = 64, *, skipped: Collection[ir.Var] = ()
) -> None:
    """The step, for all but the outermost loops with those counters."""
    if not (1 < block <= _WIDEST and 0 <= tile <= _WIDEST):
        message = f"`normalize` cannot take blocks of {block} and tiles of {tile}"
        raise NompError(
            "bad-step", message, nest.kernel.span, f"use a block of 2 to {_WIDEST}, and no larger a tile"
        )
    if mapped := next((loop for loop in walk.loops(nest.body) if loop.axis or loop.style == "vector"), None):
        message = f"loop `{mapped.name}` is already placed, so the nest cannot be normalised"
        raise NompError("bad-step", message, mapped.span, "call `normalize` first")
    written = nest.body
    if not nest.aliases.overlapping and (always or _may_gain(nest)):
        from nomp.annotations.normal.form import normalise  # most kernels never need the model

        normalise(nest, always=always, block=block, tile=tile, skipped=skipped)
    if nest.body is not written:
        nest.as_normalised = nest.body
    name_apart(nest)
    nest.body = cost.on_host(nest, nest.body, {})


def name_apart(nest: Nest) -> None:
    """Steps find loops by name, and the default schedule treats each loop by itself."""
    names: dict[ir.Var, str] = {}
    taken = set(nest.loop_names())
    for loop in walk.loops(nest.body):
        name = loop.name
        if not name or name in names.values():
            numbered = (f"{loop.name or 'loop'}_{number}" for number in itertools.count(1))
            name = next(each for each in numbered if each not in taken)
        taken.add(name)
        names[loop.counter] = name
    nest.body = walk.rename(
        nest.body, {counter: replace(counter, label=name) for counter, name in names.items()}
    )
    nest.update(lambda loop: [replace(loop, name=names[loop.counter])])


def _may_gain(nest: Nest) -> bool:
    """A launch that is over in microseconds is not worth the search."""
    if all(cost.is_in_normal_form(nest, stmt) for stmt in nest.body):
        return False
    enough = cost.GRAIN if nest.launch.device.type == "cpu" else cost.GRAIN // 16
    return nest.launch.prefers(formula.at_most(enough, cost.work(nest.body, {})))
