"""Work out once, in a pass of its own, what many iterations of a nest would work out alike.

    for i: for k: y[i] += a[i][k] * x[place[k]]   =>   for k: shared[k] = x[place[k]]
                                                       for i: for k: y[i] += a[i][k] * shared[k]

Only a value that the nest is sure to compute moves, so the new pass loads nothing that the source does not.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Example, LoopName, step
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import arithmetic, formula, library, walk
from nomp.kernels.ir.speculation import sure_operands

_MOST_ELEMENTS = 1 << 24
_LARGEST_VALUE = 64
_FEWEST_REPEATS = 32
Path = tuple[ir.Loop, ...]


@step(
    Example(
        "for (int i = 0; i < 64; i++) for (int k = 0; k < 64; k++) a[i] += c[i][k] * b[len[k]];", "hoist(i)"
    )
)
def hoist_step(nest: Nest, loop: LoopName) -> None:
    """Move each gather or math function that 32 parallel iterations repeat to a pass before the nest.

    The pass stores the values in device memory, where `cache` and tensor cores can take them. A value moves
    if it is floating-point, stands under no `if`, and its loops have bounds that the launch knows.
    """
    for each in nest.loops(loop):
        if each in nest.body:
            hoist(nest, each, least_work=0)


def hoist(nest: Nest, root: ir.Loop, least_work: int) -> bool:
    """Whether anything has moved."""
    if not any(walk.loops(root.body)):
        return False
    hoister = _Hoister(nest, root, least_work)
    (rest,) = hoister.block((root,), (), {})
    if arrays := [home.var for home in hoister.homes.values()]:
        nest.scratch |= {var.name for var in arrays}
        nest.body = nest.canonical((*map(ir.Declare, arrays), *nest.replaced(root, (*hoister.passes, rest))))
    return bool(arrays)


def _is_call(expr: ir.Expr) -> bool:
    return isinstance(expr, ir.Call) and expr.function in library.FLOATING and cost.is_costly(expr)


class _Hoister:
    def __init__(self, nest: Nest, root: ir.Loop, least_work: int) -> None:
        self.nest, self.root, self.least_work, self.changing = nest, root, least_work, nest.changing()
        self.in_parts = {ref.var for ref in walk.references([root]) if ref.members or ref.view}
        self.homes: dict[ir.Expr, ir.Ref] = {}
        self.passes: list[ir.Stmt] = []

    def block(self, block: ir.Block, path: Path, values: dict[ir.Var, ir.Expr]) -> ir.Block:
        """`values` are those of the local constants so far."""
        done: list[ir.Stmt] = []
        values = dict(values)
        for position, stmt in enumerate(block):
            if walk.contains(stmt, lambda each: isinstance(each, ir.Exit | ir.Exchange)):
                return (*done, *block[position:])
            if isinstance(stmt, ir.Loop) and None not in map(linear.launch_value, (stmt.start, stmt.stop)):
                done.append(replace(stmt, body=self.block(stmt.body, (*path, stmt), values)))
            elif isinstance(stmt, ir.Assign | ir.Update):
                done.append(replace(stmt, value=self._moved(path, values, stmt.value)))
            elif isinstance(stmt, ir.Declare) and not isinstance(stmt.value, tuple | None):
                done.append(replace(stmt, value=self._moved(path, values, stmt.value)))
                value = arithmetic.substituted(stmt.value, values)
                is_fixed = stmt.var not in self.changing and stmt.var not in self.in_parts
                if is_fixed and not arithmetic.is_larger(value, _LARGEST_VALUE):
                    values[stmt.var] = value
            else:
                done.append(stmt)
        return tuple(done)

    def _moved(self, path: Path, values: dict[ir.Var, ir.Expr], expr: ir.Expr) -> ir.Expr:
        if expr.type in (ir.FLOAT, ir.DOUBLE) and any(_costly_parts(expr, values)):
            value = arithmetic.substituted(expr, values)
            if home := self.homes.get(value) or self._new_home(path, value):
                return home
        if isinstance(expr, ir.Ref) or sure_operands(expr) != walk.operands(expr):
            return expr
        return walk.with_operands(expr, partial(self._moved, path, values))

    def _new_home(self, path: Path, value: ir.Expr) -> ir.Ref | None:
        nest, used = self.nest, walk.variables(value)
        own = [loop for loop in path if loop.counter in used]
        steady = {param.var for param in nest.params} - self.changing
        calls = (part for part in walk.subexpressions(value) if isinstance(part, ir.Call))
        is_pure = all(call.function in library.FLOATING for call in calls)
        if not (own and is_pure and used <= steady | {loop.counter for loop in own}):
            return None
        # The C compiler moves a value out of the loops inside its own.
        repeating = [loop for loop in path[: path.index(own[-1])] if loop.parallel and loop not in own]
        if not repeating:
            return None
        trips = {loop.counter: cost.trips(loop) or 0 for loop in path}
        repeats, size = (formula.product(trips[loop.counter] for loop in each) for each in (repeating, own))
        tests = [formula.at_most(_FEWEST_REPEATS, repeats), formula.at_most(size, _MOST_ELEMENTS)]
        tests += [formula.less(0, each) for each in trips.values()]
        tests += [formula.at_most(self.least_work, cost.work((self.root,), {}))]
        if not nest.launch.proves(formula.every(tests)):
            return None
        index = linear.IndexPoly.of(0)
        for loop in own:
            position = linear.expand(ir.Ref(loop.counter)) - linear.expand(loop.start)
            index = index * linear.extent(loop) + position
        array = nest.names.var("shared", ir.Array(arithmetic.scalar(value), (linear.computed(size),)))
        home = self.homes[value] = ir.Ref(array, (linear.rebuild(index),))
        fill: ir.Stmt = ir.Assign(home, value)
        for loop in reversed(own):
            name = nest.new_loop_name(f"{loop.name}_{len(self.homes)}_once")
            fill = ir.Loop(loop.counter, loop.start, loop.stop, (fill,), name, parallel=True, span=loop.span)
        self.passes += nest.names.copy((fill,))
        return home


def _costly_parts(expr: ir.Expr, values: dict[ir.Var, ir.Expr]) -> Iterator[ir.Expr]:
    for part in walk.subexpressions(expr):
        places = (
            (arithmetic.substituted(index, values) for index in part.indices)
            if isinstance(part, ir.Ref)
            else ()
        )
        if _is_call(part) or any(map(arithmetic.loads_array, places)):
            yield part
