"""Which loops may run in parallel, why the others may not, and what to tell the user about it.

`judge` takes a loop's hazards from `query`, and weighs them against the launch and the user's claim:

    a[i] = b[i]          parallel     there is no hazard
    a[i] = a[i + k]      guarded      there is one for some `k`, but not in this launch
    a[at[i]] = b[i]      claimed      one cannot be ruled out, but the loop is marked `independent`
    a[i] = a[i - 1]      sequential   there is one with a witness, which no claim overrides

A loop that may stop early is sequential too. At a launch, the oracle answers for that launch and guards the
variant. At build time there is no launch: sizes are taken to be typical, and the verdicts only give
diagnostics.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from nomp.grammar.diagnostics import Diagnostic, Note
from nomp.kernels import ir, typical
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.atoms import Atom, Poly
from nomp.kernels.analysis.dependence.advice import Cause, advise, classify
from nomp.kernels.analysis.dependence.query import Hazard, Memory, first_live, hazards
from nomp.kernels.analysis.trace import Access, Trace
from nomp.kernels.ir import walk
from nomp.kernels.ir.build import Names
from nomp.kernels.ir.formula import Formula
from nomp.kernels.passes.canonical import canonical
from nomp.kernels.passes.carrying import carrying
from nomp.kernels.passes.normalise import normalise

_LONG = 1000
_LASTING = ("recurrence", "overwrite", "running")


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
    cause: Cause | None = None


def judge(trace: Trace, loop: ir.Loop, memory: Memory, oracle: Callable[[Formula], bool]) -> Verdict:
    title = f"loop `{loop.name}` cannot run in parallel"
    if loop.claim == "sequential":
        return Verdict(
            loop, "sequential", Diagnostic("sequential-loop", f"{title}: it is marked so", loop.span)
        )
    if exits := walk.escapes(loop.body):
        notes = (Note("an iteration that leaves here cancels all later ones", exits[0].span),)
        cause = Cause("early-exit", loop.name)
        reason = Diagnostic(
            "early-exit", f"{title}: it may stop early", loop.span, advise(cause, "nomp"), notes
        )
        return Verdict(loop, "sequential", reason, proved=True, cause=cause)
    found = list(hazards(trace, [loop], memory))
    # A claim covers what cannot be analysed. A scalar is never that: its iterations plainly share it.
    binding = [
        hazard
        for hazard in found
        if loop.claim not in ("independent", "trusted") or hazard.witness or not hazard.first.ref.indices
    ]
    if hazard := first_live(binding, oracle):
        proved = hazard.witness is not None and hazard.when == 1
        hazard, cause = _deepest(hazard, binding, loop, trace, memory)
        only_writes = (
            hazard.first.writes and hazard.second.writes and hazard.first.var not in walk.read(loop.body)
        )
        reason = replace(describe(hazard, [loop], title), help=advise(cause, "nomp"))
        return Verdict(loop, "sequential", reason, proved, only_writes, cause)
    if not found:
        return Verdict(loop, "parallel")
    return Verdict(loop, "guarded" if binding == found else "claimed", describe(found[0], [loop], title))


def _deepest(
    hazard: Hazard, found: list[Hazard], loop: ir.Loop, trace: Trace, memory: Memory
) -> tuple[Hazard, Cause]:
    """The hazard to explain. Private scratch space, or a copy, is no fix where a recurrence would remain."""
    accesses = trace.inside(loop)
    cause = classify(hazard, loop, accesses)
    if cause.kind == "old-values":
        sides = (lambda each: each.writes and each.var == hazard.first.var), (lambda each: not each.writes)
        for flow in hazards(trace, [loop], memory, "a0 < b0", sides):
            if flow.when == 1:
                return flow if flow.witness else hazard, replace(cause, kind="recurrence")
    if cause.kind in ("scratch", "old-values"):
        for other in found:
            if other.when == 1 and (other.witness or not hazard.witness):
                deeper = classify(other, loop, accesses)
                if deeper.kind in ("recurrence", "running", "carried"):
                    return other, deeper
    return hazard, cause


def most_promising(found: Sequence[Verdict]) -> Verdict:
    """The first of these sequential loops, unless it is a time loop and a long one inside can be freed."""
    first, *others = found
    if not first.cause or first.cause.kind not in _LASTING:
        return first
    for each in others:
        is_long = isinstance(each.loop, ir.Loop) and (linear.extent(each.loop).constant or _LONG) >= _LONG
        if is_long and each.cause and each.cause.kind not in (*_LASTING, "early-exit"):
            return each
    return first


def reason_for(verdict: Verdict, kernel: ir.Kernel) -> Diagnostic:
    """Why the loop is in order, with advice in the kernel's dialect."""
    assert verdict.reason
    return (
        replace(verdict.reason, help=advise(verdict.cause, kernel.dialect))
        if verdict.cause
        else verdict.reason
    )


