"""Copy the part of an array that one iteration uses into fast memory.

    for block: for k: for lane: use(a[(x + lane)*n + block*T + k])
    =>  for block: { tile[k][lane] = a[...];  for k: for lane: use(tile[k][lane]) }

The copy is a box around the accesses, so at an edge it covers elements that the program never reads.
Its subscripts are therefore clamped to the mapping. Only elements that were written are copied back.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from nomp.annotations.nest import Nest
from nomp.annotations.steps.distribution import is_harmless
from nomp.annotations.steps.hardware import ALL_ITEMS, arrange, is_group, is_local
from nomp.annotations.steps.order import sink_all
from nomp.grammar.diagnostics import NompError, nearest
from nomp.kernels import build, formula, ir, linear, walk
from nomp.kernels.delinearise import choose_strides, decompose
from nomp.kernels.formula import Input
from nomp.kernels.polynomial import Atom, Poly

_MOST_BYTES = 1 << 20
_BANK_BYTES = 16
_FLAG = ir.Scalar("unsigned", 1)


@dataclass(frozen=True, slots=True)
class Tile:
    """Element `digits` of the box is `origin + sum(digit * stride)`. Dimensions go fastest first."""

    origin: Poly
    strides: list[Poly]
    extents: list[int]
    digits: dict[ir.Expr, list[Poly]]


def cache_step(nest: Nest, array: str, space: str, at: str, ahead: bool = False) -> None:
    if array not in nest.array_names():
        message = f"kernel `{nest.kernel.name}` has no array `{array}` from outside the loop"
        raise NompError("unknown-array", message, nest.kernel.span, nearest(array, nest.array_names()))
    if space == "local":
        arrange(nest)
        sink_all(nest, lambda inner, outer: inner.name == at and not inner.axis and is_local(outer))
    for param in nest.params:
        is_mapped = formula.apply(
            "less", *(Input(end, param.var.name) for end in ("mapping_start", "mapping_end"))
        )
        if str(param.var) == array and param.residence == "mapped" and nest.launch.holds(is_mapped):
            nest.update(partial(_cached, nest, array=param.var, space=space, ahead=ahead), at)


def _cached(nest: Nest, loop: ir.Loop, array: ir.Var, space: str, ahead: bool) -> ir.Block:
    def refuse(cause: str, advice: str) -> NompError:
        return NompError(
            "bad-step", f"`{array}` cannot be cached at loop `{loop.name}`: {cause}", loop.span, advice
        )

    if (
        len(loop.body) == 1
        and isinstance(inner := loop.body[0], ir.Loop)
        and is_group(inner)
        and is_group(loop)
    ):
        return (replace(loop, body=_cached(nest, inner, array, space, ahead)),)
    every = list(walk.statements(loop.body))
    targets = [ref for stmt in every if (ref := walk.target(stmt)) and ref.var == array]
    refs = [ref for stmt in every for ref in walk.refs(*walk.evaluated(stmt)) if ref.var == array] + targets
    if not refs:
        return (loop,)
    if any(ref.view for ref in refs) or array.name in {var.name for var in nest.aliases.unsure}:
        raise refuse("it is read as another type, or overlaps another argument", "cache another array")
    if any(map(is_group, every)):
        raise refuse("work groups inside that loop share no memory", "cache at a loop inside the group")
    tile = _tile(nest, loop, refs, refuse)
    if targets:
        _require_exclusive(loop, array, tile, refuse)
    limit = (
        nest.launch.device.local_memory
        if space == "local" and nest.launch.device.backend != "cpu"
        else _MOST_BYTES
    )
    if (size := math.prod(tile.extents) * array.element.size) > limit:
        raise refuse(f"one iteration uses {size} bytes of it, and {limit} fit", "use smaller tiles")

    order = _storage_order(loop, tile, on_cpu=nest.launch.device.backend == "cpu")
    shape = [tile.extents[k] for k in order]
    if (
        space == "local"
        and order
        and order[-1] != 0
        and shape[-1] * array.element.size % (8 * _BANK_BYTES) == 0
    ):
        shape[-1] += max(_BANK_BYTES // array.element.size, 1)  # a transposing copy would hit one bank
    sizes = tuple(map(build.index, shape or [1]))
    copy = nest.names.var(f"{array.name}_tile", ir.Array(array.element, sizes))
    dirty = nest.names.var("dirty", ir.Array(_FLAG, sizes))
    nest.caches[copy.name] = space

    def slot(var: ir.Var, digits: list[Poly]) -> ir.Ref:
        return ir.Ref(var, tuple(linear.rebuild(digits[k]) for k in order) or (build.index(0),))

    def source(digits: list[Poly]) -> ir.Expr:
        return linear.rebuild(sum((d * s for d, s in zip(digits, tile.strides, strict=True)), tile.origin))

    def fetch(digits: list[Poly]) -> ir.Block:
        load = ir.Assign(slot(copy, digits), ir.Ref(array, (_clamped(array, source(digits)),)))
        return (load, ir.Assign(slot(dirty, digits), ir.Const(_FLAG, 0))) if targets else (load,)

    def store(digits: list[Poly]) -> ir.Block:
        return (
            ir.If(slot(dirty, digits), (ir.Assign(ir.Ref(array, (source(digits),)), slot(copy, digits)),)),
        )

    def redirected(expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Ref) and expr.var == array:
            return replace(slot(copy, tile.digits[expr.indices[0]]), members=expr.members, span=expr.span)
        return expr

    def marked(stmt: ir.Stmt) -> ir.Block:
        if (target := walk.target(stmt)) and target.var == array:
            return stmt, ir.Assign(slot(dirty, tile.digits[target.indices[0]]), ir.Const(_FLAG, 1))
        return (stmt,)

    together = space == "local" and any(map(is_local, every)) and nest.launch.device.backend != "cpu"
    before: ir.Block = ()
    fill = _copy(nest, tile, fetch, together)
    if ahead and together and not targets and not loop.axis:
        before, fill = _staged(nest, loop, fill[0])
    body = walk.rewrite_block(walk.transform(loop.body, marked), redirected)
    # Fills of other caches go first, so that all of them share one pair of barriers.
    fills = next((k for k, stmt in enumerate(body) if not _is_fill(nest, stmt)), len(body)) if before else 0
    body = (
        ir.Declare(copy),
        *([ir.Declare(dirty)] if targets else []),
        fill[0],
        *body[:fills],
        *fill[1:],
        *body[fills:],
    )
    return (*before, replace(loop, body=body + (_copy(nest, tile, store, together) if targets else ())))


def _is_fill(nest: Nest, stmt: ir.Stmt) -> bool:
    return any(var.name in nest.caches for var in walk.written([stmt]) | walk.declared([stmt]))


def _staged(nest: Nest, loop: ir.Loop, fill: ir.Stmt) -> tuple[ir.Block, ir.Block]:
    """Route a fill through registers that are loaded an iteration early. The clamp covers the last one."""
    assert isinstance(fill, ir.Loop)
    move = fill.body[0]
    assert isinstance(move, ir.Assign)
    staging = nest.names.var("staging", ir.Array(move.target.type, (fill.stop,)))
    held = ir.Ref(staging, (ir.Ref(fill.counter),))

    def load(iteration: ir.Expr) -> ir.Block:
        early = replace(fill, body=walk.substitute((ir.Assign(held, move.value),), {loop.counter: iteration}))
        return nest.names.copy((early,))

    unload = replace(fill, body=(ir.Assign(move.target, held),))
    return (ir.Declare(staging), *load(loop.start)), (unload, *load(build.binary("+", loop.counter, 1)))


def _tile(nest: Nest, loop: ir.Loop, refs: list[ir.Ref], refuse: Callable[[str, str], NompError]) -> Tile:
    spans: dict[Atom, tuple[int, int]] = {}
    for inner in walk.loops(loop.body):
        start, stop = build.constant(inner.start), build.constant(inner.stop)
        if start is not None and stop is not None:
            spans[linear.counter(inner)] = start, max(stop - 1, start)
    varying = walk.declared(loop.body) | walk.written(loop.body)
    parts = {ref.indices[0]: linear.expand(ref.indices[0]).coefficients(spans.__contains__) for ref in refs}
    zero = Poly.of(0)
    for part in parts.values():
        for term, factor in part.items():
            if len(term) > 1 or linear.variables(factor) & varying or not is_harmless(linear.rebuild(factor)):
                advice = "`split` or `specialize` the loops that its subscripts use"
                raise refuse("its subscripts must be affine in inner loops of constant extent", advice)
    origin = next(iter(parts.values())).get((), zero)
    parts = {index: {**part, (): part.get((), zero) - origin} for index, part in parts.items()}
    strides = choose_strides([factor for part in parts.values() for factor in part.values()], lambda _: 0)
    rows = {
        index: [
            sum(
                (
                    piece * Poly({term: 1})
                    for term, factor in part.items()
                    for piece in [decompose(factor, strides)[k]]
                ),
                zero,
            )
            for k in range(len(strides))
        ]
        for index, part in parts.items()
    }
    if any(not digit.atoms <= spans.keys() for row in rows.values() for digit in row):
        raise refuse("its accesses are not a fixed distance apart", "cache an array that is read in one tile")
    tile = Tile(origin, [], [], {index: [] for index in rows})
    for k, stride in enumerate(strides):
        for scale, digits in _without_gaps([row[k] for row in rows.values()], spans):
            low, high = _range(digits, spans)
            tile = replace(tile, origin=tile.origin + stride * (scale * low))
            if high > low:
                tile.strides.append(stride * scale)
                tile.extents.append(high - low + 1)
                for row, digit in zip(tile.digits.values(), digits, strict=True):
                    row.append(digit - low)
    return tile


def _range(digits: list[Poly], spans: dict[Atom, tuple[int, int]]) -> tuple[int, int]:
    def end(digit: Poly, pick: Callable[[int, int], int]) -> int:
        return sum(pick(*(f * e for e in spans[m[0]])) if m else f for m, f in digit.terms.items())

    return min(end(digit, min) for digit in digits), max(end(digit, max) for digit in digits)


def _without_gaps(digits: list[Poly], spans: dict[Atom, tuple[int, int]]) -> list[tuple[int, list[Poly]]]:
    """Split `1024*i + k` into the digits `k` and `i`, if that makes the box much smaller."""

    def size(polys: list[Poly]) -> int:
        low, high = _range(polys, spans)
        return high - low + 1

    for scale in sorted({abs(f) for digit in digits for m, f in digit.terms.items() if m and abs(f) > 1}):
        highs = [Poly({m: round(f / scale) for m, f in digit.terms.items()}) for digit in digits]
        lows = [digit - high * scale for digit, high in zip(digits, highs, strict=True)]
        if size(lows) < scale and 4 * size(lows) * size(highs) < 3 * size(digits):
            return [(1, lows), *((scale * inner, rest) for inner, rest in _without_gaps(highs, spans))]
    return [(1, digits)]


def _require_exclusive(
    loop: ir.Loop, array: ir.Var, tile: Tile, refuse: Callable[[str, str], NompError]
) -> None:
    """A written element needs a single slot. It has one if each slot is a different iteration's."""
    counters = {atom for row in tile.digits.values() for digit in row for atom in digit.atoms}
    in_order = [
        each for each in walk.loops(loop.body) if linear.counter(each) in counters and not each.parallel
    ]
    in_any_order = any(
        isinstance(stmt, ir.Update | ir.Exchange) and stmt.target.var == array
        for stmt in walk.statements(loop.body)
    )
    if len(tile.digits) > 1 or in_order or in_any_order or walk.escapes(loop.body):
        cause = "it is written, and not through a single subscript of parallel loops"
        raise refuse(cause, "cache it further inside, or cache only arrays that are read")
    if any(
        (ref := walk.target(stmt)) and ref.var == array and ref.members for stmt in walk.statements(loop.body)
    ):
        raise refuse("only some of its fields are written", "cache only arrays that are read")


