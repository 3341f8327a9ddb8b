"""What a kernel reads and writes, in terms that the host's values can be put into."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from nomp.grammar.diagnostics import Span
from nomp.kernels import ir
from nomp.kernels.analysis.atoms import limits_of
from nomp.kernels.analysis.ranges import Junction, junction, launch_test
from nomp.kernels.analysis.trace import Access, Trace
from nomp.kernels.ir import formula
from nomp.kernels.ir.formula import Apply, Formula, Input
from nomp.kernels.passes.normalise import normalise
from nomp.lint.flow import numbers
from nomp.lint.flow.numbers import SampledInteger


@dataclass(frozen=True, slots=True)
class Reach:
    """An access of `width` bytes, at offsets from `first` to `last` if those can be derived.

    It needs `runs` to hold. `guard` is the part of that which comes from tests on the arguments.
    """

    var: ir.Var
    writes: bool
    span: Span
    width: int
    stride: int
    first: Formula | None
    last: Formula | None
    runs: Formula
    guard: Formula
    is_exact: bool
    is_conditional: bool


def reaches(kernel: ir.Kernel) -> list[Reach]:
    """Of the kernel's parameters and its own arrays, in the order of its text."""
    kernel = normalise(kernel)
    accesses = Trace(kernel.params, kernel.body, None).accesses
    return [each for access in accesses if access.ref.indices for each in _reaches(access)]


def _reaches(access: Access) -> Iterator[Reach]:
    box, offset = access.region.box, access.first_byte
    low, high = box.extreme(offset, upper=False), box.extreme(offset, upper=True)
    whole = junction("and", access.region.conditions)
    parts = whole.parts if isinstance(whole, Junction) and whole.kind == "and" else [whole]
    is_plain = offset.is_plain
    is_bounded = (
        low is not None
        and high is not None
        and not any(limits_of(atom) for atom in offset.atoms if not is_plain)
    )
    accumulates = access.writes and isinstance(access.stmt, ir.Update | ir.Exchange)
    for writes in (False, True) if accumulates else (access.writes,):
        yield Reach(
            access.var,
            writes,
            access.ref.span if access.ref.span.line else access.stmt.span,
            access.ref.type.size,
            math.gcd(*(factor for monomial, factor in offset.terms.items() if monomial)),
            low.formula() if low and is_bounded else None,
            high.formula() if high and is_bounded else None,
            box.inhabited(),
            formula.every(test for part in parts if (test := launch_test(part)) is not None),
            box.exact and is_plain,
            bool(access.region.conditions) or not access.region.exact,
        )


class SampledFormulas:
    """Evaluates launch formulas. `argument` gives the value of a scalar parameter."""

    def __init__(self, argument: Callable[[str], SampledInteger | None]) -> None:
        self._argument = argument
        self._done: dict[Formula, SampledInteger | None] = {}

    def __call__(self, value: Formula | None) -> SampledInteger | None:
        if value is None or isinstance(value, int):
            return None if value is None else numbers.constant(value)
        if value not in self._done:
            self._done[value] = self._evaluate(value)
        return self._done[value]

    def _evaluate(self, value: Input | Apply) -> SampledInteger | None:
        if isinstance(value, Input):
            return self._argument(value.name) if value.kind == "value" else None
        operands = [self(each) for each in value.operands]
        if value.op == "select":
            return operands[0] and numbers.select(operands[0], operands[1], operands[2])
        result = numbers.apply(value.op, *operands)
        if value.op in ("min", "max") and result:  # of a product's two ends, the same one always wins
            return next((each for each in operands if each and each.low[1:] == result.low[1:]), result)
        return result
