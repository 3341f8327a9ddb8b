"""Schedule a nest with Python scripts: lower it to loopy, run them, lift the result and check it."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import loopy as lp

from nomp.annotations.interpreter import noted
from nomp.annotations.nest import Nest, refusal
from nomp.annotations.script_loading import ScriptCall, call_script, script_environment
from nomp.grammar.diagnostics import NompError, Span
from nomp.kernels import formula, ir, walk
from nomp.kernels.dependence import Memory, Selector, first_live, hazards
from nomp.kernels.formula import Formula
from nomp.kernels.launch import Device, Launch
from nomp.kernels.scripting.lifting import Lifting
from nomp.kernels.scripting.linearising import instructions
from nomp.kernels.scripting.lowering import Lowering
from nomp.kernels.scripting.order import reorderings
from nomp.kernels.scripting.statements import Rejected
from nomp.kernels.trace import Trace
from nomp.kernels.verdicts import describe, summable


def context_of(device: Device) -> dict[str, Any]:
    context = {
        "backend::name": device.backend,
        "device::name": device.name,
        "device::vendor": device.vendor,
        "device::driver": device.driver,
        "device::type": device.type,
        "device::max_threads_per_block": device.max_threads_per_block,
    }
    return context | ({"device::arch": device.arch} if device.backend == "cuda" else {})


def run_scripts(nest: Nest, calls: Sequence[ScriptCall]) -> None:
    last = calls[-1]
    # Earlier steps may have compiled sizes into the shapes of the parameters.
    symbolic = {now.var: first.var for now, first in zip(nest.params, nest.kernel.params, strict=True)}
    kernel = replace(nest.kernel, body=walk.rename(nest.symbolic_body, symbolic))
    with _quietly():
        lowering = Lowering(kernel, nest.launch.device.backend)
    unit = _transformed(nest.kernel, nest.launch, lowering.unit, calls)
    if nest.aliases.overlapping:
        return  # no script vouches for arguments that partly overlap, so the loops run in order
    sizes = _Sizes(nest)
    try:
        with _quietly():
            lifting = Lifting(unit, lowering, sizes.fix)
        _check_iterations(lifting, sizes)
    except Exception as error:  # loopy refuses kernels with assertions and KeyErrors too
        is_worded = isinstance(error, Rejected | lp.LoopyError)
        message = f"the kernel from script `{last}` cannot be used: {error if is_worded else repr(error)}"
        raise NompError("script-rejected", message, last.span, "change the script's schedule") from error
    with noted(f"script `{last}` makes this schedule", last.span):
        _check_order(nest, lifting)
        nest.set_symbolic(lifting.body)
        for size in sizes.fixed:
            nest.fix(size)
        nest.verify_mapped(trust_unproved=True)
    nest.record(f"script {last}")


def try_scripts(kernel: ir.Kernel, launch: Launch, calls: Sequence[ScriptCall]) -> None:
    """Raise what the scripts raise, before any launch is known."""
    with _quietly():
        unit = Lowering(kernel, launch.device.backend).unit
    _transformed(kernel, launch, unit, calls)


def _transformed(
    kernel: ir.Kernel, launch: Launch, unit: lp.TranslationUnit, calls: Sequence[ScriptCall]
) -> lp.TranslationUnit:
    homes = [str(Path(call.home).parent) for call in calls if call.home]
    with script_environment([*homes, *launch.settings.script_path, kernel.directory], launch.files):
        for call in calls:
            result = call_script(call, unit, context_of(launch.device), launch.files)
            if not isinstance(result, lp.TranslationUnit):
                message = f"script `{call}` returned {type(result).__name__}, not a loopy TranslationUnit"
                raise NompError("script-result", message, call.span, "return the transformed kernel")
            unit = result
    return unit


@contextmanager
def _quietly() -> Iterator[None]:
    """loopy prints a kernel that fails a check, and keeps a cache of its own in the user's home."""
    uncached = lp.CacheMode(False)  # type: ignore[no-untyped-call]
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"), uncached:
        yield


class _Sizes:
    """Integer expressions over the kernel's parameters, at this launch."""

    def __init__(self, nest: Nest) -> None:
        self.launch = nest.launch
        self.trace = Trace(nest.kernel.params, (), nest.launch.holds)
        self.fixed: list[Formula] = []

    def formula(self, expr: ir.Expr) -> Formula:
        value = self.trace.settle(self.trace.exact(expr), ir.LONG).poly
        if not value.is_known:
            raise Rejected("a size that it depends on is not known at launch")
        return value.formula()

    def fix(self, expr: ir.Expr) -> int:
        self.fixed.append(self.formula(expr))
        return self.launch.peek(self.fixed[-1])


def _check_iterations(lifting: Lifting, sizes: _Sizes) -> None:
    alike = {
        (each.node.within_inames, each.inames): each for each in instructions(*lifting.items) if each.origin
    }
    for instruction in alike.values():
        for slacks in lifting.domains.mismatches(instruction):
            if sizes.launch.holds(formula.every(formula.at_most(0, sizes.formula(each)) for each in slacks)):
                raise Rejected("at this launch its domains hold other iterations than the C loops do")


def _check_order(nest: Nest, lifting: Lifting) -> None:
    """A provable dependence is an error. The rest is taken on the script's word."""
    source = lifting.lowering.kernel
    loops = {loop.counter: loop for loop in walk.loops(source.body)}
    trace = Trace(source.params, source.body, nest.launch.holds)
    memory = Memory(summable(source.params, source.body), peek=nest.launch.peek)
    for change in reorderings(lifting):
        band = [loops[counter] for counter in change.band]
        sides = change.sides and (_among(change.sides[0]), _among(change.sides[1]))
        private = walk.declared(band[0].body)
        found = hazards(trace, band, memory, change.pairs, sides)
        proved = (each for each in found if each.witness and each.first.var not in private)
        if hazard := first_live(proved, nest.launch.holds):
            raise refusal(describe(hazard, band, f"a schedule that {change.action} changes the result"))


def _among(spans: frozenset[Span]) -> Selector:
    return lambda access: access.stmt.span in spans
