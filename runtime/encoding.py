"""Launch plans as the 64-bit words that libnomp reads, in the layout of `plan_format.py`.

Formulas become straight-line code in which instruction k sets register k, and a subformula that is
used twice is computed once.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import assert_never

from nomp.codegen import plan
from nomp.kernels.ir import Message
from nomp.kernels.ir.formula import Apply, Formula, Input, checked, postorder
from nomp.runtime.plan_format import (
    ACTIONS,
    INTEGERS,
    LAUNCH_INPUTS,
    OPCODES,
    PARAMETER_INPUTS,
    RESIDENCES,
    SOURCES,
    STEP_KINDS,
    number_in,
    pack,
    words,
)


def input_order(signature: plan.Signature) -> list[Input]:
    """The inputs in the order that libnomp keeps and sends them."""
    names = [parameter.name for parameter in signature.parameters]
    return [*map(Input, LAUNCH_INPUTS), *(Input(kind, name) for name in names for kind in PARAMETER_INPUTS)]


class _RegisterCode:
    """Literals come first, and what depends on a host loop's counter last."""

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
        order = sorted(varies, key=lambda part: (varies[part], isinstance(part, Apply | Input)))
        self._registers = {part: number for number, part in enumerate(order)}

    def register(self, formula: Formula) -> int:
        return self._registers[formula]

    def registers(self, formulas: Iterable[Formula]) -> list[int]:
        return [self._registers[formula] for formula in formulas]

    def encode(self) -> bytes:
        return pack("program", steady=self._steady, code=list(map(self._instruction, self._registers)))

    def _instruction(self, part: Formula) -> tuple[int, ...]:
        match part:
            case Apply(op, operands):
                return number_in(OPCODES, op), *self.registers(operands), *[0] * (3 - len(operands))
            case Input("counter", name):
                return number_in(OPCODES, "counter"), self._counters.index(name), 0, 0
            case Input():
                return number_in(OPCODES, "input"), self._inputs[part], 0, 0
            case _:
                low_and_high = struct.unpack("<2q", checked(part).to_bytes(16, "little", signed=True))
                return number_in(OPCODES, "literal"), *low_and_high, 0


def encode_signature(signature: plan.Signature, *, annotated: bool) -> bytes:
    """`annotated` says that the kernel has clauses for which scripts are looked up."""
    uses = [use for parameter in signature.parameters for use in (_touched(parameter), *parameter.stores)]
    ranges = _RegisterCode(
        (end for use in uses for end in (use.derived, *use.possible, *use.certain)), signature
    )
    parameters = [_parameter(parameter, signature, ranges) for parameter in signature.parameters]
    return pack(
        "signature",
        name=signature.name,
        annotated=annotated,
        is_sweep=signature.is_sweep,
        ranges=ranges.encode(),
        parameters=parameters,
    )


def _touched(parameter: plan.Parameter) -> plan.Use:
    return plan.Use(parameter.derived, parameter.possible, parameter.certain, parameter.touched_parts)


def _parameter(parameter: plan.Parameter, signature: plan.Signature, ranges: _RegisterCode) -> bytes:
    names = [each.name for each in signature.parameters]
    return pack(
        "parameter",
        label=parameter.label or parameter.name,
        line=parameter.line,
        residence=number_in(RESIDENCES, parameter.residence),
        size=parameter.size,
        integer=number_in(INTEGERS, parameter.integer),
        jit=parameter.jit,
        read=parameter.read,
        written=parameter.written,
        direct=parameter.direct,
        declared=parameter.declared,
        is_array=parameter.is_array,
        has_storage=parameter.storage is not None,
        holder=parameter.holder,
        is_directory=parameter.is_directory,
        stores_pointers=parameter.stores_pointers,
        sources=[
            (names.index(each.array), each.period, each.first, each.end, each.step)
            for each in parameter.sources
        ],
        storage=parameter.storage or (0, 0),
        touched=_use(_touched(parameter), ranges),
        stores=[_use(store, ranges) for store in parameter.stores],
    )


def _use(use: plan.Use, ranges: _RegisterCode) -> bytes:
    return pack(
        "use",
        derived=ranges.register(use.derived),
        possible=ranges.registers(use.possible),
        certain=ranges.registers(use.certain),
        parts=use.parts,
    )


def _flattened(steps: Iterable[plan.Step]) -> Iterator[plan.Step]:
    for step in steps:
        yield step
        if isinstance(step, plan.Repeat):
            yield from _flattened(step.steps)


def _formulas(step: plan.Step) -> tuple[Formula, ...]:
    if isinstance(step, plan.Repeat):
        return step.start, step.stop
    return *step.groups, *(each.formula for each in step.arguments if isinstance(each, plan.Number))


