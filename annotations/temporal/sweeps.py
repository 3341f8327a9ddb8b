"""Read a time loop as a cycle of sweeps over one grid, and find how far its dependences reach.

    for t: { for i: a[0][i] = 0;  for j, i: b[j][i] = a[j - 1][i];  for j, i: a[j][i] = b[j][i]; }

A sweep is a box of points that may run in any order. A point's position is its loops' counters. Along a
dimension for which the sweep has no loop, it lies beside the points that it exchanges values with. Positions
are only a choice: what makes a tiling right is the reach of the dependences between them, which isl bounds.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import islpy as isl

from nomp.annotations.nest import Nest
from nomp.annotations.normal.expressions import Speller
from nomp.annotations.steps.vectors import is_small
from nomp.annotations.temporal.periods import by_periods, period_of
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.atoms import Poly
from nomp.kernels.analysis.polyhedral import sets
from nomp.kernels.analysis.polyhedral.model import Model, Statement, Unsuited
from nomp.kernels.analysis.polyhedral.sets import Universe
from nomp.kernels.ir import arithmetic, build, formula, walk
from nomp.kernels.ir.formula import Formula

_MOST_DIMENSIONS = 4
_MOST_SWEEPS = 24
_LONGEST_REACH = 16
ISL_OPERATIONS = 10_000_000
_SET = isl.dim_type.set
# Where a dimension starts, and the first position beyond it.
Interval = tuple[Formula, Formula]


class NotPlain(Unsuited):
    """The cause is in the loop's form, and not in its dependences at this launch's sizes."""


@dataclass(eq=False, slots=True)
class Sweep:
    """For each dimension, slowest first, `loops` has its loop if it has one, and `box` its positions.
    It belongs to one `trip` of a period, and takes place where `is_due`: in all periods, or all but the
    last."""

    statement: Statement
    trip: int
    is_due: ir.Expr
    body: ir.Block
    loops: list[ir.Loop | None]
    box: list[Interval]


class Cycle:
    """The `sweeps` of `period` trips of the `loop`, which has `count` periods. `counter` counts them.
    The first `whole` ones have all their trips. The model takes all to have them, which only adds
    dependences."""

    def __init__(self, nest: Nest, loop: ir.Loop, *, has_fixed_offsets: bool) -> None:
        self.nest, self.loop, self.period = nest, loop, period_of(loop)
        _require_plain(nest, loop)
        start, stop = _interval(loop)
        self.count = formula.ceil_div(formula.maximum(stop - start, 0), self.period)
        self.whole = formula.div(formula.maximum(stop - start, 0), self.period)
        root = by_periods(nest, loop, self.period, self.count, has_fixed_offsets=has_fixed_offsets)
        self.counter = root.counter
        labelled: ir.Block = ()
        self._trips: dict[str, tuple[int, ir.Expr]] = {}
        trips = [stmt for stmt in root.body if isinstance(stmt, ir.If)]
        if not len(trips) == len(root.body) == self.period:
            raise Unsuited("some of its trips do nothing")
        for number, trip in enumerate(trips):
            # A label keeps the body of a sweep in one statement of the model.
            labelled += (block := self._labelled(trip.then, (), (), walk.depth(root.body)))
            labels = (stmt.label for stmt in walk.statements(block) if isinstance(stmt, ir.Labeled))
            self._trips |= dict.fromkeys(labels, (number, trip.condition))
        root = replace(root, body=labelled)
        body = nest.replaced(loop, [root])
        self.model = Model(nest.params, body, root, nest.launch, nest.memory(body), lambda _: False)
        self.universe = self.model.universe
        if not 0 < len(self.model.statements) <= _MOST_SWEEPS:
            raise Unsuited(f"it does not have 1 to {_MOST_SWEEPS} sweeps")
        self._require_order()
        self._places: dict[Statement, isl.Map] = {}
        self.sweeps = self._sweeps()
        self.rank = len(self.sweeps[0].box)
        self.lags = cache(self._lags)

    @property
    def was_parallel(self) -> bool:
        """Whether the sweeps were proved parallel as they are written. Rotating buffers may hide that."""
        return all(loop.parallel or is_small(loop) for loop in walk.loops(self.loop.body))

    @property
    def can_halve(self) -> bool:
        return self.period == 1 and len(self.sweeps) % 2 == 0

    def halve(self) -> None:
        """Count each half of the sweeps as a trip, so that a pass may end between them."""
        if not self.can_halve:
            raise NotPlain("its trips differ, or have an odd number of sweeps")
        self.period = 2
        for sweep in self.sweeps[len(self.sweeps) // 2 :]:
            sweep.trip = 1

    def hull(self, dimension: int) -> Interval:
        starts, stops = zip(*(sweep.box[dimension] for sweep in self.sweeps), strict=True)
        return formula.minimum(*dict.fromkeys(starts)), formula.maximum(*dict.fromkeys(stops))

    def extent(self, dimension: int) -> int:
        """In this launch."""
        start, stop = self.hull(dimension)
        return self.nest.launch.peek(stop - start)

    def lag(self, dimension: int) -> int:
        """Of a whole period, or 0 if it has none."""
        return (self.lags(dimension) or [0])[-1]

    def _lags(self, dimension: int) -> list[int] | None:
        """One for each sweep, and then that of the next period's first. Between two sweeps, no dependence
        spans more positions than their lags differ by. None if dependences reach far."""
        number = {sweep.statement: position for position, sweep in enumerate(self.sweeps)}
        reaches: dict[tuple[int, int, bool], int] = {}
        for (source, sink), pairs in self.model.dependences.items():
            gaps = pairs.apply_domain(self._places[source]).apply_range(self._places[sink]).deltas()
            for is_later in (False, True):
                part = gaps.lower_bound_val(_SET, 0, isl.Val(1)) if is_later else _in_one_period(gaps)
                if (reach := self._reach(_along(part, dimension + 1))) is None:
                    return None
                reaches[number[source], number[sink], is_later] = reach
        lags: list[int] = []
        for later in range(len(self.sweeps)):
            needs = (lag + reaches.get((earlier, later, False), 0) for earlier, lag in enumerate(lags))
            lags.append(max(needs, default=0))
        across = (lags[a] + reach - lags[b] for (a, b, is_later), reach in reaches.items() if is_later)
        return [*lags, max(lags[-1], *across, 0)]

    def _reach(self, gaps: isl.Set) -> int | None:
        here = self.universe.in_this_launch(gaps)
        if not here.is_subset(_within(_LONGEST_REACH)):
            return None
        ends = () if here.is_empty() else (here.dim_min_val(0), here.dim_max_val(0))
        reach = max((abs(int(str(end))) for end in ends), default=0)
        return reach if self.universe.is_empty(gaps.subtract(_within(reach))) else None

    def _labelled(self, block: ir.Block, given: ir.Block, tests: tuple[ir.Expr, ...], rank: int) -> ir.Block:
        """The scalars and the tests that stand around loops move into the statements inside them.
        With `rank` loops still to come, statements are on the grid's edges, and each may be on another."""
        result: list[ir.Stmt] = []
        plain: list[ir.Stmt] = []

        def close() -> None:
            is_apart = rank > 0 and not any(isinstance(stmt, ir.Declare) for stmt in plain)
            for run in [(stmt,) for stmt in plain] if is_apart or not plain else [tuple(plain)]:
                body = self.nest.names.copy((*given, *build.guarded(tests, run)))
                result.append(ir.Labeled(self.nest.names.name("sweep"), body))
            plain.clear()

        for position, stmt in enumerate(block):
            later = tuple(itertools.dropwhile(lambda each: not walk.depth((each,)), block[position:]))
            if isinstance(stmt, ir.Declare) and stmt.var in walk.mentioned(later):
                if tests or not self._is_steady(stmt, block) or walk.read([stmt]) & walk.declared(plain):
                    raise Unsuited("its sweeps share a local variable")
                given += (stmt,)
                continue
            if not walk.depth((stmt,)):
                plain.append(stmt)
                continue
            close()
            if isinstance(stmt, ir.Loop):
                _interval(stmt)
                result.append(replace(stmt, body=self._labelled(stmt.body, given, tests, rank - 1)))
            elif isinstance(stmt, ir.If) and self._is_steady(stmt, block):
                test = arithmetic.truth(stmt.condition)
                result += self._labelled(stmt.then, given, (*tests, test), rank)
                result += self._labelled(stmt.otherwise, given, (*tests, ir.Unary(ir.INT, "!", test)), rank)
            else:
                raise Unsuited("its sweeps depend on values that it computes")
        close()
        return tuple(result)

    def _is_steady(self, stmt: ir.Declare | ir.If, block: ir.Block) -> bool:
        used = walk.variables(*walk.evaluated(stmt)) | ({stmt.var} if isinstance(stmt, ir.Declare) else set())
        return not used & (walk.written(block) | walk.written(self.loop.body))

    def written_out(self, sweep: Sweep, placed: Callable[[int, ir.Loop], ir.Block]) -> ir.Block:
        """The sweep as a nest, with what `placed` makes of each dimension's loop."""
        body = sweep.body
        for dimension, loop in reversed(list(enumerate(sweep.loops))):
            body = placed(dimension, replace(loop, body=body, parallel=True)) if loop else body
        return self.nest.names.copy(build.guarded([sweep.is_due] if sweep.trip else [], body))

    def _require_order(self) -> None:
        """Within a period, each sweep must be free to finish before the next one starts."""
        statements = self.model.statements
        for (source, sink), pairs in self.model.dependences.items():
            if statements.index(source) >= statements.index(sink):
                periods = (sets.function(len(each.loops), "i0") for each in (source, sink))
                if not self.universe.is_empty(pairs.intersect(sets.agreeing(*periods)).wrap()):
                    raise Unsuited("the points of a sweep depend on each other")

    def _sweeps(self) -> list[Sweep]:
        statements = self.model.statements
        columns = {each: _columns(each) for each in statements}
        dimensions = sorted({column for each in columns.values() for column in each}, reverse=True)
        if not 0 < len(dimensions) <= _MOST_DIMENSIONS:
            raise Unsuited(f"its grid does not have 1 to {_MOST_DIMENSIONS} dimensions")
        found: dict[Statement, Sweep] = {}
        pending = sorted(statements, key=lambda each: -len(each.loops))
        while pending:
            whole = (each for each in pending if len(columns[each]) == len(dimensions))
            statement = next(
                itertools.chain(whole, (each for each in pending if [*self._near(each)])), pending[0]
            )
            pending.remove(statement)
            depths = [columns[statement].get(column) for column in dimensions]
            found[statement] = self._placed(statement, depths)
        return [found[each] for each in statements]

    def _near(self, statement: Statement) -> Iterator[isl.Set]:
        """The points that already have positions, and that it depends on or that depend on it."""
        for other, places in self._places.items():
            if (pairs := self.model.dependences.get((statement, other))) is not None:
                yield pairs.range().apply(places)
            if (pairs := self.model.dependences.get((other, statement))) is not None:
                yield pairs.domain().apply(places)

    def _placed(self, statement: Statement, depths: Sequence[int | None]) -> Sweep:
        labelled, *others = statement.body
        if others or not isinstance(labelled, ir.Labeled):
            raise Unsuited("its bounds are not affine")
        size = len(statement.loops)
        loops, box, rows = list[ir.Loop | None](), list[Interval](), [sets.function(size, "i0")]
        for dimension, depth in enumerate(depths, 1):
            loops.append(statement.loops[depth] if depth else None)
            if depth:
                box.append(_interval(statement.loops[depth]))
                rows.append(sets.function(size, f"i{depth}"))
                continue
            near = (_along(each, dimension) for each in self._near(statement))
            anywhere = (_along(each.domain.apply(places), dimension) for each, places in self._places.items())
            points = next(filter(self.universe.may_hold, itertools.chain(near, anywhere)), None)
            if points is None:
                raise Unsuited("no sweep covers its grid")
            _, place = _piece(self.universe, points.dim_min(0))
            position = _spelled(self.universe, place)
            box.append((position, position + 1))
            rows.append(isl.Map.from_aff(place.floor()).add_dims(sets.INPUT, size))
        self._places[statement] = sets.beside(*rows)
        return Sweep(statement, *self._trips[labelled.label], labelled.body, loops, box)


