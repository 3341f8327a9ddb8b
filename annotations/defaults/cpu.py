"""The default schedule on a CPU: threads over the outermost parallel loop, lanes over the innermost."""

from __future__ import annotations

from dataclasses import replace

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps.hardware import map_step, unroll_step
from nomp.annotations.steps.tiling import split_step
from nomp.annotations.steps.vectors import (
    in_step,
    jam,
    lane_count,
    rolled_loops,
    unrolled_size,
    vectorize_step,
)
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import formula, walk
from nomp.kernels.ir.formula import Input

_ITERATIONS_PER_THREAD = 4
_CHUNK = 2048
_INTERLEAVED = 4
_MOST_STATEMENTS = 120


def schedule_loop(nest: Nest, name: str, *, launchable: bool) -> None:
    names = cost.band(nest, name)
    if not launchable:
        nest.update(lambda loop: [replace(loop, style="threads")], name)
    for axis, each in enumerate(names[:3] if launchable else []):
        if axis and each == names[-1] and not rolled_loops(nest.loops(each)[0].body):
            each, _ = split_step(nest, each, _CHUNK)
        map_step(nest, each, ir.Axis("group", axis))
        if _fills_the_threads(nest, names[: axis + 1]):
            break
    (outer,) = nest.loops(name)
    for leaf in [loop.name for loop in walk.loops([outer]) if _is_leaf(loop)]:
        with nest.attempt():
            _fill_lanes(nest, leaf)


def _fills_the_threads(nest: Nest, names: list[str]) -> bool:
    loops = [loop for loop in walk.loops(nest.body) if loop.name in names]
    counts = [cost.trips(loop) for loop in loops]
    if None in counts or len(loops) < len(names) or not any(map(cost.is_parallel, loops[-1].body)):
        return True
    wanted = Input("threads") * _ITERATIONS_PER_THREAD
    return nest.launch.branch_on(formula.at_most(wanted, formula.product(count or 0 for count in counts)))


def _is_tiny(loop: ir.Loop) -> bool:
    return (linear.extent(loop).constant or 5) < 5 and unrolled_size((loop,)) <= _MOST_STATEMENTS


def _is_leaf(loop: ir.Loop) -> bool:
    """The innermost parallel loop that is long enough for lanes."""
    worthwhile = [each for each in walk.loops([loop]) if each.parallel and not _is_tiny(each)]
    return len(worthwhile) == 1 and worthwhile[0] is loop


def _fill_lanes(nest: Nest, name: str) -> None:
    (loop,) = nest.loops(name)
    every = list(walk.statements(loop.body))
    if len(every) > _MOST_STATEMENTS or loop.style == "threads" or not in_step(nest, loop):
        return
    if any(isinstance(stmt, ir.Exchange) or (isinstance(stmt, ir.Update) and stmt.atomic) for stmt in every):
        return
    inner = [each for each in rolled_loops(loop.body) if unrolled_size((each,)) > 64]
    varying = walk.declared([loop])
    if any(isinstance(each, ir.Loop) and walk.variables(each.start, each.stop) & varying for each in inner):
        return
    moves = [cost.stride(ref, loop) for ref, _ in cost.weighted_accesses(nest, tuple(inner))]
    if all(move is not None and move.constant in (0, 1) for move in moves):
        usual = lane_count(nest, loop)
        lanes = nest.tune("default.lanes", (usual, usual // 2, usual * 2)) if inner else usual
        vectorize_step(nest, name, 0 if lanes == usual else lanes)
    elif not any(isinstance(stmt, ir.While | ir.Exit) for stmt in every):
        _interleave(nest, loop)


def _interleave(nest: Nest, loop: ir.Loop) -> None:
    """Rows that lie far apart fill no vector, but several at once still hide the latency of each sum."""
    nest.update(lambda each: [replace(each, axis=None)], loop.name)
    outer, inner = split_step(nest, loop.name, _INTERLEAVED)
    nest.update(lambda each: [replace(each, axis=loop.axis)], outer)
    jam(nest, inner)
    unroll_step(nest, inner)
