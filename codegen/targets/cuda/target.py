"""NVIDIA GPUs: CUDA C++, built by NVRTC."""

from __future__ import annotations

from collections.abc import Sequence

from nomp.annotations.steps.handwritten import HandwrittenKernel
from nomp.codegen.targets.base import PassedArgument, Target
from nomp.kernels import ir
from nomp.kernels.launch import Device

_BIT_COUNTS = {"clz": "__clz{ll}({0})", "ctz": "(__ffs{ll}({0}) - 1)", "popcount": "__popc{ll}({0})"}


class CudaTarget(Target):
    example = Device("cuda", "gpu", "a CUDA GPU", arch="sm_90", compute_units=132)
    warp_width = 32
    has_work_groups = True
    finishes_reductions = "last group"
    stages_results = True

    infinity, nan = "__int_as_float(0x7f800000)", "__int_as_float(0x7fc00000)"
    constant_table = "static __device__ const"
    inline = "static __device__ __forceinline__"
    options_without_contraction = ("--fmad=false",)

    def barrier(self, is_global: bool) -> str:
        return "__syncthreads();"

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
