"""Keep the divisions of a periodic grid to its edges.

    a[(i - 1 + n) % n]   =>   a[i - 1 >= 0 && i - 1 < n ? i - 1 : (i - 1 + n) % n]

That is a test for an edge like any other, so later passes take it out of the grid's interior.
"""

from __future__ import annotations

from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Example, step
from nomp.annotations.steps.vectors import is_small
from nomp.kernels import ir
from nomp.kernels.analysis.atoms import Poly
from nomp.kernels.analysis.symbolic import Value, is_integer
from nomp.kernels.ir import arithmetic, build, formula, walk
from nomp.kernels.ir.formula import Formula
from nomp.kernels.passes.canonical import Rewriter

_SHORTEST_PERIOD = 8
_MOST_PERIODS = 2


@step(Example("for (int i = 0; i < n; i++) a[i] = b[(i + 1) % n];", "unwrap()"))
def unwrap_step(nest: Nest) -> None:
    """Work out an index that wraps round, by `%` or a mask, without dividing wherever it does not wrap.

    The interior of a periodic grid can then fill vectors. Call it before `split`, `fuse` or `map`.
    """
    unwrap(nest)


def unwrap(nest: Nest) -> bool:
    """Whether anything has changed."""
    if not any(map(_may_wrap, walk.expressions(nest.body))):
        return False
    unwrapper = _Unwrapper(nest)
    if unwrapper.has_changed:
        nest.body = unwrapper.result()
    return unwrapper.has_changed


def _may_wrap(expr: ir.Expr) -> bool:
    if not isinstance(expr, ir.Binary) or expr.op not in ("%", "&") or not is_integer(expr.type):
        return False
    return (period := build.constant(expr.right)) is None or period + (expr.op == "&") >= _SHORTEST_PERIOD


class _Unwrapper(Rewriter):
    def __init__(self, nest: Nest) -> None:
        self.nest, self.has_changed = nest, False
        # A CPU's compiler moves a plain remainder out of the loops that do not change it.
        self.counters = {
            loop.counter
            for loop in walk.loops(nest.body)
            if not is_small(loop)
            if nest.features.has_work_groups or all(map(_stays_inside_lanes, walk.loops(loop.body)))
        }
        super().__init__(nest.params, nest.body, nest.launch.proves, nest.unsure())

    def expression(self, expr: ir.Expr) -> ir.Expr:
        plain = super().expression(expr)
        if not isinstance(expr, ir.Binary) or not _may_wrap(expr):
            return plain
        left, right = (self.exact(side) for side in (expr.left, expr.right))
        period = right.poly + (expr.op == "&")
        if not period.is_known or left.poly.is_known:
            return plain
        offset = min((left.poly - period * turns for turns in range(_MOST_PERIODS + 1)), key=_clutter)
        inside, end = self.spelled(Value(offset, left.needs)), self.spelled(Value(period, right.needs))
        least, most = (self.region.box.extreme(offset, upper=upper) for upper in (False, True))
        if not (inside and end) or least is None or most is None:
            return plain
        length = period.formula()
        is_remainder = 1 if expr.op == "%" else formula.equal(formula.apply("bit_and", length, length - 1), 0)

        def strays_at_most(distance: Formula) -> bool:
            low, high = least.formula() + distance, most.formula() - distance
            tests = [is_remainder, formula.at_most(0, low), formula.less(high, length)]
            return self.nest.launch.proves(formula.every(tests))

        unwrapped: ir.Expr = ir.Cast(expr.type, inside, exact=True)
        if not strays_at_most(0):
            # A hash, or the column of a flat counter, goes round many times.
            if not (walk.variables(inside) & self.counters and strays_at_most(length)):
                return plain
            test = arithmetic.conjunction([build.binary(">=", inside, 0), build.binary("<", inside, end)])
            unwrapped = ir.Select(expr.type, test, unwrapped, plain)
        self.has_changed = True
        return unwrapped


def _stays_inside_lanes(loop: ir.Loop) -> bool:
    return is_small(loop) or not loop.parallel


def _clutter(poly: Poly) -> tuple[int, int]:
    return sum(1 for monomial in poly.terms if monomial), abs(poly.terms.get((), 0))
