"""NVIDIA GPUs: CUDA C++, built by NVRTC."""

from __future__ import annotations

import re
from collections.abc import Sequence

from nomp.annotations.finishing.pipelines import IS_ALIGNED
from nomp.annotations.steps.handwritten import HandwrittenKernel
from nomp.codegen.lower.mma import MMA, SHORT_MMA
from nomp.codegen.targets.base import PassedArgument, Target
from nomp.codegen.targets.printer import Printer
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import arithmetic, walk
from nomp.kernels.launch import Device

_BIT_COUNTS = {"clz": "__clz{ll}({0})", "ctz": "(__ffs{ll}({0}) - 1)", "popcount": "__popc{ll}({0})"}
# By compute capability. Later GPUs that are not named have at least 99 KB for a block.
_MOST_SHARED_KB = {80: 163, 87: 163, 90: 227, 100: 227, 103: 227}
_FAST_IN_DOUBLE = (90, 100)


class CudaTarget(Target):
    example = Device("cuda", "gpu", "a CUDA GPU", arch="sm_90", compute_units=132)
    warp_width = 32
    has_work_groups = True
    finishes_reductions = "last group"
    stages_results = True
    replays_launches = True

    infinity, nan = "__int_as_float(0x7f800000)", "__int_as_float(0x7fc00000)"
    constant_table = "static __device__ const"
    inline = "static __device__ __forceinline__"
    options_without_contraction = ("--fmad=false",)

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        capability = int(re.sub(r"\D", "", device.arch) or 0)
        self.mma_types = (ir.FLOAT,) * (capability >= 80) + (ir.DOUBLE,) * (capability in _FAST_IN_DOUBLE)
        if capability >= 80:
            self.ring_memory = _MOST_SHARED_KB.get(capability, 99) * 1024 - device.local_memory

    def barrier(self, barrier: ir.Barrier) -> str:
        wait = "" if barrier.batches is None else f"{self.macros('instructions').wait(barrier.batches)}\n"
        return f"{wait}__syncthreads();"

    def loop(self, loop: ir.Loop, printer: Printer) -> str:
        if loop.style != "async":
            return super().loop(loop, printer)
        *guards, copy = walk.statements(walk.substitute(loop.body, {loop.counter: loop.start}))
        assert isinstance(copy, ir.Assign)
        printer.instructions.add("copy")
        places = ", ".join(f"&{printer.expression(each)}" for each in (copy.target, copy.value))
        is_wanted = printer.expression(arithmetic.conjunction(walk.evaluated(each)[0] for each in guards))
        return f"copy_async<{linear.extent(loop).constant}>({places}, {is_wanted});"

    def call(self, name: str, operand: ir.Scalar, arguments: str, printer: Printer) -> str:
        if name == IS_ALIGNED:
            return f"((unsigned long)&{arguments} % 16 == 0)"
        if name not in (MMA, SHORT_MMA):
            return super().call(name, operand, arguments, printer)
        printer.instructions.add(printer.types.name(operand) if name == MMA else name)
        return f"{name}({arguments})"

    def handwritten(
        self, kernel: HandwrittenKernel, arguments: Sequence[PassedArgument], demand: str
    ) -> tuple[str, tuple[str, ...]]:
        assertion = self.macros("handwritten").assertion(kernel.function, arguments, demand)
        return f"{kernel.line_marker(1)}{kernel.source}\n{assertion}", ()

    def bit_count(self, name: str, operand: ir.Scalar, value: str) -> str:
        return _BIT_COUNTS[name].format(value, ll="ll" * (operand.size == 8))

    def classification(self, name: str, operand: ir.Scalar, value: str) -> str:
        if name != "isnormal":
            return super().classification(name, operand, value)
        least = "1.17549435e-38f" if operand == ir.FLOAT else "2.2250738585072014e-308"
        return f"(isfinite({value}) && fabs({value}) >= {least})"
