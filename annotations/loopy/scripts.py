"""Schedule a nest with Python scripts: lower it to loopy, run them, lift the result and check it."""

from __future__ import annotations

import io
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import islpy as isl
import loopy as lp
from loopy.symbolic import SubstitutionMapper, flatten, set_to_cond_expr
from pymbolic.mapper.substitutor import make_subst_func
from pytools.graph import CycleError

from nomp.annotations.language.interpreter import noted
from nomp.annotations.loopy.copies import Copies
from nomp.annotations.loopy.lifting import Lifting, lift
from nomp.annotations.loopy.linearising import origin_of
from nomp.annotations.loopy.lowering import Translation
from nomp.annotations.loopy.order import remappings, reorderings
from nomp.annotations.loopy.script_loading import ScriptCall, call_script, carried_scripts, script_environment
from nomp.annotations.loopy.statements import NoCForm
from nomp.annotations.nest import Nest, refusal
from nomp.grammar.diagnostics import NompError, Span
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.dependence.query import Memory, Selector, first_live, hazards
from nomp.kernels.analysis.dependence.verdicts import describe, summable
from nomp.kernels.analysis.trace import Trace
from nomp.kernels.ir import formula, walk
from nomp.kernels.ir.formula import Formula
from nomp.kernels.launch import Device, Launch


def context_of(device: Device) -> dict[str, Any]:
    context = {
        "backend::name": device.backend,
        "device::name": device.name,
        "device::vendor": device.vendor,
        "device::driver": device.driver,
        "device::type": device.type,
        "device::max_threads_per_block": device.max_threads_per_block,
    }
    return context | ({"device::arch": device.arch} if device.arch else {})


def run_scripts(nest: Nest, calls: Sequence[ScriptCall]) -> None:
    last = calls[-1]
    with quietly():
        lowering = Translation(symbolic_kernel(nest, nest.symbolic_body), nest.launch.device.backend)
    unit = _transformed(nest.kernel, nest.launch, lowering.unit, calls)
    if nest.aliases.overlapping:
        return  # no script vouches for arguments that partly overlap, so the loops run in order
    try:
        with noted(f"script `{last}` makes this schedule", last.span):
            adopt(nest, lowering, unit, trusted=True)
    except NoCForm as error:
        message = f"the kernel from script `{last}` cannot be used: {error}"
        raise NompError("script-rejected", message, last.span, "change the script's schedule") from error
    nest.is_rewritten |= not _keeps_statements(lowering, unit)
    nest.record(f"script {last}")


def _keeps_statements(lowering: Translation, unit: lp.TranslationUnit) -> bool:
    """Whether it has just the source's instructions, with new expressions for their counters."""
    before, after = (each.default_entrypoint.id_to_insn for each in (lowering.unit, unit))

    def is_kept(old: Any, new: Any) -> bool:
        origin = origin_of(getattr(old, "expression", None), lowering.unit, lowering)
        if not origin or origin is not origin_of(getattr(new, "expression", None), unit, lowering):
            return False
        counters = zip(
            old.expression.parameters[: len(origin.loops)], new.expression.parameters, strict=False
        )
        renamed = SubstitutionMapper(make_subst_func(dict(counters)))
        olds, news = ((*each.assignees, *each.expression.parameters) for each in (old, new))
        is_same = [flatten(renamed(each)) for each in olds] == list(map(flatten, news))
        return is_same and old.predicates == new.predicates

    return before.keys() == after.keys() and all(is_kept(before[each], after[each]) for each in before)


def symbolic_kernel(nest: Nest, body: ir.Block) -> ir.Kernel:
    """Earlier steps may have compiled sizes into the shapes of the parameters."""
    symbolic = {now.var: first.var for now, first in zip(nest.params, nest.kernel.params, strict=True)}
    return replace(nest.kernel, body=walk.rename(body, symbolic))


