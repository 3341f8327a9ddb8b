"""A made-up launch, for looking at a kernel's schedule and code with no program running and no device."""

from __future__ import annotations

from collections.abc import Mapping

from nomp.codegen.targets.registry import TARGETS
from nomp.kernels import ir, typical
from nomp.kernels.analysis.symbolic import is_integer
from nomp.kernels.ir.formula import Input
from nomp.kernels.launch import Backend, Launch, Settings

DEVICES = {name: target.example for name, target in TARGETS.items()}
_APART = 1 << 44


def imagined_launch(
    kernel: ir.Kernel, backend: Backend, given: Mapping[str, int], settings: Settings
) -> Launch:
    """Arrays are large and far apart. Integer arguments have the `given` values, or usual ones."""
    device = DEVICES[backend]
    launch = Launch(device, {Input("threads"): device.compute_units}, settings=settings)
    for position, param in enumerate(kernel.params, 1):
        var = param.var
        value = given.get(str(var), typical.JIT_SIZE if param.jit else typical.SIZE)
        if isinstance(var.type, ir.Scalar) and is_integer(var.type):
            value = min(max(value, var.type.limits[0]), var.type.limits[1])
            if param.jit:
                launch.jit[var.name] = value.to_bytes(var.type.size, "little", signed=value < 0)
        mapped = param.residence == "mapped"
        launch.values |= {
            Input("value", var.name): value,
            Input("address", var.name): 2 * position * _APART,
            Input("mapped", var.name): int(mapped),
            Input("mapping_start", var.name): 0,
            Input("mapping_end", var.name): min(_APART, var.element.size << 30) * mapped,
        }
    return launch
