"""The passes from a scheduled nest to device functions, and the state that they hand on."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from nomp.annotations.defaults.cost import work
from nomp.annotations.finishing.unrolling import unrolled
from nomp.annotations.nest import Nest
from nomp.codegen.lower.alignment import with_unaligned_views
from nomp.codegen.lower.bounds import FAULT, with_checked_subscripts, with_fault_report
from nomp.codegen.lower.divisors import with_checked_divisors
from nomp.codegen.lower.function import Function
from nomp.codegen.lower.items import as_work_items
from nomp.codegen.lower.mma import with_tensor_cores
from nomp.codegen.lower.narrowing import Narrower
from nomp.codegen.lower.output import journal_memory, with_journal, with_records
from nomp.codegen.lower.phases import HostLoop, Phase, Phases
from nomp.codegen.lower.rows import Follower, with_rows_in_bytes
from nomp.codegen.lower.steering import steering
from nomp.codegen.lower.store_order import with_stores_in_order
from nomp.codegen.lower.tasks import as_tasks
from nomp.kernels import ir
from nomp.kernels.ir import formula, walk
from nomp.kernels.ir.formula import Formula, Input
from nomp.kernels.passes.canonical import flattened
from nomp.kernels.passes.dead_code import eliminate_dead_code

_WORK_WORTH_A_COPY = 1 << 18
Steps = tuple[Phase | HostLoop, ...]


@dataclass(slots=True)
class Lowering:
    """`bodies` has the nest's code, and then its `steps`. If some arrays' contents are `steering` the tested
    subscripts, there is a second of each, without the tests. `scratch` lasts from one phase to the next."""

    nest: Nest
    bodies: list[ir.Block]
    steering: tuple[str, ...] | None = None
    steps: list[Steps] = field(default_factory=list)
    scratch: list[ir.Var] = field(default_factory=list)
    functions: dict[Phase, Function] = field(default_factory=dict)

    @property
    def outside(self) -> set[ir.Var]:
        """The memory that outlives a function."""
        in_memory = (param.var for param in self.nest.params if param.residence not in ("value", "field"))
        return {*in_memory, *self.scratch, FAULT}

    def phases(self) -> Iterator[tuple[Phase, tuple[HostLoop, ...]]]:
        """Each phase, with the host loops around it."""

        def visit(
            steps: Iterable[Phase | HostLoop], around: tuple[HostLoop, ...]
        ) -> Iterator[tuple[Phase, tuple[HostLoop, ...]]]:
            for step in steps:
                yield from [(step, around)] if isinstance(step, Phase) else visit(step.body, (*around, step))

        return visit((step for each in self.steps for step in each), ())


def keep_stores_in_order(lowering: Lowering) -> None:
    if lowering.nest.features.vectorises_stores:
        lowering.bodies = list(map(with_stores_in_order, lowering.bodies))


def wrap_unaligned_views(lowering: Lowering) -> None:
    lowering.bodies = [with_unaligned_views(lowering.nest, body) for body in lowering.bodies]


def address_rows(lowering: Lowering) -> None:
    lowering.bodies = [with_rows_in_bytes(lowering.nest, body) for body in lowering.bodies]


def test_subscripts(lowering: Lowering) -> None:
    """A second copy of the code, without its tests, takes time to compile, so only large launches get one."""
    nest, (untested,) = lowering.nest, lowering.bodies
    tested, lowering.scratch = with_checked_subscripts(nest, untested)
    lowering.bodies = [tested]
    deciding = steering(nest) if nest.checked and nest.launch.sees_versions else None
    is_large = formula.at_most(_WORK_WORTH_A_COPY, work(nest.as_proved[1], {}))
    if deciding is not None and nest.launch.prefers(is_large):
        lowering.steering, lowering.bodies = deciding, [tested, untested]


def open_journal(lowering: Lowering) -> None:
    if lowering.nest.kernel.messages:
        journal = journal_memory(lowering.nest.kernel)
        lowering.scratch.append(journal)
        lowering.bodies = [with_journal(body, journal) for body in lowering.bodies]


def cut_into_launches(lowering: Lowering) -> None:
    cuts = [Phases(lowering.nest, body) for body in lowering.bodies]
    lowering.steps = [each.steps for each in cuts]
    lowering.scratch[:0] = [var for each in cuts for var in each.scratch]


def lay_out_threads(lowering: Lowering) -> None:
    nest = lowering.nest
    lay_out = as_work_items if nest.features.has_work_groups else as_tasks
    stem = re.sub(r"[^0-9A-Za-z]+", "_", nest.kernel.name)[:40]
    for number, (phase, _) in enumerate(lowering.phases()):
        lowering.functions[phase] = lay_out(nest, phase, f"nomp_{stem}_{number}", lowering.outside)


def follow_pointers(lowering: Lowering) -> None:
    for function in lowering.functions.values() if lowering.nest.kernel.has_rows else ():
        function.body = Follower(lowering.nest).block(function.body)


def record_output(lowering: Lowering) -> None:
    for function in lowering.functions.values() if lowering.nest.kernel.messages else ():
        function.body = with_records(lowering.nest, function.body)


def report_faults(lowering: Lowering) -> None:
    for function in lowering.functions.values():
        function.body = with_fault_report(lowering.nest, with_checked_divisors(lowering.nest, function.body))


def simplify_work_items(lowering: Lowering) -> None:
    """Remove the loops of one trip and the variables that laying out has left, and flatten subscripts."""
    for function in lowering.functions.values() if lowering.nest.features.has_work_groups else ():
        body = unrolled(lowering.nest, function.body, only_single=True)
        kept = {
            *function.shared,
            *function.rings,
            *function.pools,
            *(each.own for each in function.reductions),
        }
        body = eliminate_dead_code(body, lowering.outside | kept)
        function.body = walk.rewrite_block(
            body, lambda expr: flattened(expr) if isinstance(expr, ir.Ref) else expr
        )


def use_tensor_cores(lowering: Lowering) -> None:
    for function in lowering.functions.values() if lowering.nest.features.mma_types else ():
        function.body = with_tensor_cores(lowering.nest, function)


def narrow_indices(lowering: Lowering) -> None:
    launch = lowering.nest.launch
    is_wanted = lowering.nest.features.has_work_groups and not launch.is_lenient
    for phase, around in lowering.phases() if is_wanted else ():
        counters: dict[Input, Formula] = {}
        for loop in around:
            ends = map(Narrower(launch, counters).magnitude, (loop.start, loop.stop))
            counters[Input("counter", loop.counter)] = formula.maximum(*ends)
        Narrower(launch, counters).apply(lowering.functions[phase])
