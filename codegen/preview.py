"""A made-up launch, for looking at a kernel's schedule and code with no program running and no device."""

from __future__ import annotations

from collections.abc import Mapping

from nomp.codegen.targets.registry import TARGETS
from nomp.kernels import ir
from nomp.kernels.launch import Backend, Launch, Settings, imagined

DEVICES = {name: target.example for name, target in TARGETS.items()}


def imagined_launch(
    kernel: ir.Kernel, backend: Backend, given: Mapping[str, int], settings: Settings
) -> Launch:
    return imagined(kernel, DEVICES[backend], given, settings)
