"""Time tiles for work groups. Tiles overlap, and each computes for itself what it needs of its neighbours.

    for each tile, for each turn:
        each item: move its planes down its registers, start to load the next, and show one of each level
        each item: for each sweep, compute a plane from registers and from what others show; store the last

A pass may not overwrite what other tiles still read. An odd number of Jacobi steps reads one buffer and
writes the other. Where a pass both reads and writes a field, it stores it in a twin, and the next pass brings
it back. The twin is a field that is dead at those times, or else scratch memory. What is dead is never
stored, so the last period runs sweep by sweep.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

from nomp.annotations.steps.hardware import ALL_ITEMS
from nomp.annotations.temporal.fields import Field
from nomp.annotations.temporal.levels import HERE, Level, Levels, Shift, Stage, spatial
from nomp.annotations.temporal.sweeps import Cycle, Interval
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.linear import IndexPoly, poly_of
from nomp.kernels.ir import arithmetic, build, formula, walk
from nomp.kernels.ir.formula import Formula

# Tiles start at multiples of this, so that their stores fill whole sectors of memory.
_ALIGNMENT = 8
Position = Sequence[IndexPoly]
# A level in a column, which is given by its row and its column counted from a work item's first.
Column = tuple[Level, int, int]


@dataclass(frozen=True, slots=True)
class Shape:
    """A group has `width` by `height` items, each with `rows` rows. It stores `planes` planes at most.
    So many `turns` are written out, which spares most moves between registers."""

    width: int
    height: int
    rows: int
    planes: int
    turns: int


@dataclass(frozen=True, slots=True)
class Home:
    """Where the positions of a field are kept."""

    var: ir.Var
    origin: Formula
    strides: tuple[Formula, ...]

    def element(self, position: Position) -> IndexPoly:
        """The launch adds up all that does not move."""
        pairs = list(zip(position, self.strides, strict=True))
        fixed = self.origin + formula.total(stride * _constant(at) for at, stride in pairs)
        return sum((at.without_constant * poly_of(stride) for at, stride in pairs), poly_of(fixed))

    def at(self, position: Position) -> ir.Ref:
        return ir.Ref(self.var, (linear.rebuild(self.element(position)),))


class Layout:
    """`ages` has the planes that an item holds of each column, counted in turns since they were computed.
    Of some levels it shows the others one plane, whose age is in `shown`."""

    def __init__(self, levels: Levels, shape: Shape) -> None:
        self.levels, self.shape = levels, shape
        oldest = {(level, row, 0): 0 for level in levels.made for row in range(shape.rows)}
        self.shown: dict[Level, int] = {}
        for stage in levels.stages:
            for level, shift in stage.reads():
                age = stage.lag - shift[0] - level.lag
                for row in range(shape.rows):
                    column = level, row + shift[1], shift[2]
                    oldest[column] = max(oldest.get(column, 0), age)
                    if not self.is_own(column):
                        self.shown[level] = min(self.shown.get(level, age), age)
        for level, age in self.shown.items():
            oldest |= {(level, row, 0): max(oldest[level, row, 0], age) for row in range(shape.rows)}
        self.ages = {
            column: range(0 if self.is_own(column) else self.shown[column[0]], age + 1)
            for column, age in oldest.items()
        }
        reaches = (abs(row) * shape.width + abs(across) for _, row, across in oldest)
        self.padding = max(reaches)
        self.plane = shape.width * shape.height * shape.rows
        self.stored = (
            shape.height * shape.rows - sum(levels.margins(1)),
            shape.width - sum(levels.margins(2)),
        )

    def is_own(self, column: Column) -> bool:
        return 0 <= column[1] < self.shape.rows and not column[2]

    @property
    def local_bytes(self) -> int:
        return sum(level.grid.var.element.size * (self.plane + 2 * self.padding) for level in self.shown)


def own_home(grid: Field) -> Home:
    return Home(grid.var, grid.origin.formula(), tuple(each.formula() for each in grid.strides))


def twins_of(cycle: Cycle, out: Levels, back: Levels) -> dict[Field, Field | None]:
    """For each field that the first pass both reads and stores, a dead one to stand in for it, or None."""
    spare = [grid for grid in out.dead if grid in back.dead]
    found: dict[Field, Field | None] = {
        level.grid: None for level in out.results if level.grid not in out.dead
    }
    for grid in found:
        for other in spare:
            ends = zip(grid.written, other.written, strict=True)
            covers = formula.every(
                formula.at_most(*pair) for (a, b), (c, d) in ends for pair in ((c, a), (b, d))
            )
            if other.var.element == grid.var.element and cycle.nest.launch.proves(covers):
                found[grid] = other
                spare.remove(other)
                break
    return found


def volume(box: Sequence[Interval]) -> Formula:
    return formula.product(stop - start for start, stop in box)


def in_overlapped_tiles(
    cycle: Cycle, out: Layout, back: Layout, periods: int
) -> tuple[list[ir.Var], ir.Loop, Formula]:
    """The scratch arrays, the passes, and how many periods they cover. A pair of them covers `periods`."""
    lenders = twins_of(cycle, out.levels, back.levels)
    twins = {grid: own_home(other) if other else _scratch(cycle, grid) for grid, other in lenders.items()}
    pairs = formula.div(formula.maximum(cycle.whole - bool(out.levels.dead), 0), periods)
    pair = cycle.nest.names.var(f"{cycle.loop.name}_pass")
    launches = (
        _Pass(cycle, out, poly_of(pair) * periods, sources={}, targets=twins).launch(),
        _Pass(cycle, back, poly_of(pair) * periods, sources=twins, targets={}).launch(),
    )
    passes = ir.Loop(pair, build.index(0), linear.computed(pairs), launches, pair.name)
    return [twins[grid].var for grid, other in lenders.items() if not other], passes, pairs * periods


def _scratch(cycle: Cycle, grid: Field) -> Home:
    """Its rows are aligned as tiles are."""
    *outer, (start, stop) = grid.written
    start = _aligned(start)
    box = [*outer, (start, start + formula.ceil_div(stop - start, _ALIGNMENT) * _ALIGNMENT)]
    var = cycle.nest.names.like(grid.var, ir.Array(grid.var.element, (linear.computed(volume(box)),)))
    strides = tuple(volume(box[k + 1 :]) for k in range(len(box)))
    return Home(var, 0 - _offset(strides, [low for low, _ in box]), strides)


def _offset(strides: Sequence[Formula], position: Sequence[Formula]) -> Formula:
    return formula.total(a * b for a, b in zip(strides, position, strict=True))


class _Pass:
    """A field is in its own array, unless `sources` or `targets` name another home."""

    def __init__(
        self,
        cycle: Cycle,
        layout: Layout,
        first: IndexPoly,
        sources: dict[Field, Home],
        targets: dict[Field, Home],
    ) -> None:
        self._cycle, self._layout, self._first = cycle, layout, first
        self._sources, self._targets = sources, targets
        self._names, self._levels, self._shape = cycle.nest.names, layout.levels, layout.shape
        self._y, self._x, self._turn = self._var("row"), self._var("column"), self._var("turn")
        self._point = [self._var("at") for _ in range(cycle.rank)]
        self._tiles = [self._var("tile") for _ in range(3)]
        boxes = zip(*(level.grid.written for level in self._levels.results), strict=True)
        self._box = [
            (formula.minimum(*{a: 0 for a, _ in each}), formula.maximum(*{b: 0 for _, b in each}))
            for each in boxes
        ]
        self._box[-1] = _aligned(self._box[-1][0]), self._box[-1][1]
        extents = [stop - start for start, stop in self._box]
        across = formula.ceil_div(extents[-1], layout.stored[1])
        down = formula.ceil_div(extents[1], layout.stored[0]) if cycle.rank == 3 else 1
        planes = across if cycle.rank == 1 else extents[0]
        runs = formula.ceil_div(planes, self._shape.planes)
        self._counts = runs, down, 1 if cycle.rank == 1 else across
        self._planes = formula.ceil_div(planes, formula.maximum(runs, 1))
        self._slots: dict[tuple[Column, int], int] = {}
        sizes: dict[ir.Scalar, int] = {}
        for column, ages in layout.ages.items():
            for age in ages:
                self._slots[column, age] = sizes.get(_type(column[0]), 0)
                sizes[_type(column[0])] = self._slots[column, age] + 1
        group = self._shape.height, self._shape.width
        self._registers = {type_: self._array("held", type_, *group, size) for type_, size in sizes.items()}
        length = layout.plane + 2 * layout.padding
        self._shown = {
            each: self._array(f"{each.grid.var}_shown", _type(each), length) for each in layout.shown
        }

    def launch(self) -> ir.Loop:
        levels = self._levels
        start = min(level.lag - level.before[0] for level in levels.made if level.before)
        stop = poly_of(self._planes) + max(level.lag for level in levels.results)
        lap, part, turns = self._var("lap"), self._var("part"), self._shape.turns
        turn = (
            ir.Declare(self._turn, linear.rebuild(poly_of(lap) * turns + poly_of(part) + start)),
            self._in_items((*self._corner(), *self._advance())),
            self._in_items((*self._corner(), *self._compute())),
        )
        written_out = ir.Loop(part, build.index(0), build.index(turns), turn, part.name, style="unroll")
        zeros = (
            ir.Assign(self._held(*slot), arithmetic.make_constant(_type(slot[0][0]), 0))
            for slot in self._slots
        )
        body: ir.Block = (
            *map(ir.Declare, (*self._registers.values(), *self._shown.values())),
            *map(self._padded, self._shown),
            self._in_items(zeros),
            ir.Loop(lap, build.index(0), linear.divided(stop - start, turns), (written_out,), lap.name),
        )
        for axis, (tile, count) in enumerate(zip(self._tiles[::-1], self._counts[::-1], strict=True)):
            body = (_spread(tile, count, ir.Axis("group", axis), body),)
        assert isinstance(body[0], ir.Loop)
        return body[0]

    def _var(self, role: str) -> ir.Var:
        return self._names.var(f"{self._cycle.loop.name}_{role}")

    def _array(self, hint: str, type_: ir.Scalar, *shape: int) -> ir.Var:
        return self._names.var(hint, ir.Array(type_, tuple(map(build.index, shape))))

    def _in_items(self, body: Iterable[ir.Stmt]) -> ir.Stmt:
        row = _spread(self._x, self._shape.width, ir.Axis("local", 0), tuple(body))
        (loop,) = self._names.copy((_spread(self._y, self._shape.height, ir.Axis("local", 1), (row,)),))
        return loop

    def _padded(self, level: Level) -> ir.Stmt:
        """The items at the rim read beyond the plane."""
        at, zero = self._var("pad"), arithmetic.make_constant(_type(level), 0)
        ends = (poly_of(at), poly_of(at) + self._layout.plane + self._layout.padding)
        stores = tuple(ir.Assign(ir.Ref(self._shown[level], (linear.rebuild(end),)), zero) for end in ends)
        return _spread(at, self._layout.padding, ALL_ITEMS, stores)

    def _held(self, column: Column, age: int) -> ir.Ref:
        slot = build.index(self._slots[column, age])
        return ir.Ref(self._registers[_type(column[0])], (ir.Ref(self._y), ir.Ref(self._x), slot))

    def _on_show(self, column: Column) -> ir.Ref:
        level, row, across = column
        place = self._row(row) * self._shape.width + poly_of(self._x) + across + self._layout.padding
        return ir.Ref(self._shown[level], (linear.rebuild(place),))

    def _row(self, row: int) -> IndexPoly:
        return poly_of(self._y) * self._shape.rows + row

    def _corner(self) -> ir.Block:
        """Of a work item's points, in this turn."""
        (high, wide), starts = self._layout.stored, [poly_of(start) for start, _ in self._box]
        plane = poly_of(self._tiles[0]) * poly_of(self._planes) + poly_of(self._turn)
        x = starts[-1] + poly_of(self._x) - self._levels.margins(2)[0]
        y = poly_of(self._tiles[1]) * high + self._row(0) - self._levels.margins(1)[0]
        values = [x + plane * wide]
        if self._cycle.rank > 1:
            values = [
                starts[0] + plane,
                *(start + y for start in starts[1:-1]),
                x + poly_of(self._tiles[2]) * wide,
            ]
        return tuple(map(ir.Declare, self._point, map(linear.rebuild, values)))

    def _position(self, lag: int, row: int) -> Position:
        first, *others = map(poly_of, self._point)
        if not others:
            return [first - lag * self._layout.stored[1]]
        return [first - lag, *(each + row for each in others[:-1]), others[-1]]

    def _advance(self) -> Iterator[ir.Stmt]:
        for column, ages in self._layout.ages.items():
            for age in reversed(ages[1:]):
                yield ir.Assign(self._held(column, age), self._held(column, age - 1))
        for row in range(self._shape.rows):
            for level in self._levels.loads:
                yield from self._load(level, row)
            for level, age in self._layout.shown.items():
                yield ir.Assign(self._on_show((level, row, 0)), self._held((level, row, 0), age))

    def _load(self, level: Level, row: int) -> ir.Block:
        grid, position, held = level.grid, self._position(level.lag, row), self._held((level, row, 0), 0)
        is_touched = self._is_touched(grid, grid.hull, position, grid.readable)
        load = ir.Assign(held, own_home(grid).at(position))
        # An item that loads nothing must not keep the last value, or it would wait for that to arrive.
        clear, is_dead = ir.Assign(held, arithmetic.make_constant(_type(level), 0)), grid in self._levels.dead
        if not is_dead and grid not in self._sources:
            return clear, ir.If(is_touched, (load,))
        is_written = _all(_inside(grid.written, position))
        on_rim = ir.If(_all([ir.Unary(ir.INT, "!", is_written), is_touched]), (load,))
        if is_dead:
            return clear, on_rim
        return clear, on_rim, ir.If(is_written, (ir.Assign(held, self._sources[grid].at(position)),))

    def _is_touched(
        self, grid: Field, box: Sequence[Interval], position: Position, elements: Interval
    ) -> ir.Expr:
        """The corners of a box may lie outside the elements that the kernel may touch."""
        home, tests, (first, beyond) = own_home(grid), _inside(box, position), elements
        least = home.origin + _offset(home.strides, [start for start, _ in box])
        most = home.origin + _offset(home.strides, [stop - 1 for _, stop in box])
        rising = (formula.at_most(0, each) for each in home.strides)
        is_safe = formula.every([*rising, formula.at_most(first, least), formula.less(most, beyond)])
        if not self._cycle.nest.launch.proves(is_safe):
            tests += _inside([elements], [home.element(position)])
        return _all(tests)

    def _compute(self) -> Iterator[ir.Stmt]:
        unseen = [column for column in self._layout.ages if not self._layout.is_own(column)]
        for stage in self._levels.stages:
            read = {level for level, _ in stage.reads()}
            for column in (each for each in unseen if each[0] in read):
                yield ir.Assign(self._held(column, self._layout.shown[column[0]]), self._on_show(column))
            unseen = [column for column in unseen if column[0] not in read]
            for row in range(self._shape.rows):
                yield from self._sweep(stage, row)
        for level in self._levels.results:
            for row in range(self._shape.rows):
                yield from self._store(level, row)

    def _sweep(self, stage: Stage, row: int) -> Iterator[ir.Stmt]:
        stencil, position = stage.stencil, self._position(stage.lag, row)

        def before(grid: Field, shift: Shift) -> ir.Ref:
            level = stage.inputs[grid]
            return self._held((level, row + shift[1], shift[2]), stage.lag - shift[0] - level.lag)

        after = {grid: self._held((level, row, 0), 0) for grid, level in stage.outputs.items()}
        held = {
            ref: after[grid] if grid in after and not any(offset) else before(grid, spatial(offset))
            for ref, (grid, offset) in stencil.places.items()
        }
        counters = {self._cycle.counter: linear.rebuild(self._first + stage.period)}
        for loop, at, shift in zip(stencil.sweep.loops, position, stencil.shift, strict=True):
            counters |= {loop.counter: linear.rebuild(at - shift)} if loop else {}
        body = walk.substitute(walk.rewrite_block(stencil.sweep.body, _replacing(held)), counters)
        is_inside = _all(_inside(stencil.box, position))
        yield from (ir.Assign(ref, before(grid, HERE)) for grid, ref in after.items())
        loads = any(ref.indices and ref not in held for ref in walk.references(stencil.sweep.body))
        if loads or not all(stencil.sweep.loops):
            yield ir.If(is_inside, self._names.copy(body))
            return
        yield from self._names.copy(body)
        yield from (
            ir.Assign(ref, ir.Select(ref.type, is_inside, ref, before(grid, HERE)))
            for grid, ref in after.items()
        )

    def _store(self, level: Level, row: int) -> ir.Block:
        grid, position, value = level.grid, self._position(level.lag, row), self._held((level, row, 0), 0)
        (top, _), (left, _) = self._levels.margins(1), self._levels.margins(2)
        high, wide = self._layout.stored
        tests = _inside([(top, top + high), (left, left + wide)], [self._row(row), poly_of(self._x)])
        tests += _inside([(0, self._planes)], [poly_of(self._turn) - level.lag])
        if grid in self._targets:
            home, is_written = self._targets[grid], _all(_inside(grid.written, position))
        else:
            home, is_written = own_home(grid), self._is_touched(grid, grid.written, position, grid.writable)
        return (ir.If(_all([*tests, is_written]), (ir.Assign(home.at(position), value),)),)


