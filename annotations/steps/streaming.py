"""Share out the entries of rows that follow each other in memory, while each row keeps its order.

    for i: for k in first[i]..first[i + 1]: sum += value[k] * x[column[k]]
    =>  for block: for turn: { for e (all items): term[e] = value[at + e] * x[column[at + e]]
                               for row: for k in its part of this turn: sum += term[k - at] }

A block first tests that each of its rows ends where the next begins. Then every entry from its first to its
last belongs to some row, so no term is worked out that the source skips. Any other block runs as written.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from nomp.annotations.nest import Nest
from nomp.annotations.steps.clamping import holds_elements
from nomp.annotations.steps.definition import Example, LoopName, step
from nomp.annotations.steps.hardware import ALL_ITEMS
from nomp.annotations.steps.order import reorder_step
from nomp.annotations.steps.tiling import simplified, split_loop
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.linear import IndexPoly
from nomp.kernels.ir import arithmetic, build, walk
from nomp.kernels.ir.speculation import is_harmless, may_trap, sure_operands

# One spare element after this many keeps rows of an even length in different banks.
_BANKS = 16
# A place in a turn. The narrow type tells later passes that 32 bits will do.
_PLACE = ir.Scalar("unsigned", 2)


@dataclass(frozen=True, slots=True)
class Rows:
    """`entries` does what the statement `written` does, but counts from the start of all the rows. Its bounds
    and `terms` mention no local of the rows' loop."""

    written: ir.Stmt
    entries: ir.Loop
    terms: list[ir.Expr]

    @property
    def bytes_per_entry(self) -> int:
        return sum(arithmetic.scalar(term).size for term in self.terms)


def compressed_rows(nest: Nest, loop: ir.Loop, inner: str) -> Rows | None:
    found = [stmt for stmt in loop.body if inner in walk.loop_names([stmt])]
    has_exits = any(isinstance(stmt, ir.Exit) for stmt in walk.statements(loop.body))
    if len(found) != 1 or has_exits or loop.axis or not is_harmless(loop.start, loop.stop):
        return None
    changing, own = nest.changing(), walk.declared(loop.body)
    by_row = _values(loop.body, changing, own)
    (entries,) = _inlined((_unguarded(found[0]),), by_row)
    if not isinstance(entries, ir.Loop) or entries.name != inner:
        return None
    k, varying = entries.counter, changing | own - {entries.counter} | {loop.counter}
    loaded = set(_always_evaluated(*by_row.values(), entries.start, entries.stop))
    entries = replace(entries, body=_inlined(entries.body, _values(entries.body, changing, own - {k})))
    offset = _offset(entries, loop)
    if not _may_load_early(nest, loop, linear.rebuild(offset), loaded):
        return None
    entries = _from_origin(entries, offset)
    is_steady = not walk.variables(entries.start, entries.stop) & (changing | own)
    is_loaded = arithmetic.loads_array(entries.start) and loop.counter in walk.variables(entries.start)
    roots = (root for stmt in entries.body for root in walk.evaluated(stmt))
    terms = dict.fromkeys(term for root in roots for term in _terms(root, k, varying))
    may_trap_early = any(map(may_trap, walk.subexpressions(entries.start)))
    return (
        Rows(found[0], entries, list(terms))
        if is_steady and is_loaded and terms and not may_trap_early
        else None
    )


def _unguarded(stmt: ir.Stmt) -> ir.Stmt:
    only = stmt.then[0] if isinstance(stmt, ir.If) and len(stmt.then) == 1 and not stmt.otherwise else None
    if not (isinstance(stmt, ir.If) and isinstance(only, ir.Loop) and is_harmless(only.start, only.stop)):
        return stmt
    return replace(only, stop=arithmetic.select(stmt.condition, only.stop, only.start))


def _values(block: ir.Block, changing: set[ir.Var], banned: set[ir.Var]) -> dict[ir.Var, ir.Expr]:
    """Of the declared scalars that rest on nothing changing or banned."""

    def is_constant(var: ir.Var, value: ir.Expr) -> bool:
        is_viewed = any(ref.var == var and ref != ir.Ref(var) for ref in walk.references(block))
        return not (var in changing or is_viewed or walk.variables(value) & (changing | banned))

    return arithmetic.local_constants(block, is_constant)


def _inlined(block: ir.Block, values: dict[ir.Var, ir.Expr]) -> ir.Block:
    kept = tuple(stmt for stmt in block if not (isinstance(stmt, ir.Declare) and stmt.var in values))
    return walk.substitute(kept, values)


