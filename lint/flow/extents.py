"""Ranges of bytes within one block of memory."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass, replace

from nomp.lint.flow.numbers import RUNS, Grade, SampledInteger, Samples

_SIZED_RUNS = range(1, RUNS)


@dataclass(frozen=True, slots=True)
class ByteRange:
    """Bytes [low, high).

    Unless `is_exact`, only some of them are meant. Unless `is_bounded`, they are the first element of an
    array that is indexed in an unknown way. With a `stride`, only `width` bytes of every `stride` count,
    from `phase` on, as for one field of an array of structs.
    """

    low: Samples
    high: Samples
    grade: Grade
    is_exact: bool = True
    is_bounded: bool = True
    stride: int = 0
    phase: int = 0
    width: int = 0

    @property
    def is_empty(self) -> bool:
        return not any(map(operator.lt, self.low, self.high))

    @property
    def is_definite(self) -> bool:
        """Whether what lies outside it is surely untouched."""
        return self.is_bounded and self.grade != Grade.ITERATION


def between(low: SampledInteger, high: SampledInteger) -> ByteRange:
    return ByteRange(low.low, high.high, max(low.grade, high.grade))


def elements(first: SampledInteger, width: int) -> ByteRange:
    """`width` bytes at each offset that `first` takes."""
    whole = ByteRange(first.low, tuple(each + width for each in first.high), first.grade)
    return strided(whole, first.step, width)


def strided(whole: ByteRange, stride: int, width: int) -> ByteRange:
    phases = {whole.low[run] % stride for run in _SIZED_RUNS} if stride > width > 0 else set()
    return replace(whole, stride=stride, phase=phases.pop(), width=width) if len(phases) == 1 else whole


def hull(parts: Iterable[ByteRange]) -> ByteRange:
    listed = list(parts)
    low = tuple(map(min, zip(*(each.low for each in listed), strict=True)))
    high = tuple(map(max, zip(*(each.high for each in listed), strict=True)))
    is_bounded = all(each.is_bounded for each in listed)
    return ByteRange(low, high, max(each.grade for each in listed), is_bounded=is_bounded)


def common(a: ByteRange, b: ByteRange) -> ByteRange:
    low, high = tuple(map(max, a.low, b.low)), tuple(map(min, a.high, b.high))
    return replace(a, low=low, high=high, grade=max(a.grade, b.grade))


def interleave(a: ByteRange, b: ByteRange) -> bool:
    """Whether strides keep the two apart."""
    if not a.stride:
        a, b = b, a
    if not a.stride:
        return False
    if b.stride:
        period = math.gcd(a.stride, b.stride)
        others = [(b.phase, b.width)]
    else:
        period, others = a.stride, [(b.low[run], b.high[run] - b.low[run]) for run in _SIZED_RUNS]
    return any(a.width <= (start - a.phase) % period <= period - width for start, width in others)


def overlaps(access: ByteRange, other: ByteRange) -> bool:
    """In every run in which the access touches anything."""
    runs = [run for run in _SIZED_RUNS if access.low[run] < access.high[run]]
    meet = (max(access.low[run], other.low[run]) < min(access.high[run], other.high[run]) for run in runs)
    return bool(runs) and all(meet) and not interleave(access, other)


def may_overlap(a: ByteRange, b: ByteRange) -> bool:
    return not (a.is_definite and b.is_definite and common(a, b).is_empty)


def covers(outer: ByteRange, inner: ByteRange) -> bool:
    return all(map(operator.le, outer.low[1:] + inner.high[1:], inner.low[1:] + outer.high[1:]))


def without(whole: ByteRange, cut: ByteRange) -> list[ByteRange]:
    """The parts that remain in every run. What only may remain is dropped."""
    if not may_overlap(whole, cut):
        return [whole]
    if not (whole.is_definite and cut.is_definite and whole.is_exact):
        return []
    grade = max(whole.grade, cut.grade)
    parts = (
        replace(whole, high=tuple(map(min, whole.high, cut.low)), grade=grade),
        replace(whole, low=tuple(map(max, whole.low, cut.high)), grade=grade),
    )
    runs = [run for run in range(RUNS) if whole.low[run] < whole.high[run]]
    return [part for part in parts if all(part.low[run] < part.high[run] for run in runs)]


def without_all(whole: ByteRange, cuts: Iterable[ByteRange]) -> list[ByteRange]:
    parts = [whole]
    for cut in cuts:
        parts = [rest for part in parts for rest in without(part, cut)]
    return parts