def _all(tests: Sequence[ir.Expr]) -> ir.Expr:
    """With no short circuit, which would become a branch for each."""
    return reduce(lambda a, b: ir.Binary(ir.INT, "&", a, b), tests)


def _replacing(held: dict[ir.Ref, ir.Ref]) -> Callable[[ir.Expr], ir.Expr]:
    return lambda expr: held.get(expr, expr) if isinstance(expr, ir.Ref) else expr


def _inside(box: Sequence[Interval], position: Position) -> list[ir.Expr]:
    """Fastest first, since those tests are the same in every turn."""
    tests = []
    for (start, stop), at in zip(box[::-1], position[::-1], strict=True):
        low, high = (linear.computed(end - _constant(at)) for end in (start, stop))
        moving = linear.rebuild(at.without_constant)
        tests.append(_all([build.binary("<=", low, moving), build.binary("<", moving, high)]))
    return tests


def _constant(value: IndexPoly) -> int:
    return value.terms.get((), 0)


def _spread(counter: ir.Var, count: Formula, axis: ir.Axis, body: ir.Block) -> ir.Loop:
    stop = linear.computed(count)
    return ir.Loop(counter, build.index(0), stop, body, counter.name, "trusted", parallel=True, axis=axis)


def _type(level: Level) -> ir.Scalar:
    assert isinstance(level.grid.var.element, ir.Scalar)
    return level.grid.var.element


def _aligned(position: Formula) -> Formula:
    return formula.floor_div(position, _ALIGNMENT) * _ALIGNMENT
