"""Where a nest's work lies: in which parallel loops, how often each is started, and in which serial ones.

for t: { for i (parallel): A; for k: B }   =>   parts: i, started once for each t; k; the rest of t
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from nomp.annotations.defaults import cost
from nomp.kernels import ir, typical
from nomp.kernels.analysis import linear
from nomp.kernels.ir import formula, walk
from nomp.kernels.ir.formula import Formula

TINY_WIDTH = 16
_STARTS_PER_ITERATION = 128
_STARTS_PER_FIXED_ITERATION = 8
_FEWEST_STARTS = 1000
_BRANCH_ODDS = 8

AnyLoop = ir.Loop | ir.While
Known = dict[ir.Var, Formula]


@dataclass(frozen=True, slots=True)
class Amount:
    """A count in this launch, and what it would be if every size that the source leaves open were large.

    A guess rests on a loop whose bounds only the device knows.
    """

    actual: Formula
    nominal: int
    is_guess: bool = False

    @staticmethod
    def of(count: int) -> Amount:
        return Amount(count, count)

    def __mul__(self, other: Amount) -> Amount:
        actual = self.actual * other.actual
        return Amount(actual, self.nominal * other.nominal, self.is_guess or other.is_guess)


@dataclass(frozen=True, slots=True)
class Part:
    """A parallel loop that is inside no other, or the statements directly inside a serial loop.

    It runs `starts` times, once for each trip of the serial loops `around` it, and takes `each` operations.
    `width` counts the iterations that could run at once, those of inner parallel loops included.
    """

    loop: ir.Loop | None
    around: tuple[AnyLoop, ...]
    starts: Amount
    each: Amount
    width: Amount

    @property
    def work(self) -> Amount:
        return self.starts * self.each

    @property
    def is_always_tiny(self) -> bool:
        is_small = self.width.nominal <= TINY_WIDTH and self.each.nominal < cost.GRAIN
        return is_small and not self.each.is_guess

    def is_starved(self, *, nominal: bool = False) -> Formula:
        """Whether the nest's length is in the serial loops, and each start has too little to share out.

        A time loop around a sweep that is merely small in this launch is not: it has too few steps.
        """
        if not self.around or self.each.is_guess:
            return 0
        starts, each, width = (
            amount.nominal if nominal else amount.actual for amount in (self.starts, self.each, self.width)
        )
        if self.is_always_tiny:
            return formula.possibly(formula.at_most(_STARTS_PER_FIXED_ITERATION * self.width.nominal, starts))
        many = formula.maximum(width * _STARTS_PER_ITERATION, _FEWEST_STARTS)
        is_small = formula.less(each, cost.GRAIN)
        return formula.surely(formula.every([is_small, formula.at_most(many, starts)]))


def total(amounts: list[Amount]) -> Amount:
    actual = formula.total(each.actual for each in amounts)
    return Amount(actual, sum(each.nominal for each in amounts), any(each.is_guess for each in amounts))


def parts(block: ir.Block, is_parallel: Callable[[ir.Loop], bool], known: Known | None = None) -> list[Part]:
    """Statements outside all loops are left out: they take no time at any size."""

    def visit(block: ir.Block, around: tuple[AnyLoop, ...], starts: Amount, known: Known) -> Iterator[Part]:
        if around and block:
            yield Part(None, around, starts, Amount.of(sum(map(cost.operations, block))), Amount.of(1))
        for stmt in block:
            if isinstance(stmt, ir.Loop) and is_parallel(stmt):
                each = trips(stmt, known, typical.SIZE) * _work(stmt.body, _inside(stmt, known))
                yield Part(stmt, around, starts, each, _width((stmt,), known, is_parallel))
            elif isinstance(stmt, ir.Loop | ir.While):
                yield from visit(
                    stmt.body, (*around, stmt), starts * trips(stmt, known), _inside(stmt, known)
                )
            elif isinstance(stmt, ir.If):
                for branch, times in zip(walk.blocks(stmt), _branch_starts(stmt, starts, known), strict=True):
                    yield from visit(branch, around, times, known)
            elif isinstance(stmt, ir.Labeled):
                yield from visit(stmt.body, around, starts, known)

    return list(visit(block, (), Amount.of(1), known or {}))


def trips(loop: AnyLoop, known: Known, guess: int = cost.GUESSED_TRIPS) -> Amount:
    if isinstance(loop, ir.While):
        return Amount(cost.GUESSED_WHILE_TRIPS, typical.SIZE)
    count = cost.trips(loop, known)
    if count is None:
        return Amount(guess, typical.SIZE, is_guess=True)
    return Amount(count, count if isinstance(count, int) else typical.SIZE)


def _inside(stmt: ir.Stmt, known: Known) -> Known:
    return known | cost.halfway(stmt, known) if isinstance(stmt, ir.Loop) else known


def _branch_starts(branch: ir.If, starts: Amount, known: Known) -> tuple[Amount, Amount]:
    """A branch that the launch cannot decide is taken to be rare, as a report every hundredth step is."""
    rare = Amount(formula.ceil_div(starts.actual, _BRANCH_ODDS), -(-starts.nominal // _BRANCH_ODDS))
    condition = linear.launch_value(branch.condition)
    if condition is None:
        return (starts, starts) if branch.otherwise else (rare, rare)
    skipped = formula.negation(condition)
    return (
        Amount(formula.select(skipped, 0, starts.actual), starts.nominal),
        Amount(formula.select(skipped, starts.actual, 0), starts.nominal),
    )


def _work(block: ir.Block, known: Known) -> Amount:
    amounts = [Amount.of(sum(map(cost.operations, block)))]
    for stmt in block:
        times = trips(stmt, known) if isinstance(stmt, ir.Loop | ir.While) else Amount.of(1)
        amounts += [times * _work(inner, _inside(stmt, known)) for inner in walk.blocks(stmt)]
    return total(amounts)


def _width(block: ir.Block, known: Known, is_parallel: Callable[[ir.Loop], bool]) -> Amount:
    widths = [Amount.of(1)]
    for stmt in block:
        times = trips(stmt, known) if isinstance(stmt, ir.Loop) and is_parallel(stmt) else Amount.of(1)
        widths += [times * _width(inner, _inside(stmt, known), is_parallel) for inner in walk.blocks(stmt)]
    return Amount(formula.maximum(*(each.actual for each in widths)), max(each.nominal for each in widths))
