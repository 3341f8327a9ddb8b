"""The steps that the default schedule takes on any device, before it places a loop."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from nomp.annotations.defaults import classes, cost
from nomp.annotations.defaults.time_tiles import time_plans
from nomp.annotations.nest import Nest
from nomp.annotations.steps import deferring
from nomp.annotations.steps.accumulation import hold_elements
from nomp.annotations.steps.chunking import chunkable, cut_into_chunks
from nomp.annotations.steps.definition import Call
from nomp.annotations.steps.hoisting import hoist
from nomp.annotations.steps.normal_form import name_apart, normalize
from nomp.annotations.steps.preloading import preload_if_any
from nomp.annotations.steps.rolling import roll
from nomp.annotations.steps.skipping import unskip
from nomp.annotations.steps.steering import is_steerable, steer_step
from nomp.annotations.steps.sums import accumulations, flags, is_faithful, reduce_step, sole_extremum
from nomp.annotations.steps.tables import look_up
from nomp.annotations.steps.tiling import specialize_step
from nomp.annotations.steps.vectors import is_small
from nomp.annotations.steps.windows import slide_window
from nomp.annotations.steps.wrapping import unwrap
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import arithmetic, formula, walk
from nomp.kernels.ir.formula import Formula

_WIDEST_WINDOW = 7
_WIDEST_BLOCK = 1024
_LONGEST_HELD_ROW = 32
_WORTH_A_VARIANT = 1 << 22
_SHORTEST_SHARED_SUM = 64
_FEWEST_CHUNKS = 32
_WORK_PER_TERM = 10


def prepare(nest: Nest) -> None:
    if not nest.time_tiles and not any(call.name == "normalize" for call in nest.calls):
        _slide_windows(nest)
        _specialise_windows(nest)
        _look_up_tables(nest)
        _specialise_blocks(nest)
        _specialise_rows(nest)
        _free_sums(nest, is_normalised=False)
        _chunk_carriers(nest)
        _defer_sums(nest)
        plans = time_plans(nest)
        with nest.calling(Call("normalize", [])):
            normalize(nest, skipped=plans)
        for plan in plans.values():
            plan()
    name_apart(nest)
    if nest.features.has_work_groups and not nest.features.emulates_work_groups:
        _respell_products(nest, "roll", roll, "was unrolled by hand, and is rolled up again")
    _respell_products(nest, "unskip", unskip, "stores each sum once, and tests less")
    _hoist_shared_values(nest)
    _free_sums(nest, is_normalised=True)
    if _needs_steering(nest.body, {}):
        before = nest.body
        steer_step(nest)
        if nest.body is not before:
            nest.as_normalised = nest.body
            nest.decisions.append("the host runs the loops that may stop early, and launches those inside")
    _hold_elements(nest)
    _unwrap_indices(nest)


def _look_up_tables(nest: Nest) -> None:
    if look_up(nest):
        nest.note(Call("look_up", []))
        nest.decisions.append("the values of constant tables are compiled in")


def _unwrap_indices(nest: Nest) -> None:
    if not nest.time_tiles and unwrap(nest):
        nest.note(Call("unwrap", []))
        nest.decisions.append("indices that wrap round or are clamped become tests for the edges")


def _chunk_carriers(nest: Nest) -> None:
    """Free the loops that only a search, a scan or the like keeps in order, where that pays for the merge."""
    for counter in [loop.counter for loop in walk.loops(nest.body)]:
        if not (path := walk.loops_around(nest.body, counter)):
            continue
        *around, loop = path
        if loop.parallel or is_small(loop) or counter in nest.fallbacks:
            continue
        known = cost.midpoints(nest.body, loop)
        trips = cost.trips(loop, known)
        if trips is None and (around or _may_move_its_ends(nest, loop)):
            continue
        if not (found := chunkable(nest, loop)):
            continue
        needs = [(cost.GRAIN, cost.work((loop,), known))] if around else []
        if not found.is_asked_for or not all(map(is_small, walk.loops(loop.body))):
            needs += [] if trips is None else [(_FEWEST_CHUNKS, trips)]
        if nest.launch.prefers(formula.every(formula.at_most(*each) for each in needs)):
            with nest.calling(Call("chunk", [("", "loop", loop.name)])):
                cut_into_chunks(nest, found)
            nest.as_normalised = nest.body
            nest.decisions.append(f"loop `{loop.name}` runs in chunks, whose results are merged in order")


def _defer_sums(nest: Nest) -> None:
    """Free a loop that only an ordered sum holds back, where its terms cost far more than adding them."""
    for loop in [stmt for stmt in nest.body if isinstance(stmt, ir.Loop)]:
        if loop.parallel or loop.claim == "sequential" or is_small(loop) or loop.counter in nest.fallbacks:
            continue
        if (count := deferring.term_count(nest, loop)) is None or nest.floating.traps:
            continue
        least = formula.maximum(cost.GRAIN, _WORK_PER_TERM * count)
        if nest.launch.proves(
            formula.every([formula.at_most(least, cost.work((loop,), {})), deferring.fits(count)])
        ):
            verdicts = nest.verdicts
            with nest.attempt():
                deferring.defer_step(nest, loop.name)
                nest.as_normalised, verdicts = nest.body, nest.verdicts
                nest.decisions.append(
                    f"loop `{loop.name}` stores the terms of its sums, which are added in order"
                )
            nest.verdicts = verdicts


def _respell_products(nest: Nest, name: str, respell: Callable[[Nest, ir.Loop], bool], outcome: str) -> None:
    for loop, is_launch in list(cost.outermost_parallel(nest.body, {})):
        known = cost.midpoints(nest.body, loop)
        if not is_launch or loop.counter in nest.time_tiles or not classes.is_product(nest, loop, known):
            continue
        if respell(nest, nest.current(loop)):
            nest.note(Call(name, [("", "loop", loop.name)]))
            nest.as_normalised = nest.body
            nest.decisions.append(f"the product in loop `{loop.name}` {outcome}")


def _hoist_shared_values(nest: Nest) -> None:
    for loop in [stmt for stmt in nest.body if isinstance(stmt, ir.Loop)]:
        is_placed = any(each.axis or each.style for each in walk.loops([loop]))
        if not is_placed and hoist(nest, nest.current(loop), _WORTH_A_VARIANT):
            nest.note(Call("hoist", [("", "loop", loop.name)]))
            nest.as_normalised = nest.body
            nest.decisions.append(f"what the iterations of loop `{loop.name}` share is worked out once")


def _may_move_its_ends(nest: Nest, loop: ir.Loop) -> bool:
    """Each chunk works them out anew."""
    written = walk.written(loop.body)
    return any(var in written or nest.may_overlap(var) for var in walk.variables(loop.start, loop.stop))


def _needs_steering(block: ir.Block, known: dict[ir.Var, Formula]) -> bool:
    return any(
        is_steerable(stmt, known)
        or any(_needs_steering(inner, cost.inside(stmt, known)) for inner in walk.blocks(stmt))
        for stmt in block
        if not cost.is_parallel(stmt)
    )


def _slide_windows(nest: Nest) -> None:
    """Innermost first, and only those that the lanes of a parallel loop would share."""
    for counter in reversed([loop.counter for loop in walk.loops(nest.body)]):
        *around, loop = walk.loops_around(nest.body, counter)
        moving = [each for each in around if each.counter in walk.variables(loop.start)]
        is_shared = not loop.parallel and moving and all(each.parallel for each in moving)
        if is_shared and len(nest.loops(loop.name)) == 1 and slide_window(nest, loop):
            nest.as_normalised = nest.body = nest.canonical(nest.body)


def _specialise_windows(nest: Nest) -> None:
    """Compile in the side of a small square window, such as a filter's, so that its loops are written out."""
    for outer in [] if nest.launch.is_lenient else list(walk.loops(nest.body)):
        inner = outer.body[0] if len(outer.body) == 1 else None
        if not isinstance(inner, ir.Loop) or any(walk.loops(inner.body)) or outer.parallel or inner.parallel:
            continue
        side = cost.trips(outer)
        if side is None or isinstance(side, int) or side != cost.trips(inner):
            continue
        is_large = formula.at_most(_WORTH_A_VARIANT, cost.work(nest.body, {}))
        if nest.launch.proves(formula.every([formula.at_most(side, _WIDEST_WINDOW), is_large])):
            with nest.attempt():
                specialize_step(nest, outer.name)


