"""Facts about a nest that the default schedules go by."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from nomp.annotations.nest import Nest
from nomp.annotations.steps.fusion import sole_child
from nomp.annotations.steps.guards import open_guards
from nomp.annotations.steps.vectors import is_small
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.linear import IndexPoly
from nomp.kernels.analysis.symbolic import is_integer
from nomp.kernels.ir import formula, rows, walk
from nomp.kernels.ir.formula import Formula
from nomp.kernels.ir.speculation import is_harmless

# Operations that make waking another thread worth its microsecond or two.
GRAIN = 24_000
# Operations that one work group of a GPU does in the five microseconds or so that a launch takes.
GROUP_GRAIN = 34_000
# Operations that repay a compilation for one launch's sizes.
WORTH_A_VARIANT = 1 << 22
GUESSED_TRIPS = 16
GUESSED_WHILE_TRIPS = 64
_MATH_COST = 16
_CHEAP_MATH = ("fabs", "fmin", "fmax", "copysign", "fma", rows.POINTER, rows.ROW)
_MOST_WORK = 1 << 50


def is_parallel(stmt: ir.Stmt) -> bool:
    return isinstance(stmt, ir.Loop) and stmt.parallel


def on_host(nest: Nest, block: ir.Block, known: dict[ir.Var, Formula]) -> ir.Block:
    """Move each `if` that only the device can decide into its loops, so that they can be launched."""
    opened: list[ir.Stmt] = []
    for stmt in block:
        if isinstance(stmt, ir.If) and linear.launch_value(stmt.condition, known) is None:
            opened += open_guards(nest, (stmt,), is_parallel)
        else:
            opened.append(stmt)
    return tuple(
        walk.with_blocks(stmt, partial(on_host, nest, known=inside(stmt, known)))
        if runs_on_host(stmt, known) and walk.contains(stmt, is_parallel) and not is_parallel(stmt)
        else stmt
        for stmt in opened
    )


def inside(stmt: ir.Stmt, known: dict[ir.Var, Formula]) -> dict[ir.Var, Formula]:
    return {**known, stmt.counter: linear.host_counter(stmt)} if isinstance(stmt, ir.Loop) else known


def runs_on_host(stmt: ir.Stmt, known: linear.Inputs) -> bool:
    """Whether a launch plan can steer this loop or branch."""
    if not isinstance(stmt, ir.Loop | ir.If | ir.While) or walk.escapes((stmt,)):
        return False
    if isinstance(stmt, ir.While):
        return stmt.is_steered
    return all(linear.launch_value(expr, known) is not None for expr in walk.evaluated(stmt))


def outermost_parallel(
    block: ir.Block, known: dict[ir.Var, Formula] | None
) -> Iterator[tuple[ir.Loop, bool]]:
    """Each parallel loop that is inside no other, and whether it can be a launch of its own."""
    for stmt in block:
        if isinstance(stmt, ir.Loop) and stmt.parallel:
            yield stmt, known is not None
            continue
        within = inside(stmt, known) if known is not None and runs_on_host(stmt, known) else None
        for inner in walk.blocks(stmt):
            yield from outermost_parallel(inner, within)


def band(nest: Nest, name: str) -> list[str]:
    """The parallel loops that form a rectangular perfect nest with this one, after making it perfect."""
    names = [name]
    counters: set[ir.Var] = set()
    while True:
        (loop,) = nest.loops(names[-1])
        counters.add(loop.counter)
        child = sole_child(nest, loop)
        if not (child and child.parallel) or walk.variables(child.start, child.stop) & counters:
            return names
        if not is_harmless(loop.start, loop.stop, child.start, child.stop):
            return names
        nest.body = nest.replaced(loop, [replace(loop, body=(child,))])
        names.append(child.name)


def weighted_accesses(nest: Nest, block: ir.Block, weight: int = 1) -> Iterator[tuple[ir.Ref, int]]:
    """References to the kernel's arrays, weighted by how deep they are."""
    for stmt in block:
        for ref in walk.own_references(stmt):
            if ref.indices and nest.is_in_memory(ref.var):
                yield ref, weight
        for inner in walk.blocks(stmt):
            yield from weighted_accesses(nest, inner, weight * (1 if isinstance(stmt, ir.If) else 8))


