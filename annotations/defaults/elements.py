"""Keep in registers the elements that every trip of a loop reads or updates."""

from __future__ import annotations

from functools import partial

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps.accumulation import hold_elements
from nomp.annotations.steps.preloading import preload_if_any
from nomp.annotations.steps.vectors import is_small
from nomp.kernels import ir
from nomp.kernels.ir import walk


def hold_updated_elements(nest: Nest) -> None:
    for counter in nest.unplaced_counters():
        for loop in walk.loops_around(nest.body, counter)[-1:]:
            if not is_small(loop) and counter not in nest.fallbacks:
                hold_elements(nest, loop)


def preload_elements(nest: Nest, name: str) -> None:
    """Those that the device's compiler would load in every trip, or that would keep lanes out of vectors."""
    (outer,) = nest.loops(name)
    for loop in walk.loops(outer.body):
        if loop.parallel or is_small(loop) or not all(map(is_small, walk.loops(loop.body))):
            continue
        branches = tuple(stmt for stmt in loop.body if isinstance(stmt, ir.If))
        guarded = {ref for stmt in branches for ref in walk.references(stmt.then)}
        preload_if_any(nest, loop, partial(_is_guarded_or_strided, guarded, outer))


def _is_guarded_or_strided(guarded: set[ir.Ref], loop: ir.Loop, ref: ir.Ref) -> bool:
    if ref in guarded:
        return True
    move = cost.stride(ref, loop)
    return move is not None and bool(move.constant) and (bool(ref.members) or move.constant != 1)
