"""Turn updates that may run in any order into private sums, combined once at the end."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

from nomp.annotations.nest import Nest
from nomp.annotations.steps.distribution import is_harmless
from nomp.codegen.function import Total
from nomp.kernels import build, formula, ir, linear, walk
from nomp.kernels.formula import Formula, Input

_SERIAL_COMBINE = 16


def _only_updated(body: ir.Block) -> dict[ir.Var, list[ir.Update]]:
    """The variables from outside the block that it touches only through updates of one kind."""
    updates: dict[ir.Var, list[ir.Update]] = defaultdict(list)
    otherwise = walk.read(body) | walk.declared(body)
    for stmt in walk.statements(body):
        if isinstance(stmt, ir.Update):
            updates[stmt.target.var].append(stmt)
        elif target := walk.target(stmt):
            otherwise.add(target.var)
    return {
        var: found
        for var, found in updates.items()
        if var not in otherwise and len({each.op for each in found}) == 1
    }


def _redirect(body: ir.Block, var: ir.Var, new: Callable[[ir.Update], ir.Stmt]) -> ir.Block:
    return walk.transform(
        body, lambda stmt: [new(stmt) if isinstance(stmt, ir.Update) and stmt.target.var == var else stmt]
    )


def take_totals(nest: Nest, body: ir.Block, outside: set[ir.Var]) -> tuple[ir.Block, list[Total]]:
    """Sums into a few fixed places of `outside` memory go to a variable of the thread's instead."""
    totals: dict[ir.Ref, Total] = {}
    unsure = {var.name for var in nest.aliases.unsure}
    for var, updates in _only_updated(body).items():
        targets = list(dict.fromkeys(update.target for update in updates))
        subscripts = [index for target in targets for index in walk.operands(target)]
        fixed = not walk.variables(*subscripts) and is_harmless(*subscripts)
        distinct = len(targets) == 1 or all(build.constant(index) is not None for index in subscripts)
        if var not in outside or var.name in unsure or not (fixed and distinct) or len(targets) > 16:
            continue
        for target in targets:
            partials = nest.names.var("partials", ir.Array(target.type, (None,)))
            totals[target] = Total(target, updates[0].op, nest.names.var("total", target.type), partials)
        body = _redirect(
            body, var, lambda update: replace(update, target=ir.Ref(totals[update.target].own), atomic=False)
        )
    return body, list(totals.values())


@dataclass(frozen=True, slots=True)
class Bins:
    """A private copy of a small array that is only added to, with the code that clears and merges it."""

    var: ir.Var
    clear: ir.Loop
    merge: ir.Loop


