"""What the tuning file means for a launch that `nomp explain` makes up."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from nomp.annotations import tuning
from nomp.annotations.nest import Nest
from nomp.kernels import ir
from nomp.kernels.launch import Device, Launch
from nomp.runtime import devices, toolchain


def _entries(kernel: ir.Kernel, launch: Launch) -> list[tuning.Entry]:
    """The kernel's entries for any device of the launch's back end."""
    file = launch.settings.tuning_file
    prefix = tuning.device_key(replace(launch.device, name=""))
    entries = [each for each in (tuning.read(Path(file)) if file else ()) if each.device.startswith(prefix)]
    key = tuning.kernel_key(kernel) if entries else None
    return [each for each in entries if each.kernel == key]


def tuned_device(kernel: ir.Kernel, launch: Launch) -> Device:
    """A device for which the kernel is tuned: one of this machine's, else the launch's under such a name."""
    keys = [each.device for each in _entries(kernel, launch)]
    if not keys:
        return launch.device
    for present in devices.inventory().found:
        if tuning.device_key(present.device) in keys:
            return toolchain.completed(present.device)
    return replace(launch.device, name=keys[0].partition(": ")[2])


def tuning_remark(kernel: ir.Kernel, nest: Nest) -> str:
    """Which tuned values the nest was scheduled with, or why none. Empty if the kernel is not tuned."""
    launch = nest.launch
    entries = [each for each in _entries(kernel, launch) if each.device == tuning.device_key(launch.device)]
    if not entries or not nest.choices:
        return ""
    source = f"{launch.settings.tuning_file} has for {launch.device.name}"
    if values := tuning.values_for(kernel, nest.iterations, launch):
        used = [f"{key} = {value}" for key, value in values.items() if value in nest.choices.get(key, ())]
        if used:
            return f"This schedule uses the values that {source}: {', '.join(used)}."
        return f"This schedule is not tuned: its recipe no longer offers the values that {source}."
    sizes = " or ".join(str(each.iterations) for each in entries)
    return (
        f"This schedule is not tuned: it is for {launch.peek(nest.iterations)} iterations, "
        f"and the values that {source} start at {sizes}. --set gives other sizes."
    )
