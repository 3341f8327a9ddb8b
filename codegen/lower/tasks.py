"""A phase as CPU tasks: each takes a contiguous run of the group loops' iterations.

Small work is one task, which never enters OpenMP. Uneven work is many, handed out as threads come free.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from functools import partial

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps.vectors import rolled_loops
from nomp.codegen.lower.counting import counting
from nomp.codegen.lower.function import Function
from nomp.codegen.lower.grid import linearised
from nomp.codegen.lower.phases import Phase
from nomp.codegen.lower.reductions import make_atomic, privatise_histograms, privatise_reductions, spread_sums
from nomp.codegen.lower.spilling import most_slices, spill, too_large
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.linear import IndexPoly
from nomp.kernels.ir import build, formula, walk
from nomp.kernels.ir.formula import Formula, Input
from nomp.kernels.passes.canonical import flattened

_TASKS_PER_THREAD = 32


def as_tasks(nest: Nest, phase: Phase, name: str, outside: set[ir.Var]) -> Function:
    function = Function(name, (), phase.known)
    body, groups = walk.transform(phase.body, _without_local_axis), phase.groups
    bin_bytes, is_alone = counting(nest, phase)
    is_shared = bool(groups) and not is_alone
    if groups:
        body = _chunk(nest, replace(phase, body=body), function, is_alone)
    body, function.reductions = privatise_reductions(nest, body, outside)
    body, bins = privatise_histograms(nest, body, bin_bytes, atomic=False) if is_shared else (body, [])
    body = spread_sums(
        nest, body, _lanes, walk.declared(body) | {reduction.own for reduction in function.reductions}
    )
    clear = (stmt for each in bins for stmt in (ir.Declare(each.var), each.clear))
    body = (*phase.prologue, *clear, *body, *(each.merge for each in bins))
    body = walk.transform(body, partial(_safe_style, nest))
    function.body = make_atomic(body, outside if is_shared else set())
    spill(nest, function, too_large(nest, function.body))
    return function


def _without_local_axis(stmt: ir.Stmt) -> list[ir.Stmt]:
    if isinstance(stmt, ir.Loop) and stmt.axis and stmt.axis.level == "local":
        return [replace(stmt, axis=None)]
    return [stmt]


def _lanes(loop: ir.Loop) -> int:
    return max(linear.extent(loop).constant or 0, 0) if loop.style == "vector" else 0


def _safe_style(nest: Nest, stmt: ir.Stmt) -> list[ir.Stmt]:
    """Lanes and threads that would still update one variable together run in order instead."""
    if isinstance(stmt, ir.Loop) and stmt.style in ("vector", "threads"):
        own = walk.declared(stmt.body)
        updates = (each for each in walk.statements(stmt.body) if isinstance(each, ir.Update | ir.Exchange))
        if any(each.target.var not in own for each in updates):
            return [replace(stmt, style="")]
        if stmt.style == "vector" and _has_interleaved_alias(nest, stmt):
            return [replace(stmt, style="")]
    return [stmt]


def _has_interleaved_alias(nest: Nest, loop: ir.Loop) -> bool:
    """Whether a written array has both a group of accesses, as `a[2 * i]` and `a[2 * i + 1]`, and another.

    Under `omp simd` GCC moves a group's members together, past an access that may be one of them. Left to
    itself it tests for that.
    """
    written = walk.written(loop.body) - walk.declared(loop.body)
    inner = {linear.counter(each) for each in walk.loops(loop.body)}
    offsets: dict[ir.Var | None, dict[IndexPoly, set[IndexPoly]]] = defaultdict(lambda: defaultdict(set))
    grouped = set()
    for ref in map(flattened, walk.references(loop.body)):
        if not ref.indices or not (ref.var in written or nest.may_overlap(ref.var)):
            continue
        array, offset = None if nest.may_overlap(ref.var) else ref.var, linear.byte_offset(ref)
        outer = offset.substitute(dict.fromkeys(inner, offset * 0))
        members = offsets[array][outer.without_constant]
        members.add(offset)
        stride = linear.stride(linear.rebuild(offset), loop)
        is_strided = stride is not None and stride.constant not in (0, ref.type.size, -ref.type.size)
        if is_strided and (len(members) > 1 or outer != offset):
            grouped.add(array)
    return any(array is None or len(offsets[array]) > 1 for array in grouped)


def _chunk(nest: Nest, phase: Phase, function: Function, is_alone: bool) -> ir.Block:
    groups = phase.groups
    whole = linearised(nest, groups, phase.known)
    count = cost.trips(whole, phase.known)
    threads: Formula = Input("threads")
    function.is_dynamic = cost.is_irregular(groups[0]) and bool(rolled_loops(whole.body))
    most = threads * _TASKS_PER_THREAD if function.is_dynamic else threads
    tasks = 1 if is_alone else formula.select(formula.less(1, threads), most, 1)
    if spilled := too_large(nest, phase.body):
        most = formula.minimum(most, most_slices(nest, spilled))
        tasks = formula.minimum(tasks, most)
    if count is not None:
        by_work = formula.div(cost.work(phase.body, phase.known), cost.GRAIN) + 1
        tasks = formula.minimum(tasks, by_work, count)
    task, share = nest.names.var("task"), nest.names.var("share")
    function.group_ids, function.groups, function.most_groups = [task], [tasks], most
    extent, tasks_expr = linear.rebuild(linear.extent(whole)), linear.computed(tasks)
    if count is None:
        size = build.binary("/", build.binary("+", extent, build.binary("-", tasks_expr, 1)), tasks_expr)
    else:
        size = linear.computed(formula.ceil_div(count, tasks))
    start = build.binary("+", whole.start, build.binary("*", task, share))
    stop = build.binary("min", build.binary("+", start, share), whole.stop)
    return ir.Declare(share, size), replace(whole, start=start, stop=stop, axis=None)