def bounding_box(universe: Universe, points: isl.Set) -> list[Interval]:
    """The smallest, in every launch that the variant serves."""
    box = []
    for dimension in range(points.dim(_SET)):
        ends = []
        for function in (points.dim_min(dimension), points.dim_max(dimension)):
            where, value = _piece(universe, function)
            if not universe.is_empty(where.complement()):
                raise Unsuited("the edges of its grid are intricate")
            ends.append(_spelled(universe, value))
        box.append((ends[0], ends[1] + 1))
    return box


def _piece(universe: Universe, function: isl.PwAff) -> tuple[isl.Set, isl.Aff]:
    """The one that holds in this launch."""
    for where, value in function.coalesce().get_pieces():
        if not universe.in_this_launch(where).is_empty():
            return where, value
    raise Unsuited("one of its sweeps is empty")


def _spelled(universe: Universe, value: isl.Aff) -> Formula:
    found = linear.launch_value(linear.rebuild(Speller(universe, ()).value(value)))
    assert found is not None
    return found


def _require_plain(nest: Nest, loop: ir.Loop) -> None:
    if nest.aliases.overlapping or nest.kernel.has_rows or nest.kernel.messages:
        raise NotPlain("its arrays overlap, it follows pointers, or it prints")
    if loop not in nest.body:
        raise NotPlain("it is inside another statement")
    every = list(walk.statements(loop.body))
    if walk.escapes(loop.body) or any(isinstance(stmt, ir.Update | ir.Exchange) for stmt in every):
        raise NotPlain("it may stop early, or has a reduction")
    arrays = {param.var for param in nest.params if isinstance(param.var.type, ir.Array)}
    if carried := sorted(map(str, walk.written(loop.body) - walk.declared(loop.body) - arrays)):
        raise NotPlain(f"it changes `{carried[0]}`, which is no part of a grid")
    if any(each.axis or each.style or each.claim == "sequential" for each in walk.loops([loop])):
        raise NotPlain("some of its loops are already placed, or must stay in order")