def _specialise_rows(nest: Nest) -> None:
    """Compile in the length of a short row that an iteration reads many times, so that registers hold it."""
    for inner in [] if nest.launch.is_lenient else list(walk.loops(nest.body)):
        *around, inner = walk.loops_around(nest.body, inner.counter)
        length = cost.trips(inner)
        if len(around) < 2 or any(walk.loops(inner.body)) or isinstance(length, int | None):
            continue
        if around[-1].parallel or not any(
            _is_own_row(nest, ref, around, inner) for ref in walk.references(inner.body)
        ):
            continue
        is_large = formula.at_most(_WORTH_A_VARIANT, cost.work(nest.body, {}))
        if nest.launch.proves(formula.every([formula.at_most(length, _LONGEST_HELD_ROW), is_large])):
            with nest.attempt():
                specialize_step(nest, inner.name)


def _is_own_row(nest: Nest, ref: ir.Ref, around: list[ir.Loop], inner: ir.Loop) -> bool:
    """Its length is also the distance between the rows, and so unlikely to change from launch to launch."""
    if not ref.indices or not nest.is_in_memory(ref.var):
        return False
    *outer, again, along = (cost.stride(ref, loop) for loop in (*around, inner))
    is_reread = again is not None and not again.terms and along is not None and along.constant == 1
    return is_reread and linear.extent(inner) in outer


