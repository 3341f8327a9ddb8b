"""The variants of one kernel that are built into a program, for one device.

Fast ones are compiled for launches that the kernel or its host code makes likely. Each serves every launch
that meets the guards it relied on, and its other guards only rank it. The general one runs the loops in
order. It takes the safe answer to every question, and where there is none it has a variant for each answer,
so no launch is left out.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from nomp.annotations.nest import refusal
from nomp.codegen import pipeline, plan
from nomp.codegen.optional import only_for_speed
from nomp.codegen.sequences import declined
from nomp.grammar.diagnostics import Diagnostic, NompError
from nomp.grammar.render import render
from nomp.kernels import ir
from nomp.kernels.ir import formula
from nomp.kernels.ir.formula import Formula, Input
from nomp.kernels.launch import Device, Launch, Settings
from nomp.runtime import toolchain
from nomp.runtime.ahead.choices import (
    LAST_RESORT,
    LENIENT,
    BuiltIn,
    CompilesIn,
    Guessed,
    is_served,
    relied_on,
)
from nomp.runtime.ahead.guesses import Guess, constants, runs
from nomp.runtime.ahead.likely import Likely, Values

_MOST_SETTLINGS, _MOST_ODD_SHAPES, _MOST_TRACED = 2, 4, 8
_MOST_GENERAL = 256
_NEAR = LENIENT - 1
# In operations: less is not worth starting Python for, and more is slow on one thread.
_LIGHT_WORK, _SLOW_WORK = 1 << 16, 1 << 26


@dataclass(slots=True)
class _Unknown(Launch):
    """`answers` has those that are given, and gains a `False` for each further question with no safe one."""

    answers: dict[Formula, bool] = field(default_factory=dict)

    def _answer(self, condition: Formula, safe: tuple[bool, ...]) -> bool:
        if isinstance(condition, int):
            return bool(condition)
        return safe[0] if safe else self.answers.setdefault(condition, False)


class Variants:
    """Making it raises `NompError` if the device can run no launch of a kernel that is not optional.

    The `guesses` are from the program's host code. `traced` are the variants that only they called for.
    """

    def __init__(
        self,
        kernel: ir.Kernel,
        signature: plan.Signature,
        device: Device,
        settings: Settings,
        guesses: Sequence[Guess],
    ) -> None:
        self._kernel, self._device, self._settings = kernel, device, settings
        self._likely = Likely(kernel, signature, device)
        self._is_light = formula.surely(formula.less(self._likely.work, _LIGHT_WORK))
        self._refusal: Diagnostic | None = None
        self._compiled_in: set[Input] = set()
        self.warnings: list[Diagnostic] = []
        self._of_default: list[Diagnostic] = []
        self.found: list[BuiltIn] = []
        unused = [BuiltIn(1, LAST_RESORT, 0, declined(1))]
        general = unused if kernel.is_optional else list(self._general())
        if all(isinstance(each.outcome, Diagnostic) for each in general):
            raise refusal(next(each.outcome for each in general if isinstance(each.outcome, Diagnostic)))
        scheduled = self._add_fast()
        count = len(self.found)
        fit_exactly = [self._add_traced(each, scheduled, count + _MOST_TRACED) for each in guesses]
        most = len(self.found) + _MOST_TRACED
        for guess in itertools.compress(guesses, fit_exactly):
            self._add_other_teams(guess, most)
        self.traced = self.found[count:]
        self.warnings += () if guesses and all(fit_exactly) else self._of_default
        self.found += general

    def _general(self) -> Iterator[BuiltIn]:
        pending: list[dict[Formula, bool]] = [{}]
        for _ in range(_MOST_GENERAL):
            given = pending.pop()
            launch = _Unknown(self._device, self._likely.large(), is_lenient=True, answers=dict(given))
            outcome: plan.Variant | Diagnostic
            try:
                compiled = pipeline.compile_in_order(self._kernel, launch)
                outcome = replace(compiled.variant, slowdowns=(self._slowdown(),))
            except NompError as error:
                outcome = error.diagnostic
            yield BuiltIn(relied_on(launch), LAST_RESORT, self._is_light, outcome)
            asked = list(launch.answers.items())
            pending += (dict(asked[:k]) | {asked[k][0]: True} for k in range(len(given), len(asked)))
            if not pending:
                return
        message = f"kernel `{self._kernel.name}` needs over {_MOST_GENERAL} variants to serve every launch"
        raise NompError("ahead-of-time", message, self._kernel.span, "split it, or build without -fnomp-aot")

    def _slowdown(self) -> plan.Slowdown:
        message = (
            f"kernel `{self._kernel.name}` runs on one thread, "
            "since no faster variant in this program is right for these arguments"
        )
        advice = "pass arrays that do not overlap, or run where nomp is installed"
        warning = Diagnostic("ahead-of-time", message, self._kernel.span, advice, severity="warning")
        is_slow = formula.possibly(formula.at_most(_SLOW_WORK, self._likely.work))
        return plan.Slowdown(is_slow, render(warning).rstrip())

    def _add_fast(self) -> ir.Kernel:
        """Returns the kernel, without its annotations if most launches must do without them."""
        kernel, likely = self._kernel, self._likely
        usual = self._add_usual(kernel)
        if kernel.annotations and (self._compiled_in or not self.found):
            self._warn_of_default()
            kernel = replace(kernel, annotations=())
            usual = self._add_usual(kernel)
        # Only of rows does a lenient variant ask where they are.
        for each in likely.placings(usual) if kernel.has_rows else [usual]:
            self._add(kernel, likely.unbounded(each), is_lenient=True)
        missed = (
            values
            for values in likely.odd_shapes(usual)
            if not any(formula.evaluate(each.guard, values) for each in self.found)
        )
        for values in itertools.islice(missed, _MOST_ODD_SHAPES):
            self._add(kernel, values)
        return kernel

    def _add_traced(self, guess: Guess, scheduled: ir.Kernel, most: int) -> bool:
        """Returns whether the largest launch gets what it would compile. Others need only come near."""
        known = constants(self._kernel, guess)
        largest, *others = self._likely.among(list(runs(self._kernel, guess)))
        first = self._enough(largest, known)
        for values, misfit in ((largest, first), *((each, _NEAR) for each in others)):
            self._serve(self._kernel, values, known, misfit, most)
            self._serve(scheduled, values, known, LENIENT + misfit, most)
        return is_served(self.found, largest, first)

    def _add_other_teams(self, guess: Guess, most: int) -> None:
        known = constants(self._kernel, guess)
        largest, *_ = self._likely.among(list(runs(self._kernel, guess)))
        for values in self._likely.other_teams(largest):
            self._serve(self._kernel, values, known, self._enough(values, known), most)

    def _serve(self, kernel: ir.Kernel, values: Values, known: set[Input], misfit: int, most: int) -> None:
        for placed in self._likely.placings(values):
            if len(self.found) < most and not is_served(self.found, placed, misfit):
                with only_for_speed(), suppress(CompilesIn):
                    self._try(kernel, placed, known=known)

    def _enough(self, values: Values, known: Collection[Input]) -> int:
        """The misfit that no further variant for this launch would be worth lowering."""
        if formula.evaluate(self._is_light, values):
            return _NEAR
        return any(each.jit and Input("value", each.var.name) not in known for each in self._kernel.params)

    def _add_usual(self, kernel: ir.Kernel) -> Values:
        """Returns the large launch with the fewest dependences."""
        likely = self._likely
        while True:
            try:
                launch = self._try(kernel, usual := likely.large())
                break
            except CompilesIn as wanted:
                likely.keep_small(*wanted.args)
        self.warnings += launch.warnings if launch else ()
        for _ in range(_MOST_SETTLINGS):
            if not launch or not (better := likely.settling(launch.values, list(launch.hopes))):
                break
            before, launch = launch, self._add(kernel, better)
            if launch and sum(launch.hopes.values()) < sum(before.hopes.values()):
                usual = better
        sizes = likely.medium(), likely.thin(), likely.roomy(), likely.huge()
        others = likely.tight(usual), likely.inside(usual), *sizes
        for values in (usual, *others, *likely.in_place_updates(usual)):
            for each in likely.placings(values):
                self._add(kernel, each)
        return usual

    def _add(self, kernel: ir.Kernel, values: Values, *, is_lenient: bool = False) -> Guessed | None:
        is_needed = is_lenient or not is_served(self.found, values, self._jit_misfit)
        with suppress(CompilesIn):
            return self._try(kernel, values, is_lenient) if is_needed else None
        return None

    @property
    def _jit_misfit(self) -> int:
        """Its `jit` values are variables here, so compiling at the launch can always do better."""
        return any(each.jit for each in self._kernel.params)

    def _try(
        self,
        kernel: ir.Kernel,
        values: Values,
        is_lenient: bool = False,
        known: Collection[Input] | None = None,
    ) -> Guessed | None:
        launch = Guessed(self._device, values, settings=self._settings, is_lenient=is_lenient, known=known)
        launch.sees_versions, launch.may_visit_host = True, toolchain.can_compile_for_host
        for var in (each.var for each in kernel.params if each.jit):
            if (source := Input("value", var.name)) in (known or ()):
                launch.add_guard(formula.equal(source, value := values[source]))
                launch.jit[var.name] = value.to_bytes(var.element.size, "little", signed=value < 0)
        has_variables = sum(each.jit for each in kernel.params) > len(launch.jit)
        try:
            variant = pipeline.compile_variant(kernel, launch).variant
        except NompError as error:
            self._refusal = self._refusal or error.diagnostic
            return None
        self._compiled_in |= launch.compiled_in
        least_misfit = has_variables + LENIENT * (is_lenient or kernel is not self._kernel)
        self.found.append(launch.built_in(variant, least_misfit, self._is_light))
        return launch

    def _warn_of_default(self) -> None:
        name, span = self._kernel.name, self._kernel.span
        if self.found:
            sizes = ", ".join(
                f"`{each.var}`"
                for each in self._kernel.params
                if Input("value", each.var.name) in self._compiled_in
            )
            message = f"the schedule of kernel `{name}` needs the value of {sizes}, which a build cannot know"
            advice = "make it a constant; without Python, most values get the default schedule"
        else:
            cause = f": {self._refusal.message}" if self._refusal else ""
            message = f"the schedule of kernel `{name}` cannot be compiled ahead{cause}"
            advice = "without Python, it gets the default schedule"
        self._of_default.append(Diagnostic("ahead-of-time", message, span, advice, severity="warning"))
