"""The default schedule on a CPU: threads over the outermost parallel loop, lanes over the innermost."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps.boundaries import is_consecutive_inside
from nomp.annotations.steps.hardware import map_step, on_threads_step
from nomp.annotations.steps.tightening import can_tighten, tighten_step
from nomp.annotations.steps.tiling import split_step
from nomp.annotations.steps.vectors import (
    in_step,
    interleave_step,
    is_small,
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
_SHORT_LOOP = 32
_MOST_STATEMENTS = 120


def schedule_loop(nest: Nest, name: str, *, launchable: bool) -> None:
    names = cost.band(nest, name)
    if not launchable:
        on_threads_step(nest, name)
    for axis, each in enumerate(names[:3] if launchable else []):
        if axis and each == names[-1] and not rolled_loops(nest.loops(each)[0].body):
            each, _ = split_step(nest, each, _CHUNK)
        map_step(nest, each, ir.Axis("group", axis))
        if _fills_the_threads(nest, names[: axis + 1]):
            break
    fill_lanes(nest, name)


def fill_lanes(nest: Nest, name: str) -> None:
    for lanes in list(_lane_loops(nest, nest.loops(name))):
        with nest.attempt():
            _fill_lanes(nest, lanes)


def _fills_the_threads(nest: Nest, names: list[str]) -> bool:
    loops = [loop for loop in walk.loops(nest.body) if loop.name in names]
    counts = [cost.trips(loop) for loop in loops]
    if None in counts or len(loops) < len(names) or not any(map(cost.is_parallel, loops[-1].body)):
        return True
    wanted = Input("threads") * _ITERATIONS_PER_THREAD
    return nest.launch.prefers(formula.at_most(wanted, formula.product(count or 0 for count in counts)))


def _is_tiny(loop: ir.Loop) -> bool:
    return (linear.extent(loop).constant or 5) < 5 and unrolled_size((loop,)) <= _MOST_STATEMENTS


def _lane_loops(nest: Nest, block: Iterable[ir.Stmt]) -> Iterator[str]:
    """The innermost parallel loops that are long enough, or one around them whose accesses are closer."""
    for stmt in block:
        worthwhile = [each for each in walk.loops([stmt]) if each.parallel and not _is_tiny(each)]
        if worthwhile and worthwhile[0] is stmt:
            apart = [cost.scatter(nest, each, each.body) > 0 for each in worthwhile]
            is_better = all(apart[1:]) or _works_in_order(worthwhile)
            if len(apart) == 1 or (not apart[0] and is_better and _keeps_step(stmt)):
                yield stmt.name
                continue
        for inner in walk.blocks(stmt):
            yield from _lane_loops(nest, inner)


def _works_in_order(parallel: list[ir.Loop]) -> bool:
    """Whether the inner ones are short, beside a sequential nest that their lanes would leave idle."""
    outer, *inner = parallel
    is_short = all(0 < (linear.extent(each).constant or 0) <= _SHORT_LOOP for each in inner)
    nests = (stmt for stmt in outer.body if isinstance(stmt, ir.Loop) and any(walk.loops(stmt.body)))
    return is_short and any(not is_small(each) and not set(walk.loops([each])) & set(inner) for each in nests)


def _keeps_step(loop: ir.Loop) -> bool:
    """Whether all its iterations take the same trips of the loops inside it."""
    own = walk.declared([loop]) - {each.counter for each in walk.loops(loop.body)}
    inner = (each for each in walk.loops(loop.body) if not is_small(each))
    return not any(walk.variables(each.start, each.stop) & own for each in inner)


def _fills_vectors(ref: ir.Ref, loop: ir.Loop) -> bool:
    if (move := cost.stride(ref, loop)) is not None:
        return move.constant in (0, 1)
    locals_ = {stmt.var for stmt in walk.statements(loop.body) if isinstance(stmt, ir.Declare)}
    return not walk.variables(*ref.indices) & locals_ and is_consecutive_inside(ref.indices[0], loop)


def _fill_lanes(nest: Nest, name: str) -> None:
    if can_tighten(nest, nest.loops(name)[0]):
        tighten_step(nest, name)
    (loop,) = nest.loops(name)
    every = list(walk.statements(loop.body))
    if len(every) > _MOST_STATEMENTS or loop.style == "threads" or not in_step(nest, loop):
        return
    if any(isinstance(stmt, ir.Exchange) or (isinstance(stmt, ir.Update) and stmt.atomic) for stmt in every):
        return
    inner = [each for each in rolled_loops(loop.body) if not is_small(each)]
    # Lanes would all go through a loop that hardly ever runs.
    if not _keeps_step(loop) or any(each.counter in nest.fallbacks for each in walk.loops(loop.body)):
        return
    if all(_fills_vectors(ref, loop) for ref, _ in cost.weighted_accesses(nest, tuple(inner))):
        usual = lane_count(nest, loop)
        lanes = nest.tune("default.lanes", (usual, usual // 2, usual * 2)) if inner else usual
        vectorize_step(nest, name, 0 if lanes == usual else lanes)
    elif not any(isinstance(stmt, ir.While | ir.Exit) for stmt in every):
        interleave_step(nest, name, _INTERLEAVED)