def _storage_order(loop: ir.Loop, tile: Tile, *, on_cpu: bool) -> list[int]:
    """The innermost loop's dimension comes last. A CPU gains nothing along an unrolled loop."""
    depth = {
        linear.counter(inner): -1 if on_cpu and inner.style == "unroll" else position
        for position, inner in enumerate(walk.loops(loop.body))
    }

    def innermost(k: int) -> tuple[int, int]:
        return max((depth[atom] for row in tile.digits.values() for atom in row[k].atoms), default=-1), -k

    return sorted(range(len(tile.extents)), key=innermost)


def _clamped(array: ir.Var, index: ir.Expr) -> ir.Expr:
    size = array.element.size
    first = formula.ceil_div(Input("mapping_start", array.name), size)
    last = formula.apply("sub", formula.apply("floor_div", Input("mapping_end", array.name), size), 1)
    return build.binary("min", build.binary("max", index, linear.computed(first)), linear.computed(last))


def _copy(nest: Nest, tile: Tile, move: Callable[[list[Poly]], ir.Block], together: bool) -> ir.Block:
    """Visit the box in memory order: shared out among the group's work items, or in plain loops."""
    zero = build.index(0)
    if together:
        item, digits, below = nest.names.var("item"), [], 1
        total = math.prod(tile.extents)
        for extent in tile.extents:
            digit = build.binary("/", item, below) if below > 1 else ir.Ref(item)
            below *= extent
            digits.append(linear.expand(build.binary("%", digit, extent) if below < total else digit))
        return (ir.Loop(item, zero, build.index(total), move(digits), "", parallel=True, axis=ALL_ITEMS),)
    counters = [nest.names.var("element") for _ in tile.extents]
    block = move([linear.expand(ir.Ref(counter)) for counter in counters])
    for counter, extent in zip(counters, tile.extents, strict=True):
        small = nest.launch.device.backend != "cpu" and math.prod(tile.extents) <= 64
        block = (
            ir.Loop(
                counter, zero, build.index(extent), block, "", parallel=True, style="unroll" if small else ""
            ),
        )
    return block
