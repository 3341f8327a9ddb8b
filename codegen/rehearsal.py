"""Find the recipes that a launch would refuse, by running them at build time for each kind of device.

A build does not know the sizes, and a recipe may suit some and not others. So a refusal counts only if
made-up launches find no way round it. Each grants whatever a proof asks of it. One is tried only if it
answers some other question differently from those before it, as a program compiles another variant only then.

One way round does not count. Any dependence goes away if all its iterations fit in one tile, so a loop that
surely has one still has it once it is split.
"""

from __future__ import annotations

import os
import random
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from nomp.annotations.language import bundling, checking
from nomp.annotations.language.following import follow_annotations
from nomp.annotations.language.interpreter import Restriction
from nomp.annotations.language.lookup import environment_path
from nomp.annotations.language.recipes import Following, ReachedScript
from nomp.annotations.nest import Nest
from nomp.codegen import pipeline
from nomp.codegen.lower import passes
from nomp.codegen.preview import DEVICES
from nomp.codegen.targets.registry import target_for
from nomp.grammar.diagnostics import Diagnostic, NompError, Note, Span
from nomp.kernels import ir, typical
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.dependence.query import Selector, hazards
from nomp.kernels.analysis.dependence.verdicts import Verdict
from nomp.kernels.ir import formula, walk
from nomp.kernels.ir.formula import Apply, Formula
from nomp.kernels.launch import Device, Launch, Settings, imagined
from nomp.kernels.passes.canonical import canonical
from nomp.kernels.passes.normalise import normalise

# Each has the most local memory of its kind.
KINDS = {
    "cpu": DEVICES["cpu"],
    "opencl on a cpu": replace(DEVICES["opencl"], type="cpu", local_memory=32 << 20),
    "opencl on a gpu": replace(DEVICES["opencl"], local_memory=128 << 10),
    "cuda on a gpu": DEVICES["cuda"],
}
# These would stop the kernel under any schedule.
_NOT_THE_RECIPES = (
    "unsupported",
    "unsupported-type",
    "unsized-array",
    "floating-environment",
    "not-parallel",
)
_OF_ORDER = ("loop-carried-dependence", "possible-dependence", "early-exit")
_OF_TILES = (*_OF_ORDER, "unmet-requirement")
_SINCE_FIRST_RELEASE = {"version", "independent", "label"}
_SIZES = (0, 1, 2, 3, 4, 8, 16, 27, 64, typical.MODERATE_SIZE, typical.SIZE, 1024, typical.LARGE_SIZE)
_CANDIDATES = 300
_MOST_TRIALS = 8
_MOST_BRANCHES = 3


@dataclass(slots=True)
class _Obliging(Launch):
    """No dependence that some sizes escape holds for it. Its only guards are on what a recipe may turn on.

    While it has `witnesses`, one holds if none of those launches escapes it. Then it `was_strict`.
    """

    witnesses: Sequence[Launch] = ()
    was_strict: bool = False

    def _holds_for_witnesses(self, condition: Formula) -> bool:
        if isinstance(condition, int) or not self.witnesses:
            return False
        holds = all(each.peek(condition) for each in self.witnesses)
        self.was_strict |= holds
        return holds

    def branch_on(self, condition: Formula) -> bool:
        return self._holds_for_witnesses(condition) or Launch.branch_on(self, condition)

    def proves(self, condition: Formula) -> bool:
        return condition != 0

    def suspects(self, condition: Formula) -> bool:
        return condition == 1 or self._holds_for_witnesses(condition)

    def prefers(self, condition: Formula) -> bool:
        return bool(self.peek(formula.surely(condition)))