def adopt(
    nest: Nest,
    lowering: Translation,
    unit: lp.TranslationUnit,
    *,
    trusted: bool,
    loop_names: Mapping[str, str] | None = None,
) -> None:
    """Lift a transformed kernel, check it, and make it the nest. `loop_names` renames inames.

    If it is `trusted`, as a script's is, a change of order stands unless it provably breaks a dependence.
    """
    sizes = _Sizes(nest)
    try:
        with quietly():
            lifting = lift(unit, lowering, sizes)
        _check_iterations(lifting, sizes)
        if not trusted:
            _check_assumptions(lifting, sizes)
            lifting.check_private_copies()
    except Exception as error:  # loopy refuses kernels with assertions and KeyErrors too
        raise NoCForm(reason(error), getattr(error, "advice", "")) from error
    source = _check_inlined(nest, lifting)
    _check_order(nest, lifting, source, trusted=trusted)
    moves_accesses = _check_copies(nest, lifting) or bool(lifting.inlined())
    made = lifting.new_temporaries()

    def named(stmt: ir.Stmt) -> list[ir.Stmt]:
        if isinstance(stmt, ir.Loop):
            # A buffer stores whole boxes and an inlined value is read later, so the C loops' proofs lapse.
            is_void = moves_accesses and stmt.claim == "trusted"
            # Nor does any claim cover a temporary that the C loops did not have.
            is_void |= bool(made & walk.written(stmt.body) - walk.declared(stmt.body))
            claim = "" if is_void and not trusted else stmt.claim
            name = (loop_names or {}).get(lifting.iname_of.get(stmt.counter, ""), stmt.name)
            return [replace(stmt, name=name, claim=claim)]
        return [stmt]

    nest.set_symbolic(walk.transform(lifting.body, named))
    for size in sizes.fixed:
        nest.fix(size)
    nest.verify_mapped(trust_unproved=trusted)


def reason(error: Exception) -> str:
    if isinstance(error, CycleError | EOFError):
        return "its statements have no valid order, as when a copy would be stale in the loop that it serves"
    is_worded = isinstance(error, NoCForm | RuntimeError | ValueError | isl.Error) and str(error)
    return str(error).strip() if is_worded else f"loopy fails with {error!r}"


def try_scripts(kernel: ir.Kernel, launch: Launch, calls: Sequence[ScriptCall]) -> None:
    """Raise what the scripts raise, before any launch is known."""
    with quietly():
        unit = Translation(kernel, launch.device.backend).unit
    _transformed(kernel, launch, unit, calls)


def _transformed(
    kernel: ir.Kernel, launch: Launch, unit: lp.TranslationUnit, calls: Sequence[ScriptCall]
) -> lp.TranslationUnit:
    homes = [str(Path(call.home).parent) for call in calls if call.home]
    with (
        carried_scripts(kernel.files, launch.files) as carried,
        script_environment([*homes, *launch.settings.script_path, kernel.directory, *carried], launch.files),
    ):
        for call in calls:
            result = call_script(call, unit, context_of(launch.device), launch.files)
            if not isinstance(result, lp.TranslationUnit):
                message = f"script `{call}` returned {type(result).__name__}, not a loopy TranslationUnit"
                raise NompError("script-result", message, call.span, "return the transformed kernel")
            unit = result
    return unit


@contextmanager
def quietly() -> Iterator[None]:
    """loopy prints a kernel that fails a check, keeps a cache of its own in the user's home, and waits for a
    key press when it finds no schedule."""
    uncached = lp.CacheMode(False)  # type: ignore[no-untyped-call]
    stdin, sys.stdin = sys.stdin, io.StringIO()
    try:
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"), uncached:
            yield
    finally:
        sys.stdin = stdin