def _offset(entries: ir.Loop, rows: ir.Loop) -> IndexPoly:
    """`first[i]`, in `for k in 0..length[i]: a[first[i] + k]`."""
    for ref in walk.references(entries.body):
        parts = linear.expand(ref.indices[0]).linear_in(linear.counter(entries)) if ref.indices else None
        if parts and parts[0].constant == 1 and entries.counter not in linear.variables(parts[1]):
            by_row = parts[1].coefficients(lambda atom: rows.counter in walk.variables(atom.expr))
            return parts[1] - by_row.get((), 0)
    return linear.expand(build.index(0))


def _may_load_early(nest: Nest, rows: ir.Loop, expr: ir.Expr, loaded: set[ir.Expr]) -> bool:
    """The source works out no offset for an empty row, so what else it loads must exist for every row."""
    if expr in loaded:
        return True
    if not (isinstance(expr, ir.Ref) and expr.indices):
        return all(_may_load_early(nest, rows, each, loaded) for each in walk.operands(expr))
    index, *others = walk.operands(expr)
    if linear.stride(index, rows) is None or not all(isinstance(each, ir.Const) for each in others):
        return False
    ends = (linear.expand(rows.start), linear.expand(rows.stop) - 1)
    places = [linear.expand(index).substitute({linear.counter(rows): end}) for end in ends]
    return not expr.view and holds_elements(nest, expr.var, places)


def _from_origin(entries: ir.Loop, offset: IndexPoly) -> ir.Loop:
    """Turn `for k in 0..length[i]: a[offset + k]` into a loop from `offset`."""
    start, stop, counter = (
        linear.rebuild(linear.expand(each) + offset * sign)
        for each, sign in (
            (entries.start, 1),
            (build.binary("max", entries.stop, entries.start), 1),
            (ir.Ref(entries.counter), -1),
        )
    )
    body = simplified(walk.substitute(entries.body, {entries.counter: counter}))
    return replace(entries, start=start, stop=stop, body=body)


def _terms(expr: ir.Expr, entry: ir.Var, varying: set[ir.Var]) -> Iterator[ir.Expr]:
    """The largest parts that are always evaluated, load something, and depend on the entry alone."""
    used = walk.variables(expr)
    if entry not in used or not arithmetic.loads_array(expr):
        return
    if not used & varying and isinstance(expr.type, ir.Scalar):
        yield expr
        return
    for operand in sure_operands(expr):
        yield from _terms(operand, entry, varying)


def _always_evaluated(*exprs: ir.Expr) -> Iterator[ir.Expr]:
    for expr in exprs:
        yield expr
        yield from _always_evaluated(*sure_operands(expr))


@step(
    Example(
        "for (int i = 0; i < n; i++) for (int k = len[i]; k < len[i + 1]; k++) a[i] += b[k];",
        "stream(i, k, 8, 64)",
    )
)
def stream_step(
    nest: Nest, loop: LoopName, inner: LoopName, rows: int, entries: int
) -> tuple[LoopName, LoopName]:
    """Split a loop over compressed rows by `rows`, and have each block load its `entries` so many at a time.

    Yields the halves of the split. A whole work group works out what depends only on the entry, so its loads
    lie side by side however uneven the rows are. Each row then takes its own in order, so no sum is
    reordered. The loop must be parallel. A block whose rows do not follow each other runs as it is written.
    """
    nest.require_parallel(loop)
    nest.loops(inner)
    block, row, turn = map(nest.new_loop_name, (f"{loop}_outer", f"{loop}_inner", f"{inner}_turn"))
    for each in nest.loops(loop):
        found = compressed_rows(nest, each, inner)
        if not found or not 0 < entries <= _PLACE.limits[1]:
            message = f"loop `{loop}` cannot stream its entries {entries} at a time"
            advice = (
                f"`{inner}` must load a run of elements whose start is loaded too, as from `first[{loop}]`"
            )
            raise NompError("bad-step", message, each.span, advice)
        streamer = _Streamer(nest, found, entries)
        at = each.body.index(found.written)
        body = (*each.body[:at], *streamer.in_turns(turn), *each.body[at + 1 :])
        (blocks,) = split_loop(nest, replace(each, body=body), rows, block, row)
        assert isinstance(blocks, ir.Loop)
        survey = streamer.survey(each, blocks.counter, rows)
        nest.body = nest.replaced(each, [replace(blocks, body=(*survey, *blocks.body))])
        reorder_step(nest, turn, row)
        nest.update(streamer.with_fill, turn)
    return block, row