def stride(ref: ir.Ref, loop: ir.Loop) -> IndexPoly | None:
    """None also where the subscript goes through a variable of the loop, as `column[k]` does."""
    moved = linear.stride(ref.indices[0], loop)
    locals_ = {stmt.var for stmt in walk.statements(loop.body) if isinstance(stmt, ir.Declare)}
    return None if walk.variables(*ref.indices) & locals_ else moved


def scatter(nest: Nest, loop: ir.Loop, within: ir.Block) -> int:
    """The cost of neighbouring iterations running side by side: accesses that are then far apart."""
    total = 0
    for ref, weight in weighted_accesses(nest, within):
        moved = linear.stride(ref.indices[0], loop)
        step = None if moved is None else moved.constant
        total += 0 if step in (0, 1, -1) else weight * (min(abs(step), 8) if step else 8 if moved else 2)
    return total


def trips(loop: ir.Loop, known: linear.Inputs | None = None) -> Formula | None:
    value = linear.launch_value(linear.rebuild(linear.extent(loop)), known)
    return None if value is None else formula.maximum(value, 0)


def operations(stmt: ir.Stmt) -> int:
    """Roughly what the statement costs, without the blocks inside it."""
    parts = walk.subexpressions(*walk.evaluated(stmt))
    return 1 + sum(_MATH_COST if is_costly(part) else part.type != ir.INDEX for part in parts) // 2


def is_costly(expr: ir.Expr) -> bool:
    return isinstance(expr, ir.Call) and expr.function not in _CHEAP_MATH


def halfway(loop: ir.Loop, known: linear.Inputs) -> dict[ir.Var, Formula]:
    """The counter's middle value, if a launch can tell."""
    ends = [linear.launch_value(end, known) for end in (loop.start, loop.stop)]
    if None in ends:
        return {}
    return {loop.counter: formula.div(formula.total(filter(None, ends)), 2)}


def midpoints(body: ir.Block, loop: ir.Loop) -> dict[ir.Var, Formula]:
    """The middle value of each counter around the loop."""
    known: dict[ir.Var, Formula] = {}
    for outer in walk.loops_around(body, loop.counter)[:-1]:
        known |= halfway(outer, known)
    return known


def divisions(stmt: ir.Stmt) -> list[ir.Binary]:
    """Of integers, in the statement itself."""
    parts = walk.subexpressions(*walk.evaluated(stmt))
    return [
        each for each in parts if isinstance(each, ir.Binary) and each.op in "/%" and is_integer(each.type)
    ]


def is_in_normal_form(nest: Nest, stmt: ir.Stmt) -> bool:
    """Whether that is plain: its long loops are parallel, and in the order of their strides."""
    loops = [loop for loop in walk.loops([stmt]) if not is_small(loop)]
    if any(map(divisions, walk.statements([stmt]))):
        return False
    if not isinstance(stmt, ir.Loop):
        return all(is_in_normal_form(nest, inner) for block in walk.blocks(stmt) for inner in block)
    if not all(loop.parallel for loop in loops):
        return False
    chains = (walk.loops_around((stmt,), loop.counter) for loop in loops)
    return all(
        scatter(nest, inner, inner.body) <= scatter(nest, outer, inner.body)
        for *around, inner in chains
        for outer in around
    )


def work(block: ir.Block, known: dict[ir.Var, Formula]) -> Formula:
    """Roughly how many operations running the block takes."""
    plain, costs = 0, []
    for stmt in block:
        plain += operations(stmt)
        if isinstance(stmt, ir.Loop):
            count = trips(stmt, known)
            each = work(stmt.body, known | halfway(stmt, known))
            costs.append((GUESSED_TRIPS if count is None else count) * each)
        elif isinstance(stmt, ir.While):
            costs.append(GUESSED_WHILE_TRIPS * work(stmt.body, known))
        elif isinstance(stmt, ir.If):
            costs.append(formula.maximum(work(stmt.then, known), work(stmt.otherwise, known)))
        else:
            costs += [work(inner, known) for inner in walk.blocks(stmt)]
    total = formula.total([plain, *costs])
    return formula.minimum(formula.or_else(total, _MOST_WORK), _MOST_WORK)


def is_irregular(loop: ir.Loop) -> bool:
    """Whether iterations may take very different times."""
    varying = walk.declared([loop])
    return any(
        isinstance(stmt, ir.While | ir.Exit)
        or (isinstance(stmt, ir.Loop) and bool(linear.variables(linear.extent(stmt)) & varying))
        for stmt in walk.statements(loop.body)
    )
