"""Compile several launches as one kernel, where that is faster than running them in turn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nomp.annotations import tuning
from nomp.annotations.defaults import cost
from nomp.annotations.defaults.sequences import fuse_sweeps
from nomp.annotations.defaults.time_tiles import tile_time
from nomp.annotations.nest import Nest
from nomp.annotations.schedule import schedule
from nomp.codegen import pipeline, plan
from nomp.codegen.optional import only_for_speed
from nomp.codegen.targets.registry import target_for
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.ir import formula
from nomp.kernels.launch import Launch
from nomp.kernels.passes.concatenation import PERIOD, concatenated, unified

# Operations in a period, beyond which the time to launch it no longer shows.
_MOST_REPLAYED_WORK = 1 << 25
_FEWEST_PERIODS = 16


class _NoGain(Exception):
    pass


def compile_sequence(members: Sequence[ir.Kernel], launch: Launch, *, repeats: bool) -> plan.Variant:
    """The variant has no steps where the members should run one by one."""
    with only_for_speed():
        try:
            return _fused(members, launch, repeats)
        except (_NoGain, NompError):
            return declined(formula.every(launch.guards))
    return declined(1)


def declined(guard: formula.Formula) -> plan.Variant:
    return plan.Variant(guard, "", (), parallel=1)


def _fused(members: Sequence[ir.Kernel], launch: Launch, repeats: bool) -> plan.Variant:
    if any(each.semantics != members[0].semantics for each in members) or _any_is_tuned(members, launch):
        raise _NoGain
    target = target_for(launch.device)
    nest = Nest(unified(concatenated(members, repeats=repeats), launch), launch, target)
    variant = pipeline.run_passes(nest, target, _place_periods if repeats else _place_once).variant
    has_host_loop = any(isinstance(step, plan.Repeat) for step in variant.steps)
    if nest.checked or (has_host_loop and not target.replays_launches and not nest.time_tiles):
        raise _NoGain
    return replace(variant, slowdowns=())


def _any_is_tuned(members: Sequence[ir.Kernel], launch: Launch) -> bool:
    tuned = {entry.key[:2] for entry in tuning.entries_for(launch)}
    return any((tuning.kernel_key(each), tuning.device_key(launch.device)) in tuned for each in members)


def _place_once(nest: Nest) -> None:
    """Arrays that overlap would lose their `restrict`, and may keep a member's own loop in order."""
    if nest.aliases.overlapping or not _are_parallel(nest.body) or not fuse_sweeps(nest, None):
        raise _NoGain
    _schedule(nest)


def _are_parallel(sweeps: ir.Block) -> bool:
    """A member may have been parallel only on its script's word."""
    return all(each.parallel for each in sweeps if isinstance(each, ir.Loop))


def _place_periods(nest: Nest) -> None:
    """Tiny launches share a work group, brief ones are replayed as a graph, and large ones tiled in time."""
    periods = nest.body[-1] if nest.body else None
    if not isinstance(periods, ir.Loop) or periods.name != PERIOD:
        raise _NoGain
    if not _are_parallel(periods.body):
        raise _NoGain
    fuse_sweeps(nest, periods)
    if not _is_bound_by_launches(nest, nest.current(periods)) and not _tile_in_time(nest):
        raise _NoGain
    _schedule(nest)


def _is_bound_by_launches(nest: Nest, periods: ir.Loop) -> bool:
    most = _MOST_REPLAYED_WORK if nest.features.replays_launches else cost.GROUP_GRAIN
    is_brief = formula.less(cost.work(periods.body, {}), most)
    is_frequent = formula.at_most(_FEWEST_PERIODS, cost.trips(periods) or 0)
    return nest.features.has_work_groups and nest.launch.proves(formula.every([is_brief, is_frequent]))


def _tile_in_time(nest: Nest) -> bool:
    if not nest.kernel.annotations:
        tile_time(nest)
    return bool(nest.time_tiles)


def _schedule(nest: Nest) -> None:
    """What a domain takes on trust, or does by hand, holds for each member and not for them all."""
    schedule(nest)
    if nest.handwritten or nest.promises or nest.is_scripted:
        raise _NoGain