class _Sizes:
    """Integer expressions over the kernel's parameters, at this launch."""

    def __init__(self, nest: Nest) -> None:
        self.launch = nest.launch
        self.trace = Trace(nest.kernel.params, (), nest.launch.branch_on)
        self.fixed: list[Formula] = []

    def formula(self, expr: ir.Expr) -> Formula:
        value = self.trace.settle(self.trace.exact(expr), ir.LONG).poly
        if not value.is_known:
            raise NoCForm("a size that it depends on is not known at launch")
        return value.formula()

    def branch_on(self, condition: ir.Expr) -> bool:
        try:
            return self.launch.branch_on(self._test(condition))
        except NoCForm:
            return False

    def _test(self, expr: ir.Expr) -> Formula:
        if isinstance(expr, ir.Binary) and expr.op in ("&&", "||"):
            parts = map(self._test, (expr.left, expr.right))
            return formula.every(parts) if expr.op == "&&" else formula.some(parts)
        if not isinstance(expr, ir.Binary):
            return self.formula(expr)
        left, right = (linear.computed(self.formula(side)) for side in (expr.left, expr.right))
        return linear.launch_value(replace(expr, left=left, right=right)) or 0

    def fix(self, expr: ir.Expr) -> int:
        self.fixed.append(self.formula(expr))
        return self.launch.peek(self.fixed[-1])


def _check_iterations(lifting: Lifting, sizes: _Sizes) -> None:
    alike = {(each.node.within_inames, each.inames): each for each in lifting.instructions if each.origin}
    for instruction in alike.values():
        for slacks in lifting.domains.mismatches(instruction):
            if sizes.launch.branch_on(
                formula.every(formula.at_most(0, sizes.formula(each)) for each in slacks)
            ):
                raise NoCForm("at this launch its domains hold other iterations than the C loops do")


def _check_assumptions(lifting: Lifting, sizes: _Sizes) -> None:
    assumed = lifting.kernel.assumptions
    if not assumed.is_universe():
        condition = lifting.operands.expr(set_to_cond_expr(assumed.to_set()))
        if not sizes.branch_on(condition):
            raise NoCForm(f"this launch breaks the assumption {assumed}", "test the sizes with `on`")


def _check_inlined(nest: Nest, lifting: Lifting) -> ir.Block:
    """Check what `assignment_to_subst` did, and give the source with the reads that it added."""
    source, inlined = lifting.lowering.kernel, lifting.inlined()
    if not inlined:
        return source.body
    for var in inlined - walk.declared(source.body):
        raise NoCForm(f"`{var}` would no longer be stored, and the program may read it afterwards")
    copies = Copies(source.params, source.body, inlined, nest.launch)
    for var in sorted(inlined, key=str):
        copies.check_inlinable(var)
    return copies.probed_body()


def _check_copies(nest: Nest, lifting: Lifting) -> bool:
    """Check the temporaries that the transforms added. Returns whether any is stored back."""
    made, buffers = lifting.new_temporaries(), lifting.buffers()
    copies = Copies(lifting.lowering.kernel.params, lifting.body, made - buffers.keys(), nest.launch)
    for var in sorted(made, key=str):
        if var in buffers:
            copies.check_buffer(var, buffers[var])
        else:
            copies.check_fresh(var)
    return bool(buffers)


def _check_order(nest: Nest, lifting: Lifting, body: ir.Block, *, trusted: bool) -> None:
    params = lifting.lowering.kernel.params
    loops = {loop.counter: loop for loop in walk.loops(body)}
    trace = Trace(params, body, nest.launch.branch_on)
    memory = Memory(summable(params, body), peek=nest.launch.peek)
    for change in dict.fromkeys((*reorderings(lifting), *(() if trusted else remappings(lifting)))):
        band = [loops[counter] for counter in change.band]
        for leaving in (each for loop in band for each in walk.escapes(loop.body)):
            problem = f"the schedule {change.action}, though line {leaving.span.line} may end it early"
            raise NoCForm(problem, "leave that loop whole and in order")
        sides = change.sides and (_among(change.sides[0]), _among(change.sides[1]))
        private = walk.declared(band[0].body)
        is_vouched = trusted or (band[0].parallel and body is lifting.lowering.kernel.body)
        found = hazards(trace, band, memory, change.pairs, sides)
        binding = (
            each for each in found if (each.witness or not is_vouched) and each.first.var not in private
        )
        if hazard := first_live(binding, nest.launch.branch_on):
            raise refusal(describe(hazard, band, f"a schedule that {change.action} changes the result"))


def _among(spans: frozenset[Span]) -> Selector:
    return lambda access: access.stmt.span in spans
