"""Guess how a kernel will be launched, from the launches of the program's other kernels."""

from __future__ import annotations

from dataclasses import dataclass, field

from nomp.kernels import ir
from nomp.kernels.analysis.sizes import length
from nomp.kernels.ir import rows
from nomp.kernels.ir.formula import Input, InputKind
from nomp.kernels.ir.mapped import IN_PLACE
from nomp.kernels.launch import Device, Launch, Settings, imagined

_PLACING: tuple[InputKind, ...] = ("address", "mapped", "mapping_start", "mapping_end")
_PAGE = 4096


@dataclass(slots=True)
class Experience:
    """Neighbouring kernels mostly get the same sizes and arrays, under the same names.

    `integers` and `arrays` are by name. Under "", `arrays` has the largest one of the latest launch.
    """

    device: Device
    settings: Settings
    overall: dict[Input, int] = field(default_factory=dict)
    integers: dict[str, int] = field(default_factory=dict)
    arrays: dict[str, tuple[int, ...]] = field(default_factory=dict)

    def after(self, kernel: ir.Kernel, launch: Launch) -> Experience:
        values, params = launch.values, kernel.params
        integers = {str(each.var): values[Input("value", each.var.name)] for each in params}
        arrays = {
            str(each.var): tuple(values[Input(kind, each.var.name)] for kind in _PLACING)
            for each in params
            if each.residence == "mapped"
        }
        largest = {"": max(arrays.values(), key=lambda each: each[-1])} if arrays else {}
        overall = {source: value for source, value in values.items() if not source.name}
        return Experience(
            launch.device, launch.settings, overall, self.integers | integers, self.arrays | arrays | largest
        )

    def guess(self, kernel: ir.Kernel) -> Launch:
        """Its arrays lie apart, which is what most launches have."""
        launch = imagined(kernel, self.device, self.integers, self.settings)
        launch.values |= self.overall
        for param in kernel.params:
            var = param.var
            if param.sources:
                is_in_place = "" in self.arrays and self.arrays[""][_PLACING.index("mapped")] == IN_PLACE
                launch.values[Input("rows", var.name)] = rows.APART_IN_PLACE * is_in_place
            elif param.residence == "mapped" and (like := self.arrays.get(str(var)) or self.arrays.get("")):
                address, mapped, _, end = like
                launch.values[Input("address", var.name)] += address % _PAGE * (str(var) in self.arrays)
                launch.values[Input("mapped", var.name)] = mapped or 1
                declared = length(var) * var.element.size if length(var) > 1 else 0
                if size := declared or end:
                    launch.values[Input("mapping_end", var.name)] = size
        return launch
