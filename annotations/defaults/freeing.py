"""Find parallel work in the loops that only a sum, a search or an early exit keeps in order."""

from __future__ import annotations

from nomp.annotations.defaults import classes, cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps import deferring
from nomp.annotations.steps.chunking import chunkable, cut_into_chunks
from nomp.annotations.steps.definition import Call
from nomp.annotations.steps.steering import is_steerable, steer_step
from nomp.annotations.steps.sums import accumulations, flags, is_faithful, reduce_step, sole_extremum
from nomp.annotations.steps.vectors import is_small
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, formula, walk
from nomp.kernels.ir.formula import Formula

_SHORTEST_SHARED_SUM = 64
_FEWEST_CHUNKS = 32
_WORK_PER_TERM = 10


def free_sums(nest: Nest, *, is_normalised: bool) -> None:
    """Let a long accumulation run in any order, where no order can change it or the build's flags allow it.

    A total of the whole nest comes first, so that the normal form need not give it a pass of its own.
    """
    before = nest.body
    for counter in nest.unplaced_counters():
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


def chunk_carriers(nest: Nest) -> None:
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


def defer_sums(nest: Nest) -> None:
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


def steer_from_host(nest: Nest) -> None:
    if _needs_steering(nest.body, {}):
        before = nest.body
        steer_step(nest)
        if nest.body is not before:
            nest.as_normalised = nest.body
            nest.decisions.append("the host runs the loops that may stop early, and launches those inside")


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
