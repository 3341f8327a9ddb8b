"""From a kernel and a launch to a variant. Every command and executor compiles through `compile_variant`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from nomp.annotations.defaults import cost
from nomp.annotations.defaults.venue import is_faster_on_host
from nomp.annotations.finishing.banks import pad_scripted_copies
from nomp.annotations.finishing.blending import blend_branches
from nomp.annotations.finishing.edges import peel_edges
from nomp.annotations.finishing.idle_guards import remove_idle_guards
from nomp.annotations.finishing.interior import version_interior_tiles
from nomp.annotations.finishing.local_arrays import size_local_arrays
from nomp.annotations.finishing.pipelines import pipeline_caches
from nomp.annotations.finishing.registers import promote_register_tiles
from nomp.annotations.finishing.unrolling import unroll_marked_loops
from nomp.annotations.nest import Nest
from nomp.annotations.schedule import schedule
from nomp.annotations.sweep_kinds import sweep_kinds
from nomp.codegen import plan
from nomp.codegen.lower import passes
from nomp.codegen.lower.bounds import given_bytes
from nomp.codegen.lower.output import journal_plan
from nomp.codegen.lower.passes import Lowering
from nomp.codegen.targets.base import Target
from nomp.codegen.targets.emit import emit
from nomp.codegen.targets.handwritten import handwritten_variant
from nomp.codegen.targets.registry import target_for
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.ir import combining, formula, walk
from nomp.kernels.ir.formula import Formula
from nomp.kernels.launch import HOST, Launch

# The passes, in order. Making a `Nest` normalises the kernel and proves its loops, `schedule` applies its
# annotations or the default, and `emit` prints the result. Only those before `LOWERING` reshape the nest.
FINISHING: tuple[Callable[[Nest], None], ...] = (
    size_local_arrays,
    pad_scripted_copies,
    remove_idle_guards,
    promote_register_tiles,
    version_interior_tiles,
    pipeline_caches,
    unroll_marked_loops,
    peel_edges,
    blend_branches,
)
LOWERING: tuple[Callable[[Lowering], None], ...] = (
    passes.keep_stores_in_order,
    passes.wrap_unaligned_views,
    passes.address_rows,
    passes.test_subscripts,
    passes.open_journal,
    passes.cut_into_launches,
    passes.lay_out_threads,
    passes.follow_pointers,
    passes.record_output,
    passes.report_faults,
    passes.simplify_work_items,
    passes.use_tensor_cores,
    passes.narrow_indices,
)

# Operations that one thread does in about a millisecond.
_SHORT_REGION = 1 << 21


@dataclass(frozen=True, slots=True)
class Compilation:
    nest: Nest
    variant: plan.Variant


def compile_variant(kernel: ir.Kernel, launch: Launch) -> Compilation:
    try:
        compiled = _for_device(kernel, launch)
    except NompError as error:
        if error.diagnostic.rule != "unsupported-type" or not (hosted := _with_hosts_types(kernel, launch)):
            raise
        return hosted
    variant = replace(compiled.variant, sweep_kinds=sweep_kinds(compiled.nest))
    return _for_host(kernel, compiled) or replace(compiled, variant=variant)


def compile_in_order(kernel: ir.Kernel, launch: Launch) -> Compilation:
    """The loops as they are written, on one thread. That needs no proof, so no clause can be refused."""

    def unclaimed(stmt: ir.Stmt) -> list[ir.Stmt]:
        return [replace(stmt, claim="sequential") if isinstance(stmt, ir.Loop) else stmt]

    plain = replace(kernel, annotations=(), body=walk.transform(kernel.body, unclaimed))
    target = target_for(launch.device)
    return run_passes(Nest(plain, launch, target), target, placing=lambda nest: None)


def _for_device(kernel: ir.Kernel, launch: Launch) -> Compilation:
    """Whether a work group can hold a schedule shows only once it is laid out. If not, try a frugal one."""
    target = target_for(launch.device)
    try:
        return run_passes(Nest(kernel, launch, target), target)
    except NompError as error:
        curable = ("local-memory",) if kernel.annotations else ("local-memory", "divergent-barrier")
        if error.diagnostic.rule not in curable:
            raise
    return run_passes(Nest(kernel, launch, target, is_frugal=True), target)


def _for_host(kernel: ir.Kernel, on_device: Compilation) -> Compilation | None:
    """The loops as they are written, for one of the host's threads, if a GPU would be slower than that."""
    nest, launch = on_device.nest, on_device.nest.launch
    if launch.device.type == "cpu" or kernel.annotations or nest.aliases.clashes or nest.checked:
        return None
    visits = () if kernel.has_rows else _visits(nest)
    copied = formula.total(formula.maximum(each.end - each.start, 0) * (1 + each.written) for each in visits)
    if not (visits and is_faster_on_host(nest, copied) and launch.may_visit_host()):
        return None
    if not launch.branch_on(formula.every(each.derived for each in nest.footprints.values())):
        return None
    target = target_for(HOST)
    hosted = run_passes(Nest(kernel, replace(launch, device=HOST), target), target, placing=lambda nest: None)
    if hosted.variant.scratch or hosted.nest.checked:
        return None
    nest.decisions.append("the kernel has too little parallel work for a GPU, so it runs on the host")
    variant = replace(
        hosted.variant,
        parallel=on_device.variant.parallel,
        advice=on_device.variant.advice,
        slowdowns=on_device.variant.slowdowns,
        visits=visits,
    )
    return Compilation(nest, variant)


