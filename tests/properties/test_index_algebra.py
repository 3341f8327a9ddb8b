"""The algebra and the folding of INDEX expressions, against Python's own integers."""

import itertools
import operator

from hypothesis import given
from hypothesis import strategies as st
from properties.brute_force import thorough

from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import build, fold, walk

ROW, COLUMN, SIZE = (ir.Ref(ir.Var(name, ir.INDEX)) for name in "ijn")
MEANINGS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "min": min, "max": max}
small = st.integers(-3, 3)
points = st.fixed_dictionaries(dict.fromkeys((ROW, COLUMN, SIZE), st.integers(-9, 9)))


def expressions(ops):
    return st.recursive(
        st.sampled_from([ROW, COLUMN, SIZE]) | small.map(build.index),
        lambda inner: st.builds(ir.Binary, st.just(ir.INDEX), st.sampled_from(ops), inner, inner),
        max_leaves=10,
    )


def value(expr, point):
    if isinstance(expr, ir.Binary):
        return MEANINGS[expr.op](value(expr.left, point), value(expr.right, point))
    return expr.value if isinstance(expr, ir.Const) else point[expr]


@thorough
@given(expressions(list(MEANINGS)), points)
def test_simplifying_and_folding_keep_the_value(expr, point):
    assert value(linear.simplify(expr), point) == value(expr, point)
    assert value(walk.rewrite(expr, fold.folded), point) == value(expr, point)


@thorough
@given(expressions(list(MEANINGS)), expressions(list(MEANINGS)), st.sampled_from("+*"))
def test_the_order_of_terms_does_not_depend_on_the_spelling(a, b, op):
    assert linear.simplify(ir.Binary(ir.INDEX, op, a, b)) == linear.simplify(ir.Binary(ir.INDEX, op, b, a))


@thorough
@given(
    expressions(["+", "-", "*"]), st.lists(st.tuples(small, small).map(sorted), min_size=2, max_size=2), small
)
def test_an_extreme_is_the_least_or_greatest_value_over_the_box(expr, ends, n):
    ranges = {linear.Subexpression(ref): tuple(pair) for ref, pair in zip((ROW, COLUMN), ends, strict=True)}
    box = itertools.product(*(range(low, high + 1) for low, high in ends))
    values = [value(expr, {ROW: i, COLUMN: j, SIZE: n}) for i, j in box]
    for upper, pick in ((False, min), (True, max)):
        if found := linear.extreme(linear.expand(expr), ranges, upper=upper):
            assert value(linear.rebuild(found), {SIZE: n}) == pick(values)
