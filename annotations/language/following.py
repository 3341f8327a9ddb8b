"""Place a nest's loops as its annotations say, with a second try if what they assume can help."""

from __future__ import annotations

from dataclasses import replace

from nomp.annotations.language.interpreter import Restriction
from nomp.annotations.language.recipes import Following, WantsWidening, apply_annotations
from nomp.annotations.nest import Nest
from nomp.annotations.steps.guards import keep_inner_loops_short
from nomp.annotations.steps.hardware import arrange
from nomp.annotations.steps.vouching import limits
from nomp.grammar.diagnostics import NompError
from nomp.kernels.ir import walk


def follow_annotations(nest: Nest, following: Following | None = None) -> bool:
    """Returns whether they placed the loops. Steps such as `reduce` alone leave that to the default."""
    following = following or Following()
    keep_inner_loops_short(nest)
    restore = nest.checkpoint()
    try:
        return _follow(nest, following)
    except WantsWidening:
        pass
    except NompError as error:
        if isinstance(error, Restriction) or not limits(nest.promises):
            raise
    restore()
    return _follow(nest, replace(following, widens=True))


def _follow(nest: Nest, following: Following) -> bool:
    written = nest.body
    apply_annotations(nest, following)
    if nest.handwritten:
        return True
    loops = (loop for loop in walk.loops(nest.body) if loop.counter not in nest.time_tiles)
    is_placed = nest.is_scripted or any(loop.axis or loop.style == "vector" for loop in loops)
    if nest.body is written or not is_placed:
        return False
    with nest.blaming_recipes():
        arrange(nest)
    return True
