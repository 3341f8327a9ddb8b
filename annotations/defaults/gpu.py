"""The default schedule on a GPU.

A perfect nest of parallel loops gets a work item for each point, neighbours along the loop that keeps
accesses together. Where parallel loops stand among other statements, each outer iteration gets a work
group instead, and its local arrays go to local memory.
"""

from __future__ import annotations

import math
from dataclasses import replace

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps.boundaries import index_tests
from nomp.annotations.steps.fusion import fuse_step, sole_child
from nomp.annotations.steps.hardware import RESERVED_LOCAL_BYTES, map_step, unroll_step
from nomp.annotations.steps.order import reorder_step
from nomp.annotations.steps.tiling import peel_step, split_step
from nomp.annotations.steps.vectors import is_small, rolled_loops, unrolled_size
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import build, formula, walk
from nomp.kernels.ir.speculation import is_harmless

_GROUP = 256
_WARP = 32
_WIDE_ROW = 48
_MANY_ROWS = 1 << 15
_BYTES_PER_ITEM = 16
_TRIPS_PER_TEST = 8
_LIGHT_SEARCH = 12


def schedule_loop(nest: Nest, name: str, *, launchable: bool, cooperative: bool) -> None:
    names = cost.band(nest, name)
    if not launchable:
        _in_one_group(nest, names)
        return
    if len(names) > 1 and _contends(*nest.loops(names[-1])):
        _item_per_point(nest, names[:-1])
        return
    (leaf,) = nest.loops(names[-1])
    inner = [loop for loop, _ in cost.outermost_parallel(leaf.body, None)]
    if inner and cooperative and _deserves_groups(nest, names, inner):
        _group_per_iteration(nest, names, [loop.name for loop in inner])
    else:
        _item_per_point(nest, names)
        for search in [loop for loop in walk.loops(leaf.body) if _is_long_search(nest, loop)]:
            with nest.attempt():
                peel_step(nest, search.name, _TRIPS_PER_TEST)
                unroll_step(nest, split_step(nest, search.name, _TRIPS_PER_TEST)[1])


def _is_long_search(nest: Nest, loop: ir.Loop) -> bool:
    """A little arithmetic that may stop early. GPU compilers unroll that only if its limit is a constant."""
    every, trips = list(walk.statements(loop.body)), cost.trips(loop)
    if nest.features.emulates_work_groups or not walk.escapes(loop.body) or isinstance(trips, int | None):
        return False
    parts = list(walk.expressions(loop.body))
    if (
        len(every) > _LIGHT_SEARCH
        or rolled_loops(loop.body)
        or not is_harmless(*parts)
        or any(map(cost.is_costly, parts))
    ):
        return False
    return nest.launch.prefers(formula.at_most(8 * _TRIPS_PER_TEST, trips))


def _contends(loop: ir.Loop) -> bool:
    """Whether its few iterations all exchange at one place, where work items would only retry in turn."""
    places = [stmt.target for stmt in walk.statements(loop.body) if isinstance(stmt, ir.Exchange)]
    varying = walk.declared([loop])
    is_short = 0 < (linear.extent(loop).constant or 0) <= _WARP // 2
    return is_short and any(ref.indices and not walk.variables(*ref.indices) & varying for ref in places)


def _in_one_group(nest: Nest, names: list[str]) -> None:
    """The rows of a triangle cannot be collapsed, so they get an axis of their own."""
    name = _collapsed(nest, names)
    (loop,) = nest.loops(name)
    child = sole_child(nest, loop)
    if child and child.parallel and not is_small(child):
        nest.body = nest.replaced(loop, [replace(loop, body=(child,))])
        map_step(nest, child.name, ir.Axis("local", 0))
        map_step(nest, name, ir.Axis("local", 1))
    else:
        map_step(nest, name, ir.Axis("local", 0))


def _collapsed(nest: Nest, names: list[str]) -> str:
    name = names[-1]
    for outer in reversed(names[:-1]):
        (name,) = fuse_step(nest, outer, name)
    return name


def _is_at_least(nest: Nest, loops: list[ir.Loop], count: int, *, otherwise: bool) -> bool:
    counts = [cost.trips(loop, cost.midpoints(nest.body, loop)) for loop in loops]
    if None in counts:
        return otherwise
    return nest.launch.prefers(formula.at_most(count, formula.product(each or 0 for each in counts)))


def _chain(loop: ir.Loop) -> list[ir.Loop]:
    child = loop.body[0] if len(loop.body) == 1 else None
    return [loop, *_chain(child)] if isinstance(child, ir.Loop) and child.parallel else [loop]


