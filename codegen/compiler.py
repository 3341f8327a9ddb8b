"""From a kernel to its launch plan: the signature once, and a variant for each kind of launch."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from nomp.annotations.interior import with_interiors, without_idle_guards
from nomp.annotations.nest import Nest
from nomp.annotations.registers import with_register_tiles
from nomp.annotations.schedule import schedule
from nomp.annotations.steps.hardware import is_local
from nomp.annotations.steps.vectors import rolled_loops
from nomp.codegen import plan
from nomp.codegen.c_types import is_fixed
from nomp.codegen.emit import Emitter, is_direct
from nomp.codegen.items import as_work_items
from nomp.codegen.narrowing import Narrower
from nomp.codegen.phases import HostLoop, Phase, Phases
from nomp.codegen.stand_in import stand_in_variant
from nomp.codegen.tasks import as_tasks, unrolled
from nomp.grammar.diagnostics import NompError
from nomp.kernels import build, formula, ir, linear, walk
from nomp.kernels.canonical import flattened
from nomp.kernels.footprint import Footprint, copied_range, footprints
from nomp.kernels.formula import Formula, Input
from nomp.kernels.launch import Launch
from nomp.kernels.normalise import normalise, tidy
from nomp.kernels.symbolic import is_integer
from nomp.kernels.trace import Trace


def signature(kernel: ir.Kernel) -> plan.Signature:
    kernel = normalise(kernel)
    touched = footprints(kernel)
    read, written = walk.read(kernel.body), walk.written(kernel.body)
    parameters = []
    for param in kernel.params:
        var = param.var
        footprint = touched.get(var, Footprint())
        if param.residence in ("constant", "result"):
            footprint = Footprint(1, copied_range(param, kernel.params), footprint.certain)
        unsigned = isinstance(var.type, ir.Scalar) and var.type.kind != "signed"
        parameters.append(
            plan.Parameter(
                name=var.name,
                label=str(var),
                line=param.span.line,
                residence=param.residence,
                size=var.element.size,
                integer="" if not is_integer(var.type) else "unsigned" if unsigned else "signed",
                jit=param.jit,
                read=var in read or param.residence != "mapped" or _is_updated(var, kernel.body),
                written=var in written,
                direct=is_direct(param, kernel.body),
                derived=footprint.derived,
                possible=footprint.possible,
                certain=footprint.certain,
            )
        )
    return plan.Signature(kernel.name, tuple(parameters))


def _is_updated(var: ir.Var, body: ir.Block) -> bool:
    return any(
        isinstance(stmt, ir.Update | ir.Exchange) and stmt.target.var == var for stmt in walk.statements(body)
    )


def variant(kernel: ir.Kernel, launch: Launch) -> plan.Variant:
    try:
        return generate(schedule(kernel, launch))
    except NompError as error:
        # Whether work items can share an iteration shows only once their code is laid out.
        if kernel.annotations or error.diagnostic.rule not in ("divergent-barrier", "local-memory"):
            raise
    return generate(schedule(kernel, launch, cooperative=False))


def generate(nest: Nest) -> plan.Variant:
    if nest.stand_in:
        return stand_in_variant(nest, nest.stand_in)
    parallel = any(loop.axis or loop.style in ("vector", "threads") for loop in walk.loops(nest.body))
    _size_local_arrays(nest)
    with nest.blaming_recipes():
        phases = Phases(nest, _polished(nest))
        emitter = Emitter(nest, phases.scratch)
        steps = _Planner(nest, emitter).steps(phases.steps, {})
    source, options = emitter.finish()
    return plan.Variant(
        formula.every(nest.launch.guards), source, steps, parallel, tuple(emitter.scratch.values()), options
    )


def _polished(nest: Nest) -> ir.Block:
    """Take out the tests that most tiles do not need."""
    on_cpu = nest.launch.device.backend == "cpu"

    def is_tile(stmt: ir.Stmt) -> bool:
        if isinstance(stmt, ir.Declare):
            return stmt.var.name in nest.caches or (on_cpu and stmt.var.name in nest.lanes)
        if not isinstance(stmt, ir.Loop) or linear.extent(stmt).constant is None:
            return False
        if on_cpu:
            return any(loop.style or loop.axis for loop in walk.loops([stmt]))
        return is_local(stmt) and all(map(is_local, rolled_loops(stmt.body))) and _repeats(stmt)

    nest.body = without_idle_guards(nest, nest.body)
    if on_cpu:
        nest.body = with_register_tiles(nest, nest.body)
    # PoCL gives wrong results, with several threads, for a kernel with barriers in both arms of a branch.
    is_emulated = nest.launch.device.backend == "opencl" and nest.launch.device.type != "gpu"
    body = nest.body if is_emulated else with_interiors(nest, is_tile)
    if on_cpu:
        body = nest.canonical(unrolled(nest, body))
    return body


def _repeats(loop: ir.Loop) -> bool:
    return any(each.style == "unroll" and linear.extent(each).constant != 1 for each in walk.loops(loop.body))


def _size_local_arrays(nest: Nest) -> None:
    """Only a CPU thread's stack can hold an array whose size is not a constant."""
    outermost = {stmt.var for stmt in nest.body if isinstance(stmt, ir.Declare)}
    on_cpu = nest.launch.device.backend == "cpu"
    while unsized := [
        var
        for var in sorted(walk.declared(nest.body), key=lambda var: var.name)
        if not is_fixed(var) and (not on_cpu or var.name in {each.name for each in outermost})
    ]:
        var = unsized[0]
        first, *rows = _largest_extents(nest, var)
        for row in rows:
            nest.fix(row)
        (var,) = (each for each in walk.declared(nest.body) if each.name == var.name)
        # The first extent is rounded up, so that one variant serves many sizes.
        size = 1 << max(nest.launch.peek(first) - 1, 0).bit_length()
        nest.launch.holds(formula.at_most(first, size))
        shape = tuple(map(build.index, (size, *map(nest.launch.peek, rows))))
        nest.body = walk.rename(nest.body, {var: replace(var, type=ir.Array(var.element, shape))})