def describe(hazard: Hazard, band: Sequence[ir.Loop], title: str) -> Diagnostic:
    """With the advice for a change of order, which `judge` replaces."""
    advice = "leave these loops in their order"
    first, second, witness = hazard.first, hazard.second, hazard.witness
    name, span = first.var, band[0].span
    notes: tuple[Note, ...]
    if first.var != second.var:
        message = f"{title}: `{name}` and `{second.var}` overlap in memory"
        return Diagnostic("overlapping-arguments", message, span, advice)
    if witness is None and not first.ref.indices:
        notes = (Note(f"`{name}` is assigned here", (first if first.writes else second).stmt.span),)
        message = f"{title}: `{name}` may carry a value from one iteration to the next"
        return Diagnostic("loop-carried-dependence", message, span, advice, notes)
    if witness is None:
        notes = tuple(
            Note(f"one iteration {_verb(access)} `{name}` here", access.ref.span)
            for access in ([first] if first is second else [first, second])
        )
        message = f"{title}: two iterations may touch the same element of `{name}`"
        return Diagnostic("possible-dependence", message, span, advice, notes)
    events = sorted([(witness.first, first), (witness.second, second)], key=lambda event: event[0])
    (early, source), (late, sink) = events
    element = _element(sink, band, late)
    story = f"iteration {_iteration(band, late)} {_verb(sink)} {element}"
    story += f", which iteration {_iteration(band, early)} {_verb(source)}"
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
    at: dict[Atom, Poly] = {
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


def uncounted(loop: ir.While) -> Verdict:
    subject = f"loop `{loop.name}`" if loop.name else "this loop"
    message = f"{subject} cannot run in parallel: its number of iterations is not known when it starts"
    cause = Cause("uncounted", loop.name)
    reason = Diagnostic("uncounted-loop", message, loop.span, advise(cause, "nomp"))
    return Verdict(loop, "sequential", reason, cause=cause)


def analyse(kernel: ir.Kernel, *, long_loops: bool = False) -> list[Verdict]:
    """Of every loop, for arguments that do not overlap. `long_loops` may run in chunks unasked."""
    return _verdicts(normalise(kernel), every_loop=True, long_loops=long_loops)


def outer_verdicts(kernel: ir.Kernel) -> tuple[ir.Block, list[Verdict]]:
    """The normalised body and its verdicts. Inside a parallel loop of open length, only claims get one."""
    kernel = normalise(kernel)
    return kernel.body, _verdicts(kernel, every_loop=False)


def _typically(condition: Formula) -> bool:
    return bool(typical.value(condition))


def _verdicts(kernel: ir.Kernel, *, every_loop: bool, long_loops: bool = False) -> list[Verdict]:
    def judging(body: ir.Block) -> Callable[[ir.Loop], Verdict]:
        trace = Trace(kernel.params, body, _typically)
        memory = Memory(summable(kernel.params, body), peek=typical.value)
        return lambda loop: judge(trace, loop, memory, lambda condition: False)

    def in_chunks(loop: ir.Loop) -> Verdict | None:
        """The scheduler frees the loop if that is asked for, at any size."""
        names = Names(kernel.params, kernel.body)
        body = scheduled if long_loops else kernel.body
        same = next((each for each in walk.loops(body) if each.counter == loop.counter), None)
        found = carrying(kernel, same, names, set()) if same else None
        if not found or not (found.is_asked_for or long_loops):
            return None
        stand_in, body = found.stand_in(body, names)
        verdict = replace(judging(body)(stand_in), loop=loop)
        is_sure = found.is_asked_for or verdict.status == "sequential"
        return verdict if is_sure else replace(verdict, status="guarded")

    # The scheduler sees `a[i - 1]` as the element before only once subscripts are canonical.
    scheduled = canonical(kernel.params, kernel.body, _typically) if long_loops else ()
    as_written = judging(kernel.body)
    verdicts: list[Verdict] = []
    covered: set[ir.Var] = set()
    for stmt in walk.statements(kernel.body):
        if isinstance(stmt, ir.While):
            verdicts.append(uncounted(stmt))
        elif isinstance(stmt, ir.Loop) and (every_loop or stmt.claim or stmt.counter not in covered):
            verdict = as_written(stmt)
            chunked = in_chunks(stmt) if verdict.status == "sequential" else None
            verdicts.append(chunked if chunked and chunked.status != "sequential" else verdict)
            if verdicts[-1].status != "sequential" and linear.extent(stmt).constant is None:
                covered |= {loop.counter for loop in walk.loops(stmt.body)}
    return verdicts


def broken_claim(verdict: Verdict, kernel: ir.Kernel) -> Diagnostic | None:
    loop, reason = verdict.loop, verdict.reason
    if verdict.status != "sequential" or not isinstance(loop, ir.Loop) or reason is None:
        return None
    if loop.claim == "parallel" or (loop.claim == "independent" and verdict.proved):
        rule = "false-independent" if loop.claim == "independent" else "not-parallel"
        message = f'`{loop.claim}("{loop.name}")` does not hold: {reason.message}'
        advice = reason_for(verdict, kernel).help or f"remove the `{loop.claim}` clause"
        return Diagnostic(rule, message, kernel.span, advice, reason.notes)
    return None


def check(kernel: ir.Kernel, verdicts: list[Verdict]) -> list[Diagnostic]:
    """False claims, and a warning for a kernel with no parallel loop."""
    if errors := [error for verdict in verdicts if (error := broken_claim(verdict, kernel))]:
        return list(dict.fromkeys(errors))
    scripted = any(annotation.name == "transform" for annotation in kernel.annotations)
    if scripted or not verdicts or any(verdict.status != "sequential" for verdict in verdicts):
        return []
    reason = most_promising(verdicts).reason
    if reason is None or reason.rule == "sequential-loop":
        return []
    message = f"kernel `{kernel.name}` runs on one thread: {reason.message}"
    return [Diagnostic("sequential-kernel", message, reason.span, reason.help, reason.notes, "warning")]
