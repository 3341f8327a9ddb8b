"""Which loops may run in parallel, why the others may not, and what to tell the user about it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from nomp.grammar.diagnostics import Diagnostic, Note
from nomp.kernels import formula, ir, walk
from nomp.kernels.dependence import Hazard, Memory, first_live, hazards
from nomp.kernels.formula import Formula
from nomp.kernels.normalise import normalise
from nomp.kernels.polynomial import Poly
from nomp.kernels.trace import Access, Trace

_TYPICAL_VALUE = 100


@dataclass(frozen=True, slots=True)
class Verdict:
    """`guarded` is parallel for some launches, and `claimed` on the user's word.

    `reason` says what keeps the loop in order, or would. `proved` marks a dependence with a witness that
    no launch escapes.
    """

    loop: ir.Loop | ir.While
    status: Literal["parallel", "guarded", "claimed", "sequential"]
    reason: Diagnostic | None = None
    proved: bool = False
    only_writes: bool = False


def judge(trace: Trace, loop: ir.Loop, memory: Memory, holds: Callable[[Formula], bool]) -> Verdict:
    title = f"loop `{loop.name}` cannot run in parallel"
    if loop.claim == "sequential":
        return Verdict(
            loop, "sequential", Diagnostic("sequential-loop", f"{title}: it is marked so", loop.span)
        )
    if exits := walk.escapes(loop.body):
        notes = (Note("an iteration that leaves here cancels all later ones", exits[0].span),)
        reason = Diagnostic("early-exit", f"{title}: it may stop early", loop.span, notes=notes)
        return Verdict(loop, "sequential", reason, proved=True)
    found = list(hazards(trace, [loop], memory))
    # A claim covers what cannot be analysed. A scalar is never that: its iterations plainly share it.
    binding = [
        hazard
        for hazard in found
        if loop.claim not in ("independent", "trusted") or hazard.witness or not hazard.first.ref.indices
    ]
    if hazard := first_live(binding, holds):
        proved = hazard.witness is not None and hazard.when == 1
        only_writes = (
            hazard.first.writes and hazard.second.writes and hazard.first.var not in walk.read(loop.body)
        )
        return Verdict(loop, "sequential", describe(hazard, [loop], title), proved, only_writes)
    if not found:
        return Verdict(loop, "parallel")
    return Verdict(loop, "guarded" if binding == found else "claimed", describe(found[0], [loop], title))


def describe(hazard: Hazard, band: Sequence[ir.Loop], title: str) -> Diagnostic:
    first, second, witness = hazard.first, hazard.second, hazard.witness
    name, span = first.var, band[0].span
    notes: tuple[Note, ...]
    if first.var != second.var:
        message = f"{title}: `{name}` and `{second.var}` overlap in memory"
        return Diagnostic("overlapping-arguments", message, span, "pass equal or disjoint ranges")
    if witness is None and not first.ref.indices:
        notes = (Note(f"`{name}` is assigned here", (first if first.writes else second).stmt.span),)
        advice = f"declare `{name}` inside the loop, or name it in a `reduce` clause if it accumulates"
        message = f"{title}: `{name}` may carry a value from one iteration to the next"
        return Diagnostic("loop-carried-dependence", message, span, advice, notes)
    if witness is None:
        notes = tuple(
            Note(f"one iteration {_verb(access)} `{name}` here", access.ref.span)
            for access in ([first] if first is second else [first, second])
        )
        advice = f'if no two do, add `independent("{band[0].name}")`; for a sum, use `atomic` or `reduce`'
        message = f"{title}: two iterations may touch the same element of `{name}`"
        return Diagnostic("possible-dependence", message, span, advice, notes)
    events = sorted([(witness.first, first), (witness.second, second)], key=lambda event: event[0])
    (early, source), (late, sink) = events
    element = _element(sink, band, late)
    story = f"iteration {_iteration(band, late)} {_verb(sink)} {element}"
    story += f", which iteration {_iteration(band, early)} {_verb(source)}"
    advice = f"keep `{band[0].name}` sequential, or write to a separate array"
    if not first.ref.indices:
        advice = f"declare `{name}` inside the loop, or name it in a `reduce` clause if it accumulates"
    place = sink.ref.span if sink.ref.span.line else sink.stmt.span
    message = f"{title}: it has a dependence through `{name}`"
    return Diagnostic("loop-carried-dependence", message, span, advice, (Note(story, place),))


def _verb(access: Access) -> str:
    return "writes" if access.writes else "reads"


def _iteration(band: Sequence[ir.Loop], values: tuple[int, ...]) -> str:
    if len(band) == 1:
        return str(values[0])
    return f"({', '.join(f'{loop.name}={value}' for loop, value in zip(band, values, strict=True))})"


def _element(access: Access, band: Sequence[ir.Loop], values: tuple[int, ...]) -> str:
    counters = {loop.counter: value for loop, value in zip(band, values, strict=True)}
    at = {
        frame.counter: Poly.of(counters[frame.loop.counter])
        for frame in access.region.frames
        if isinstance(frame.loop, ir.Loop) and frame.loop.counter in counters
    }
    subscripts = [index.substitute(at).constant for index in access.index]
    if None in subscripts or access.ref.view:
        return f"an element of `{access.var}`"
    return f"`{access.var}{''.join(f'[{subscript}]' for subscript in subscripts)}`"


def summable(params: tuple[ir.Param, ...], body: ir.Block) -> frozenset[ir.Var]:
    """Variables that threads can update together: all but the arrays declared inside a loop."""
    outermost = [stmt.var for stmt in body if isinstance(stmt, ir.Declare)]
    scalars = [var for var in walk.declared(body) if isinstance(var.type, ir.Scalar)]
    return frozenset([*(param.var for param in params), *outermost, *scalars])


def typical_value(value: Formula) -> int:
    """With no launch at hand, take every size to be moderate."""
    return formula.evaluate(value, dict.fromkeys(formula.inputs(value), _TYPICAL_VALUE))


def analyse(kernel: ir.Kernel, *, every_loop: bool = True) -> list[Verdict]:
    """For arguments that do not overlap. Without `every_loop`, only claims follow the first parallel loop."""
    kernel = normalise(kernel)
    trace = Trace(kernel.params, kernel.body, lambda condition: bool(typical_value(condition)))
    memory = Memory(summable(kernel.params, kernel.body), peek=typical_value)
    verdicts: list[Verdict] = []
    for stmt in walk.statements(kernel.body):
        if isinstance(stmt, ir.Loop):
            if every_loop or stmt.claim or all(each.status == "sequential" for each in verdicts):
                verdicts.append(judge(trace, stmt, memory, lambda condition: False))
        elif isinstance(stmt, ir.While):
            subject = f"loop `{stmt.name}`" if stmt.name else "this loop"
            message = (
                f"{subject} cannot run in parallel: its number of iterations is not known when it starts"
            )
            advice = "use a `for` whose body changes neither the counter nor the bound"
            verdicts.append(
                Verdict(stmt, "sequential", Diagnostic("uncounted-loop", message, stmt.span, advice))
            )
    return verdicts


def broken_claim(verdict: Verdict, kernel: ir.Kernel) -> Diagnostic | None:
    loop, reason = verdict.loop, verdict.reason
    if verdict.status != "sequential" or not isinstance(loop, ir.Loop) or reason is None:
        return None
    if loop.claim == "parallel" or (loop.claim == "independent" and verdict.proved):
        rule = "false-independent" if loop.claim == "independent" else "not-parallel"
        message = f'`{loop.claim}("{loop.name}")` does not hold: {reason.message}'
        advice = reason.help or f"remove the `{loop.claim}` clause"
        return Diagnostic(rule, message, kernel.span, advice, reason.notes)
    return None


def check(kernel: ir.Kernel) -> list[Diagnostic]:
    """False claims, and a warning for a kernel with no parallel loop."""
    verdicts = analyse(kernel, every_loop=False)
    if errors := [error for verdict in verdicts if (error := broken_claim(verdict, kernel))]:
        return list(dict.fromkeys(errors))
    scripted = any(annotation.name == "transform" for annotation in kernel.annotations)
    if scripted or not verdicts or any(verdict.status != "sequential" for verdict in verdicts):
        return []
    reason = verdicts[0].reason
    if reason is None or reason.rule == "sequential-loop":
        return []
    message = f"kernel `{kernel.name}` runs on one thread: {reason.message}"
    return [Diagnostic("sequential-kernel", message, reason.span, reason.help, reason.notes, "warning")]
