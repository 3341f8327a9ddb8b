"""Give tiles away from the edges a copy of their code with the edge tests taken out.

    for lane in 0..W: if (x + lane < n) out[x + lane] = in[max(x + lane - 1, 0)];
    =>  if (x + W <= n && x >= 1) for lane: out[x + lane] = in[x + lane - 1];  else  (as before)

Which way a test goes in the interior is guessed from the middle of the iteration space. A wrong guess
costs only speed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from nomp.annotations.nest import Nest
from nomp.annotations.steps.distribution import is_harmless, may_trap
from nomp.kernels import build, formula, ir, linear, walk
from nomp.kernels.fold import fold_block
from nomp.kernels.polynomial import Atom, Poly
from nomp.kernels.symbolic import COMPARISONS

_MOST_TESTS = 24
_MOST_STATEMENTS = 200
_TYPICAL_EXTENT = 1 << 16


def _tests(block: ir.Block) -> Iterator[ir.Binary]:
    for stmt in walk.statements(block):
        for expr in walk.subexpressions(*walk.evaluated(stmt)):
            if (
                isinstance(expr, ir.Binary)
                and expr.op in (*COMPARISONS, "min", "max")
                and expr.left.type == ir.INDEX
            ):
                yield expr


def _gap(test: ir.Binary) -> Poly:
    return linear.expand(test.left) - linear.expand(test.right)


def boundary_tests(loop: ir.Loop) -> list[ir.Binary]:
    """The tests in a loop's body that flip at most twice as its counter runs."""
    slopes = ((test, linear.stride(linear.rebuild(_gap(test)), loop)) for test in _tests(loop.body))
    return [test for test, slope in slopes if slope and slope.constant]


def with_interiors(nest: Nest, is_tile: Callable[[ir.Stmt], bool]) -> ir.Block:
    """Version the body of each loop that directly holds a tile's statements."""

    on_gpu = nest.launch.device.backend != "cpu"

    def visit(block: ir.Block, middle: dict[Atom, int]) -> ir.Block:
        return tuple(statement(stmt, middle) for stmt in block)

    def statement(stmt: ir.Stmt, middle: dict[Atom, int]) -> ir.Stmt:
        if not isinstance(stmt, ir.Loop):
            return walk.with_blocks(stmt, lambda block: visit(block, middle))
        inside = {**middle, linear.counter(stmt): _middle(stmt, middle)}
        is_lane = stmt.axis is not None and stmt.axis.level == "local"
        caches = {var for var in walk.declared(stmt.body) if var.name in nest.caches}
        if on_gpu:
            # Where caches are filled is where the time goes, so only that loop is worth a copy.
            is_chosen = caches <= {each.var for each in stmt.body if isinstance(each, ir.Declare)}
        else:
            is_chosen = not nest.caches
            # Among caches the copies in and out are versioned one by one, and the arithmetic stays single.
            if nest.caches and not caches and linear.extent(stmt).constant:
                return versioned((stmt,), middle, lambda fast: fast) or stmt
        is_chosen = is_chosen and not is_lane and any(map(is_tile, stmt.body))
        if is_chosen and (choice := versioned(stmt.body, inside, lambda fast: visit(fast, inside))):
            return replace(stmt, body=(choice,))
        return replace(stmt, body=visit(stmt.body, inside))

    def versioned(
        block: ir.Block, middle: dict[Atom, int], further: Callable[[ir.Block], ir.Block]
    ) -> ir.If | None:
        # On a GPU a clamp is one instruction, and a group that takes the slow copy holds up the launch.
        found = _interior(block, middle, keep_clamps=on_gpu)
        if found is None:
            return None
        condition, fast = found
        shared = [var for var in walk.declared(fast) if nest.caches.get(var.name) == "local"]
        return ir.If(condition, further(nest.names.copy(fast, keep=shared, renamed=nest.lanes)), block)

    return visit(nest.body, {})


def _typical(poly: Poly, middle: dict[Atom, int]) -> int:
    """With sizes so large that the middle is far from every edge."""

    def value(atom: Atom) -> int:
        known = linear.launch_value(atom.expr) if atom.expr else None
        if known is None:
            return middle.get(atom, 0)
        sizes = {"mapping_start": 0, "mapping_end": 1 << 60}
        return formula.evaluate(
            known, {each: sizes.get(each.kind, _TYPICAL_EXTENT) for each in formula.inputs(known)}
        )

    return sum(factor * math.prod(map(value, monomial)) for monomial, factor in poly.terms.items())


def _middle(loop: ir.Loop, middle: dict[Atom, int]) -> int:
    return _typical(linear.expand(loop.start) + linear.expand(loop.stop) - 1, middle) // 2


