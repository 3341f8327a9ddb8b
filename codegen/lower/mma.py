"""Give each loop that the `mma` step has marked to the tensor cores, if a warp runs it as they would.

    for k in 0..8: for i in 0..2: for j in 0..2: sum[i][j] += a(y, i, k) * b(k, x, j)
    =>  mma(sum[0][0], sum[0][1], sum[1][0], sum[1][1], four elements of a, two of b)

A warp is four items along x by eight along y, so together they hold 16 x 8 sums. One instruction adds eight
products to each, in the order of k. The sums stay where they are, but each item supplies only a share of the
factors: those of its own rows, and of the column numbered y % 8 in its warp, both for k = x and k = x + 4.
So a factor must be the same whichever item works it out, and all of a warp must reach the loop together.

Where a trip adds up four products before they join the sum, an instruction of half the depth totals them.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nomp.annotations.nest import Nest
from nomp.annotations.steps.tensor_cores import PRODUCTS_PER_TRIP, Group, Product, group_in, sums_in
from nomp.codegen.lower.barriers import spread_variation
from nomp.codegen.lower.function import Function
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import arithmetic, build, walk

# A call that changes its first four arguments, and gives the first. No pass after this one needs to know.
MMA = "mma"
# The same for four products of doubles.
SHORT_MMA = "short_mma"
_DEPTH, _ACROSS, _DOWN = 8, 4, 8
Values = dict[ir.Var, ir.Expr]


def with_tensor_cores(nest: Nest, function: Function) -> ir.Block:
    has_layout = function.items[:1] == [_ACROSS] and function.items[1] % _DOWN == 0
    if not has_layout or any(isinstance(stmt, ir.Exit) for stmt in walk.statements(function.body)):
        return function.body
    body = _Replacer(nest, function).block(function.body, {})
    return body if body == function.body else walk.transform(body, _rolled)


def _rolled(stmt: ir.Stmt) -> ir.Block:
    """What is left runs only at the edges, and is not worth the time that unrolling takes to compile."""
    return (replace(stmt, style="") if isinstance(stmt, ir.Loop) and stmt.style == "mma" else stmt,)


class _Replacer:
    def __init__(self, nest: Nest, function: Function) -> None:
        self.nest = nest
        self.x, self.y = function.item_ids[:2]
        self.private = walk.declared(function.body)
        self.written = walk.written(function.body)
        self.varying = {self.x, self.y}
        spread_variation(function.body, self.varying)

    def block(self, block: ir.Block, known: Values) -> ir.Block:
        """`known` has the indices that differ within a warp, in terms of x and y."""
        known, replaced = dict(known), list[ir.Stmt]()
        for stmt in block:
            if isinstance(stmt, ir.Declare) and stmt.var in self.varying - self.written:
                is_index = stmt.var.type == ir.INDEX and not isinstance(stmt.value, tuple | None)
                is_steady = is_index and not walk.read([stmt]) & self.written
                if is_steady and not arithmetic.loads_array(value := walk.evaluated(stmt)[0]):
                    known[stmt.var] = _at(value, known)
            if isinstance(stmt, ir.Loop) and stmt.style == "mma" and (found := self._loop(stmt, known)):
                replaced += found
            elif walk.variables(*walk.evaluated(stmt)) & self.varying:
                replaced.append(stmt)
            else:
                replaced.append(walk.with_blocks(stmt, lambda inner: self.block(inner, known)))
        return tuple(replaced)

    def _loop(self, along: ir.Loop, known: Values) -> list[ir.Stmt]:
        """Empty if the loop must stay."""
        loops = [along]
        while len(loops[-1].body) == 1 and isinstance(inner := loops[-1].body[0], ir.Loop):
            loops.append(inner)
        body = walk.substitute(loops[-1].body, known) if all(map(_trips, loops)) else ()
        if group := group_in(body):
            return list(self._group_instructions(group, along, loops[1:]))
        each_sum = [list(self._instructions(products, along, loops[1:])) for products in sums_in(body)]
        return list(itertools.chain(*each_sum)) if all(each_sum) else []

    def _oriented(self, product: Product) -> tuple[ir.Expr, ir.Expr] | None:
        """The factor that a row shares, and the one that a column does."""
        for left, right in (product.factors, product.factors[::-1]):
            has_own_array = any(ref.indices and ref.var in self.private for ref in walk.refs(left, right))
            differ = [walk.variables(factor) & self.varying for factor in (left, right)]
            if not has_own_array and differ[0] <= {self.y} and differ[1] <= {self.x}:
                return left, right
        return None

    def _instructions(
        self, products: list[Product], along: ir.Loop, inner: list[ir.Loop]
    ) -> Iterator[ir.Stmt]:
        pairs = list(filter(None, map(self._oriented, products)))
        if len(pairs) < len(products) or len(pairs) not in PRODUCTS_PER_TRIP:
            return
        lefts, rights = zip(*pairs, strict=True)
        sums, rows, supplied = self._layout(products[0].sum, lefts, rights, inner)
        trips = _DEPTH // len(pairs)
        if not sums or len(_trips(along)) % trips:
            return
        own_trip = build.binary("/", self.x, len(pairs)) if pairs[1:] else ir.Ref(self.x)
        for first in _trips(along)[::trips]:
            halves = [{along.counter: build.binary("+", own_trip, first + half)} for half in (0, trips // 2)]
            a = [[self._held(lefts, row | half) for row in rows] for half in halves]
            b = [[self._held(rights, column | half) for half in halves] for column in supplied]
            yield from itertools.chain(*a, *b)
            for i, j in itertools.product(range(0, len(sums), 2), range(len(b))):
                own = [each for row in sums[i : i + 2] for each in row[2 * j : 2 * j + 2]]
                factors = [ir.Ref(each.var) for each in (*a[0][i : i + 2], *a[1][i : i + 2], *b[j])]
                yield ir.Assign(own[0], ir.Call(arithmetic.scalar(own[0]), MMA, (*own, *factors)))

    def _group_instructions(self, group: Group, along: ir.Loop, inner: list[ir.Loop]) -> Iterator[ir.Stmt]:
        """An instruction of half the depth adds up four terms, of which each item along x supplies one."""
        if not (pair := self._oriented(group.product)):
            return
        sums, rows, supplied = self._layout(group.end.target, pair[:1], pair[1:], inner)
        for trip in _trips(along) if sums else ():
            shares = [
                {along.counter: build.index(trip), group.terms.counter: build.binary("+", self.x, first)}
                for first in _trips(group.terms)[::_ACROSS]
            ]
            a = [[self._held(pair[:1], row | share) for row in rows] for share in shares]
            b = [[self._held(pair[1:], column | share) for column in supplied] for share in shares]
            yield from itertools.chain(*a, *b)
            for i, j in itertools.product(range(0, len(sums), 2), range(len(supplied))):
                own = [each for row in sums[i : i + 2] for each in row[2 * j : 2 * j + 2]]
                totals = [ir.Ref(self.nest.names.like(group.start.var)) for _ in own]
                yield from (replace(group.start, var=each.var) for each in totals)
                for left, right in zip(a, b, strict=True):
                    factors = [ir.Ref(each.var) for each in (*left[i : i + 2], right[j])]
                    yield ir.Assign(totals[0], ir.Call(ir.DOUBLE, SHORT_MMA, (*totals, *factors)))
                for each, total in zip(own, totals, strict=True):
                    yield ir.Assign(each, ir.Binary(ir.DOUBLE, group.op, each, total))

    def _layout(
        self, total: ir.Ref, lefts: Sequence[ir.Expr], rights: Sequence[ir.Expr], inner: list[ir.Loop]
    ) -> tuple[list[list[ir.Ref]], list[Values], list[Values]]:
        """The item's sums, and the rows and the columns whose factors it supplies. All empty if unfit."""
        rows = [loop for loop in inner if loop.counter in walk.variables(*lefts)]
        columns = [loop for loop in inner if loop not in rows]
        sums = self._sums(total, rows, columns)
        if not sums or walk.variables(*rights) & {loop.counter for loop in rows}:
            return [], [], []
        lane, last = build.binary("%", self.y, _DOWN), columns[-1].counter
        supplied = [
            column
            | {last: build.binary("+", column[last], build.binary("%", lane, 2))}
            | {self.x: build.binary("/", lane, 2)}
            for column in _points(columns)[::2]
        ]
        return sums, _points(rows), supplied

    def _sums(self, ref: ir.Ref, rows: list[ir.Loop], columns: list[ir.Loop]) -> list[list[ir.Ref]]:
        """The item's own, row by row. Empty unless they are apart, and make up blocks of two by two."""
        is_paired = columns and len(_trips(columns[-1])) % 2 == len(_points(rows)) % 2 == 0
        if not is_paired or ref.var not in self.private or len(ref.indices) != 1 or ref.view or ref.members:
            return []
        places = [
            [linear.simplify(_at(ref.indices[0], row | column)) for column in _points(columns)]
            for row in _points(rows)
        ]
        constants = set(map(build.constant, itertools.chain(*places))) - {None}
        is_apart = len(constants) == len(places) * len(places[0])
        return [[replace(ref, indices=(each,)) for each in row] for row in places] if is_apart else []

    def _held(self, factors: Sequence[ir.Expr], values: Values) -> ir.Declare:
        """Where a trip has several products, neighbouring items take them in turn."""
        value = _at(factors[0], values)
        for turn, factor in enumerate(factors[1:], 1):
            is_turn = build.binary("==", build.binary("%", self.x, len(factors)), turn)
            value = arithmetic.select(is_turn, _at(factor, values), value)
        return ir.Declare(self.nest.names.var("factor", value.type), value)


def _trips(loop: ir.Loop) -> range:
    start, stop = build.constant(loop.start), build.constant(loop.stop)
    return range(0) if start is None or stop is None else range(start, stop)


def _points(loops: list[ir.Loop]) -> list[Values]:
    combinations = itertools.product(*map(_trips, loops))
    return [
        {loop.counter: build.index(at) for loop, at in zip(loops, each, strict=True)} for each in combinations
    ]


def _at(expr: ir.Expr, values: Values) -> ir.Expr:
    """All at once, so a value may mention a variable that is replaced."""
    if isinstance(expr, ir.Ref) and expr.var in values:
        return values[expr.var]
    changed = walk.with_operands(expr, lambda each: _at(each, values))
    if isinstance(changed, ir.Ref) and changed.indices:
        return replace(changed, indices=tuple(map(linear.simplify, changed.indices)))
    return changed
