"""Give tiles away from the edges a copy of their code with the edge tests taken out.

    for lane in 0..W: if (x + lane < n) out[x + lane] = in[max(x + lane - 1, 0)];
    =>  if (x + W <= n && x >= 1) for lane: out[x + lane] = in[x + lane - 1];  else  (as before)

Which way a test goes in the interior is guessed from the middle of the iteration space, and a tile's guard
is taken to pass. A wrong guess costs only speed.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from nomp.annotations.finishing.edges import is_row_with_edges
from nomp.annotations.nest import Nest
from nomp.annotations.steps.boundaries import Interior, can_peel, gap_of, is_same_at_zero, outcome
from nomp.annotations.steps.hardware import is_local
from nomp.annotations.steps.vectors import rolled_loops
from nomp.kernels import ir, typical
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.linear import IndexPoly, Ranges, Subexpression
from nomp.kernels.ir import arithmetic, build, formula, walk
from nomp.kernels.ir.speculation import is_harmless, may_trap

_MOST_TESTS = 24
_MOST_STATEMENTS = 200
# A value for each of some counters.
Point = dict[Subexpression, int]


def version_interior_tiles(nest: Nest) -> None:
    """Version the body of each loop that directly holds a tile's statements."""
    # PoCL gives wrong results, with several threads, for a kernel with barriers in both arms of a branch.
    if nest.features.emulates_work_groups:
        return
    on_gpu = nest.features.has_work_groups
    has_caches = any(var.space for var in walk.declared(nest.body))

    def visit(block: ir.Block, middle: Point) -> ir.Block:
        return tuple(statement(stmt, middle) for stmt in block)

    def statement(stmt: ir.Stmt, middle: Point) -> ir.Stmt:
        if not isinstance(stmt, ir.Loop):
            return walk.with_blocks(stmt, lambda block: visit(block, middle))
        if _is_left_to_peeling(stmt):
            return stmt
        inside = {**middle, linear.counter(stmt): _middle(stmt, middle)}
        is_lane = stmt.axis is not None and stmt.axis.level == "local"
        caches = {var for var in walk.declared(stmt.body) if var.space}
        if on_gpu:
            # Where caches are filled is where the time goes, so only that loop is worth a copy.
            is_chosen = caches <= {each.var for each in stmt.body if isinstance(each, ir.Declare)}
        else:
            is_chosen = not has_caches
            # Among caches the copies in and out are versioned one by one, and the arithmetic stays single.
            if has_caches and not caches and linear.extent(stmt).constant:
                return versioned((stmt,), middle, lambda fast: fast) or stmt
        holds_tile = any(_is_tile(each, on_gpu) for each in stmt.body) or (on_gpu and _takes_turns(stmt))
        is_chosen = is_chosen and not is_lane and holds_tile
        if is_chosen and (choice := versioned(stmt.body, inside, lambda fast: visit(fast, inside))):
            return replace(stmt, body=(choice,))
        return replace(stmt, body=visit(stmt.body, inside))

    def versioned(block: ir.Block, middle: Point, further: Callable[[ir.Block], ir.Block]) -> ir.If | None:
        found = _interior(block, middle, on_gpu)
        if found is None:
            return None
        condition, fast = found
        shared = [var for var in walk.declared(fast) if var.space == "local"]
        return ir.If(condition, further(nest.names.copy(fast, keep=shared)), block)

    nest.body = visit(nest.body, {})


def _is_left_to_peeling(loop: ir.Loop) -> bool:
    return is_row_with_edges(loop) and can_peel(loop)


def _is_tile(stmt: ir.Stmt, on_gpu: bool) -> bool:
    if isinstance(stmt, ir.Declare):
        return bool(stmt.var.space) or (not on_gpu and stmt.var.is_expanded)
    if not isinstance(stmt, ir.Loop) or linear.extent(stmt).constant is None:
        return False
    if not on_gpu:
        return not _is_left_to_peeling(stmt) and any(loop.style or loop.axis for loop in walk.loops([stmt]))
    repeats = any(
        each.style == "unroll" and linear.extent(each).constant != 1 for each in walk.loops(stmt.body)
    )
    return is_local(stmt) and all(map(is_local, rolled_loops(stmt.body))) and repeats


def _takes_turns(loop: ir.Loop) -> bool:
    """Whether a work item adds up a row, a few points to a trip. Guards would keep their loads apart."""
    points = loop.body[0] if len(loop.body) == 1 and not (loop.style or loop.axis) else None
    is_unrolled = isinstance(points, ir.Loop) and points.style == "unroll" and not rolled_loops(loop.body)
    return is_unrolled and any(isinstance(stmt, ir.Update) for stmt in walk.statements(loop.body))