class _Rehearsed(Nest):
    """It knows a tile's loops by their span, which is that of the loop that was split."""

    launch: _Obliging
    _never_parallel: Collection[Span] = ()

    def __init__(self, kernel: ir.Kernel, launch: _Obliging) -> None:
        super().__init__(kernel, launch, target_for(launch.device))
        self._written = self.body
        self._never_parallel = {each.loop.span for each in self.verdicts if each.proved}

    def prove(self) -> None:
        with self._with_several_mapped_tiles():
            super().prove()

    def verify_mapped(self, *, trust_unproved: bool) -> None:
        with self._with_several_mapped_tiles():
            super().verify_mapped(trust_unproved=trust_unproved)

    def verdict(self, loop: ir.Loop, body: ir.Block | None = None) -> Verdict:
        found = super().verdict(loop, body)
        if found.status != "guarded" or loop.span not in self._never_parallel:
            return found
        with self._with_several_trips([loop]):
            return super().verdict(loop, body)

    def require_order_free(
        self,
        body: ir.Block,
        band: Sequence[ir.Loop],
        title: str,
        order: str,
        sides: tuple[Selector, Selector] | None = None,
    ) -> None:
        asked = len(self.launch.guards)
        super().require_order_free(body, band, title, order, sides)
        is_guarded = len(self.launch.guards) > asked
        if is_guarded and len(band) == 2 and self._cannot_be_exchanged(band[0], band[1], order):
            with self._with_several_trips(band):
                super().require_order_free(body, band, title, order, sides)

    def _cannot_be_exchanged(self, outer: ir.Loop, inner: ir.Loop, order: str) -> bool:
        """At any size, as they were written."""
        written = self._written
        return any(
            hazard.when == 1
            for first in walk.loops(written)
            if first.span == outer.span
            for second in walk.loops(first.body)
            if second.span == inner.span
            for hazard in hazards(self.trace(written), [first, second], self.memory(written), order)
        )

    def _with_several_mapped_tiles(self) -> AbstractContextManager[None]:
        """loopy's transforms map loops first, and have them judged afterwards."""
        loops = walk.loops(self.canonical(self.body)) if self._never_parallel else ()
        tiles = [each for each in loops if each.axis and each.span in self._never_parallel]
        return self._with_several_trips(tiles) if tiles else nullcontext()

    @contextmanager
    def _with_several_trips(self, loops: Sequence[ir.Loop]) -> Iterator[None]:
        extents = _extents_of([*loops, *walk.loops(self._written)])
        launches = _launches(self.kernel, self.launch.device, ())
        self.launch.witnesses = [each for each in launches if all(each.peek(one) > 1 for one in extents)]
        try:
            yield
        finally:
            self.launch.witnesses = ()


@dataclass(slots=True)
class _Trial:
    """`branch` is what the recipes' own conditions said of the sizes, and `steps` how far they got."""

    launch: _Obliging
    branch: list[Formula] = field(default_factory=list)
    refusal: NompError | None = None
    steps: int = 0

    @property
    def fault(self) -> Diagnostic | None:
        if not self.refusal or isinstance(self.refusal, Restriction):
            return None
        return None if self.refusal.diagnostic.rule in _NOT_THE_RECIPES else self.refusal.diagnostic

    @property
    def needs_one_tile(self) -> bool:
        return self.launch.was_strict and self.fault is not None and self.fault.rule in _OF_TILES


def refusals(kernel: ir.Kernel, files: set[Path], *, is_lenient: bool) -> list[Diagnostic]:
    """Errors, each with the kinds of device that it holds for. `files` gains those that they depend on.

    nomp 0.1 built every such program, and it may have been running on the other kinds ever since. So a
    build that `is_lenient` only warns, unless no device is left or the kernel needs a later nomp anyway.
    """
    if kernel.annotations[0].name == "transform":
        return []  # a build runs no script
    kinds: dict[tuple[Diagnostic, bool], list[str]] = {}
    may_run = any(clause.name == "annotate" for clause in kernel.annotations)  # a script may take it
    for kind, device in KINDS.items():
        trials = sorted(_trials(kernel, device), key=lambda each: -each.steps)
        files.update(*(each.launch.files for each in trials))
        always = all(each.refusal for each in trials)
        faults = [
            each.fault for each in trials if each.fault and (always or _spoils_its_branch(each, trials))
        ]
        is_excluded = all(
            isinstance(each.refusal, Restriction) and each.refusal.is_of_kind for each in trials
        )
        fits_one_tile = any(each.needs_one_tile for each in trials)
        may_run |= any(each.rule == "script-failure" for each in faults)  # the run may name its folder
        may_run |= fits_one_tile or (not (always and faults) and not is_excluded)
        if faults:
            kinds.setdefault((faults[0], always), []).append(kind)
    is_spared = (
        is_lenient and may_run and bool(kinds) and not checking.features_used(kernel) & _SINCE_FIRST_RELEASE
    )
    return [_reported(kernel, fault, listed, always, is_spared) for (fault, always), listed in kinds.items()]


def _reported(
    kernel: ir.Kernel, fault: Diagnostic, kinds: list[str], always: bool, is_spared: bool
) -> Diagnostic:
    where = ", ".join(kinds) + ("" if always else "; at some sizes")
    notes = list(fault.notes)
    if fault.span.file != kernel.span.file:
        notes.append(Note(f"for kernel `{kernel.name}`", kernel.span))
    if always and is_spared:
        notes.append(Note("the program would stop here on such a device; `nomp-lint` makes this an error"))
    return replace(
        fault,
        message=f"{fault.message} (for {where})",
        notes=tuple(notes),
        severity="error" if always and not is_spared else "warning",
    )


def _spoils_its_branch(trial: _Trial, trials: Sequence[_Trial]) -> bool:
    is_of_order = trial.fault is not None and trial.fault.rule in _OF_ORDER
    return is_of_order and not any(_meets(each.launch, trial.branch) for each in trials if not each.refusal)