def _largest_extents(nest: Nest, var: ir.Var) -> list[Formula]:
    found: list[Formula] = []

    class Finder(Trace):
        def enter(self, stmt: ir.Stmt) -> None:
            if isinstance(stmt, ir.Declare) and stmt.var == var and not found:
                for extent in walk.extents(var):
                    value = self.settle(self.offset(extent), ir.LONG).poly
                    largest = self.region.box.extreme(value, upper=True)
                    if largest is None:
                        message = (
                            f"the size of `{var}` is not known at launch, and this device has no stack for it"
                        )
                        raise NompError(
                            "unsized-array",
                            message,
                            stmt.span,
                            "give it a constant size that is large enough",
                        )
                    found.append(largest.formula())

    Finder(nest.params, nest.body, nest.launch.holds)
    return found


class _Planner:
    def __init__(self, nest: Nest, emitter: Emitter) -> None:
        self.nest = nest
        self.emitter = emitter
        self.count = 0

    def steps(
        self, phases: Iterable[Phase | HostLoop], counters: dict[Input, Formula]
    ) -> tuple[plan.Step, ...]:
        steps: list[plan.Step] = []
        for phase in phases:
            if isinstance(phase, Phase):
                steps += self._launch(phase, counters)
                continue
            bounds = map(Narrower(self.nest.launch, counters).magnitude, (phase.start, phase.stop))
            inside = {**counters, Input("counter", phase.counter): formula.fold("max", bounds)}
            steps.append(plan.Repeat(phase.counter, phase.start, phase.stop, self.steps(phase.body, inside)))
        return tuple(steps)

    def _launch(self, phase: Phase, counters: dict[Input, Formula]) -> tuple[plan.Run, ...]:
        nest = self.nest
        name = f"nomp_{re.sub(r'[^0-9A-Za-z]+', '_', nest.kernel.name)[:40]}_{self.count}"
        self.count += 1
        on_cpu = nest.launch.device.backend == "cpu"
        function = (as_tasks if on_cpu else as_work_items)(nest, phase, name, self.emitter.outside)
        if not on_cpu:
            body = unrolled(nest, function.body, only_single=True)
            body = tidy(
                body, self.emitter.outside | {*function.shared, *(total.own for total in function.totals)}
            )
            function.body = walk.rewrite_block(
                body, lambda expr: flattened(expr) if isinstance(expr, ir.Ref) else expr
            )
            Narrower(nest.launch, counters).apply(function)
        runs = self.emitter.add(function)
        return (
            runs
            if phase.groups or not self._has_groups()
            else tuple(replace(run, auxiliary=True) for run in runs)
        )

    def _has_groups(self) -> bool:
        return any(loop.axis and loop.axis.level == "group" for loop in walk.loops(self.nest.body))
