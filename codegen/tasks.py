"""A phase as CPU tasks: each takes a contiguous run of the group loops' iterations.

Small work is one task, which never enters OpenMP. Uneven work is many, handed out as threads come free.
"""

from __future__ import annotations

from dataclasses import replace

from nomp.annotations import survey
from nomp.annotations.nest import Nest
from nomp.annotations.steps.vectors import rolled_loops, unrolled_size
from nomp.codegen.function import Function
from nomp.codegen.grid import linearised
from nomp.codegen.phases import Phase
from nomp.codegen.reductions import make_atomic, spread_sums, take_bins, take_totals
from nomp.kernels import build, formula, ir, linear, walk
from nomp.kernels.fold import fold_block
from nomp.kernels.formula import Formula, Input

# Operations that make waking another thread worth its microsecond or two.
GRAIN = 24_000
_TASKS_PER_THREAD = 32
_BIN_BYTES = 1 << 18
_MOST_UNROLLED = 600


def as_tasks(nest: Nest, phase: Phase, name: str, outside: set[ir.Var]) -> Function:
    function = Function(name, (), phase.known)
    body, groups = walk.transform(phase.body, _without_local_axis), phase.groups
    if groups:
        body = _chunk(nest, replace(phase, body=body), function)
    body, function.totals = take_totals(nest, body, outside)
    body, bins = take_bins(nest, body, _BIN_BYTES, atomic=False) if groups else (body, [])
    body = spread_sums(nest, body, _lanes, walk.declared(body) | {total.own for total in function.totals})
    clear = (stmt for each in bins for stmt in (ir.Declare(each.var), each.clear))
    body = (*phase.prologue, *clear, *body, *(each.merge for each in bins))
    body = walk.transform(body, _safe_style)
    function.body = make_atomic(body, outside if groups else set())
    return function


def _without_local_axis(stmt: ir.Stmt) -> list[ir.Stmt]:
    if isinstance(stmt, ir.Loop) and stmt.axis and stmt.axis.level == "local":
        return [replace(stmt, axis=None)]
    return [stmt]


def _lanes(loop: ir.Loop) -> int:
    return max(linear.extent(loop).constant or 0, 0) if loop.style == "vector" else 0


def _safe_style(stmt: ir.Stmt) -> list[ir.Stmt]:
    """Lanes and threads that would still update one variable together run in order instead."""
    if isinstance(stmt, ir.Loop) and stmt.style in ("vector", "threads"):
        own = walk.declared(stmt.body)
        updates = (each for each in walk.statements(stmt.body) if isinstance(each, ir.Update | ir.Exchange))
        if any(each.target.var not in own for each in updates):
            return [replace(stmt, style="")]
    return [stmt]


def _chunk(nest: Nest, phase: Phase, function: Function) -> ir.Block:
    groups = phase.groups
    whole = linearised(nest, groups, phase.known)
    count = survey.trips(whole, phase.known)
    threads: Formula = Input("threads")
    function.is_dynamic = survey.is_irregular(groups[0]) and bool(rolled_loops(whole.body))
    most = formula.apply("mul", threads, _TASKS_PER_THREAD) if function.is_dynamic else threads
    tasks = formula.apply("select", formula.apply("less", 1, threads), most, 1)
    if count is not None:
        by_work = formula.apply("add", formula.apply("div", survey.work(phase.body, phase.known), GRAIN), 1)
        tasks = formula.fold("min", [tasks, by_work, count])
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


def unrolled(nest: Nest, body: ir.Block, *, only_single: bool = False) -> ir.Block:
    """Write marked loops out, so that their subscripts are constants and their arrays become registers."""

    def copies(stmt: ir.Stmt) -> ir.Block:
        if not isinstance(stmt, ir.Loop):
            return (stmt,)
        start, stop = build.constant(stmt.start), build.constant(stmt.stop)
        if start is None or stop is None or stmt.axis:
            return (stmt,)
        if stop - start != 1 and (only_single or stmt.style != "unroll"):
            return (stmt,)
        size = (
            sum(1 for _ in walk.statements(stmt.body))
            if rolled_loops(stmt.body)
            else unrolled_size(stmt.body)
        )
        if (stop - start) * size > _MOST_UNROLLED:
            return (stmt,)
        return tuple(
            each
            for value in range(start, stop)
            for each in fold_block(
                nest.names.copy(
                    walk.substitute(stmt.body, {stmt.counter: build.index(value)}), renamed=nest.lanes
                )
            )
        )

    return walk.transform(body, copies)
