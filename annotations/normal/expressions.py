"""isl's affine functions and sets as INDEX expressions."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

import islpy as isl

from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.linear import IndexPoly
from nomp.kernels.analysis.polyhedral.model import Unsuited
from nomp.kernels.analysis.polyhedral.sets import INPUT, PARAMETER, Universe
from nomp.kernels.ir import arithmetic, build, formula


def floor_divided(numerator: IndexPoly, divisor: int, *, may_truncate: bool = False) -> IndexPoly:
    if divisor == 1:
        return numerator
    value = linear.rebuild(numerator)
    if (known := linear.launch_value(value)) is not None:
        return linear.expand(linear.computed(formula.floor_div(known, divisor)))
    if may_truncate:
        return linear.expand(build.binary("/", value, divisor))
    # C truncates. This is -1 below zero and else 0, in operations that a launch plan can do too.
    sign = build.binary("max", build.binary("min", value, 0), -1)
    return linear.expand(
        build.binary("/", linear.rebuild(numerator + linear.expand(sign) * (divisor - 1)), divisor)
    )


def outermost(op: str, values: Sequence[ir.Expr]) -> ir.Expr:
    """Their `min` or `max`."""
    return reduce(partial(build.binary, op), dict.fromkeys(values))


class Speller:
    """`counters` stand for the dimensions of the sets and functions."""

    def __init__(self, universe: Universe, counters: Sequence[ir.Var]) -> None:
        self.universe = universe
        self.counters = counters

    def value(self, function: isl.Aff) -> IndexPoly:
        """Rounded down."""
        divisor = function.get_denominator_val()
        whole = function.scale_val(divisor)
        total = IndexPoly.of(int(str(whole.get_constant_val())))
        for kind in (PARAMETER, INPUT, isl.dim_type.div):
            for position in range(whole.dim(kind)):
                if factor := int(str(whole.get_coefficient_val(kind, position))):
                    total += self._term(whole, kind, position) * factor
        return floor_divided(total, int(str(divisor)))

    def _term(self, function: isl.Aff, kind: isl.dim_type, position: int) -> IndexPoly:
        if kind == INPUT:
            return linear.expand(ir.Ref(self.counters[position]))
        if kind != PARAMETER:
            return self.value(function.get_div(position))
        meaning = self.universe.meaning(function.get_dim_name(kind, position))
        if not meaning.is_known:
            raise Unsuited("its bounds would depend on a value that no launch knows")
        return linear.expand(linear.computed(meaning.formula()))

    def condition(self, points: isl.Set) -> ir.Expr | None:
        """None if it always holds."""
        cases = []
        for case in points.compute_divs().coalesce().get_basic_sets():
            if not (constraints := case.get_constraints()):
                return None
            cases.append(arithmetic.conjunction(map(self._test, constraints)))
        return reduce(partial(arithmetic.binary, "||"), cases) if cases else ir.Const(ir.INT, 0)

    def _test(self, constraint: isl.Constraint) -> ir.Expr:
        value = self.value(constraint.get_aff())
        gain = IndexPoly({term: factor for term, factor in value.terms.items() if factor > 0})
        op = "==" if constraint.is_equality() else "<="
        return build.binary(op, linear.rebuild(gain - value), linear.rebuild(gain))

    def bounds(self, points: isl.BasicSet, *, upper: bool, is_natural: bool = False) -> list[ir.Expr]:
        """Where the last dimension starts, or the first values beyond it.

        A loop that `is_natural` starts at zero or later, so rounding towards zero does it no harm.
        """
        last, found = points.dim(isl.dim_type.set) - 1, []
        for constraint in points.get_constraints():
            function = constraint.get_aff()
            slope = int(str(function.get_coefficient_val(INPUT, last)))
            if slope and (constraint.is_equality() or (slope < 0) == upper):
                limit = self.value(function.set_coefficient_val(INPUT, last, isl.Val(0))) * (
                    1 if slope < 0 else -1
                )
                limit += abs(slope) - 1 + upper
                found.append(linear.rebuild(floor_divided(limit, abs(slope), may_truncate=is_natural)))
        return found
