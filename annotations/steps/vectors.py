"""Run a loop in SIMD lanes, even when it holds other loops.

    for i: { s = 0; for k: s += f(i, k); y[i] = s; }
    =>  for block: { s[W] = 0; for k: for lane: s[lane] += f(block*W + lane, k); y[...] = s[...] }

Each lane does its own iteration's arithmetic in the original order, so results do not change.
A `while` goes on until its last lane is done, and the finished lanes keep their values.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from functools import partial

from nomp.annotations.nest import Nest
from nomp.annotations.steps.boundaries import boundary_tests, can_peel
from nomp.annotations.steps.definition import Example, LoopName, step
from nomp.annotations.steps.distribution import cut
from nomp.annotations.steps.guards import open_guards
from nomp.annotations.steps.order import sink
from nomp.annotations.steps.predication import without_jumps
from nomp.annotations.steps.tiling import split_step
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import build, walk
from nomp.kernels.ir.speculation import is_harmless

_UNROLLED_STATEMENTS = 64
UNROLLED = ("unroll", "mma", "async")
_UNROLLED_TRIPS = 9
_WIDEST_WHOLE = 64
_VECTOR_INSTRUCTIONS = ("ceil", "fabs", "floor", "fma", "fmax", "fmin", "sqrt", "trunc")
_TURNS_PER_TEST = 4


@step(
    Example("for (int i = 0; i < 64; i++) for (int k = 0; k < 64; k++) a[i] += c[k][i];", "vectorize(i, 8)")
)
def vectorize_step(nest: Nest, loop: LoopName, width: int = 0) -> None:
    """Run a parallel loop in SIMD lanes on a CPU, moving it inside the loops that it holds.

    Without a `width`, nomp picks one. Other back ends only check that the loop is parallel.
    """
    nest.require_parallel(loop)
    if nest.features.has_work_groups:
        return
    nest.update(lambda each: [in_step(nest, each) or each], loop)
    nest.update(lambda each: [replace(each, body=_small_loops_unrolled(each.body))], loop)
    found = nest.loops(loop)
    fits = all(0 < (linear.extent(each).constant or 0) <= (width or _WIDEST_WHOLE) for each in found)
    fits = fits and not any(each.axis and rolled_loops(each.body) for each in found)
    if not fits and (width or any(map(_needs_tiles, found))):
        axes = {each.counter: each.axis for each in found}
        nest.update(lambda each: [replace(each, axis=None)], loop)
        outer, loop = split_step(nest, loop, width or max(lane_count(nest, each) for each in found))
        order = iter(axes.values())
        nest.update(lambda each: [replace(each, axis=next(order))], outer)
    jam(nest, loop)
    nest.update(lambda each: [replace(each, style="vector") if _is_straight(each) else each], loop)


@step(
    Example("for (int i = 0; i < 64; i++) for (int k = 0; k < 64; k++) a[i] += c[i][k];", "interleave(i, 4)")
)
def interleave_step(nest: Nest, loop: LoopName, count: int) -> None:
    """Run `count` iterations of a parallel loop in step with each other, through the loops that it holds.

    Rows that lie far apart fill no vector, but several at once still hide the latency of each sum.
    """
    nest.require_parallel(loop)
    axes = iter([each.axis for each in nest.loops(loop)])
    nest.update(lambda each: [replace(each, axis=None)], loop)
    outer, inner = split_step(nest, loop, count)
    nest.update(lambda each: [replace(each, axis=next(axes))], outer)
    jam(nest, inner)
    nest.update(lambda each: [replace(each, style="unroll")], inner)


def in_step(nest: Nest, loop: ir.Loop) -> ir.Loop | None:
    """The loop without jumps, provided that its lanes can then share every `while` in it."""
    loop = replace(loop, body=without_jumps(loop.body, nest.names))
    inner = (each for each in rolled_loops(loop.body) if isinstance(each, ir.While))
    return loop if all(_can_idle(each, loop) for each in inner) else None


def lane_count(nest: Nest, loop: ir.Loop) -> int:
    """Several vectors' worth, which hides the latency of an accumulation."""
    sizes = [
        stmt.var.type.size
        for stmt in walk.statements(loop.body)
        if isinstance(stmt, ir.Declare)
        and isinstance(stmt.var.type, ir.Scalar)
        and stmt.var in walk.written(loop.body)
    ]
    vectors = (
        4 if len(sizes) < 3 or any(isinstance(stmt, ir.While) for stmt in walk.statements(loop.body)) else 2
    )
    if not rolled_loops(loop.body):
        return 32 if boundary_tests(loop) else vectors * nest.launch.device.vector_bytes // 4
    return vectors * nest.launch.device.vector_bytes // max([4, *sizes])


def rolled_loops(block: ir.Block) -> list[ir.Loop | ir.While]:
    return [
        stmt
        for stmt in walk.statements(block)
        if isinstance(stmt, ir.While) or (isinstance(stmt, ir.Loop) and stmt.style not in UNROLLED)
    ]


def unrolled_size(block: ir.Block) -> float:
    """How many statements there would be with every loop unrolled."""
    total = 0.0
    for stmt in block:
        trips: float = math.inf if isinstance(stmt, ir.While) else 1
        if isinstance(stmt, ir.Loop):
            extent = linear.extent(stmt).constant
            trips = math.inf if extent is None or extent > _UNROLLED_TRIPS else max(extent, 1)
        total += trips * max(1, sum(map(unrolled_size, walk.blocks(stmt))))
    return total


def is_small(loop: ir.Loop | ir.While) -> bool:
    """Whether it could be written out in full."""
    return unrolled_size((loop,)) <= _UNROLLED_STATEMENTS


