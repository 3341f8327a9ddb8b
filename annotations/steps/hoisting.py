"""Work out once, in a pass of its own, what many iterations of a nest would work out alike.

    for i: for k: y[i] += a[i][k] * x[place[k]]   =>   for k: shared[k] = x[place[k]]
                                                       for i: for k: y[i] += a[i][k] * shared[k]

Only a value that the nest is sure to compute moves, so the new pass loads nothing that the source does not.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Example, LoopName, step
from nomp.annotations.steps.tensor_cores import product_in
from nomp.annotations.steps.vectors import is_small
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.linear import IndexPoly
from nomp.kernels.analysis.symbolic import is_integer
from nomp.kernels.ir import arithmetic, build, formula, library, walk
from nomp.kernels.ir.speculation import sure_operands

_MOST_ELEMENTS = 1 << 25
_LARGEST_VALUE = 160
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
    if it is floating-point, stands under no `if`, and its loops have bounds that the launch knows. So does a
    factor of a matrix product or a convolution, unless it is one element at fixed strides.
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
        """`values` are those of the locals so far."""
        done: list[ir.Stmt] = []
        for position, stmt in enumerate(block):
            if walk.contains(stmt, lambda each: isinstance(each, ir.Exit | ir.Exchange)):
                return (*done, *block[position:])
            if isinstance(stmt, ir.Loop) and None not in map(linear.launch_value, (stmt.start, stmt.stop)):
                done.append(
                    replace(stmt, body=self.block(stmt.body, (*path, stmt), self._after(stmt, values)))
                )
            elif isinstance(stmt, ir.Assign | ir.Update):
                value = self._with_plain_factors(path, values, stmt)
                done.append(replace(stmt, value=self._moved(path, values, value)))
            elif isinstance(stmt, ir.Declare) and not isinstance(stmt.value, tuple | None):
                done.append(replace(stmt, value=self._moved(path, values, stmt.value)))
            else:
                done.append(stmt)
            values = self._after(stmt, values)
        return tuple(done)

    def _after(self, stmt: ir.Stmt, values: dict[ir.Var, ir.Expr]) -> dict[ir.Var, ir.Expr]:
        """A local integer is followed as it changes, as where a subscript is clamped to an image."""
        changed = walk.written([stmt])
        kept = {var: value for var, value in values.items() if var not in changed}
        match stmt:
            case ir.Declare(var, value) if not isinstance(value, tuple | None):
                if var in self.changing and not is_integer(var.type):
                    return kept
                found = {var: arithmetic.substituted(value, values)}
            case ir.Assign(ir.Ref(var), value) if var in values:
                found = {var: arithmetic.substituted(value, values)}
            case ir.If(condition, then, otherwise) if changed <= values.keys():
                test = arithmetic.substituted(condition, values)
                a, b = (
                    reduce(lambda known, each: self._after(each, known), arm, values)
                    for arm in (then, otherwise)
                )
                found = {
                    var: arithmetic.select(test, a[var], b[var]) for var in changed if var in a and var in b
                }
            case _:
                return kept
        return kept | {
            var: value
            for var, value in found.items()
            if var not in self.in_parts and not arithmetic.is_larger(value, _LARGEST_VALUE)
        }

    def _with_plain_factors(
        self, path: Path, values: dict[ir.Var, ir.Expr], stmt: ir.Assign | ir.Update
    ) -> ir.Expr:
        """Tiles and tensor cores take a matrix product best where each factor is one element."""
        product = product_in(stmt)
        summing = [loop for loop in path if not loop.parallel]
        if not product or len(path) - len(summing) < 2 or all(map(is_small, summing)):
            return stmt.value
        homes = {}
        for factor in product.factors:
            factor = factor.operand if isinstance(factor, ir.Unary) else factor
            value = arithmetic.substituted(factor, values)
            own = [loop for loop in path if loop.counter in walk.variables(value)]
            is_matrix = len({loop.parallel for loop in own}) == 2
            is_wanted = is_matrix and not _is_plain(value, own)
            if is_wanted and (home := self.homes.get(value) or self._new_home(path, value)):
                homes[factor] = home

        def replaced(expr: ir.Expr) -> ir.Expr:
            return homes.get(expr) or walk.with_operands(expr, replaced)

        return replaced(stmt.value)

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
        axes, places, stored = _without_windows(own, value)
        repeats = formula.product(trips[loop.counter] for loop in repeating)
        size = formula.product(cost.trips(loop) or 0 for loop in axes)
        tests = [formula.at_most(_FEWEST_REPEATS, repeats), formula.at_most(size, _MOST_ELEMENTS)]
        tests += [formula.less(0, each) for each in trips.values()]
        tests += [formula.at_most(self.least_work, cost.work((self.root,), {}))]
        if not nest.launch.proves(formula.every(tests)):
            return None
        axes.sort(key=lambda loop: not cost.scatter(nest, loop, (ir.Declare(loop.counter, stored),)))
        read = written = IndexPoly.of(0)
        for loop in axes:
            start, extent = linear.expand(loop.start), linear.extent(loop)
            read = read * extent + places[loop.counter] - start
            written = written * extent + linear.counter(loop) - start
        array = nest.names.var("shared", ir.Array(arithmetic.scalar(value), (linear.computed(size),)))
        home = self.homes[value] = ir.Ref(array, (linear.rebuild(read),))
        fill: ir.Stmt = ir.Assign(ir.Ref(array, (linear.rebuild(written),)), stored)
        for loop in reversed(axes):
            name = nest.new_loop_name(f"{loop.name}_{len(self.homes)}_once")
            fill = ir.Loop(loop.counter, loop.start, loop.stop, (fill,), name, parallel=True, span=loop.span)
        self.passes += nest.names.copy((fill,))
        return home


def _without_windows(
    loops: list[ir.Loop], value: ir.Expr
) -> tuple[list[ir.Loop], dict[ir.Var, IndexPoly], ir.Expr]:
    """Where the value needs only `x + dx` or `x - dx`, one longer loop over `x` covers both.

    Gives the loops that are left, each one's counter in terms of the old ones, and the value in the new.
    """
    axes = {loop.counter: loop for loop in loops}
    places = {loop.counter: IndexPoly.of(linear.counter(loop)) for loop in loops}
    for window in (loop for loop in loops if not loop.parallel):
        for loop, sign in itertools.product([each for each in axes.values() if each.parallel], (1, -1)):
            shift = IndexPoly.of(linear.counter(window)) * sign
            wide = walk.rewrite(value, _in_indices)
            moved = arithmetic.substituted(
                wide, {loop.counter: linear.rebuild(-shift + linear.counter(loop))}
            )
            moved = walk.rewrite(moved, linear.cancelled)
            if window.counter not in walk.variables(moved):
                low, high = (linear.expand(window.start), linear.expand(window.stop) - 1)[::sign]
                start, stop = linear.expand(loop.start) + low * sign, linear.expand(loop.stop) + high * sign
                axes[loop.counter] = replace(loop, start=linear.rebuild(start), stop=linear.rebuild(stop))
                del axes[window.counter]
                places[loop.counter], value = places[loop.counter] + shift, moved
                break
    return list(axes.values()), places, value


def _in_indices(expr: ir.Expr) -> ir.Expr:
    """A signed sum cannot overflow, so it may be worked out in a wider type."""
    if isinstance(expr, ir.Binary) and expr.op in ("+", "-") and expr.type == ir.INT:
        return arithmetic.cast(expr.type, build.binary(expr.op, expr.left, expr.right), exact=True)
    return expr


def _is_plain(factor: ir.Expr, loops: list[ir.Loop]) -> bool:
    """Whether it is one element at fixed strides, with no more around it than fixed scalars."""
    elements = [ref for ref in walk.refs(factor) if ref.indices]
    if len(elements) != 1 or any(isinstance(part, ir.Select) for part in walk.subexpressions(factor)):
        return False
    even = [loop for loop in loops if linear.stride(elements[0].indices[0], loop) is not None]
    # The other parallel loops may pick a matrix from a batch in any way.
    return any(loop.parallel for loop in even) and all(loop.parallel or loop in even for loop in loops)


def _costly_parts(expr: ir.Expr, values: dict[ir.Var, ir.Expr]) -> Iterator[ir.Expr]:
    for part in walk.subexpressions(expr):
        places = (
            (arithmetic.substituted(index, values) for index in part.indices)
            if isinstance(part, ir.Ref)
            else ()
        )
        if _is_call(part) or any(map(arithmetic.loads_array, places)):
            yield part
