"""Turn updates that may run in any order into private sums, combined once at the end."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from nomp.annotations.nest import Nest
from nomp.codegen.lower.bounds import given_bytes
from nomp.codegen.lower.function import Reduction
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import build, combining, formula, walk
from nomp.kernels.ir.formula import Formula
from nomp.kernels.ir.speculation import is_harmless

_SERIAL_COMBINE = 16


def _only_updated(body: ir.Block, *, by_element: bool = False) -> dict[ir.Var, list[ir.Update]]:
    """The variables from outside the block that it touches only through updates of one kind, or with
    `by_element`, of one kind for each target."""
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
        if var not in otherwise
        and len({(each.op, by_element and each.target) for each in found})
        == len({by_element and each.target for each in found})
    }


def _redirect(body: ir.Block, var: ir.Var, new: Callable[[ir.Update], ir.Stmt]) -> ir.Block:
    return walk.transform(
        body, lambda stmt: [new(stmt) if isinstance(stmt, ir.Update) and stmt.target.var == var else stmt]
    )


def _into(share: ir.Ref, update: ir.Update, *, atomic: bool = False) -> ir.Update:
    """The update, made to a partial result."""
    return replace(update, target=share, op=combining.partial(update.op, share.type), atomic=atomic)


def privatise_reductions(
    nest: Nest, body: ir.Block, outside: set[ir.Var]
) -> tuple[ir.Block, list[Reduction]]:
    """Sums into a few fixed places of `outside` memory go to a variable of the thread's instead."""
    reductions: dict[ir.Ref, Reduction] = {}
    for var, updates in _only_updated(body, by_element=True).items():
        targets = {update.target: update.op for update in updates}
        subscripts = [index for target in targets for index in walk.operands(target)]
        fixed = not walk.variables(*subscripts) and is_harmless(*subscripts)
        distinct = all(build.constant(index) is not None for index in subscripts)
        distinct = len(targets) == 1 or (distinct and not any(target.view for target in targets))
        if var not in outside or nest.may_overlap(var) or not (fixed and distinct) or len(targets) > 16:
            continue
        for target, op in targets.items():
            partials = nest.names.var("partials", ir.Array(target.type, (None,)))
            reductions[target] = Reduction(target, op, nest.names.var("total", target.type), partials)
        body = _redirect(body, var, lambda update: _into(ir.Ref(reductions[update.target].own), update))
    return body, list(reductions.values())


@dataclass(frozen=True, slots=True)
class PrivateHistogram:
    """A private copy of a small array that is only added to, with the code that clears and merges it."""

    var: ir.Var
    clear: ir.Loop
    merge: ir.Loop


def histograms(nest: Nest, body: ir.Block) -> Iterator[tuple[ir.Var, str, Formula, Formula]]:
    """The arrays that could have private copies: each with its operator, first element and length."""
    params = {param.var: param for param in nest.params}
    for var, updates in _only_updated(body).items():
        plain = all(
            len(each.target.indices) == 1 and not (each.target.members or each.target.view)
            for each in updates
        )
        if var in params and not nest.may_overlap(var) and plain and isinstance(var.element, ir.Scalar):
            yield var, updates[0].op, *_elements(nest, params[var])


def privatise_histograms(
    nest: Nest, body: ir.Block, most_bytes: int, *, atomic: bool
) -> tuple[ir.Block, list[PrivateHistogram]]:
    found = []
    for var, op, first, count in histograms(nest, body):
        element = var.element
        assert isinstance(element, ir.Scalar)
        size = 1 << max(nest.launch.peek(count) - 1, 15).bit_length()
        if not nest.launch.proves(formula.at_most(count, most_bytes // element.size)):
            continue
        size = min(size, most_bytes // element.size)
        nest.launch.add_guard(formula.at_most(count, size))
        most_bytes -= size * element.size
        bins, counter = nest.names.var("bins", ir.Array(element, (build.index(size),))), nest.names.var("bin")
        offset, nothing = linear.computed(first), combining.identity(combining.partial(op, element), element)

        def binned(update: ir.Update, bins: ir.Var = bins, offset: ir.Expr = offset) -> ir.Stmt:
            index = linear.simplify(build.binary("-", update.target.indices[0], offset))
            return _into(ir.Ref(bins, (index,)), update, atomic=atomic)

        body = _redirect(body, var, binned)
        own = ir.Ref(bins, (ir.Ref(counter),))
        merge = ir.Update(ir.Ref(var, (build.binary("+", counter, offset),)), op, own, atomic=True)
        loop = ir.Loop(
            counter, build.index(0), build.index(size), (ir.Assign(own, nothing),), "", parallel=True
        )
        touched = ir.If(combining.differs(own, nothing), (merge,))
        (merging,) = walk.loops(nest.names.copy((replace(loop, body=(touched,)),)))
        found.append(PrivateHistogram(bins, loop, merging))
    return body, found


def _elements(nest: Nest, param: ir.Param) -> tuple[Formula, Formula]:
    """The first element that the launch can reach, and how many there are."""
    first, last = given_bytes(nest, param)
    footprint, size = nest.footprints[param.var.name], param.var.element.size
    # Its footprint leaves out what is reached under another name, and where a tested subscript falls back to.
    if param.residence == "mapped" and param.var.name not in nest.checked and not nest.aliases.clashes:
        first, last = (
            formula.select(footprint.derived, formula.apply(op, possible, given), given)
            for op, possible, given in zip(("max", "min"), footprint.possible, (first, last), strict=True)
        )
    first = formula.ceil_div(first, size)
    return first, formula.floor_div(last, size) - first


def make_atomic(body: ir.Block, contended: set[ir.Var]) -> ir.Block:
    """What is left of the updates: atomic where threads meet, and plain assignments elsewhere."""

    def settled(stmt: ir.Stmt) -> list[ir.Stmt]:
        if isinstance(stmt, ir.Update):
            if stmt.target.var in contended:
                return [replace(stmt, atomic=True)]
            return [ir.Assign(stmt.target, combining.combined(stmt.op, stmt.target, stmt.value), stmt.span)]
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
    gathering = combining.partial(op, var.type)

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
        body = _redirect(each.body, var, lambda update: _into(ir.Ref(own), update))
        return [replace(each, body=(ir.Declare(own, share), *body, ir.Assign(share, ir.Ref(own))))]

    nothing = combining.identity(gathering, var.type)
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
                total = combining.combined(
                    gathering, total, ir.Ref(pool, (build.binary("+", lane, k * count),))
                )
            return ir.Assign(ir.Ref(pool, (lane,)), total)

        end.append(over_lanes(count, gathered))
    end.append(
        over_lanes(count, lambda lane: ir.Update(ir.Ref(var), op, ir.Ref(pool, (lane,))), together=False)
    )
    return start, walk.transform((stmt,), carried)[0], tuple(end)
