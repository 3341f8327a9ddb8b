"""Work out a launch once, from its integers and from how its arrays lie, so that repeating it is cheap."""

from __future__ import annotations

import functools
import operator
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, assert_never

from nomp.codegen import plan
from nomp.kernels import ir
from nomp.kernels.ir import formula
from nomp.kernels.ir.formula import Apply, Formula, Input
from nomp.kernels.launch import Launch, Settings
from nomp.runtime.plan_format import PARAMETER_INPUTS
from nomp.runtime.python import environment
from nomp.runtime.python.base import Executor, Function, KernelError, Operand, Sizes
from nomp.runtime.python.placing import Placement
from nomp.runtime.python.store import Compiled, Store

MOST_JIT_VALUES = 256
_APART = 1 << 48
_ALIGNMENT = 256
_MOST_BOUND_SCRATCH = 1 << 16  # a bound launch keeps its workspace when the kernel takes a larger one


class _Formulas:
    """Several formulas, ordered once and with what they share computed once.

    A call with new sizes would take about three times as long with `formula.evaluate`.
    """

    def __init__(self, roots: Sequence[Formula]) -> None:
        parts = {part: number for number, part in enumerate(formula.postorder(roots))}
        self._start = [formula.checked(part) if isinstance(part, int) else 0 for part in parts]
        self._inputs = [(number, part) for part, number in parts.items() if isinstance(part, Input)]
        self._code = [
            (
                number,
                part.op,
                formula.OPERATIONS[part.op],
                operator.itemgetter(*[parts[each] for each in part.operands]),
            )
            for part, number in parts.items()
            if isinstance(part, Apply)
        ]
        self._roots = [parts[root] for root in roots]

    def __call__(self, values: Mapping[Input, int]) -> list[int]:
        registers = self._start.copy()
        for number, source in self._inputs:
            registers[number] = values[source]
        for number, _, exact, operands in self._code:
            registers[number] = exact(*operands(registers))
        if max(map(abs, registers), default=0) >= -formula.OVERFLOW:
            for number, op, _, operands in self._code:
                registers[number] = formula.compute(op, *operands(registers))
        return [registers[root] for root in self._roots]


@dataclass(frozen=True, slots=True)
class _Step:
    """`formulas` are a run's groups and then its numbers, or a repeat's bounds."""

    step: plan.Step
    formulas: _Formulas
    function: Function | None = None
    body: tuple[_Step, ...] = ()


@dataclass(frozen=True, slots=True)
class _Loaded:
    variant: plan.Variant
    guard: _Formulas
    scratch: _Formulas
    steps: tuple[_Step, ...]


# A function, its groups, and where each argument is in the list of the parameters, scratch memory, the
# ticket and then the call's own numbers.
_Call = tuple[Function, Sizes, list[int], list[Operand]]
Binder = Callable[[Any, list[Operand], Sizes], Callable[[], object]]


