"""Launch plans as the 64-bit words that libnomp reads (`libnomp/plan.c`).

Formulas become straight-line code in which instruction k sets register k, and a subformula that is
used twice is computed once.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import assert_never

from nomp.codegen import plan
from nomp.kernels.formula import Apply, Formula, Input, InputKind, postorder

# These follow the order of the enums in libnomp.
_OPCODES = (
    *("literal", "input", "counter", "add", "sub", "mul", "floor_div", "div", "shift_left"),
    *("bit_and", "bit_or", "bit_xor", "min", "max", "less", "equal", "select"),
)
_INPUT_KINDS: tuple[InputKind, ...] = ("value", "address", "mapped", "mapping_start", "mapping_end")
_RESIDENCES = ("value", "field", "mapped", "constant", "result")
_INTEGERS = ("", "signed", "unsigned")
_SOURCES = (plan.Buffer, plan.Value, plan.Number, plan.Scratch, plan.Ticket)


def words(*numbers: int) -> bytes:
    return struct.pack(f"={len(numbers)}q", *numbers)


def blob(content: bytes | str) -> bytes:
    data = os.fsencode(content)
    return words(len(data)) + data + bytes(8 - len(data) % 8)


def input_order(signature: plan.Signature) -> list[Input]:
    """The inputs in the order that libnomp keeps and sends them."""
    names = [parameter.name for parameter in signature.parameters]
    return [Input("threads"), *(Input(kind, name) for name in names for kind in _INPUT_KINDS)]


class _Program:
    """What depends on a host loop's counter comes last, so that each turn computes only that again."""

    def __init__(self, roots: Iterable[Formula], signature: plan.Signature, counters: Sequence[str] = ()):
        self._inputs = {each: slot for slot, each in enumerate(input_order(signature))}
        self._counters = counters
        varies: dict[Formula, bool] = {}
        for part in postorder(roots):
            if isinstance(part, Apply):
                varies[part] = any(varies[operand] for operand in part.operands)
            else:
                varies[part] = isinstance(part, Input) and part.kind == "counter"
        self._steady = len(varies) - sum(varies.values())
        self._registers = {part: number for number, part in enumerate(sorted(varies, key=varies.__getitem__))}

    def registers(self, *formulas: Formula) -> bytes:
        return words(*(self._registers[formula] for formula in formulas))

    def encode(self) -> bytes:
        return words(self._steady, len(self._registers)) + b"".join(map(self._instruction, self._registers))

    def _instruction(self, part: Formula) -> bytes:
        match part:
            case Apply(op, operands):
                return words(_OPCODES.index(op)) + self.registers(*operands).ljust(24, b"\0")
            case Input("counter", name):
                return words(_OPCODES.index("counter"), self._counters.index(name), 0, 0)
            case Input():
                return words(_OPCODES.index("input"), self._inputs[part], 0, 0)
            case _:
                return words(_OPCODES.index("literal"), part, 0, 0)


def encode_signature(signature: plan.Signature, *, annotated: bool) -> bytes:
    """`annotated` says that the kernel has clauses for which scripts are looked up."""
    ranges = [(each.derived, *each.possible, *each.certain) for each in signature.parameters]
    program = _Program((formula for formulas in ranges for formula in formulas), signature)
    pieces = [blob(signature.name), words(annotated), program.encode(), words(len(ranges))]
    for each, formulas in zip(signature.parameters, ranges, strict=True):
        pieces += [
            blob(each.label or each.name),
            words(each.line, _RESIDENCES.index(each.residence), each.size, _INTEGERS.index(each.integer)),
            words(each.jit, each.read, each.written, each.direct),
            program.registers(*formulas),
        ]
    return b"".join(pieces)


def _flattened(steps: Iterable[plan.Step]) -> Iterator[plan.Step]:
    for step in steps:
        yield step
        if isinstance(step, plan.Repeat):
            yield from _flattened(step.steps)


def _formulas(step: plan.Step) -> tuple[Formula, ...]:
    if isinstance(step, plan.Repeat):
        return step.start, step.stop
    return *step.groups, *(each.formula for each in step.arguments if isinstance(each, plan.Number))


def _operand(argument: plan.Argument, signature: plan.Signature, program: _Program) -> bytes:
    source = words(_SOURCES.index(type(argument)))
    match argument:
        case plan.Buffer(name) | plan.Value(name):
            index = [each.name for each in signature.parameters].index(name)
            return source + words(index, signature.parameters[index].size)
        case plan.Number(formula, size):
            return source + program.registers(formula) + words(size)
        case plan.Scratch(number):
            return source + words(number, 0)
        case plan.Ticket():
            return source + words(0, 0)
        case _:
            assert_never(argument)


def encode_variant(variant: plan.Variant, signature: plan.Signature, code: bytes) -> bytes:
    """`code` is what the back end loads: a shared object, a cubin or OpenCL source."""
    steps = list(_flattened(variant.steps))
    counters = sorted({step.counter for step in steps if isinstance(step, plan.Repeat)})
    guard = _Program([variant.guard], signature)
    roots = [*variant.scratch, *(formula for step in steps for formula in _formulas(step))]
    sizes = _Program(roots, signature, counters)
    pieces = [guard.encode(), guard.registers(variant.guard), sizes.encode()]
    pieces += [
        words(variant.parallel, len(counters), len(variant.scratch)),
        sizes.registers(*variant.scratch),
    ]
    pieces.append(words(len(steps)))
    for step in steps:
        if isinstance(step, plan.Repeat):
            pieces += [words(True, counters.index(step.counter)), sizes.registers(step.start, step.stop)]
            pieces.append(words(len(list(_flattened(step.steps)))))
        else:
            pieces += [
                words(False),
                blob(step.function),
                words(step.auxiliary),
                sizes.registers(*step.groups),
            ]
            pieces.append(words(*step.local, len(step.arguments)))
            pieces += [_operand(argument, signature, sizes) for argument in step.arguments]
    return b"".join([*pieces, blob(" ".join(variant.options)), blob(code)])
