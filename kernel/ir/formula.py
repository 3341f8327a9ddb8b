"""Integer expressions that are known at launch: guards, grid sizes and touched ranges.

The compiler does not know a kernel's arguments, so it leaves the launch a small expression to evaluate:

    n = Input("value", "n")
    groups = ceil_div(n, 256)
    fits = surely(at_most(n * n, 2**31 - 1))

A formula is an `int`, an `Input`, or an operation applied to formulas. Building one folds what is already
constant. A condition is a formula that is 0 or 1; `==` compares two formulas as trees, and `equal` their
values.

They mean exact arithmetic, in which dividing by zero gives zero. libnomp and the Python executors evaluate
them in 128 bits. A result that does not fit is OVERFLOW, and so is everything computed from it, until an
`or_else` says which answer is the safe one. So an overflow never becomes a fact: ask `surely` before
relying on a condition, and `possibly` before ruling one out.
"""

from __future__ import annotations

import operator
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Literal, cast

LARGEST = 2**63 - 1
SMALLEST = -(2**63)
OVERFLOW = -(2**127)

InputKind = Literal[
    "value",  # an integer parameter, sign- or zero-extended; 64 bits are read as signed
    "address",  # the host address that an array parameter holds
    "mapped",  # what kind of mapping it resolved to, or 0 for none; see `ir.mapped`
    "mapping_start",  # the bytes that it resolved to, counted from its address; both 0 for none
    "mapping_end",
    "rows",  # what a survey found of the rows that make up the parameter; see `ir.rows`
    "counter",  # the counter of a host loop in the plan
    "threads",  # how many CPU threads a launch may use
    "rounds",  # 1 if the launching thread has set a rounding mode other than to nearest
    "traps",  # 1 if it has enabled a floating-point trap
]


class _Arithmetic:
    """`+`, `-` and `*` mean what they do for an `int`, which is a formula too. Python's others would not."""

    __slots__ = ()

    def __add__(self, other: Formula) -> Formula:
        return apply("add", cast("Formula", self), other)

    def __radd__(self, other: int) -> Formula:
        return apply("add", other, cast("Formula", self))

    def __sub__(self, other: Formula) -> Formula:
        return apply("sub", cast("Formula", self), other)

    def __rsub__(self, other: int) -> Formula:
        return apply("sub", other, cast("Formula", self))

    def __mul__(self, other: Formula) -> Formula:
        return apply("mul", cast("Formula", self), other)

    def __rmul__(self, other: int) -> Formula:
        return apply("mul", other, cast("Formula", self))


@dataclass(frozen=True, slots=True)
class Input(_Arithmetic):
    kind: InputKind
    name: str = ""

    def __hash__(self) -> int:
        return _text_hash(self.kind + self.name)


@dataclass(frozen=True, slots=True)
class Apply(_Arithmetic):
    op: str
    operands: tuple[Formula, ...]
    digest: int = field(default=0, init=False, compare=False, repr=False)
    key: tuple[Any, ...] = field(default=(), init=False, compare=False, repr=False)
    magnitude: int = field(default=0, init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        # Formulas share subtrees heavily, so working these out afresh would take exponential time.
        object.__setattr__(self, "digest", hash((_text_hash(self.op), self.operands)))
        object.__setattr__(self, "key", (2, self.op, *map(sort_key, self.operands)))
        object.__setattr__(self, "magnitude", _result_magnitude(self.op, *map(_magnitude, self.operands)))

    def __hash__(self) -> int:
        return self.digest


Formula = int | Input | Apply


def _text_hash(text: str) -> int:
    """The same in every process, unlike `hash`, so that a set of formulas has one order."""
    return zlib.crc32(text.encode())


def sort_key(formula: Formula) -> tuple[Any, ...]:
    """Orders formulas by their structure."""
    if isinstance(formula, Input):
        return 1, formula.kind, formula.name
    return formula.key if isinstance(formula, Apply) else (0, formula)


def _magnitude(formula: Formula) -> int:
    """A bound on its absolute value in any launch. That of OVERFLOW says that it may overflow."""
    if isinstance(formula, Input):
        return -SMALLEST
    return formula.magnitude if isinstance(formula, Apply) else min(abs(formula), -OVERFLOW)


def _result_magnitude(op: str, first: int, *others: int) -> int:
    if op == "or_else":
        return max(min(first, -OVERFLOW - 1), *others)
    largest = max(first, *others)
    if largest == -OVERFLOW or op in ("min", "max", "select", "div", "floor_div"):
        return largest
    if op in ("less", "equal"):
        return 1
    bounds = {"mul": first * others[0], "shift_left": first << 63}
    return min(bounds.get(op, 2 * largest + 1), -OVERFLOW)


def _may_overflow(formula: Formula) -> bool:
    return isinstance(formula, Apply) and formula.magnitude == -OVERFLOW


def _truncated(a: int, b: int) -> int:
    return (abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)) if b else 0


OPERATIONS: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floor_div": lambda a, b: a // b if b else 0,
    "div": _truncated,
    "shift_left": lambda a, b: a << min(max(b, 0), 63),
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_xor": operator.xor,
    "min": min,
    "max": max,
    "less": lambda a, b: int(a < b),
    "equal": lambda a, b: int(a == b),
    "select": lambda condition, a, b: a if condition else b,
    "or_else": lambda a, b: a,
}
_NEUTRAL = {"add": 0, "mul": 1}


