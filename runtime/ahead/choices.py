"""When a launch takes a built-in variant, worked out from what the passes asked of a guessed launch."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from nomp.codegen import plan
from nomp.grammar.diagnostics import Diagnostic
from nomp.kernels.ir import formula
from nomp.kernels.ir.formula import Apply, Formula, Input
from nomp.kernels.launch import Launch
from nomp.runtime.ahead.likely import Values

# What counts against a variant, where a guard that is only about speed counts 1.
LENIENT, _NEEDLESSLY_IN_ORDER, LAST_RESORT = 8, 100, 10_000
_LARGEST_COMPILED_IN = 32


@dataclass(frozen=True, slots=True)
class BuiltIn:
    """Of those whose `guard` holds, a launch takes the least `misfit`. At 0, it would compile just that."""

    guard: Formula
    misfit: Formula
    is_light: Formula
    outcome: plan.Variant | Diagnostic


def is_served(found: Iterable[BuiltIn], values: Values, most_misfit: int = 0) -> bool:
    return any(
        formula.evaluate(each.guard, values) and formula.evaluate(each.misfit, values) <= most_misfit
        for each in found
    )


def relied_on(launch: Launch) -> Formula:
    return formula.every(dict.fromkeys(each for each in launch.guards if each in launch.relied_on))


class CompilesIn(Exception):
    """A schedule wants this input as a constant, and would write out loops of the large size guessed."""


@dataclass(slots=True)
class Guessed(Launch):
    """`hopes` are the guards that would have let it do better, each with whether it is about a dependence.

    Of a traced launch, just the inputs that are `known` to be constants may be compiled in.
    """

    hopes: dict[Formula, bool] = field(default_factory=dict)
    known: Collection[Input] | None = None
    compiled_in: set[Input] = field(default_factory=set)

    def _answer(self, condition: Formula, safe: tuple[bool, ...]) -> bool:
        answer = bool(self.peek(condition))
        if safe == (answer,) and not isinstance(condition, int):
            self.hopes[formula.negation(condition) if answer else condition] = answer
        return answer

    def add_guard(self, condition: Formula) -> None:
        match condition:
            case Apply("equal", (Input("value") as source, int(value))):
                if value > _LARGEST_COMPILED_IN if self.known is None else source not in self.known:
                    raise CompilesIn(source)
                self.compiled_in.add(source)
        self.branch_on(condition)

    def built_in(self, variant: plan.Variant, least_misfit: int = 0, is_light: Formula = 0) -> BuiltIn:
        """Of the variant that was compiled for this launch."""
        is_in_order = variant.visits or not self.peek(variant.parallel)
        weights = {
            unmet: _NEEDLESSLY_IN_ORDER if is_in_order or self.hopes.get(unmet) else 1
            for unmet in (formula.negation(each) for each in self.guards if each not in self.relied_on)
        }
        misfit = formula.total(unmet * weight for unmet, weight in weights.items()) + least_misfit
        return BuiltIn(relied_on(self), misfit, is_light, variant)