def _meets(launch: Launch, conditions: Sequence[Formula]) -> bool:
    return all(map(launch.peek, conditions))


def _trials(kernel: ir.Kernel, device: Device) -> list[_Trial]:
    """Until each branch of the recipes has passed once, or there is nothing new to try."""
    trials: list[_Trial] = []
    for launch in _launches(kernel, device, trials):
        passed = [each for each in trials if not each.refusal]
        if any(_meets(launch, each.branch) for each in passed):
            continue
        if any(launch.jit == each.launch.jit and _meets(launch, each.launch.guards) for each in trials):
            continue
        trials.append(_tried(kernel, launch))
        is_settled = not trials[-1].branch and (not trials[-1].refusal or trials[-1].needs_one_tile)
        is_clean = not any(each.fault for each in trials)
        if is_settled or len(trials) >= (_MOST_BRANCHES if passed and is_clean else _MOST_TRIALS):
            break
    return trials


def _tried(kernel: ir.Kernel, launch: Launch) -> _Trial:
    trial = _Trial(_Obliging(launch.device, launch.values, launch.jit, launch.settings))
    try:
        nest = _Rehearsed(kernel, trial.launch)
        nest.record("as written")
        try:
            is_placed = follow_annotations(nest, Following(runs_scripts=False, branch=trial.branch))
        finally:
            trial.steps = len(nest.history)
        # Whether a work group can hold its caches, and meet at their barriers, shows once it is laid out.
        has_caches = any(var.space == "local" for var in walk.declared(nest.body))
        is_shared = has_caches and nest.features.has_work_groups
        if is_shared and not (is_placed and not nest.handwritten and _fits_a_group(nest)):
            pipeline.compile_variant(kernel, trial.launch)
    except ReachedScript as reached:
        if reached.call.home:  # a `transform` clause often leaves the scripts directory to the run
            trial.refusal = bundling.absence(kernel, reached.call, trial.launch.files)
    except NompError as error:
        trial.refusal = error
    except Exception:  # a fault of nomp's at made-up sizes must not stop a build; a launch would report it
        if os.environ.get("NOMP_TRACEBACK"):
            raise
    return trial


def _fits_a_group(nest: Nest) -> bool:
    """Lay it out as a launch would. The later passes refuse no recipe, and take longer than these."""
    nest.as_scheduled = nest.body
    try:
        pipeline.lowered(nest, last=passes.lay_out_threads)
    except NompError:
        return False
    return True


def _launches(kernel: ir.Kernel, device: Device, trials: Sequence[_Trial]) -> Iterator[Launch]:
    """Plain sizes, and then mixtures with the numbers that `trials` have asked about.

    None has a loop of under two trips, which any recipe may suit, unless there is no other.
    """
    names = [str(param.var) for param in kernel.params]
    usual = imagined(kernel, device, {}, Settings(environment_path()))
    extents = _extents(kernel, replace(usual, jit={}, guards=[]))
    plain = [{}, *(dict.fromkeys(names, size) for size in (2, 8, 64))]
    if usual.jit:  # with no value compiled in, a dependence that only some of them have is a question too
        yield replace(usual, jit={})
    chance, pool, known = random.Random(0), list(_SIZES), 0
    for number in range(_CANDIDATES):
        if number < len(plain):
            given = plain[number]
        else:
            if known < len(trials):
                known, asked = (
                    len(trials),
                    _numbers([guard for each in trials for guard in each.launch.guards]),
                )
                pool = [*_SIZES, *(each + step for each in sorted(asked) for step in range(-2, 3))]
            sizes = chance.choices(pool, k=chance.randint(1, 4))
            given = {name: chance.choice(sizes) for name in names}
        launch = imagined(kernel, device, given, usual.settings)
        if all(launch.peek(extent) > 1 for extent in extents):
            yield launch
    if not trials:
        yield usual


def _extents(kernel: ir.Kernel, launch: Launch) -> list[Formula]:
    """Those that depend on the launch alone."""
    return _extents_of(walk.loops(canonical(kernel.params, normalise(kernel).body, launch.branch_on)))


def _extents_of(loops: Iterable[ir.Loop]) -> list[Formula]:
    found = (linear.launch_value(linear.rebuild(linear.extent(loop))) for loop in loops)
    return [each for each in found if each is not None and not isinstance(each, int)]


def _numbers(formulas: Sequence[Formula]) -> set[int]:
    pending, seen = list(formulas), set()
    while pending:
        if (each := pending.pop()) not in seen:
            seen.add(each)
            pending += each.operands if isinstance(each, Apply) else ()
    return {each for each in seen if isinstance(each, int) and abs(each) <= typical.HUGE_SIZE}
