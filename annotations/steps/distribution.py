"""Cut a loop's body into pieces, and give each piece its own copy of the loop.

    for i: { double t = a[i]; B(t); }   =>   double t[n];  for i: t[i] = a[i];  for i: B(t[i])

A variable that crosses a cut is recomputed if that is cheap, and else gains a dimension. A parallel loop
may be cut anywhere; any other is checked for a later piece feeding an earlier one.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Example, LoopName, step
from nomp.annotations.steps.guards import Wanted
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import build, walk
from nomp.kernels.ir.speculation import is_harmless
from nomp.kernels.passes.canonical import flattened

_CHEAP_NODES = 16
_MOST_ELEMENTS = 1 << 16


def apart(block: Iterable[ir.Stmt], stands_alone: Wanted) -> list[ir.Block]:
    """The block in pieces: each such statement by itself, and the runs of others between them."""
    pieces: list[ir.Block] = []
    for alone, group in itertools.groupby(block, key=stands_alone):
        run = tuple(group)
        pieces += [(stmt,) for stmt in run] if alone else [run]
    return pieces


def cut(nest: Nest, loop: ir.Loop, pieces: Sequence[ir.Block]) -> ir.Block:
    """The declarations that outlive a piece, then a loop for each piece."""
    if exits := walk.escapes(loop.body):
        message = f"loop `{loop.name}` cannot be taken apart, because it may stop early"
        raise NompError("early-exit", message, exits[0].span, "leave this loop as it is")
    if len(pieces) > 1 and not loop.parallel:
        _require_forward(nest, loop, pieces)
    changing = nest.changing().union(*map(walk.written, [loop.body, *pieces]))
    hoisted: list[ir.Stmt] = []
    pieces = list(pieces)
    for position in range(len(pieces) - 1):
        for var in [stmt.var for stmt in pieces[position] if isinstance(stmt, ir.Declare)]:
            if not any(var in walk.mentioned(piece) for piece in pieces[position + 1 :]):
                continue
            stmt = next(each for each in pieces[position] if isinstance(each, ir.Declare) and each.var == var)
            without = [tuple(each for each in piece if each is not stmt) for piece in pieces]
            if var not in changing and isinstance(stmt.value, tuple):
                hoisted.append(stmt)
                pieces = without
            elif var not in changing and (value := _recomputable(stmt, changing, pieces[position], pieces)):
                pieces = [walk.substitute(piece, {var: value}) for piece in without]
            else:
                wide = _expanded(nest, loop, var, pieces)
                hoisted.append(ir.Declare(wide))
                changing.add(wide)
                pieces = [_in_lanes(nest, piece, var, wide, loop) for piece in pieces]
    copies: list[ir.Loop] = []
    for piece in filter(None, pieces):
        counter = nest.names.like(loop.counter) if copies else loop.counter
        copies.append(replace(loop, counter=counter, body=walk.rename(piece, {loop.counter: counter})))
    return (*hoisted, *copies)


def _recomputable(
    stmt: ir.Declare, changing: set[ir.Var], own: ir.Block, pieces: Sequence[ir.Block]
) -> ir.Expr | None:
    value = stmt.value
    if isinstance(value, tuple | None) or not isinstance(stmt.var.type, ir.Scalar) or not is_harmless(value):
        return None
    parts = list(walk.subexpressions(value))
    is_integral = all(isinstance(part.type, ir.Scalar) and part.type.is_integer for part in parts)
    cheap = len(parts) == 1 or (len(parts) <= _CHEAP_NODES and is_integral)
    viewed = any(ref.view and ref.var == stmt.var for piece in pieces for ref in walk.references(piece))
    steady = not walk.variables(value) & (changing | walk.declared(own))
    return value if cheap and steady and not viewed else None


def _expanded(nest: Nest, loop: ir.Loop, var: ir.Var, pieces: Sequence[ir.Block]) -> ir.Var:
    extent = linear.extent(loop).constant
    shape = [build.constant(each) for each in walk.extents(var)]
    refs = [ref for piece in pieces for ref in walk.references(piece) if ref.var == var]
    exchanged = any(isinstance(s, ir.Exchange) and s.old == var for p in pieces for s in walk.statements(p))
    sizes = [size for size in (*shape, extent) if size is not None]
    if (
        len(sizes) <= len(shape)
        or math.prod(sizes) > _MOST_ELEMENTS
        or exchanged
        or any(r.view for r in refs)
    ):
        message = f"`{var}` would need a copy for each iteration of loop `{loop.name}`"
        raise NompError("bad-step", message, loop.span, "split the loop, and move only its inner half")
    if any(len(ref.indices) < len(shape) for ref in refs):
        sizes = [math.prod(sizes[:-1]), sizes[-1]]
    if var.is_expanded:
        sizes = [sizes[-1], *sizes[:-1]]  # the loop that moved first is the innermost, and stays contiguous
    wide = nest.names.like(var, ir.Array(var.element, tuple(build.index(max(size, 1)) for size in sizes)))
    return replace(wide, is_expanded=not shape or var.is_expanded)


def _in_lanes(nest: Nest, block: ir.Block, var: ir.Var, wide: ir.Var, loop: ir.Loop) -> ir.Block:
    lane = linear.simplify(build.binary("-", loop.counter, loop.start))

    def moved(expr: ir.Expr) -> ir.Expr:
        if not (isinstance(expr, ir.Ref) and expr.var == var):
            return expr
        indices = expr.indices if len(expr.indices) < len(walk.extents(wide)) else flattened(expr).indices
        return replace(expr, var=wide, indices=(lane, *indices) if var.is_expanded else (*indices, lane))

    def assigned(stmt: ir.Stmt) -> ir.Block:
        return initialisation(nest, stmt) if isinstance(stmt, ir.Declare) and stmt.var == var else (stmt,)

    return walk.rewrite_block(walk.transform(block, assigned), moved)


def initialisation(nest: Nest, stmt: ir.Declare) -> ir.Block:
    """What a declaration does, as assignments to a variable that is declared elsewhere."""
    var, value = stmt.var, stmt.value
    if not isinstance(value, tuple):
        return (ir.Assign(ir.Ref(var), value, stmt.span),) if value else ()
    if isinstance(var.type, ir.Scalar):
        return (ir.Assign(ir.Ref(var), ir.Const(var.type, 0 if var.type.is_integer else 0.0)),)
    counters = [nest.names.var("element") for _ in walk.extents(var)]
    indices = tuple(map(ir.Ref, counters))
    source = nest.names.like(var, var.type if value else var.element)
    block: ir.Block = (ir.Assign(ir.Ref(var, indices), ir.Ref(source, indices if value else ())),)
    for counter, extent in zip(counters[::-1], walk.extents(var)[::-1], strict=True):
        block = (ir.Loop(counter, build.index(0), build.index(extent), block, "", parallel=True),)
    return (ir.Declare(source, value), *block)


def _require_forward(nest: Nest, loop: ir.Loop, pieces: Sequence[ir.Block]) -> None:
    """No iteration's later piece may conflict with a later iteration's earlier piece."""
    whole = replace(loop, body=tuple(itertools.chain(*pieces)))
    body = nest.replaced(loop, [whole])
    whole = next(each for each in walk.loops(body) if each.counter == loop.counter)
    title = f"loop `{loop.name}` cannot be distributed"
    for boundary in itertools.accumulate(map(len, pieces[:-1])):
        early = {id(stmt) for stmt in walk.statements(whole.body[:boundary])}
        late = {id(stmt) for stmt in walk.statements(whole.body[boundary:])}
        sides = (lambda access, s=late: id(access.stmt) in s, lambda access, s=early: id(access.stmt) in s)
        nest.require_order_free(body, [whole], title, "a0 < b0", sides)


@step(Example("for (int i = 0; i < n; i++) { a[i] = 0; b[i] = 1; }", "distribute(i)"))
def distribute_step(nest: Nest, loop: LoopName) -> None:
    """Give each statement of the body its own copy of the loop.

    It is refused if a later statement feeds an earlier one.
    """
    for counter in [each.counter for each in nest.loops(loop)]:
        found = next(each for each in walk.loops(nest.body) if each.counter == counter)
        guards, body = [], found.body
        while len(body) == 1 and isinstance(body[0], ir.If) and body[0].is_tile_guard:
            guards.append(body[0])
            body = body[0].then
        # A declaration stays with the statement that follows it.
        ends = [k + 1 for k, stmt in enumerate(body) if not isinstance(stmt, ir.Declare)]
        pieces = [body[start:end] for start, end in itertools.pairwise([0, *ends])]
        copies = cut(nest, found, pieces)
        nest.body = nest.replaced(found, (_guarded_copy(copy, found, guards) for copy in copies))


def _guarded_copy(copy: ir.Stmt, original: ir.Loop, guards: list[ir.If]) -> ir.Stmt:
    if not isinstance(copy, ir.Loop):
        return copy
    body = copy.body
    for guard in reversed(guards):
        body = (replace(guard, then=body),)
    return replace(copy, body=walk.rename(body, {original.counter: copy.counter}))