def take_bins(nest: Nest, body: ir.Block, most_bytes: int, *, atomic: bool) -> tuple[ir.Block, list[Bins]]:
    found = []
    unsure = {var.name for var in nest.aliases.unsure}
    params = {param.var: param for param in nest.params}
    for var, updates in _only_updated(body).items():
        element = var.element
        plain = all(
            len(each.target.indices) == 1 and not (each.target.members or each.target.view)
            for each in updates
        )
        if var not in params or var.name in unsure or not plain or not isinstance(element, ir.Scalar):
            continue
        first, count = _elements(nest, params[var])
        size = 1 << max(nest.launch.peek(count) - 1, 15).bit_length()
        if not nest.launch.holds(formula.at_most(count, most_bytes // element.size)):
            continue
        size = min(size, most_bytes // element.size)
        nest.launch.holds(formula.at_most(count, size))
        most_bytes -= size * element.size
        bins, counter, op = (
            nest.names.var("bins", ir.Array(element, (build.index(size),))),
            nest.names.var("bin"),
            updates[0].op,
        )
        offset, nothing = linear.computed(first), build.identity(op, element)

        def binned(update: ir.Update, bins: ir.Var = bins, offset: ir.Expr = offset) -> ir.Stmt:
            index = linear.simplify(build.binary("-", update.target.indices[0], offset))
            return replace(update, target=ir.Ref(bins, (index,)), atomic=atomic)

        body = _redirect(body, var, binned)
        own = ir.Ref(bins, (ir.Ref(counter),))
        merge = ir.Update(ir.Ref(var, (build.binary("+", counter, offset),)), op, own, atomic=True)
        loop = ir.Loop(
            counter, build.index(0), build.index(size), (ir.Assign(own, nothing),), "", parallel=True
        )
        touched = ir.If(differs(own, nothing), (merge,))
        (merging,) = walk.loops(nest.names.copy((replace(loop, body=(touched,)),)))
        found.append(Bins(bins, loop, merging))
    return body, found


def differs(value: ir.Expr, nothing: ir.Const) -> ir.Expr:
    if nothing.value != nothing.value:
        return ir.Binary(ir.INT, "==", value, value)
    return ir.Binary(ir.INT, "!=", value, nothing)


def _elements(nest: Nest, param: ir.Param) -> tuple[Formula, Formula]:
    """The first element that the launch can reach, and how many there are."""
    start, end = (Input(kind, param.var.name) for kind in ("mapping_start", "mapping_end"))
    footprint = nest.footprints[param.var.name]
    first: Formula = formula.apply(
        "select", footprint.derived, formula.apply("max", footprint.possible[0], start), start
    )
    last: Formula = formula.apply(
        "select", footprint.derived, formula.apply("min", footprint.possible[1], end), end
    )
    size = param.var.element.size
    if param.residence == "result":
        first, last = nest.result_range(param)
    first = formula.ceil_div(first, size)
    return first, formula.apply("sub", formula.apply("floor_div", last, size), first)


def make_atomic(body: ir.Block, contended: set[ir.Var]) -> ir.Block:
    """What is left of the updates: atomic where threads meet, and plain assignments elsewhere."""

    def settled(stmt: ir.Stmt) -> list[ir.Stmt]:
        if isinstance(stmt, ir.Update):
            if stmt.target.var in contended:
                return [replace(stmt, atomic=True)]
            return [ir.Assign(stmt.target, build.combined(stmt.op, stmt.target, stmt.value), stmt.span)]
        if isinstance(stmt, ir.Exchange) and stmt.target.var not in contended:
            return [ir.Assign(ir.Ref(stmt.old), stmt.target), ir.Assign(stmt.target, stmt.value, stmt.span)]
        return [stmt]

    return walk.transform(body, settled)


def spread_sums(nest: Nest, block: ir.Block, lanes: Callable[[ir.Loop], int], local: set[ir.Var]) -> ir.Block:
    """Give each lane of a vector or local loop its own share of the `local` scalars that it adds to.

    `lanes(loop)` is how many iterations run side by side, or 0. The shares are combined as far out as
    nothing else uses the sum.
    """
    spread: list[ir.Stmt] = []
    for stmt in block:
        before: list[ir.Stmt] = []
        after: list[ir.Stmt] = []
        for var, updates in _only_updated((stmt,)).items():
            carriers = _carriers((stmt,), var, lanes)
            alike = len({loop.axis for loop in carriers}) == 1
            if var in local and isinstance(var.type, ir.Scalar) and alike and not walk.escapes((stmt,)):
                start, stmt, end = _shared_out(nest, stmt, var, updates[0].op, carriers, lanes)
                before += start
                after += end
        spread += [
            *before,
            walk.with_blocks(
                stmt, lambda inner: spread_sums(nest, inner, lanes, local | walk.declared(inner))
            ),
            *after,
        ]
    return tuple(spread)


def _carriers(block: ir.Block, var: ir.Var, lanes: Callable[[ir.Loop], int]) -> list[ir.Loop]:
    """The outermost lane loops that update the variable."""
    found: list[ir.Loop] = []
    for stmt in block:
        if isinstance(stmt, ir.Loop) and lanes(stmt):
            found += [stmt] if var in walk.written(stmt.body) else []
        else:
            found += [loop for inner in walk.blocks(stmt) for loop in _carriers(inner, var, lanes)]
    return found


def _shared_out(
    nest: Nest, stmt: ir.Stmt, var: ir.Var, op: str, carriers: list[ir.Loop], lanes: Callable[[ir.Loop], int]
) -> tuple[ir.Block, ir.Stmt, ir.Block]:
    assert isinstance(var.type, ir.Scalar)
    width, model = max(map(lanes, carriers)), carriers[0]
    shares = nest.names.var("shares", ir.Array(var.type, (build.index(width),)))
    counters = {loop.counter for loop in carriers}

    def over_lanes(count: int, body: Callable[[ir.Expr], ir.Stmt], *, together: bool = True) -> ir.Loop:
        lane = nest.names.var("lane")
        loop = ir.Loop(lane, build.index(0), build.index(count), (body(ir.Ref(lane)),), "", parallel=together)
        return replace(loop, axis=model.axis, style=model.style) if together else loop

    def carried(each: ir.Stmt) -> list[ir.Stmt]:
        if not (isinstance(each, ir.Loop) and each.counter in counters):
            return [each]
        lane = linear.simplify(build.binary("-", each.counter, each.start))
        if not 0 < (linear.extent(each).constant or 0) <= width:
            lane = build.binary("%", lane, width)
        own, share = nest.names.like(var), ir.Ref(shares, (lane,))
        body = (ir.Declare(own, share), *walk.rename(each.body, {var: own}), ir.Assign(share, ir.Ref(own)))
        return [replace(each, body=body)]

    nothing = build.identity(op, var.type)
    start = (ir.Declare(shares), over_lanes(width, lambda lane: ir.Assign(ir.Ref(shares, (lane,)), nothing)))
    end: list[ir.Stmt] = []
    pool, count = shares, width
    if model.axis:
        pool = nest.names.like(shares)
        end += [
            ir.Declare(pool),
            over_lanes(width, lambda lane: ir.Assign(ir.Ref(pool, (lane,)), ir.Ref(shares, (lane,)))),
        ]
    while model.axis and count > _SERIAL_COMBINE and count % 4 == 0:
        count //= 4

        def gathered(lane: ir.Expr, count: int = count) -> ir.Stmt:
            total: ir.Expr = ir.Ref(pool, (lane,))
            for k in range(1, 4):
                total = build.combined(op, total, ir.Ref(pool, (build.binary("+", lane, k * count),)))
            return ir.Assign(ir.Ref(pool, (lane,)), total)

        end.append(over_lanes(count, gathered))
    end.append(
        over_lanes(count, lambda lane: ir.Update(ir.Ref(var), op, ir.Ref(pool, (lane,))), together=False)
    )
    return start, walk.transform((stmt,), carried)[0], tuple(end)
