"""From a kernel and a launch to a variant. Every command and executor compiles through `compile_variant`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from nomp.annotations.finishing.idle_guards import remove_idle_guards
from nomp.annotations.finishing.interior import version_interior_tiles
from nomp.annotations.finishing.local_arrays import size_local_arrays
from nomp.annotations.finishing.registers import promote_register_tiles
from nomp.annotations.finishing.unrolling import unroll_marked_loops
from nomp.annotations.nest import Nest
from nomp.annotations.schedule import schedule
from nomp.codegen import plan
from nomp.codegen.lower import passes
from nomp.codegen.lower.passes import Lowering
from nomp.codegen.targets.base import Target
from nomp.codegen.targets.emit import emit
from nomp.codegen.targets.handwritten import handwritten_variant
from nomp.codegen.targets.registry import target_for
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.launch import Launch

# The passes, in order. Making a `Nest` normalises the kernel and proves its loops, `schedule` applies its
# annotations or the default, and `emit` prints the result. Only those before `LOWERING` reshape the nest.
FINISHING: tuple[Callable[[Nest], None], ...] = (
    size_local_arrays,
    remove_idle_guards,
    promote_register_tiles,
    version_interior_tiles,
    unroll_marked_loops,
)
LOWERING: tuple[Callable[[Lowering], None], ...] = (
    passes.keep_stores_in_order,
    passes.wrap_unaligned_views,
    passes.test_subscripts,
    passes.cut_into_launches,
    passes.lay_out_threads,
    passes.report_faults,
    passes.simplify_work_items,
    passes.narrow_indices,
)


@dataclass(frozen=True, slots=True)
class Compilation:
    nest: Nest
    variant: plan.Variant


def compile_variant(kernel: ir.Kernel, launch: Launch) -> Compilation:
    """Whether a work group can hold a schedule shows only once it is laid out. If not, try a frugal one."""
    target = target_for(launch.device)
    try:
        return _run_passes(Nest(kernel, launch, target), target)
    except NompError as error:
        curable = ("local-memory",) if kernel.annotations else ("local-memory", "divergent-barrier")
        if error.diagnostic.rule not in curable:
            raise
    return _run_passes(Nest(kernel, launch, target, is_frugal=True), target)


def _run_passes(nest: Nest, target: Target) -> Compilation:
    schedule(nest)
    if nest.handwritten:
        return Compilation(nest, handwritten_variant(nest, target, nest.handwritten))
    with nest.blaming_recipes():
        for finish in FINISHING:
            finish(nest)
        lowering = Lowering(nest, [nest.body])
        for lower in LOWERING:
            lower(lowering)
        return Compilation(nest, emit(lowering, target))
