"""Integer expressions that are known at launch: guards, grid sizes and touched ranges.

libnomp and the Python executors evaluate them in 64 bits. Results saturate instead of wrapping, so a
guard on an enormous size fails safely, and dividing by zero gives zero.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Literal

LARGEST = 2**63 - 1
SMALLEST = -(2**63)

InputKind = Literal[
    "value",  # an integer parameter, sign- or zero-extended; 64 bits are read as signed
    "address",  # the host address that an array parameter holds
    "mapped",  # 1 if the parameter resolved to a mapping, else 0
    "mapping_start",  # the bytes that it resolved to, counted from its address; both 0 for none
    "mapping_end",
    "counter",  # the counter of a host loop in the plan
    "threads",  # how many CPU threads a launch may use
]


@dataclass(frozen=True, slots=True)
class Input:
    kind: InputKind
    name: str = ""


@dataclass(frozen=True, slots=True)
class Apply:
    op: str
    operands: tuple[Formula, ...]
    digest: int = field(default=0, init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        # Formulas share subtrees heavily, so hashing them afresh would take exponential time.
        object.__setattr__(self, "digest", hash((self.op, self.operands)))

    def __hash__(self) -> int:
        return self.digest


Formula = int | Input | Apply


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
}
_NEUTRAL = {"add": 0, "mul": 1, "min": LARGEST, "max": SMALLEST}


def apply(op: str, *operands: Formula) -> Formula:
    """Build a formula, folding what is already known."""
    if all(isinstance(operand, int) for operand in operands):
        return min(max(OPERATIONS[op](*operands), SMALLEST), LARGEST)
    first, second = operands[:2]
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
    return items[0] if items else _NEUTRAL[op]


def every(conditions: Iterable[Formula]) -> Formula:
    """Whether all hold. Conditions are 0 or 1."""
    open_ones = [condition for condition in conditions if condition != 1]
    return 0 if 0 in open_ones else fold("min", open_ones) if open_ones else 1


def some(conditions: Iterable[Formula]) -> Formula:
    open_ones = [condition for condition in conditions if condition != 0]
    return 1 if 1 in open_ones else fold("max", open_ones) if open_ones else 0


def negation(condition: Formula) -> Formula:
    return apply("equal", condition, 0)


def at_most(a: Formula, b: Formula) -> Formula:
    return negation(apply("less", b, a))


def ceil_div(a: Formula, b: Formula) -> Formula:
    return apply("floor_div", apply("add", a, apply("sub", b, 1)), b)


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
    result = substitute(formula, values)
    if not isinstance(result, int):
        raise KeyError(inputs(result))
    return result