def _deserves_groups(nest: Nest, names: list[str], inner: list[ir.Loop]) -> bool:
    outer = [nest.loops(name)[0] for name in names]
    body = outer[-1].body
    has_exits = any(isinstance(stmt, ir.Exit) for stmt in walk.statements(body))
    if has_exits and nest.features.emulates_work_groups:  # PoCL miscompiles barriers in branches
        return False
    arrays = [var for var in walk.declared(body) - walk.declared(inner) if isinstance(var.type, ir.Array)]
    sizes = [[linear.launch_value(build.index(extent)) for extent in walk.extents(var)] for var in arrays]
    known = sum(
        var.element.size * math.prod(nest.launch.peek(size or 1) for size in shape)
        for var, shape in zip(arrays, sizes, strict=True)
    )
    if known > nest.launch.device.local_memory - RESERVED_LOCAL_BYTES:
        return False
    if not any(_is_at_least(nest, _chain(loop), _WARP // 2, otherwise=True) for loop in inner):
        return False
    if _is_mostly_in_order(nest, outer[-1], inner) and _is_at_least(nest, outer, _MANY_ROWS, otherwise=False):
        return False
    by_outer = min(cost.scatter(nest, loop, body) for loop in outer)
    by_inner = sum(min(cost.scatter(nest, each, (loop,)) for each in _chain(loop)) for loop in inner)
    if arrays or by_inner < by_outer:
        return True
    return not _is_at_least(nest, outer, _MANY_ROWS, otherwise=True)


def _is_mostly_in_order(nest: Nest, outer: ir.Loop, inner: list[ir.Loop]) -> bool:
    """Whether the loops that a group would run on one item hold far more work than those that it shares."""
    known = cost.inside(outer, cost.midpoints(nest.body, outer))
    loops = [stmt for stmt in outer.body if isinstance(stmt, ir.Loop) and cost.trips(stmt, known) is not None]
    alone = tuple(loop for loop in loops if not any(each in inner for each in walk.loops([loop])))
    return bool(alone) and nest.launch.prefers(
        formula.less(3 * cost.work(outer.body, known), 4 * cost.work(alone, known))
    )


def _group_per_iteration(nest: Nest, names: list[str], inner: list[str]) -> None:
    bands = [cost.band(nest, name) for name in inner]
    shapes = {tuple(linear.extent(nest.loops(name)[0]).constant or 0 for name in band) for band in bands}
    shape = shapes.pop()
    fits = len(shape) <= 3 and 0 < math.prod(shape) <= min(512, nest.launch.device.max_threads_per_block)
    for band in bands:
        for axis, name in enumerate(reversed(band) if fits and not shapes else [_collapsed(nest, band)]):
            map_step(nest, name, ir.Axis("local", axis))
    _map_groups(nest, names)


def _map_groups(nest: Nest, names: list[str]) -> None:
    if len(names) > 3:
        names = [_collapsed(nest, names[:-2]), *names[-2:]]
    for axis, name in enumerate(reversed(names)):
        map_step(nest, name, ir.Axis("group", axis))


def _item_per_point(nest: Nest, names: list[str]) -> None:
    loops = {name: nest.loops(name)[0] for name in names}
    body = loops[names[-1]].body
    x = min(reversed(names), key=lambda name: cost.scatter(nest, loops[name], body))
    names = [*(name for name in names if name != x), x]
    with nest.attempt():
        reorder_step(nest, *names)
    names = [loop.name for loop in walk.loops(nest.body) if loop.name in names]
    sizes = (
        (_WARP, _GROUP, 128, 512) if _is_few_long_walks(nest, list(loops.values())) else (_GROUP, 128, 512)
    )
    size = min(nest.tune("default.group", sizes), nest.launch.device.max_threads_per_block)
    repeats = _points_per_item(nest, list(loops.values()), body)
    repeats = nest.tune("default.points", (repeats, 1, 2, 4, 8))
    if repeats > 1 and any(index_tests(body)) and all(map(is_small, rolled_loops(body))):
        for window in list(walk.loops(body)):  # so that tiles away from the edges lose its tests
            unroll_step(nest, window.name)
    if len(names) == 1 or not _is_at_least(nest, [loops[names[-1]]], _WIDE_ROW, otherwise=True):
        _spread(nest, _collapsed(nest, names), size, repeats)
        return
    *outer, y, x = names
    width = min(size, 2 * _WARP if _is_at_least(nest, [loops[x]], 8 * _WARP, otherwise=True) else _WARP)
    x_group, x_item = split_step(nest, x, width)
    y_group, rows = split_step(nest, y, size // width * repeats)
    y_item, repeat = split_step(nest, rows, repeats)
    reorder_step(nest, y_group, x_group, y_item, x_item, repeat)
    unroll_step(nest, repeat)
    map_step(nest, x_item, ir.Axis("local", 0))
    map_step(nest, y_item, ir.Axis("local", 1))
    _map_groups(nest, [*outer, y_group, x_group])


def _is_few_long_walks(nest: Nest, band: list[ir.Loop]) -> bool:
    """Full groups would leave most multiprocessors idle."""
    if all(map(is_small, rolled_loops(band[-1].body))):
        return False
    known = cost.midpoints(nest.body, band[0])
    counts = [cost.trips(loop, known) for loop in band]
    enough = _GROUP * nest.launch.device.compute_units // 2
    return None not in counts and nest.launch.prefers(
        formula.less(formula.product(each or 0 for each in counts), enough)
    )


def _spread(nest: Nest, name: str, size: int, repeats: int) -> None:
    group, tile = split_step(nest, name, size * repeats)
    repeat, item = split_step(nest, tile, size)
    reorder_step(nest, item, repeat)
    unroll_step(nest, repeat)
    map_step(nest, item, ir.Axis("local", 0))
    map_step(nest, group, ir.Axis("group", 0))


def _points_per_item(nest: Nest, band: list[ir.Loop], body: ir.Block) -> int:
    """A light body needs several points in each work item to keep enough loads in flight."""
    light = unrolled_size(body) <= 64 and not any(isinstance(loop, ir.While) for loop in rolled_loops(body))
    calls = walk.expressions(body)
    if not light or sum(isinstance(part, ir.Call) for part in calls) > 2:
        return 1
    if not _is_at_least(nest, band, 1 << 20, otherwise=False):
        return 1
    widest = max((ref.type.size for ref, _ in cost.weighted_accesses(nest, body)), default=_BYTES_PER_ITEM)
    reuses = len(band) > 1 or any(isinstance(stmt, ir.Update) for stmt in walk.statements(body))
    return max(1, min(8, _BYTES_PER_ITEM * (2 if reuses else 1) // widest))
