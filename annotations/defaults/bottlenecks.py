"""Name the loop that keeps a part of a nest off the threads, and say why. Builds and launches both ask."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from nomp.annotations.defaults import workload
from nomp.annotations.defaults.workload import AnyLoop, Part
from nomp.grammar.diagnostics import Diagnostic, Note
from nomp.kernels import ir
from nomp.kernels.analysis.dependence import verdicts
from nomp.kernels.analysis.dependence.verdicts import Verdict
from nomp.kernels.ir import build, walk

RULE = "mostly-sequential"
# How many times the rest of the work the serial loops must hold for a build to be sure.
_PLAIN_MAJORITY = 8
_LEAST_PLAIN_WORK = 1000
_WIDEST_SCRATCH = 256


class Bottlenecks:
    """Each warning is None where the user asked for the order."""

    def __init__(self, kernel: ir.Kernel, found: Sequence[Verdict]) -> None:
        self.kernel = kernel
        self._verdicts = {each.loop.counter.name: each for each in found if isinstance(each.loop, ir.Loop)}

    def is_parallel(self, loop: ir.Loop) -> bool:
        verdict = self._verdicts.get(loop.counter.name)
        return verdict is not None and verdict.status != "sequential"

    def needs_only_private_arrays(self, loop: AnyLoop) -> bool:
        cause = self._verdict(loop).cause
        return cause is not None and cause.kind == "scratch"

    def fills_small_scratch(self, part: Part) -> bool:
        """Whether a loop around the part is in order only for scratch space, which keeps the part short."""
        causes = (self._verdict(loop).cause for loop in part.around)
        names = {cause.variable for cause in causes if cause and cause.kind == "scratch"}
        used = [var for var in walk.mentioned(part.loop.body) if str(var) in names] if part.loop else []
        lengths = [math.prod(build.constant(each) or math.inf for each in walk.extents(var)) for var in used]
        return bool(names) and min([*lengths, part.width.nominal]) <= _WIDEST_SCRATCH

    def lone(self, part: Part) -> Diagnostic | None:
        """For a parallel loop that has one iteration, with all the work in the serial loops inside it."""
        assert part.loop
        inner = [each for each in walk.loops(part.loop.body) if not self.is_parallel(each)]
        effect = f"runs on one thread, as loop `{part.loop.name}` has one iteration"
        return self._blame(verdicts.most_promising([*map(self._verdict, inner)]), effect) if inner else None

    def serial(self, part: Part) -> Diagnostic | None:
        """Blames a loop that has no parallel one inside it, or that is easy to free."""
        loops = [
            loop
            for loop in part.around
            if self.needs_only_private_arrays(loop) or not any(map(self.is_parallel, walk.loops(loop.body)))
        ]
        found = [self._verdict(loop) for loop in loops or part.around[-1:]]
        return self._blame(verdicts.most_promising(found), "does most of its work on one thread")

    def starved(self, part: Part) -> Diagnostic | None:
        assert part.loop
        longest = max(part.around, key=lambda loop: workload.trips(loop, {}).nominal)
        longest = next(filter(self.needs_only_private_arrays, part.around), longest)
        note = Note(f"loop `{part.loop.name}` is parallel, but too short to share out", part.loop.span)
        return self._blame(
            self._verdict(longest), f"runs in order around the tiny parallel loop `{part.loop.name}`", note
        )

    def confined(self, part: Part, where: str) -> Diagnostic | None:
        """For a parallel loop that cannot be a launch of its own."""
        assert part.loop
        uncounted = (loop for loop in part.around if isinstance(loop, ir.While) or walk.escapes(loop.body))
        steering = next(uncounted, part.around[0] if part.around else None)
        name = part.loop.name
        cause = (
            f"only the device can tell how often {_subject(steering) if steering else 'the kernel'} starts it"
        )
        message = f"{self._subject()} runs loop `{name}` {where}: {cause}"
        advice = f"make loop `{name}` a kernel of its own, and leave the loops around it to the host"
        notes = (Note("this loop's trips depend on values on the device", steering.span),) if steering else ()
        return Diagnostic(RULE, message, part.loop.span, advice, notes, "warning")

    def _subject(self) -> str:
        return f"kernel `{self.kernel.name}`"

    def _verdict(self, loop: AnyLoop) -> Verdict:
        if isinstance(loop, ir.While):
            return verdicts.uncounted(loop)
        return self._verdicts.get(loop.counter.name, Verdict(loop, "sequential"))

    def _blame(self, verdict: Verdict, effect: str, *notes: Note) -> Diagnostic | None:
        if verdict.reason is None or verdict.reason.rule == "sequential-loop":
            return None
        reason = verdicts.reason_for(verdict, self.kernel)
        message = f"{self._subject()} {effect}: {reason.message}"
        return replace(reason, rule=RULE, message=message, notes=(*reason.notes, *notes), severity="warning")


def _subject(loop: AnyLoop) -> str:
    return f"loop `{loop.name}`" if loop.name else "the `while` loop"


def plain_bottleneck(kernel: ir.Kernel, body: ir.Block, found: Sequence[Verdict]) -> Diagnostic | None:
    """The warning for a kernel whose parallel loops get little of its work, whatever its arguments are."""
    if kernel.annotations:
        return None
    blame = Bottlenecks(kernel, found)
    shared_out, held_back = 0, list[Part]()
    for part in workload.parts(body, blame.is_parallel):
        is_tiny = part.is_starved(nominal=True) or blame.fills_small_scratch(part)
        if part.loop and not is_tiny:
            shared_out += part.work.nominal
        else:
            held_back.append(part)
    if sum(part.work.nominal for part in held_back) < max(_PLAIN_MAJORITY * shared_out, _LEAST_PLAIN_WORK):
        return None
    worst = max(held_back, key=lambda part: part.work.nominal)
    worst = next((part for part in held_back if part.loop and part.around == worst.around), worst)
    return blame.starved(worst) if worst.loop else blame.serial(worst)
