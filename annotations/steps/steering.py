"""Let the host run a loop whose end only the device can tell, so that the loops in it are launches.

    while (error > tolerance) { parallel loops }
    =>  go = error > tolerance;  while (go) { parallel loops; go = error > tolerance; }

The host reads one flag from the device before each trip. A `break`, a loaded bound or a branch becomes
such a flag too. The result is always a `while`, so it ends as soon as the source would, wherever it runs.
"""

from __future__ import annotations

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Example, step
from nomp.annotations.steps.predication import flagged, uncounted
from nomp.grammar.diagnostics import Span
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import arithmetic, formula, walk
from nomp.kernels.ir.formula import Formula

# On a GPU the host's wait, with the small launches around it, costs about as much as this many launches.
_LAUNCHES_PER_WAIT = 8


@step(
    Example(
        "for (int k = 0; k < 9; k++) { for (int i = 0; i < n; i++) a[i] += 1; if (a[0] > 3) break; }",
        "steer(always=true)",
    )
)
def steer_step(nest: Nest, always: bool = False) -> None:
    """Let the host run each loop around parallel loops whose end depends on data, as with a `break`.

    The parallel loops can then be mapped, and use the whole device. The host waits for the device once in
    each trip, so a loop with short trips is left to one work group, unless `always` is true.
    """
    if (body := _block(nest, nest.body, {}, always)) != nest.body:
        nest.body = cost.on_host(nest, body, {})


def is_steerable(stmt: ir.Stmt, known: linear.Inputs) -> bool:
    """Whether it holds parallel loops, and only the device can tell how often they start."""
    if not _has_launches(stmt) or cost.runs_on_host(stmt, known):
        return False
    # A branch around parallel loops alone moves into them, and needs no wait.
    return not isinstance(stmt, ir.If) or _has_sequential_launches(stmt)


def _has_sequential_launches(branch: ir.If) -> bool:
    inner = [stmt for block in walk.blocks(branch) for stmt in block if _has_launches(stmt)]
    return any(not isinstance(stmt, ir.If) or _has_sequential_launches(stmt) for stmt in inner)


def _has_launches(stmt: ir.Stmt) -> bool:
    return walk.contains(stmt, cost.is_parallel) and not cost.is_parallel(stmt)


def _block(nest: Nest, block: ir.Block, known: dict[ir.Var, Formula], always: bool) -> ir.Block:
    return tuple(new for stmt in block for new in _statement(nest, stmt, known, always))


def _statement(nest: Nest, stmt: ir.Stmt, known: dict[ir.Var, Formula], always: bool) -> ir.Block:
    if not _has_launches(stmt):
        return (stmt,)
    if cost.runs_on_host(stmt, known):
        return (walk.with_blocks(stmt, lambda inner: _block(nest, inner, cost.inside(stmt, known), always)),)
    if not is_steerable(stmt, known) or not (always or _is_worth_waiting_for(nest, stmt)):
        return (stmt,)
    if isinstance(stmt, ir.Labeled):
        return _block(nest, flagged(stmt, nest.names), known, always)
    if isinstance(stmt, ir.Loop):
        return _block(nest, uncounted(stmt), known, always)
    stmt = walk.with_blocks(stmt, lambda inner: _block(nest, inner, known, always))
    assert isinstance(stmt, ir.While | ir.If)
    if isinstance(stmt, ir.If):
        return steered_branch(nest, stmt)
    test = arithmetic.cast(ir.LONG, arithmetic.truth(stmt.condition))
    return _steered(nest, stmt.body, test, test, stmt.span)


def steered_branch(nest: Nest, branch: ir.If) -> ir.Block:
    test, never = arithmetic.cast(ir.LONG, arithmetic.truth(branch.condition)), ir.Const(ir.LONG, 0)
    taken, then = _steered(nest, branch.then, test, never, branch.span)
    if not branch.otherwise:
        return taken, then
    is_skipped = arithmetic.binary("-", arithmetic.long(1), ir.Ref(taken.var))
    skipped, otherwise = _steered(nest, branch.otherwise, is_skipped, never, branch.span)
    return taken, skipped, then, otherwise


def _steered(
    nest: Nest, body: ir.Block, first: ir.Expr, again: ir.Expr, span: Span
) -> tuple[ir.Declare, ir.While]:
    go = ir.Ref(nest.names.var("go", ir.LONG))
    return ir.Declare(go.var, first), ir.While(go, (*body, ir.Assign(go, again)), span=span, is_steered=True)


def _is_worth_waiting_for(nest: Nest, stmt: ir.Stmt) -> bool:
    loops = (loop for loop, _ in cost.outermost_parallel((stmt,), None))
    each = formula.total(cost.work((loop,), cost.midpoints(nest.body, loop)) for loop in loops)
    least = _LAUNCHES_PER_WAIT * cost.GROUP_GRAIN if nest.features.has_work_groups else cost.GRAIN
    return nest.launch.prefers(formula.at_most(least, each))