def _with_hosts_types(kernel: ir.Kernel, launch: Launch) -> Compilation | None:
    """For a short OpenACC region. With a long one, the whole program is better off on the CPU."""
    if kernel.dialect != "openacc" or kernel.annotations or kernel.has_rows or not launch.may_visit_host():
        return None
    target = target_for(HOST)
    hosted = run_passes(Nest(kernel, replace(launch, device=HOST), target), target, placing=_sum_in_place)
    nest = hosted.nest
    if hosted.variant.scratch or nest.checked or nest.aliases.clashes or not (visits := _visits(nest)):
        return None
    is_short = formula.at_most(cost.work(nest.as_proved[1], {}), _SHORT_REGION)
    if not launch.branch_on(formula.every([is_short, *(each.derived for each in nest.footprints.values())])):
        return None
    nest.decisions.append("the kernel needs a type that the device lacks, so it runs on the host")
    return Compilation(nest, replace(hosted.variant, visits=visits))


def _sum_in_place(nest: Nest) -> None:
    """A visit to the host has no memory for partial sums."""

    def plain(stmt: ir.Stmt) -> list[ir.Stmt]:
        if isinstance(stmt, ir.Update):
            return [ir.Assign(stmt.target, combining.combined(stmt.op, stmt.target, stmt.value), stmt.span)]
        return [replace(stmt, parallel=False) if isinstance(stmt, ir.Loop) else stmt]

    nest.body = walk.transform(nest.body, plain)


def _visits(nest: Nest) -> tuple[plan.Visit, ...]:
    used, written = walk.mentioned(nest.kernel.body), walk.written(nest.kernel.body)
    return tuple(
        plan.Visit(param.var.name, *_touched(nest, param), param.var in written)
        for param in nest.kernel.params
        if param.var in used and param.residence not in ("value", "field")
    )


def _touched(nest: Nest, param: ir.Param) -> tuple[Formula, Formula]:
    """Within what the launch gives it. That covers every access, since no subscript is being tested."""
    start, end = given_bytes(nest, param)
    if (footprint := nest.footprints.get(param.var.name)) is None:
        return start, end
    return formula.maximum(start, footprint.possible[0]), formula.minimum(end, footprint.possible[1])


def lowered(nest: Nest, last: Callable[[Lowering], None] = LOWERING[-1]) -> Lowering:
    """Run the passes that follow the schedule, up to the `last`."""
    for finish in FINISHING:
        finish(nest)
    lowering = Lowering(nest, [nest.body])
    for lower in LOWERING[: LOWERING.index(last) + 1]:
        lower(lowering)
    return lowering


def run_passes(nest: Nest, target: Target, placing: Callable[[Nest], None] = schedule) -> Compilation:
    placing(nest)
    if nest.handwritten:
        return Compilation(nest, handwritten_variant(nest, target, nest.handwritten))
    with nest.blaming_recipes():
        lowering = lowered(nest)
        journal = journal_plan(nest.kernel, lowering.scratch) if nest.kernel.messages else None
        return Compilation(nest, replace(emit(lowering, target), journal=journal))