def _small_loops_unrolled(block: ir.Block) -> ir.Block:
    def marked(stmt: ir.Stmt) -> list[ir.Stmt]:
        return [replace(stmt, style="unroll") if isinstance(stmt, ir.Loop) and is_small(stmt) else stmt]

    return walk.transform(block, marked)


def _needs_tiles(loop: ir.Loop) -> bool:
    sums = any(isinstance(stmt, ir.Update) and not stmt.atomic for stmt in walk.statements(loop.body))
    return sums or bool(rolled_loops(loop.body)) or not can_peel(loop)


def _is_straight(loop: ir.Loop) -> bool:
    atomic = (
        isinstance(stmt, ir.Exchange)
        or (isinstance(stmt, ir.Update) and (stmt.atomic or stmt.target.indices))
        for stmt in walk.statements(loop.body)
        if not (
            isinstance(stmt, ir.Update) and all(build.constant(i) is not None for i in stmt.target.indices)
        )
    )
    return not rolled_loops(loop.body) and not any(atomic)


def jam(nest: Nest, name: str) -> None:
    """Move loops of that name inside all the loops they hold, as far as their lanes can keep in step."""
    stuck: set[ir.Var] = set()
    while pending := [
        each for each in nest.loops(name) if rolled_loops(each.body) and each.counter not in stuck
    ]:
        loop, before = pending[0], nest.body
        inner = rolled_loops(loop.body)[0]
        with nest.attempt():
            if isinstance(inner, ir.Loop):
                sink(nest, loop, partial(_is_loop, inner))
            elif _can_idle(inner, loop):
                _share_while(nest, loop, inner)
        if nest.body is before:
            stuck.add(loop.counter)


def _is_loop(loop: ir.Loop, stmt: ir.Stmt) -> bool:
    return isinstance(stmt, ir.Loop) and stmt.counter == loop.counter


def _can_idle(inner: ir.While, loop: ir.Loop) -> bool:
    """Whether a finished lane may run the body anyway, and discard what it computes."""
    own = walk.declared(loop.body)
    simple = all(
        isinstance(stmt, ir.Declare | ir.Assign | ir.If) and is_harmless(*walk.evaluated(stmt))
        for stmt in walk.statements(inner.body)
    )
    scalars = all(var in own and isinstance(var.type, ir.Scalar) for var in walk.written(inner.body))
    parts = walk.expressions([inner])
    return simple and scalars and is_harmless(inner.condition) and all(map(_has_instruction, parts))


def _has_instruction(expr: ir.Expr) -> bool:
    """Lanes that wait for each other gain nothing if they then take turns at scalar code."""
    if isinstance(expr, ir.Call):
        return expr.function in _VECTOR_INSTRUCTIONS
    is_wide = isinstance(expr.type, ir.Scalar) and expr.type.is_integer and expr.type.size > 4
    return not (is_wide and expr.type != ir.INDEX and isinstance(expr, ir.Binary) and expr.op in "*/%")


def _share_while(nest: Nest, loop: ir.Loop, inner: ir.While) -> None:
    carried = sorted(walk.written(inner.body) - walk.declared(inner.body), key=lambda var: var.name)
    # A mask as wide as the data needs no shuffles.
    mask = ir.Scalar("signed", max([4, *(var.element.size for var in carried if var.element.size <= 8)]))
    active, running = nest.names.var("active", mask), nest.names.var("running", mask)
    test = ir.Cast(mask, _eager(inner.condition))
    trial = {var: nest.names.like(var) for var in (*carried, active)}
    turn = walk.rename((ir.If(ir.Ref(active), (*inner.body, ir.Assign(ir.Ref(active), test))),), trial)
    # Working on copies makes every store unconditional, so the branches become blends.
    step: ir.Block = (
        *(ir.Declare(copy, ir.Ref(var)) for var, copy in trial.items()),
        *(stmt for _ in range(_TURNS_PER_TEST) for stmt in nest.names.copy(turn)),
        *(ir.Assign(ir.Ref(var), ir.Ref(copy)) for var, copy in trial.items()),
        ir.Update(ir.Ref(running), "|", ir.Ref(active)),
    )
    # A loop of one trip stands in for the `while`, so that guards open and variables widen as usual.
    marker = ir.Loop(nest.names.var("once"), build.index(0), build.index(1), step, "")
    start = ir.Assign(ir.Ref(active), test)
    body = walk.transform(loop.body, lambda stmt: [start, marker] if stmt == inner else [stmt])

    is_marker = partial(_is_loop, marker)
    body = open_guards(nest, (ir.Declare(active, ir.Const(mask, 0)), *body), is_marker)
    if not any(map(is_marker, body)) or sum(map(is_marker, walk.statements(body))) > 1:
        return
    copies = list(cut(nest, loop, [tuple(run) for _, run in itertools.groupby(body, key=is_marker)]))
    for position, copy in enumerate(copies):
        if isinstance(copy, ir.Loop) and isinstance(once := copy.body[0], ir.Loop) and is_marker(once):
            again = (ir.Assign(ir.Ref(running), ir.Const(mask, 0)), replace(copy, body=once.body))
            copies[position] = ir.While(ir.Ref(running), again, span=inner.span)
    nest.body = nest.replaced(loop, [ir.Declare(running, ir.Const(mask, 1)), *copies])


def _eager(condition: ir.Expr) -> ir.Expr:
    """0 or 1, with no short circuit for the vectoriser to trip over."""
    if isinstance(condition, ir.Binary) and condition.op in ("&&", "||"):
        return ir.Binary(ir.INT, condition.op[0], _eager(condition.left), _eager(condition.right))
    return ir.Unary(ir.INT, "!", ir.Unary(ir.INT, "!", condition))
