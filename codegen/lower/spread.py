"""Whether most of a kernel's work is spread over threads, and the warnings for a launch where it is not.

The loops as written say where the work lies. The lowered functions say which of them kept their threads.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from nomp.annotations.defaults import cost, workload
from nomp.annotations.defaults.bottlenecks import Bottlenecks, plain_bottleneck
from nomp.annotations.defaults.foresight import will_be_freed
from nomp.annotations.defaults.workload import Amount, Part
from nomp.annotations.nest import Nest
from nomp.annotations.steps.hardware import is_local
from nomp.codegen import plan
from nomp.codegen.lower.function import Function
from nomp.codegen.lower.phases import Phase
from nomp.grammar.diagnostics import Diagnostic, Span
from nomp.grammar.render import render
from nomp.kernels import ir
from nomp.kernels.analysis.dependence import verdicts
from nomp.kernels.ir import formula, walk
from nomp.kernels.ir.formula import Formula

# Operations in one start of a loop, beyond which a single work group is too few.
_GROUP_CAPACITY = 4 * cost.GRAIN
# Operations in an iteration that holds a serial loop of open length.
_LONG_ITERATION = 1000
# Operations that keep one thread busy for milliseconds.
_SLOW_ON_CPU = 1 << 23
_SLOW_ON_GPU = 1 << 20


class Spread:
    def __init__(self, nest: Nest, functions: dict[Phase, Function]) -> None:
        self.nest = nest
        self._reach: dict[Span, Literal["device", "group"]] = {}
        self._blame = Bottlenecks(nest.kernel, nest.verdicts)
        self._reach |= {
            loop.span: "device" for loop in walk.loops(nest.as_normalised) if loop.counter in nest.packed
        }
        for phase, function in functions.items():
            self._add(phase, function)

    def _add(self, phase: Phase, function: Function) -> None:
        """Note the loops that this lowered function runs on several threads."""
        if function.groups:
            self._reach |= {loop.span: "device" for loop in walk.loops(phase.body)}
        threaded = [loop for loop in walk.loops(function.body) if loop.style == "threads"]
        if not self.nest.features.has_work_groups:
            self._reach |= {loop.span: "device" for loop in walk.loops(threaded)}
        elif math.prod(function.items) > 1:
            for loop in walk.loops(filter(is_local, walk.loops(phase.body))):
                self._reach.setdefault(loop.span, "group")

    def summary(self) -> tuple[Formula, tuple[plan.Slowdown, ...]]:
        """A variant's `parallel` and `slowdowns`."""
        nest = self.nest
        if nest.is_scripted and "device" in self._reach.values():
            return 1, ()  # a script's loops no longer match the source's
        spread: list[Amount] = []
        losses: dict[Diagnostic | None, list[Amount]] = defaultdict(list)
        parts = workload.parts(nest.usual_path(), self._may_be_spread)
        for part in parts:
            rest = part.work
            for when, is_lasting, warning in self._obstacles(part):
                lost = Amount(formula.select(when, rest.actual, 0), rest.nominal * is_lasting)
                rest = Amount(formula.select(when, 0, rest.actual), rest.nominal - lost.nominal)
                losses[warning] += [lost] if lost.actual != 0 else []
            spread.append(rest)
        losses = {warning: amounts for warning, amounts in losses.items() if amounts}
        lost = workload.total([amount for amounts in losses.values() for amount in amounts])
        parallel = _is_majority(workload.total(spread), lost) if self._reach else 0
        slowdowns = self._slowdowns(parallel, lost, losses)
        if slowdowns and any(part.around for part in parts) and _build_warned(nest.kernel):
            slowdowns = ()
        return parallel, slowdowns

    def _may_be_spread(self, loop: ir.Loop) -> bool:
        """Steps can free a loop that was not parallel as written."""
        return loop.parallel or (bool(self.nest.kernel.annotations) and loop.span in self._reach)

    def _obstacles(self, part: Part) -> Iterator[tuple[Formula, bool, Diagnostic | None]]:
        """When the part is not spread, whether that is so at any size, and the warning. The first counts."""
        if not part.loop:
            yield 1, True, self._blame.serial(part)
            return
        if (starved := part.is_starved()) != 0:
            yield starved, bool(part.is_starved(nominal=True)), self._blame.starved(part)
        reach = {self._reach.get(loop.span) for loop in walk.loops([part.loop])}
        is_chosen = bool(self.nest.kernel.annotations) or self.nest.floating.is_strict
        if "device" in reach:
            if part.each.nominal >= _LONG_ITERATION * part.width.nominal:
                is_long = formula.at_most(_GROUP_CAPACITY, part.each.actual)
                is_lone = formula.every([formula.equal(part.width.actual, 1), is_long])
                yield formula.surely(is_lone), part.width.nominal == 1, self._blame.lone(part)
            return
        if "group" in reach:
            is_large = formula.possibly(formula.at_most(_GROUP_CAPACITY, part.each.actual))
            is_large = 0 if part.each.is_guess and cost.trips(part.loop) is None else is_large
            yield is_large, False, None if is_chosen else self._blame.confined(part, "in a single work group")
        elif part.around and part.is_always_tiny:
            yield 1, True, self._blame.starved(part)
        else:
            is_confined = bool(part.around) and not is_chosen
            yield 1, True, self._blame.confined(part, "on one thread") if is_confined else None

    def _slowdowns(
        self, parallel: Formula, lost: Amount, losses: dict[Diagnostic | None, list[Amount]]
    ) -> tuple[plan.Slowdown, ...]:
        """A launch that is slow gets the warning of its largest loss."""
        enough = _SLOW_ON_CPU if not self.nest.features.has_work_groups else _SLOW_ON_GPU
        is_slow = formula.every([formula.negation(parallel), formula.at_most(enough, lost.actual)])
        if is_slow == 0 or not any(losses):
            return ()
        sizes = {warning: workload.total(amounts).actual for warning, amounts in losses.items()}
        largest = formula.maximum(*sizes.values())
        return tuple(
            plan.Slowdown(
                formula.surely(formula.every([is_slow, formula.at_most(largest, size)])),
                render(warning).rstrip(),
            )
            for warning, size in sizes.items()
            if warning
        )


def _is_majority(spread: Amount, lost: Amount) -> Formula:
    """A launch too small to be slow also passes if the spread loops would far outgrow the others."""
    if lost.actual == 0:
        return 1
    is_more = formula.at_most(lost.actual, spread.actual)
    is_small = formula.less(lost.actual, cost.GRAIN)
    would_be_more = is_small if spread.nominal > 2 * lost.nominal else 0
    return formula.surely(formula.some([is_more, would_be_more]))


def _build_warned(kernel: ir.Kernel) -> bool:
    """Kernels that a program makes from text as it runs are named `<kernel>`, and no build saw them."""
    if kernel.span.file.startswith("<"):
        return False
    body, found = verdicts.outer_verdicts(kernel)
    in_order = [each.loop for each in found if each.status == "sequential"]
    races = any(isinstance(loop, ir.Loop) and loop.claim == "trusted" for loop in in_order)
    looks_slow = len(in_order) == len(found) or bool(plain_bottleneck(kernel, body, found))
    return races or (looks_slow and not will_be_freed(kernel))