class Prepared:
    """A launch that needs only its operands: one for each parameter."""

    def __init__(self, program: DeviceKernel, loaded: _Loaded, values: dict[Input, int]) -> None:
        self.source = loaded.variant.source
        self._program, self._steps, self._values = program, loaded.steps, values
        for slowdown in loaded.variant.slowdowns:
            if formula.evaluate(slowdown.when, values):
                warnings.warn(slowdown.warning, stacklevel=1)
        self._scratch_offsets = [0]
        for size in loaded.scratch(values):
            self._scratch_offsets.append(
                self._scratch_offsets[-1] + (max(size, 0) // _ALIGNMENT + 1) * _ALIGNMENT
            )
        self._scratch_size = self._scratch_offsets.pop()
        self._may_fault = any(plan.Fault() in run.arguments for run in plan.runs(loaded.variant.steps))
        repeats = any(each.body for each in loaded.steps)
        self._calls = None if repeats else list(self._expanded(loaded.steps))
        self.can_be_bound = not repeats and self._scratch_size <= _MOST_BOUND_SCRATCH

    def run(self, operands: list[Operand]) -> None:
        if self._scratch_size:
            operands = operands + self._scratch()
        if self._may_fault:
            self._program.clear_fault_word()
        for function, groups, positions, own in (
            self._expanded(self._steps) if self._calls is None else self._calls
        ):
            every = operands + own
            function(map(every.__getitem__, positions), groups)
        if self._may_fault:
            self._program.check_fault_word()

    def bound(self, operands: list[Operand], bind: Binder) -> list[Callable[[], object]]:
        """The steps of `run`, for operands that stay where they are."""
        assert self._calls is not None
        operands = operands + self._scratch()
        steps = [
            bind(function, [(operands + own)[k] for k in positions], groups)
            for function, groups, positions, own in self._calls
        ]
        if self._may_fault:
            return [self._program.clear_fault_word, *steps, self._program.check_fault_word]
        return steps

    def _scratch(self) -> list[Operand]:
        memory = self._program.workspace(self._scratch_size)
        return [(memory, offset) for offset in self._scratch_offsets]

    def _expanded(self, steps: Sequence[_Step]) -> Iterator[_Call]:
        for each in steps:
            results = each.formulas(self._values)
            if formula.OVERFLOW in results:
                raise KernelError(f"the sizes of kernel `{self._program.kernel.name}` overflow 128 bits")
            if isinstance(each.step, plan.Repeat):
                for turn in range(*results):
                    if each.step.flag and not self._is_set(each.step.flag):
                        break
                    self._values[Input("counter", each.step.counter)] = turn
                    yield from self._expanded(each.body)
            elif each.function and min(results[:3]) > 0:
                yield (
                    each.function,
                    (results[0], results[1], results[2]),
                    *self._bound(each.step, results[3:]),
                )

    def _is_set(self, flag: plan.Scratch) -> bool:
        word, memory = bytearray(8), self._program.workspace(self._scratch_size)
        self._program.executor.read(memoryview(word), memory, self._scratch_offsets[flag.number])
        return any(word)

    def _bound(self, run: plan.Run, numbers: list[int]) -> tuple[list[int], list[Operand]]:
        parameters = self._program.positions
        positions: list[int] = []
        own: list[Operand] = []
        for argument in run.arguments:
            value: Operand
            match argument:
                case plan.Scratch(number):
                    positions.append(len(parameters) + number)
                    continue
                case plan.Value(name) if self._program.kernel.params[parameters[name]].residence == "result":
                    value = bytes(self._program.signature.parameters[parameters[name]].size)
                case plan.Buffer(name) | plan.Value(name):
                    positions.append(parameters[name])
                    continue
                case plan.Number(_, size):
                    value = (numbers.pop(0) % (1 << 8 * size)).to_bytes(size, "little")
                case plan.Ticket():
                    value = self._program.ticket, 0
                case plan.Fault():
                    value = self._program.fault_word, 0
                case _:
                    assert_never(argument)
            positions.append(len(parameters) + len(self._scratch_offsets) + len(own))
            own.append(value)
        return positions, own


class DeviceKernel:
    """A kernel on one device, with the variants loaded so far."""

    def __init__(
        self,
        kernel: ir.Kernel,
        signature: plan.Signature,
        store: Store,
        settings: Settings,
        executor: Executor,
    ) -> None:
        self.kernel, self.signature, self.executor = kernel, signature, executor
        self.positions = {each.name: position for position, each in enumerate(signature.parameters)}
        self._store, self._settings = store, settings
        self._inputs = [
            [Input(kind, each.name) for kind in PARAMETER_INPUTS] for each in signature.parameters
        ]
        self._ranges = _Formulas(
            [
                end
                for each in signature.parameters
                for end in (each.certain if each.residence == "mapped" else each.possible)
            ]
        )
        self._variants: dict[tuple[bytes, ...], list[_Loaded]] = {}
        self._workspace: Any = None
        self._capacity = 0
        self._may_hold_fault = False

    def workspace(self, size: int) -> Any:
        if size > self._capacity:
            self._workspace, self._capacity = self.executor.allocate(size), size
        return self._workspace

    def _zeros(self, size: int = 16) -> Any:
        memory = self.executor.allocate(size)
        self.executor.write(memory, 0, memoryview(bytes(size)))
        return memory

    @functools.cached_property
    def returned(self) -> Any:
        """Memory for the function's value, if the last parameter takes one."""
        return self._zeros(max(self.signature.parameters[-1].size, 1))

    @functools.cached_property
    def ticket(self) -> Any:
        return self._zeros()

    @functools.cached_property
    def fault_word(self) -> Any:
        return self._zeros()

    def clear_fault_word(self) -> None:
        """Before a launch, since Ctrl-C may have kept the last one from its check."""
        if self._may_hold_fault:
            self.executor.write(self.fault_word, 0, memoryview(bytes(4)))
        self._may_hold_fault = True

    def check_fault_word(self) -> None:
        word = bytearray(4)
        self.executor.read(memoryview(word), self.fault_word, 0)
        self._may_hold_fault = any(word)
        bits = int.from_bytes(word, "little")
        if bits == plan.DIVISION_FAULT:  # beside a stray subscript, that is the likely cause
            raise ValueError(
                f"kernel `{self.kernel.name}` divided an integer by zero, or the least one by -1"
            )
        if bits:
            arrays = (each for each in enumerate(self.signature.parameters) if each[1].is_array)
            label = next(each.label for position, each in arrays if plan.fault_bit(position) & bits)
            raise ValueError(f"kernel `{self.kernel.name}` used an element outside argument `{label}`")

    def prepare(self, scalars: Mapping[int, bytes], arrays: Mapping[int, Placement | None]) -> Prepared:
        values = {Input("threads"): environment.threads(), Input("rounds"): 0, Input("traps"): 0}
        for position, each in enumerate(self.signature.parameters):
            if (where := arrays.get(position)) is not None:
                address = (where.cluster + 1) * _APART + where.skew + where.offset
                known = (0, address, min(where.size, 1), -where.offset, where.cluster_size - where.offset, 0)
            elif each.integer and position in scalars:
                signed = each.integer == "signed" or each.size >= 8
                known = (int.from_bytes(scalars[position][:8], "little", signed=signed), 0, 0, 0, 0, 0)
            else:
                known = (0, 0, 0, 0, 0, 0)
            values.update(zip(self._inputs[position], known, strict=True))
        self._check_lengths(values, arrays)
        parameters = enumerate(self.signature.parameters)
        jit = {each.name: scalars[position] for position, each in parameters if each.jit}
        return Prepared(self, self._variant(values, jit), values)

    def _check_lengths(self, values: dict[Input, int], arrays: Mapping[int, Placement | None]) -> None:
        ends = self._ranges(values)
        for position, where in arrays.items():
            parameter, (start, end) = (
                self.signature.parameters[position],
                ends[2 * position : 2 * position + 2],
            )
            have, size = where.size if where else 0, max(parameter.size, 1)
            if start < end and (start < 0 or end > have):
                raise ValueError(
                    f"argument `{parameter.label}` has {have // size} elements, but the kernel uses "
                    f"elements [{start // size}, {-(-end // size)})"
                )

    def _variant(self, values: dict[Input, int], jit: dict[str, bytes]) -> _Loaded:
        key = tuple(jit.values())
        if key not in self._variants and len(self._variants) == MOST_JIT_VALUES:
            raise KernelError(
                f"kernel `{self.kernel.name}` has been compiled for {MOST_JIT_VALUES} different `jit` "
                "values, which is the limit\nhelp: take the variable that keeps changing out of `jit`"
            )
        for loaded in self._variants.get(key, ()):
            if loaded.guard(values)[0] == 1:
                return loaded
        launch = Launch(self.executor.device, values, jit, self._settings, reports_divisions=True)
        loaded = self._load(self._store.variant(launch, self.executor.identity))
        self._variants.setdefault(key, []).append(loaded)
        return loaded

    def _load(self, compiled: Compiled) -> _Loaded:
        variant = compiled.variant
        find = self.executor.load(compiled.code, variant)

        def loaded(step: plan.Step) -> _Step:
            if isinstance(step, plan.Repeat):
                return _Step(step, _Formulas([step.start, step.stop]), body=tuple(map(loaded, step.steps)))
            numbers = [each.formula for each in step.arguments if isinstance(each, plan.Number)]
            return _Step(step, _Formulas([*step.groups, *numbers]), find(step))

        steps = tuple(map(loaded, variant.steps))
        return _Loaded(variant, _Formulas([variant.guard]), _Formulas(variant.scratch), steps)
