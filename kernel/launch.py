"""What is known about the launch that a kernel is being compiled for.

A variant is compiled when a launch first needs it, so the compiler may look at that launch's values.
Each question it asks becomes part of the variant's guard, and the variant serves every later launch
that would have answered alike.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from nomp.grammar.diagnostics import Diagnostic
from nomp.kernels import ir, typical
from nomp.kernels.ir import formula
from nomp.kernels.ir.formula import Formula, Input

Backend = Literal["cpu", "opencl", "cuda"]
_APART = 1 << 44


@dataclass(frozen=True, slots=True)
class Device:
    """`arch` is `sm_90` or the like on CUDA. `vector_bytes` is the width of a CPU's SIMD registers."""

    backend: Backend
    type: Literal["cpu", "gpu", "accelerator", "default"]
    name: str = ""
    vendor: str = ""
    driver: str = ""
    arch: str = ""
    max_threads_per_block: int = 1024
    local_memory: int = 48 * 1024
    compute_units: int = 1
    vector_bytes: int = 32
    has_double: bool = True


HOST = Device("cpu", "cpu")


@dataclass(frozen=True, slots=True)
class Settings:
    """The run's search paths, all absolute. They are part of the cache key."""

    domain_path: tuple[str, ...] = ()
    script_path: tuple[str, ...] = ()
    annotations_script: str = ""
    tuning_file: str = ""


@dataclass(slots=True)
class Launch:
    """`values` holds every input but the host loops' counters, and `jit` the bytes of `jit` parameters.

    The compiler fills in the rest. `files` are those it read or found absent: the variant is stale once
    one of them changes. The variant is right wherever the `guards` that it has `relied_on` hold, and the
    others say where it is also the fastest.
    """

    device: Device
    values: dict[Input, int]
    jit: dict[str, bytes] = field(default_factory=dict)
    settings: Settings = Settings()
    guards: list[Formula] = field(default_factory=list)
    files: set[Path] = field(default_factory=set)
    warnings: list[Diagnostic] = field(default_factory=list)
    sees_versions: bool = False  # the executor can tell that an array is as it was at an earlier launch
    may_visit_host: Callable[[], bool] = lambda: False  # it can run a GPU's kernel on the host
    relied_on: set[Formula] = field(default_factory=set)
    is_lenient: bool = False  # it gives up some speed, to serve any sizes and any mappings
    reports_divisions: bool = False  # an integer division that would trap must set the fault word instead

    def __post_init__(self) -> None:
        self.values = {Input("rounds"): 0, Input("traps"): 0, **self.values}

    def branch_on(self, condition: Formula) -> bool:
        """Test a 0-or-1 condition on this launch, and restrict the variant to launches that agree.

        One that overflows is false. Ask about `formula.possibly(condition)` where true is the safe answer.
        """
        return self._ask(condition, safe=())

    def proves(self, condition: Formula) -> bool:
        """As `branch_on`, where the code for a false answer is right for every launch."""
        return self._ask(condition, safe=(False,))

    def suspects(self, condition: Formula) -> bool:
        """As `branch_on`, where the code for a true answer is right for every launch."""
        return self._ask(condition, safe=(True,))

    def prefers(self, condition: Formula) -> bool:
        """As `branch_on`, where the answer affects only speed."""
        return self._ask(condition, safe=(False, True))

    def _ask(self, condition: Formula, safe: tuple[bool, ...]) -> bool:
        condition = formula.surely(condition)
        answer = self._answer(condition, safe)
        self.guards.append(condition if answer else formula.negation(condition))
        if answer not in safe:
            self.relied_on.add(self.guards[-1])
        return answer

    def _answer(self, condition: Formula, safe: tuple[bool, ...]) -> bool:
        return bool(self.peek(condition))

    def add_guard(self, condition: Formula) -> None:
        """Restrict the variant to launches that, like this one, meet the condition."""
        self.branch_on(condition)

    def peek(self, value: Formula) -> int:
        """This launch's value, with no guard: for choices that affect only speed."""
        return formula.evaluate(formula.or_else(value, formula.LARGEST), self.values)


def imagined(kernel: ir.Kernel, device: Device, given: Mapping[str, int], settings: Settings) -> Launch:
    """Arrays are large and far apart. Integer arguments have the `given` values, or usual ones."""
    launch = Launch(device, {Input("threads"): device.compute_units}, settings=settings)
    for position, param in enumerate(kernel.params, 1):
        var = param.var
        value = given.get(str(var), typical.JIT_SIZE if param.jit else typical.SIZE)
        if isinstance(var.type, ir.Scalar) and var.type.is_integer and var.type.size <= 8:
            value = min(max(value, var.type.limits[0]), var.type.limits[1])
            if param.jit:
                launch.jit[var.name] = value.to_bytes(var.type.size, "little", signed=value < 0)
        mapped = param.residence == "mapped" and not param.sources
        launch.values |= {
            Input("value", var.name): value,
            Input("address", var.name): 2 * position * _APART,
            Input("mapped", var.name): int(mapped),
            Input("rows", var.name): 0,
            Input("mapping_start", var.name): 0,
            Input("mapping_end", var.name): min(_APART, var.element.size << 30) * mapped,
        }
    return launch