def checked(value: int) -> int:
    return value if abs(value) < -OVERFLOW else OVERFLOW


def compute(op: str, *operands: int) -> int:
    """One operation as a launch performs it."""
    first, second = operands[:2]
    if op == "or_else":
        return second if first == OVERFLOW else first
    if first == OVERFLOW or (second == OVERFLOW and op != "select"):
        return OVERFLOW
    return checked(OPERATIONS[op](*operands))


def apply(op: str, *operands: Formula) -> Formula:
    """Build a formula, folding what is already known."""
    if all(isinstance(operand, int) for operand in operands):
        return OPERATIONS[op](*operands)
    first, second = operands[:2]
    if op == "or_else" and not _may_overflow(first):
        return first
    if op == "select":
        if isinstance(first, int):
            return second if first else operands[2]
        if second == operands[2]:
            return second
    elif op in _NEUTRAL and _NEUTRAL[op] in operands:
        return second if first == _NEUTRAL[op] else first
    elif op == "mul" and 0 in operands:
        return 0
    elif (op, second) in (("sub", 0), ("div", 1), ("floor_div", 1)) or (
        op in ("min", "max") and first == second
    ):
        return first
    return Apply(op, operands)


def fold(op: str, operands: Iterable[Formula]) -> Formula:
    """Combine with `add`, `mul`, `min` or `max`, in a balanced tree so that depth stays small."""
    items = list(dict.fromkeys(operands) if op in ("min", "max") else operands)
    while len(items) > 1:
        pairs = (items[k : k + 2] for k in range(0, len(items), 2))
        items = [reduce(lambda a, b: apply(op, a, b), pair) for pair in pairs]
    return items[0] if items else {**_NEUTRAL, "min": LARGEST, "max": SMALLEST}[op]


def total(terms: Iterable[Formula]) -> Formula:
    return fold("add", terms)


def product(factors: Iterable[Formula]) -> Formula:
    return fold("mul", factors)


def minimum(*operands: Formula) -> Formula:
    return fold("min", operands)


def maximum(*operands: Formula) -> Formula:
    return fold("max", operands)


def div(a: Formula, b: Formula) -> Formula:
    """Rounded toward zero, as in C."""
    return apply("div", a, b)


def floor_div(a: Formula, b: Formula) -> Formula:
    return apply("floor_div", a, b)


def less(a: Formula, b: Formula) -> Formula:
    return apply("less", a, b)


def equal(a: Formula, b: Formula) -> Formula:
    return apply("equal", a, b)


def select(condition: Formula, then: Formula, otherwise: Formula) -> Formula:
    """An overflow on the side that is not chosen does no harm."""
    return apply("select", condition, then, otherwise)


def or_else(value: Formula, fallback: Formula) -> Formula:
    """The value, or the fallback where it overflows."""
    return apply("or_else", value, fallback)


def every(conditions: Iterable[Formula]) -> Formula:
    """Whether all hold. Conditions are 0 or 1."""
    open_ones = [condition for condition in conditions if condition != 1]
    return 0 if 0 in open_ones else minimum(*open_ones) if open_ones else 1


def some(conditions: Iterable[Formula]) -> Formula:
    open_ones = [condition for condition in conditions if condition != 0]
    return 1 if 1 in open_ones else maximum(*open_ones) if open_ones else 0


def negation(condition: Formula) -> Formula:
    return equal(condition, 0)


def surely(condition: Formula) -> Formula:
    """The condition, or false where it overflows."""
    return or_else(condition, 0)


def possibly(condition: Formula) -> Formula:
    """The condition, or true where it overflows."""
    return or_else(condition, 1)


def is_defined(value: Formula) -> Formula:
    """Whether it does not overflow."""
    return surely(equal(value, value)) if _may_overflow(value) else 1


def at_most(a: Formula, b: Formula) -> Formula:
    return negation(less(b, a))


def within(value: Formula, first: Formula, beyond: Formula) -> Formula:
    return every([at_most(first, value), less(value, beyond)])


def ceil_div(a: Formula, b: Formula) -> Formula:
    return floor_div(a + (b - 1), b)


def postorder(roots: Iterable[Formula]) -> Iterator[Formula]:
    """Every distinct subformula once, operands first."""
    seen: set[Formula] = set()

    def visit(formula: Formula) -> Iterator[Formula]:
        if formula not in seen:
            seen.add(formula)
            for operand in formula.operands if isinstance(formula, Apply) else ():
                yield from visit(operand)
            yield formula

    for root in roots:
        yield from visit(root)


def inputs(formula: Formula) -> set[Input]:
    return {part for part in postorder([formula]) if isinstance(part, Input)}


def substitute(formula: Formula, values: Mapping[Input, Formula]) -> Formula:
    done: dict[Formula, Formula] = {}
    for part in postorder([formula]):
        if isinstance(part, Apply):
            done[part] = apply(part.op, *(done[operand] for operand in part.operands))
        else:
            done[part] = values.get(part, part) if isinstance(part, Input) else part
    return done[formula]


def evaluate(formula: Formula, values: Mapping[Input, int]) -> int:
    """As a launch does, so the result may be OVERFLOW."""
    done: dict[Formula, int] = {}
    for part in postorder([formula]):
        if isinstance(part, Apply):
            done[part] = compute(part.op, *(done[operand] for operand in part.operands))
        else:
            done[part] = values[part] if isinstance(part, Input) else checked(part)
    return done[formula]
