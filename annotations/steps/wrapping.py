"""Spare a periodic grid its divisions, and give every kind of border one form.

    a[(i - 1 + n) % n]   =>   a[i - 1 < 0 ? i - 1 + n : i - 1]

That is a test for an edge like any other, so later passes take it out of the grid's interior.
"""

from __future__ import annotations

from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Example, step
from nomp.annotations.steps.vectors import is_small
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.atoms import Atom, Piecewise, Poly
from nomp.kernels.analysis.symbolic import Value, is_integer
from nomp.kernels.ir import arithmetic, build, formula, walk
from nomp.kernels.passes.canonical import Rewriter

_SHORTEST_PERIOD = 8
_MOST_PERIODS = 2
_MOST_CHOICES = 2


@step(Example("for (int i = 0; i < n; i++) a[i] = b[(i + 1) % n];", "unwrap()"))
def unwrap_step(nest: Nest) -> None:
    """Turn an index that wraps round at most once, by `%` or a mask, into a test for the edge.

    A clamp or a mirror that is spelt with `if` or `abs` becomes such a test too. The interior of the grid can
    then fill vectors. Call it before `split`, `fuse` or `map`.
    """
    unwrap(nest)


def unwrap(nest: Nest) -> bool:
    """Whether anything has changed."""
    if not any(map(_may_wrap, walk.expressions(nest.body))) and not _may_clamp(nest.body):
        return False
    unwrapper = _Unwrapper(nest)
    if unwrapper.has_changed:
        nest.body = unwrapper.result()
    return unwrapper.has_changed


def _may_clamp(body: ir.Block) -> bool:
    locals_ = {stmt.var for stmt in walk.statements(body) if isinstance(stmt, ir.Declare)}
    parts = walk.subexpressions(*(index for ref in walk.references(body) for index in ref.indices))
    return any(
        isinstance(part, ir.Select) or (isinstance(part, ir.Ref) and part.var in locals_) for part in parts
    )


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

    def index(self, expr: ir.Expr) -> ir.Expr:
        value = self.offset(expr)
        if any(isinstance(atom, Piecewise) for atom in value.poly.atoms):
            is_exact = self.settle(value, ir.LONG).poly == value.poly
            if is_exact and (choice := self._with_choices(value.poly, _MOST_CHOICES)) and choice != expr:
                self.has_changed = True
                return choice
        return super().index(expr)

    def _with_choices(self, poly: Poly, depth: int) -> ir.Expr | None:
        """With each clamp as a `?:` on a comparison of indices, however the source reached it."""
        choices: dict[Atom, ir.Expr] = {}
        for atom in poly.atoms:
            if isinstance(atom, Piecewise) and atom.op in ("min", "max", "select") and depth:
                operands = atom.operands
                if atom.op != "select":
                    operands = (operands[0] - operands[1]) * (1 if atom.op == "max" else -1), *operands
                test, then, otherwise = (self._with_choices(each, depth - 1) for each in operands)
                if not (test and then and otherwise):
                    return None
                choices[atom] = ir.Select(ir.INDEX, build.binary(">=", test, 0), then, otherwise)
            elif plain := self.spelled(Value(Poly.of(atom))):
                choices[atom] = plain
            else:
                return None
        return linear.rebuild(poly.translate(linear.IndexPoly, lambda atom: linear.expand(choices[atom])))

    def expression(self, expr: ir.Expr) -> ir.Expr:
        plain = super().expression(expr)
        if not isinstance(expr, ir.Binary) or not _may_wrap(expr):
            return plain
        is_mask = expr.op == "&"
        left, right = (self.modular if is_mask else self.exact)(expr.left), self.exact(expr.right)
        period = right.poly + is_mask
        if not period.is_known or left.poly.is_known:
            return plain
        turns = min(range(_MOST_PERIODS + 1), key=lambda count: _clutter(left.poly - period * count))
        offset = left.poly - period * turns
        place, end = self.spelled(Value(offset, left.needs)), self.spelled(Value(period, right.needs))
        least, most = (self.region.box.extreme(offset, upper=upper) for upper in (False, True))
        if not (place and end) or least is None or most is None:
            return plain
        low, high, length, proves = least.formula(), most.formula(), period.formula(), self.nest.launch.proves
        # A hash, or the column of a flat counter, goes round many times.
        tests = [formula.less(0, low + length), formula.less(high, 2 * length), formula.less(0, length)]
        tests += [formula.equal(formula.apply("bit_and", length, length - 1), 0)] * is_mask
        if not proves(formula.every(tests)):
            return plain
        unwrapped = place
        # The remainder of a negative number is negative.
        if (turns or is_mask) and not proves(formula.at_most(0, low)):
            unwrapped = arithmetic.select(build.binary("<", place, 0), build.binary("+", place, end), place)
        if not proves(formula.less(high, length)):
            is_beyond = build.binary(">=", place, end)
            unwrapped = arithmetic.select(is_beyond, build.binary("-", place, end), unwrapped)
        if unwrapped is not place and not walk.variables(place) & self.counters:
            return plain
        self.has_changed = True
        return ir.Cast(expr.type, unwrapped, exact=True)


def _stays_inside_lanes(loop: ir.Loop) -> bool:
    return is_small(loop) or not loop.parallel


def _clutter(poly: Poly) -> tuple[int, int]:
    return sum(1 for monomial in poly.terms if monomial), abs(poly.terms.get((), 0))
