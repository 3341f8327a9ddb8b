"""Integers whose value may be unknown, as their values in sixteen imagined runs.

An unknown gets a different sample in each run, and arithmetic works run by run. Two expressions that
agree in every run are the same expression, however they were written; two unrelated ones disagree about
which is larger. Run 0 takes every unknown to be 1, and the others take it to be a size.
"""

from __future__ import annotations

import math
import operator
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache

from nomp.kernels.ir.formula import OPERATIONS

RUNS = 16
Samples = tuple[int, ...]
_MOST_BITS = 2000


class Grade(IntEnum):
    """How far a value can be trusted. A result has the worst grade of its operands."""

    CONSTANT = 0
    SYMBOLIC = 1
    GUESSED = 2  # it depends on a branch that the samples may take only one way
    ITERATION = 3  # it stands for the many values that a loop gives it


@dataclass(frozen=True, slots=True)
class SampledInteger:
    """One value, or those from `low` to `high` in multiples of `step`. `least` holds in every real run."""

    low: Samples
    high: Samples
    grade: Grade
    step: int = 0
    least: int | None = field(default=None, compare=False)

    @property
    def constant(self) -> int | None:
        return self.low[0] if self.grade == Grade.CONSTANT and self.low == self.high else None

    @property
    def varies(self) -> bool:
        return self.low != self.high


def single(samples: Samples, grade: Grade) -> SampledInteger:
    return SampledInteger(samples, samples, grade)


@lru_cache(maxsize=4096)
def constant(value: int) -> SampledInteger:
    return single((value,) * RUNS, Grade.CONSTANT)


ZERO, ONE = constant(0), constant(1)


class Unknowns:
    def __init__(self) -> None:
        self._random, self._count = random.Random(0), 0

    def draw(self, grade: Grade = Grade.SYMBOLIC) -> SampledInteger:
        bits = [4, 5, 6, 7, 8, 9, 10, 12, 14, 16, 18, 20, 24, 30]
        self._random.shuffle(bits)
        # Each unknown has a run in which it outgrows any product of the others.
        bits.insert(self._count % (RUNS - 1), 160)
        self._count += 1
        return single((1, *((1 << each) + self._random.getrandbits(each) for each in bits)), grade)

    def coin(self) -> SampledInteger:
        return single(tuple(self._random.getrandbits(1) for _ in range(RUNS)), Grade.GUESSED)


def _truth(test: Callable[[int, int], bool]) -> Callable[[int, int], int]:
    return lambda a, b: int(test(a, b))


_COMPARISONS = {
    "<": _truth(operator.lt),
    "<=": _truth(operator.le),
    ">": _truth(operator.gt),
    ">=": _truth(operator.ge),
    "==": _truth(operator.eq),
    "!=": _truth(operator.ne),
}
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    **OPERATIONS,
    **_COMPARISONS,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": OPERATIONS["div"],
    "%": lambda a, b: a - b * OPERATIONS["div"](a, b),
    "<<": OPERATIONS["shift_left"],
    ">>": lambda a, b: a >> min(max(b, 0), 63),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
_POLYNOMIAL = ("+", "-", "*", "add", "sub", "mul")


def apply(op: str, a: SampledInteger | None, b: SampledInteger | None) -> SampledInteger | None:
    """`op` is one of C's or of a launch formula's. None stands for a value about which nothing is known."""
    if a is None or b is None or op not in _OPERATORS:
        return None
    grade, function = max(a.grade, b.grade), _OPERATORS[op]
    if a.varies or b.varies:
        return _over_ranges(op, a, b, grade)
    if grade == Grade.CONSTANT:
        value = function(a.low[0], b.low[0])
        return constant(value) if value.bit_length() < _MOST_BITS else None
    if op in _COMPARISONS and a.least is not None and b.constant is not None:
        answers = {function(each, b.constant) for each in (a.least, max(a.least, b.constant) + 1)}
        if len(answers) == 1 and b.constant <= a.least:
            return constant(answers.pop())
    samples = tuple(map(function, a.low, b.low))
    if max(map(abs, samples)).bit_length() > _MOST_BITS:
        return None
    return single(samples, grade if op in _POLYNOMIAL else max(grade, Grade.GUESSED))


def _over_ranges(op: str, a: SampledInteger, b: SampledInteger, grade: Grade) -> SampledInteger | None:
    if op in ("+", "-"):
        function, (first, last) = _OPERATORS[op], (b.low, b.high) if op == "+" else (b.high, b.low)
        ends = tuple(map(function, a.low, first)), tuple(map(function, a.high, last))
        return SampledInteger(*ends, grade, math.gcd(a.step, b.step))
    if op == "*" and b.varies:
        a, b = b, a
    if b.varies or op not in ("*", "/", ">>", "<<"):
        return None
    corners = [tuple(map(_OPERATORS[op], end, b.low)) for end in (a.low, a.high)]
    step = a.step * math.gcd(*b.low) if op == "*" else 1
    if op == "*" and min(b.low) >= 0:  # an empty range stays empty
        return SampledInteger(corners[0], corners[1], grade, step)
    return SampledInteger(tuple(map(min, *corners)), tuple(map(max, *corners)), grade, step)


def select(
    condition: SampledInteger, a: SampledInteger | None, b: SampledInteger | None
) -> SampledInteger | None:
    if a is None or b is None or a == b:
        return a if a == b else None
    if a.varies or b.varies or condition.varies:
        return None
    if condition.constant is not None:
        return a if condition.constant else b
    samples = tuple(x if test else y for test, x, y in zip(condition.low, a.low, b.low, strict=True))
    return single(samples, max(condition.grade, a.grade, b.grade, Grade.GUESSED))