def _interior(body: ir.Block, middle: dict[Atom, int], keep_clamps: bool) -> tuple[ir.Expr, ir.Block] | None:
    if sum(1 for _ in walk.statements(body)) > _MOST_STATEMENTS:
        return None
    spans: dict[Atom, tuple[int, int]] = {}
    for loop in walk.loops(body):
        start, stop = build.constant(loop.start), build.constant(loop.stop)
        if start is not None and stop is not None:
            spans[linear.counter(loop)] = start, stop - 1
    spans |= _derived_spans(body, spans)
    inner = walk.declared(body) | walk.written(body)
    middle = {**middle, **{atom: sum(span) // 2 for atom, span in spans.items()}}
    outcomes: dict[ir.Expr, ir.Expr] = {}
    needs: dict[Poly, int] = {}

    def resolved(expr: ir.Expr) -> ir.Expr:
        return outcomes[expr] if expr in outcomes else walk.with_operands(expr, resolved)

    for written in reversed(list(_tests(body))):  # inner tests first, so that a clamp resolves whole
        test = replace(written, left=resolved(written.left), right=resolved(written.right))
        gap = _gap(test)
        if keep_clamps and test.op in ("min", "max"):
            continue
        sign = 1 if (typical := _typical(gap, middle)) > 0 else -1
        # `gap * sign` must stay at or above this for the test to keep its outcome.
        margin = 0 if test.op in ("min", "max", *(("<", ">=") if sign > 0 else (">", "<="))) else 1
        least = _least(gap * sign - margin, spans)
        if not typical or least is None or linear.variables(least) & inner or not linear.variables(gap):
            continue
        if not is_harmless(linear.rebuild(least)) or (least.constant or 0) < 0:
            continue
        offset = least.terms.get((), 0)
        if least.constant is None:
            needs[least - offset] = min(needs.get(least - offset, offset), offset)
        if test.op in ("min", "max"):
            outcomes[written] = test.left if (sign > 0) == (test.op == "max") else test.right
        else:
            outcomes[written] = ir.Const(
                ir.INT, int(test.op == "!=" or test.op[0] == (">" if sign > 0 else "<"))
            )
    if not needs or len(needs) > _MOST_TESTS:
        return None
    condition = build.all_of(
        build.binary(">=", linear.rebuild(poly + offset), 0) for poly, offset in needs.items()
    )

    return condition, fold_block(walk.transform(body, lambda stmt: [walk.with_expressions(stmt, resolved)]))


def _derived_spans(body: ir.Block, spans: dict[Atom, tuple[int, int]]) -> dict[Atom, tuple[int, int]]:
    """The quotients and remainders of those counters, as a cooperative copy has them."""
    found = dict(spans)
    parts = [expr for stmt in walk.statements(body) for expr in walk.subexpressions(*walk.evaluated(stmt))]
    for expr in reversed(parts):
        if isinstance(expr, ir.Binary) and expr.type == ir.INDEX and expr.op in "/%" and not may_trap(expr):
            span, divisor = found.get(linear.atom(expr.left)), build.constant(expr.right) or 1
            if span and span[0] >= 0:
                found[linear.atom(expr)] = 0, span[1] // divisor if expr.op == "/" else divisor - 1
    return found


def _least(poly: Poly, spans: dict[Atom, tuple[int, int]]) -> Poly | None:
    """A lower bound over the tile that mentions none of its counters."""
    total = Poly.of(0)
    for monomial, slope in poly.coefficients(lambda atom: atom in spans).items():
        if len(monomial) > 1:
            return None
        if not monomial:
            total += slope
            continue
        ends = [slope * end for end in spans[monomial[0]]]
        if slope.constant is not None:
            total += ends[slope.constant < 0]
        else:
            total += linear.expand(build.binary("min", *map(linear.rebuild, ends)))
    return total


def without_idle_guards(nest: Nest, body: ir.Block) -> ir.Block:
    """Let the lanes past a ragged edge compute rubbish that nothing reads, rather than branch."""
    homes: dict[ir.Var, set[ir.Var]] = {}

    def note_homes(block: ir.Block, counters: set[ir.Var]) -> None:
        for stmt in block:
            if isinstance(stmt, ir.Declare):
                homes[stmt.var] = counters
            for inner in walk.blocks(stmt):
                note_homes(inner, counters | {stmt.counter} if isinstance(stmt, ir.Loop) else counters)

    note_homes(body, set())

    def is_idle(guard: ir.If, stmt: ir.Stmt) -> bool:
        if isinstance(stmt, ir.Assign) and stmt.target.var not in walk.declared(guard.then):
            lanes = {index.var for index in stmt.target.indices if isinstance(index, ir.Ref)}
            own = lanes | homes.get(stmt.target.var, set())
            if stmt.target.var.name not in nest.lanes or not walk.variables(guard.condition) <= own:
                return False
        parts = list(walk.subexpressions(*walk.evaluated(stmt), *filter(None, [walk.target(stmt)])))
        loads = [part for part in parts if isinstance(part, ir.Ref) and (part.indices or part.members)]
        in_range = all(
            (ref.var.name in nest.lanes or ref.var.name in nest.caches)
            and all(isinstance(member, str) for member in ref.members)
            for ref in loads
        )
        is_bounded = not isinstance(stmt, ir.Loop) or not walk.variables(stmt.start, stmt.stop)
        simple = isinstance(stmt, ir.Declare | ir.Assign | ir.If | ir.Loop) and is_bounded
        return simple and in_range and not any(map(may_trap, parts))

    def unguarded(stmt: ir.Stmt) -> ir.Block:
        if not (isinstance(stmt, ir.If) and stmt.is_tile_guard):
            return (stmt,)
        return stmt.then if all(is_idle(stmt, inner) for inner in walk.statements(stmt.then)) else (stmt,)

    return walk.transform(body, unguarded)