def _interval(loop: ir.Loop) -> Interval:
    start, stop = (linear.launch_value(end) for end in (loop.start, loop.stop))
    if start is None or stop is None:
        raise Unsuited(f"the launch cannot tell the bounds of loop `{loop.name}`")
    return start, stop


def _columns(statement: Statement) -> dict[int, int]:
    """For each subscript of its first store that a loop moves, fastest first, the depth of that loop."""
    stores: Iterator[tuple[Poly, ...]] = (use.subscripts for use in statement.uses if use.access.writes)
    subscripts = next(stores, ())
    found = {
        column: depth
        for depth, counter in enumerate(statement.counters)
        for column, subscript in enumerate(subscripts)
        if depth and counter in subscript.atoms
    }
    if sorted(found.values()) != list(range(1, len(statement.loops))):
        raise Unsuited("its loops do not each move one subscript")
    return found


def _in_one_period(gaps: isl.Set) -> isl.Set:
    return gaps.fix_val(_SET, 0, isl.Val(0))


def _along(points: isl.Set, dimension: int) -> isl.Set:
    return points.apply(sets.function(points.dim(_SET), f"i{dimension}")).coalesce()


def _within(reach: int) -> isl.Set:
    return isl.Set(f"{{ [gap] : -{reach} <= gap <= {reach} }}")
