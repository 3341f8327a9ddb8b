"""Launch formulas and polynomials against Python's own integers."""

import math
import operator
from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st
from properties.brute_force import thorough, values_of

from nomp.kernels import ir
from nomp.kernels.analysis.atoms import Poly, known
from nomp.kernels.ir import formula
from nomp.kernels.ir.formula import OVERFLOW, Input

NAMES = [Input("value", name) for name in "abc"]
MEANINGS = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: math.trunc(Fraction(a, b)) if b else 0,
    "floor_div": lambda a, b: math.floor(Fraction(a, b)) if b else 0,
    "min": min,
    "max": max,
    "less": lambda a, b: int(a < b),
    "equal": lambda a, b: int(a == b),
    "bit_and": lambda a, b: a & b,
}
launches = st.fixed_dictionaries(dict.fromkeys(NAMES, values_of(ir.LONG)))
trees = st.recursive(
    st.sampled_from(NAMES) | values_of(ir.LONG),
    lambda inner: st.tuples(st.sampled_from([*MEANINGS, "mul", "mul"]), inner, inner),
    max_leaves=12,
)


def built(tree):
    return formula.apply(tree[0], *map(built, tree[1:])) if isinstance(tree, tuple) else tree


def parts(tree, launch):
    """The exact value of each subtree, the whole last."""
    if not isinstance(tree, tuple):
        return [launch.get(tree, tree)]
    left, right = parts(tree[1], launch), parts(tree[2], launch)
    return [*left, *right, MEANINGS[tree[0]](left[-1], right[-1])]


@thorough
@given(trees, launches)
def test_a_formula_is_exact_or_says_that_it_overflowed(tree, launch):
    exact, found = parts(tree, launch), formula.evaluate(built(tree), launch)
    assert found == exact[-1] or (found == OVERFLOW and max(map(abs, exact)) >= 2**127)


@thorough
@given(trees, trees, launches)
def test_an_overflow_never_becomes_a_fact(left, right, launch):
    condition = formula.at_most(built(left), built(right))
    truth = parts(left, launch)[-1] <= parts(right, launch)[-1]
    assert formula.evaluate(formula.surely(condition), launch) <= truth
    assert formula.evaluate(formula.possibly(condition), launch) >= truth


@thorough
@given(trees, trees)
def test_operators_and_named_functions_build_the_operations_that_they_stand_for(left, right):
    a, b = built(left), built(right)
    spellings = {"min": formula.minimum, "max": formula.maximum}
    spellings |= {op: getattr(operator, op) for op in ("add", "sub", "mul")}
    spellings |= {op: getattr(formula, op) for op in ("div", "floor_div", "less", "equal", "or_else")}
    for op, spelling in spellings.items():
        assert spelling(a, b) == formula.apply(op, a, b)


def test_two_products_that_overflow_do_not_cancel():
    cube = formula.fold("mul", NAMES)
    is_small = formula.at_most(formula.apply("sub", formula.apply("mul", cube, 2), cube), 5)
    assert formula.evaluate(formula.surely(is_small), dict.fromkeys(NAMES, 2**62)) == 0


terms = st.lists(st.tuples(st.integers(-6, 6), st.lists(st.sampled_from(NAMES), max_size=3)), max_size=4)
small_launches = st.fixed_dictionaries(dict.fromkeys(NAMES, st.integers(-50, 50)))


def polynomial(listed):
    products = (math.prod(map(known, names), start=Poly.of(factor)) for factor, names in listed)
    return sum(products, start=Poly.of(0))


def number(listed, launch):
    return sum(factor * math.prod(map(launch.get, names)) for factor, names in listed)


@thorough
@given(terms, terms, small_launches)
def test_polynomial_arithmetic_is_that_of_their_values(first, second, launch):
    p, q, a, b = polynomial(first), polynomial(second), number(first, launch), number(second, launch)

    def at(poly):
        return formula.evaluate(poly.formula(), launch)

    assert [at(p + q), at(p - q), at(p * q), at(-p)] == [a + b, a - b, a * b, -a]
    (atom,) = known(NAMES[0]).atoms
    assert at(p.substitute({atom: q})) == number(first, {**launch, NAMES[0]: b})
    if split := p.linear_in(atom):
        assert at(split[0]) * launch[NAMES[0]] + at(split[1]) == a
        assert atom not in split[0].atoms | split[1].atoms
    if q.terms:
        quotient, remainder = divmod(p, q)
        assert at(quotient) * b + at(remainder) == a
