"""Compile several launches as one kernel, where that is faster than running them in turn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from nomp.annotations import tuning
from nomp.annotations.defaults import cost
from nomp.annotations.defaults.sequences import fuse_sweeps
from nomp.annotations.nest import Nest
from nomp.annotations.schedule import schedule
from nomp.codegen import pipeline, plan
from nomp.codegen.targets.registry import target_for
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.ir import formula
from nomp.kernels.launch import Launch
from nomp.kernels.passes.concatenation import PERIOD, concatenated, unified


class _NoGain(Exception):
    pass


def compile_sequence(members: Sequence[ir.Kernel], launch: Launch, *, repeats: bool) -> plan.Variant:
    """The variant has no steps where the members should run one by one."""
    try:
        return _fused(members, launch, repeats)
    except (_NoGain, NompError):
        return declined(formula.every(launch.guards))


def declined(guard: formula.Formula) -> plan.Variant:
    return plan.Variant(guard, "", (), parallel=1)


def _fused(members: Sequence[ir.Kernel], launch: Launch, repeats: bool) -> plan.Variant:
    if len({member.semantics for member in members}) > 1 or _any_is_tuned(members, launch):
        raise _NoGain
    target = target_for(launch.device)
    nest = Nest(unified(concatenated(members, repeats=repeats), launch), launch, target)
    variant = pipeline.run_passes(nest, target, _place_periods if repeats else _place_once).variant
    runs_in_one_launch = not any(isinstance(step, plan.Repeat) for step in variant.steps)
    if nest.checked or (repeats and not runs_in_one_launch):
        raise _NoGain
    return replace(variant, slowdowns=())


def _any_is_tuned(members: Sequence[ir.Kernel], launch: Launch) -> bool:
    tuned = {entry.key[:2] for entry in tuning.entries_for(launch)}
    return any((tuning.kernel_key(each), tuning.device_key(launch.device)) in tuned for each in members)


def _place_once(nest: Nest) -> None:
    """Arrays that overlap would lose their `restrict`, and may keep a member's own loop in order."""
    if nest.aliases.overlapping or not fuse_sweeps(nest, None):
        raise _NoGain
    schedule(nest)


def _place_periods(nest: Nest) -> None:
    """Tiny launches share one work group."""
    periods = nest.body[-1] if nest.body else None
    if not isinstance(periods, ir.Loop) or periods.name != PERIOD:
        raise _NoGain
    work = cost.work(periods.body, {})
    if not nest.features.has_work_groups or not nest.launch.prefers(formula.less(work, cost.GROUP_GRAIN)):
        raise _NoGain
    fuse_sweeps(nest, periods)
    schedule(nest)