class _Streamer:
    def __init__(self, nest: Nest, rows: Rows, entries: int) -> None:
        self.nest, self.rows, self.entries = nest, rows, entries
        self.origin, self.count, self.turn = map(nest.names.var, ("origin", "count", "turn"))
        self.has_gaps = nest.names.var("has_gaps", ir.INT)
        self.taken = build.binary("*", self.turn, entries)
        shape = (build.index(entries + entries // _BANKS),)
        self.tiles = {
            term: replace(nest.names.var("terms", ir.Array(arithmetic.scalar(term), shape)), space="local")
            for term in rows.terms
        }

    def _together(self, counter: ir.Var, trips: int, body: ir.Block) -> ir.Loop:
        axis = ALL_ITEMS if self.nest.features.has_work_groups else None
        return ir.Loop(counter, build.index(0), build.index(trips), body, "", parallel=bool(axis), axis=axis)

    def survey(self, loop: ir.Loop, block: ir.Var, rows: int) -> ir.Block:
        """Find the block's entries. It has none to share if its rows have gaps."""

        def ends(row: ir.Expr) -> tuple[ir.Expr, ...]:
            bounds = replace(self.rows.entries, body=())
            return walk.evaluated(simplified(walk.substitute((bounds,), {loop.counter: row}))[0])

        member, has_gaps = self.nest.names.var("member"), ir.Ref(self.has_gaps)
        first = build.binary("+", loop.start, build.binary("*", block, rows))
        last = build.binary("-", build.binary("min", build.binary("+", first, rows), loop.stop), 1)
        row = build.binary("+", first, member)
        is_apart = build.binary("!=", ends(row)[1], ends(build.binary("+", row, 1))[0])
        note = ir.If(is_apart, (ir.Assign(has_gaps, ir.Const(ir.INT, 1)),))
        span = build.binary("-", ends(last)[1], self.origin)
        return (
            ir.Declare(self.has_gaps, ir.Const(ir.INT, 0)),
            self._together(member, rows, (ir.If(build.binary("<", row, last), (note,)),)),
            ir.Declare(self.origin, ends(first)[0]),
            ir.Declare(self.count, arithmetic.select(has_gaps, build.index(0), span)),
        )

    def _slot(self, term: ir.Expr, place: ir.Var) -> ir.Ref:
        return ir.Ref(self.tiles[term], (build.binary("+", place, build.binary("/", place, _BANKS)),))

    def _in_turn(self, end: ir.Var) -> ir.Expr:
        ahead = build.binary("max", build.binary("-", end, self.taken), 0)
        return build.index(arithmetic.cast(_PLACE, build.binary("min", ahead, self.entries)))

    def in_turns(self, name: str) -> ir.Block:
        """A row's loop, with ends that count from the block's first entry.

        The turns get their number once they stand outside the rows. Inside, it would take on their guard.
        """
        loop = self.rows.entries
        start, stop, place = map(self.nest.names.var, ("start", "stop", "place"))

        def held(expr: ir.Expr) -> ir.Expr:
            return self._slot(expr, place) if expr in self.tiles else walk.with_operands(expr, held)

        entry = build.binary("+", build.binary("+", self.origin, self.taken), place)
        body = walk.transform(loop.body, lambda stmt: [walk.with_expressions(stmt, held)])
        body = walk.substitute(body, {loop.counter: entry})
        part = ir.Loop(place, self._in_turn(start), self._in_turn(stop), body, loop.name, span=loop.span)
        return (
            ir.If(ir.Ref(self.has_gaps), self.nest.fallback(loop)),
            ir.Declare(start, build.binary("-", loop.start, self.origin)),
            ir.Declare(stop, build.binary("-", loop.stop, self.origin)),
            ir.Loop(self.turn, build.index(0), build.index(2), (part,), name, span=loop.span),
        )

    def with_fill(self, turns: ir.Loop) -> ir.Block:
        """Past the block's end the last entry is taken again, so that an item's loads need no branch."""
        if turns.counter != self.turn:
            return (turns,)
        place = self.nest.names.var("item")
        offset = build.binary("min", build.binary("+", self.taken, place), build.binary("-", self.count, 1))
        stores = tuple(ir.Assign(self._slot(term, place), term) for term in self.tiles)
        body = walk.substitute(stores, {self.rows.entries.counter: build.binary("+", self.origin, offset)})
        fill = self._together(place, self.entries, body)
        stop = linear.divided(linear.expand(ir.Ref(self.count)), self.entries)
        return (replace(turns, stop=stop, body=(*map(ir.Declare, self.tiles.values()), fill, *turns.body)),)