def _specialise_blocks(nest: Nest) -> None:
    """Compile in the sizes by which a nest is blocked by hand, so that the normal form can see through it."""
    sizes = []
    for inner in walk.loops(nest.body):
        for outer in walk.loops_around(nest.body, inner.counter)[:-1]:
            step, count = linear.stride(inner.start, outer), linear.launch_value(outer.stop)
            if step and step.constant is None and isinstance(count, formula.Apply) and count.op == "div":
                sizes.append(linear.launch_value(linear.rebuild(step)))
    known = [size for size in sizes if size is not None]
    # With one such loop, the blocks may be rows whose length changes from launch to launch.
    if len(known) > 1 and not nest.launch.is_lenient:
        is_large = formula.at_most(_WORTH_A_VARIANT, cost.work(nest.body, {}))
        if nest.launch.proves(
            formula.every([is_large, formula.at_most(formula.maximum(*known), _WIDEST_BLOCK)])
        ):
            for size in known:
                nest.fix(size)
            nest.prove()


def preload_elements(nest: Nest, name: str) -> None:
    """Those that the device's compiler would load in every trip, or that would keep lanes out of vectors."""
    (outer,) = nest.loops(name)
    for loop in walk.loops(outer.body):
        if loop.parallel or is_small(loop) or not all(map(is_small, walk.loops(loop.body))):
            continue
        branches = tuple(stmt for stmt in loop.body if isinstance(stmt, ir.If))
        guarded = {ref for stmt in branches for ref in walk.references(stmt.then)}
        preload_if_any(nest, loop, partial(_is_guarded_or_strided, guarded, outer))


def _is_guarded_or_strided(guarded: set[ir.Ref], loop: ir.Loop, ref: ir.Ref) -> bool:
    if ref in guarded:
        return True
    move = cost.stride(ref, loop)
    return move is not None and bool(move.constant) and (bool(ref.members) or move.constant != 1)


def _unplaced(nest: Nest) -> list[ir.Var]:
    return [loop.counter for loop in walk.loops(nest.body) if loop.counter not in nest.time_tiles]


def _hold_elements(nest: Nest) -> None:
    for counter in _unplaced(nest):
        for loop in walk.loops_around(nest.body, counter)[-1:]:
            if not is_small(loop) and counter not in nest.fallbacks:
                hold_elements(nest, loop)


def _free_sums(nest: Nest, *, is_normalised: bool) -> None:
    """Let a long accumulation run in any order, where no order can change it or the build's flags allow it.

    A total of the whole nest comes first, so that the normal form need not give it a pass of its own.
    """
    before = nest.body
    for counter in _unplaced(nest):
        *around, loop = walk.loops_around(nest.body, counter)
        outer = [each for each in around if each.parallel]
        if loop.parallel or loop.claim == "sequential" or is_small(loop) or counter in nest.fallbacks:
            continue
        found = accumulations(loop)
        # Before the normal form several loops may have one name, and the step takes them all.
        namesakes = nest.loops(loop.name)
        is_free = all(_may_reorder(nest, update) for each in namesakes for update in accumulations(each))
        if not (found or flags(loop)) or not (is_free or all(map(sole_extremum, namesakes))):
            continue
        if not all(map(is_faithful, namesakes)):
            continue
        if not is_normalised and (outer or any(update.target.indices for update in found)):
            continue
        if outer and not _is_along_rows(nest, outer, loop):
            continue
        trips = cost.trips(loop, cost.midpoints(nest.body, loop))
        if trips is None or nest.launch.prefers(formula.at_most(_SHORTEST_SHARED_SUM, trips)):
            with nest.attempt():
                reduce_step(nest, loop.name, exact=not is_free)
                nest.decisions.append(f"loop `{loop.name}` may accumulate in any order")
    if nest.body is not before:
        nest.as_normalised = nest.body
        nest.body = cost.on_host(nest, nest.body, {}) if is_normalised else nest.body


def _is_along_rows(nest: Nest, outer: list[ir.Loop], loop: ir.Loop) -> bool:
    """Otherwise the parallel loops around it fill a vector or a warp, or share its operands in tiles."""
    if classes.is_product(nest, outer[0], cost.midpoints(nest.body, outer[0])) or cost.trips(loop) is None:
        return False
    return all(cost.scatter(nest, each, (loop,)) > cost.scatter(nest, loop, loop.body) for each in outer)


def _may_reorder(nest: Nest, update: ir.Update) -> bool:
    kind = arithmetic.scalar(update.target)
    if kind.is_integer:
        return True
    if update.op in ("+", "*"):
        return nest.kernel.semantics.reassociates
    # Of 0 and -0 an extremum keeps the first, so only magnitudes are free.
    value = arithmetic.unwidened(update.value)
    is_magnitude = isinstance(value, ir.Call) and value.function == "fabs"
    return (
        update.op in ("max", "fmax")
        if is_magnitude
        else nest.kernel.semantics.reassociates and "nan" not in update.op
    )
