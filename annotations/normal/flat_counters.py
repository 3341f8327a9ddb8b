"""Give a loop that divides its counter into coordinates a loop for each. The order stays as it is.

for at < m * n: use(at / n, at % n)   =>   for row < m: for column < n: use(row, column)
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from nomp.annotations.defaults.cost import divisions
from nomp.annotations.nest import Nest
from nomp.annotations.steps.tensor_cores import product_in
from nomp.annotations.steps.vectors import is_small
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.atoms import Poly
from nomp.kernels.analysis.trace import Trace
from nomp.kernels.ir import arithmetic, build, formula, walk
from nomp.kernels.ir.formula import Formula
from nomp.kernels.passes.canonical import spelled

_SHORTEST_ROW = 8


class _Finder(Trace):
    """For each loop's counter, its divisions by launch values."""

    def __init__(self, nest: Nest) -> None:
        self.divisors: dict[ir.Var, dict[ir.Binary, Poly]] = {}
        self.needs: set[Formula] = set()
        self._changing = nest.changing()
        super().__init__(nest.params, nest.body, None, self._changing)

    def enter(self, stmt: ir.Stmt) -> None:
        for division in divisions(stmt):
            dividend, divisor = self.exact(division.left), self.exact(division.right)
            if walk.variables(division) & self._changing or not divisor.poly.is_known:
                continue
            for frame in self.region.frames:
                if dividend.poly == Poly.of(frame.counter) and frame.counter.var:
                    self.divisors.setdefault(frame.counter.var, {})[division] = divisor.poly
                    self.needs |= dividend.needs | divisor.needs | self.region.needs


def unflatten(nest: Nest, skipped: Collection[ir.Var]) -> bool:
    """Take one coordinate off one loop, if there is such a loop whose counter is not `skipped`."""
    if not any(map(divisions, walk.statements(nest.body))):
        return False
    finder = _Finder(nest)
    for counter, divisors in finder.divisors.items():
        if counter in skipped:
            continue
        frame = finder.frames[counter]
        assert isinstance(frame.loop, ir.Loop)
        width = min(divisors.values(), key=lambda each: nest.launch.peek(each.formula()))
        if frame.start != Poly.of(0) or not (frame.stop and frame.stop.is_known and width.terms):
            continue
        if any(divmod(each, width)[1].terms for each in divisors.values()):
            continue
        quotient, rest = divmod(frame.stop, width)
        total, length = frame.stop.formula(), width.formula()
        rows = linear.computed(formula.div(total, length)) if rest.terms else spelled(quotient)
        is_whole = formula.equal(formula.div(total, length) * length, total) if rest.terms else 1
        shortest = 2 if width.constant and _is_over_window(frame.loop) else _SHORTEST_ROW
        is_plain = formula.every([formula.at_most(shortest, length), is_whole, *finder.needs])
        if not walk.escapes(frame.loop.body) and nest.launch.branch_on(is_plain):
            nest.body = nest.canonical(
                nest.replaced(frame.loop, [_nested(nest, frame.loop, rows, width, divisors)])
            )
            nest.decisions.append(f"loop `{frame.loop.name}` is a loop over rows and one along each row")
            return True
    return False


def _is_over_window(loop: ir.Loop) -> bool:
    """Whether it may be a convolution's sum, whose rows are short."""
    is_innermost = not loop.parallel and all(
        is_small(each) and not each.parallel for each in walk.loops(loop.body)
    )
    return is_innermost and any(map(product_in, walk.statements(loop.body)))


def _nested(
    nest: Nest, loop: ir.Loop, rows: ir.Expr, width: Poly, divisors: dict[ir.Binary, Poly]
) -> ir.Loop:
    row, column = (nest.names.var(f"{loop.name}_{part}") for part in ("row", "column"))
    length = spelled(width)

    def position(of_row: ir.Expr | ir.Var) -> ir.Expr:
        return build.binary("+", build.binary("*", of_row, length), column)

    def exact(expr: ir.Expr) -> ir.Expr:
        if not isinstance(expr, ir.Binary) or expr not in divisors:
            return walk.with_operands(expr, exact)
        times = divmod(divisors[expr], width)[0]
        if times.constant == 1:
            value = build.index(row if expr.op == "/" else column)
        else:
            value = build.binary(expr.op, row, spelled(times))
            value = value if expr.op == "/" else position(value)
        return arithmetic.cast(expr.type, value, exact=True)

    body = walk.transform(loop.body, lambda stmt: [walk.with_expressions(stmt, exact)])
    body = walk.substitute(body, {loop.counter: position(row)})
    inner = replace(loop, counter=column, name=column.name, stop=length, body=body)
    return replace(loop, counter=row, name=row.name, stop=rows, body=(inner,))