def _operand(
    argument: plan.Argument, signature: plan.Signature, sizes: _RegisterCode
) -> tuple[int, int, int]:
    source = number_in(SOURCES, type(argument).__name__)
    match argument:
        case plan.Buffer(name) | plan.Value(name):
            index = [each.name for each in signature.parameters].index(name)
            return source, index, signature.parameters[index].size
        case plan.Number(formula, size):
            return source, sizes.register(formula), size
        case plan.Scratch(number):
            return source, number, 0
        case plan.Ticket() | plan.Fault():
            return source, 0, 0
        case _:
            assert_never(argument)


def _step(step: plan.Step, signature: plan.Signature, sizes: _RegisterCode, counters: Sequence[str]) -> bytes:
    kind = words(number_in(STEP_KINDS, type(step).__name__))
    match step:
        case plan.Repeat():
            return kind + pack(
                "repeat",
                counter=counters.index(step.counter),
                start=sizes.register(step.start),
                stop=sizes.register(step.stop),
                length=len(list(_flattened(step.steps))),
                has_flag=step.flag is not None,
                flag=step.flag.number if step.flag else 0,
            )
        case plan.Run():
            return kind + pack(
                "run",
                function=step.function,
                auxiliary=step.auxiliary,
                groups=sizes.registers(step.groups),
                local=step.local,
                local_bytes=step.local_bytes,
                operands=[_operand(argument, signature, sizes) for argument in step.arguments],
            )
        case _:
            assert_never(step)


def _message(message: Message) -> bytes:
    return pack(
        "message",
        action=number_in(ACTIONS, message.action),
        text=message.text.encode("latin-1"),
        is_error=message.is_error,
        loops=[[loop] for loop in message.loops],
    )


def encode_choice(
    signature: plan.Signature, guard: Formula, misfit: Formula, is_light: Formula, number: int, refusal: str
) -> bytes:
    """When to take the built-in plan of that `number`, or to refuse the launch."""
    formulas = {"guard": guard, "misfit": misfit, "is_light": is_light}
    tests = _RegisterCode(formulas.values(), signature)
    registers = {name: tests.register(each) for name, each in formulas.items()}
    return pack("choice", tests=tests.encode(), **registers, plan=number, refusal=refusal)


def runs_of(variant: plan.Variant) -> list[plan.Run]:
    steps = _flattened((*variant.steps, *(variant.rerun.steps if variant.rerun else ())))
    return [step for step in steps if isinstance(step, plan.Run)]


def encode_variant(
    variant: plan.Variant, signature: plan.Signature, code: bytes, symbols: Mapping[str, str] | None = None
) -> bytes:
    """`code` is what the back end loads: a shared object, a cubin or OpenCL source.

    `symbols` are the functions' names in a program that they are linked into.
    """
    steps = list(_flattened(variant.steps))
    own_count, rerun = len(steps), variant.rerun or plan.Rerun((), ())
    steps += _flattened(rerun.steps)
    if symbols:
        steps = [
            replace(step, function=symbols[step.function]) if isinstance(step, plan.Run) else step
            for step in steps
        ]
    names = [each.name for each in signature.parameters]
    counters = sorted({step.counter for step in steps if isinstance(step, plan.Repeat)})
    guard = _RegisterCode([variant.guard], signature)
    roots = [*variant.scratch, *(formula for step in steps for formula in _formulas(step))]
    roots += [variant.parallel, variant.accessed_bytes, *(each.when for each in variant.slowdowns)]
    roots += [end for each in variant.visits for end in (each.start, each.end)]
    sizes = _RegisterCode(roots, signature, counters)
    journal = variant.journal or plan.Journal(plan.Scratch(0), 0, 0, ())
    return pack(
        "variant",
        guard=guard.encode(),
        guard_register=guard.register(variant.guard),
        sizes=sizes.encode(),
        parallel=sizes.register(variant.parallel),
        accessed_bytes=sizes.register(variant.accessed_bytes),
        advice=variant.advice.text,
        sweep_kinds=variant.sweep_kinds,
        posts_results=variant.posts_results,
        waits_for_sum=variant.advice.is_for_sum,
        slowdowns=[
            pack("slowdown", when=sizes.register(each.when), warning=each.warning)
            for each in variant.slowdowns
        ],
        counter_count=len(counters),
        scratch_sizes=[[sizes.register(size)] for size in variant.scratch],
        steering=[[names.index(name)] for name in rerun.steering],
        visits=[
            [names.index(each.name), *sizes.registers((each.start, each.end)), each.written]
            for each in variant.visits
        ],
        rerun_start=own_count,
        journal=journal.buffer.number,
        record_width=journal.width,
        record_capacity=journal.capacity,
        messages=list(map(_message, journal.messages)),
        steps=[_step(step, signature, sizes, counters) for step in steps],
        options=" ".join(variant.options),
        bytes=code,
    )