def _typical(poly: IndexPoly, middle: Point) -> int:
    """With sizes so large that the middle is far from every edge."""
    counters = {atom.expr.var: at for atom, at in middle.items() if isinstance(atom.expr, ir.Ref)}

    def value(atom: Subexpression) -> int:
        known = linear.launch_value(atom.expr, counters)
        if known is None:
            return middle.get(atom, 0)
        sizes = {"mapping_start": 0, "mapping_end": 1 << 60}
        return formula.evaluate(
            known, {each: sizes.get(each.kind, typical.LARGE_SIZE) for each in formula.inputs(known)}
        )

    return poly.evaluate(value)


def _middle(loop: ir.Loop, middle: Point) -> int:
    return _typical(linear.expand(loop.start) + linear.expand(loop.stop) - 1, middle) // 2


def _interior(body: ir.Block, middle: Point, on_gpu: bool) -> tuple[ir.Expr, ir.Block] | None:
    if sum(1 for _ in walk.statements(body)) > _MOST_STATEMENTS:
        return None
    ranges = _with_divisions(body, linear.constant_ranges(body))
    inner = walk.declared(body) | walk.written(body)
    middle = {**middle, **{atom: sum(ends) // 2 for atom, ends in ranges.items()}}
    guards = [stmt for stmt in walk.statements(body) if isinstance(stmt, ir.If) and stmt.is_tile_guard]
    passing = {test for guard in guards for test in arithmetic.conjuncts(guard.condition)}
    around_loops = (guard for guard in guards if not all(map(is_local, rolled_loops(guard.then))))
    cheap = {guard.condition for guard in around_loops if on_gpu}
    interior = Interior(body)
    needs: dict[IndexPoly, int] = {}
    alternatives: list[ir.Expr] = []

    for written, test in interior.tests():
        gap = gap_of(test)
        # On a GPU a group that takes the slow copy holds up the launch, so cheap tests stay in both.
        if (on_gpu and test.op in ("min", "max")) or written in cheap:
            continue
        if not on_gpu and (apart := _apart(test, ranges, inner)):
            interior.outcomes[written] = outcome(test, 1)
            alternatives.append(apart)
            continue
        usual = {"<": -1, ">": 1}[test.op[0]] if written in passing else _typical(gap, middle)
        sign = 1 if usual > 0 else -1
        margin = 0 if is_same_at_zero(test.op, sign) else 1
        least = linear.extreme(gap * sign - margin, ranges, upper=False)
        if not usual or least is None or linear.variables(least) & inner or not linear.variables(gap):
            continue
        if not is_harmless(linear.rebuild(least)) or (least.constant or 0) < 0:
            continue
        offset = least.terms.get((), 0)
        if least.constant is None:
            needs[least - offset] = min(needs.get(least - offset, offset), offset)
        interior.outcomes[written] = outcome(test, sign)
    tests = [build.binary(">=", linear.rebuild(poly + offset), 0) for poly, offset in needs.items()]
    if not 0 < len(tests := [*tests, *dict.fromkeys(alternatives)]) <= _MOST_TESTS:
        return None
    return arithmetic.conjunction(tests), interior.code()


def _apart(test: ir.Binary, ranges: Ranges, inner: set[ir.Var]) -> ir.Expr | None:
    """For a test such as `j != i`, whether the tile lies on either side of that diagonal."""
    if test.op not in ("==", "!="):
        return None
    least, most = (linear.extreme(gap_of(test), ranges, upper=upper) for upper in (False, True))
    if least is None or most is None or least == most:
        return None
    counters, ends = linear.variables(least), [linear.rebuild(least), linear.rebuild(most)]
    if len(counters) < 2 or counters & inner or not is_harmless(*ends):
        return None
    return ir.Binary(ir.INT, "||", build.binary(">", ends[0], 0), build.binary("<", ends[1], 0))


def _with_divisions(body: ir.Block, ranges: Ranges) -> Ranges:
    """Add the quotients and remainders of those counters, as a cooperative copy has them."""
    found = dict(ranges)
    for expr in reversed(list(walk.expressions(body))):
        if isinstance(expr, ir.Binary) and expr.type == ir.INDEX and expr.op in "/%" and not may_trap(expr):
            ends, divisor = found.get(Subexpression(expr.left)), build.constant(expr.right) or 1
            if ends and ends[0] >= 0:
                found[Subexpression(expr)] = 0, ends[1] // divisor if expr.op == "/" else divisor - 1
    return found
