"""The target of each back end."""

from __future__ import annotations

from nomp.codegen.targets.base import Target
from nomp.codegen.targets.cpu.target import CpuTarget
from nomp.codegen.targets.cuda.target import CudaTarget
from nomp.codegen.targets.opencl.target import OpenclTarget
from nomp.kernels.launch import Backend, Device

TARGETS: dict[Backend, type[Target]] = {
    each.example.backend: each for each in (CpuTarget, OpenclTarget, CudaTarget)
}


def target_for(device: Device) -> Target:
    return TARGETS[device.backend](device)
