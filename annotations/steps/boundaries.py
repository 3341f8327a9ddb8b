"""The comparisons and clamps of indices by which code tells the edge of a grid from its interior."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.linear import IndexPoly
from nomp.kernels.ir import walk
from nomp.kernels.ir.arithmetic import COMPARISONS
from nomp.kernels.ir.fold import fold_block, folded


class Interior:
    """A block as it runs away from the edges, given the `outcomes` of its tests there."""

    def __init__(self, block: ir.Block) -> None:
        self._block = block
        self.outcomes: dict[ir.Expr, ir.Expr] = {}

    def tests(self) -> Iterator[tuple[ir.Binary, ir.Binary]]:
        """Each as written, and with the outcomes so far. Inner ones come first, so a clamp resolves whole."""
        for test in reversed(list(index_tests(self._block))):
            yield test, replace(test, left=self._resolved(test.left), right=self._resolved(test.right))

    def code(self) -> ir.Block:
        resolved = walk.transform(self._block, lambda stmt: [walk.with_expressions(stmt, self._resolved)])
        return fold_block(resolved)

    def _resolved(self, expr: ir.Expr) -> ir.Expr:
        if expr in self.outcomes:
            return self.outcomes[expr]
        return folded(walk.with_operands(expr, self._resolved))


def index_tests(block: ir.Block) -> Iterator[ir.Binary]:
    for expr in walk.expressions(block):
        if (
            isinstance(expr, ir.Binary)
            and expr.op in (*COMPARISONS, "min", "max")
            and expr.left.type == ir.INDEX
        ):
            yield expr


def gap_of(test: ir.Binary) -> IndexPoly:
    return linear.expand(test.left) - linear.expand(test.right)


def outcome(test: ir.Binary, sign: int) -> ir.Expr:
    """What the test gives where `left - right` has this sign."""
    if test.op in COMPARISONS:
        return ir.Const(ir.INT, int(COMPARISONS[test.op](sign, 0)))
    larger, smaller = (test.left, test.right) if sign > 0 else (test.right, test.left)
    return larger if test.op == "max" else smaller


def is_same_at_zero(op: str, sign: int) -> bool:
    """In the interior `left - right` has this sign. May it reach zero without changing the outcome?"""
    return op in ("min", "max") or COMPARISONS[op](0, 0) == COMPARISONS[op](sign, 0)


def boundary_tests(loop: ir.Loop) -> list[ir.Binary]:
    """The tests in a loop's body that flip at most twice as its counter runs."""
    slopes = ((test, linear.stride(linear.rebuild(gap_of(test)), loop)) for test in index_tests(loop.body))
    return [test for test, slope in slopes if slope and slope.constant]


def can_peel(loop: ir.Loop) -> bool:
    """Whether its tests for edges, if any, flip at places that the launch knows, in a row of its own."""
    inner = dict.fromkeys((each.counter for each in walk.loops([loop])), 0)
    gaps = [linear.rebuild(gap_of(test)) for test in boundary_tests(loop)]
    is_row = not loop.axis and None not in map(linear.launch_value, (loop.start, loop.stop))
    return all(
        is_row
        and linear.launch_value(gap, inner) is not None
        and (slope := linear.stride(gap, loop)) is not None
        and slope.constant in (1, -1)
        for gap in gaps
    )


def is_consecutive_inside(index: ir.Expr, loop: ir.Loop) -> bool:
    """Whether a subscript moves by one element at most, whichever way its tests for edges go."""
    poly = linear.expand(index)
    moving = [(term, factor) for term, factor in poly.terms.items() if loop.counter in _variables(term)]
    if not moving:
        return True
    (term, factor), *others = moving
    if others or len(term) > 1 or abs(factor) > 1:
        return False
    if not isinstance(choice := term[0].expr, ir.Select):
        return choice == ir.Ref(loop.counter)
    is_edge = isinstance(choice.condition, ir.Binary) and choice.condition.left.type == ir.INDEX
    return is_edge and all(is_consecutive_inside(each, loop) for each in (choice.then, choice.otherwise))


def _variables(term: tuple[linear.Subexpression, ...]) -> set[ir.Var]:
    return walk.variables(*(atom.expr for atom in term))
