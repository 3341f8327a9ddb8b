"""The variants of a sequence of launches that are built into a program, for one device.

The members can always run one by one, so none of these has to serve every launch.
"""

from __future__ import annotations

from nomp.codegen import plan
from nomp.codegen.sequences import compile_sequence, declined
from nomp.kernels import ir
from nomp.kernels.ir import serial
from nomp.kernels.ir.formula import Input
from nomp.kernels.launch import Device, Settings
from nomp.runtime.ahead.choices import LAST_RESORT, BuiltIn, Guessed, is_served
from nomp.runtime.ahead.guesses import Launches, constants, runs
from nomp.runtime.ahead.likely import Likely

_MOST_VARIANTS = 16
_PERIODS = 64
# In operations. Below it, a CPU starts no sequence.
_LEAST_CPU_WORK = 1 << 18


def fused_variants(
    fusion: Launches, kernel: ir.Kernel, signature: plan.Signature, device: Device, settings: Settings
) -> list[BuiltIn]:
    """`kernel` is the members, concatenated."""
    members, likely = list(map(serial.loads, fusion.members)), Likely(kernel, signature, device)
    least_work = _LEAST_CPU_WORK * (device.backend == "cpu")
    periods = {Input("value", kernel.params[-1].var.name): _PERIODS} if fusion.repeats else {}
    wanted = [
        (guess, values)
        for guess in fusion.guesses
        for values in likely.among([each | periods for each in runs(kernel, guess)], least_work)
    ]
    wanted += [(guess, each) for guess, values in wanted for each in likely.other_teams(values)]
    found: list[BuiltIn] = []
    for guess, values in wanted:
        if len(found) < _MOST_VARIANTS and not is_served(found, values):
            launch = Guessed(device, values, settings=settings, known=constants(kernel, guess))
            variant = compile_sequence(members, launch, repeats=fusion.repeats)
            # A launch that answers otherwise may well gain.
            launch.relied_on.update(() if variant.steps else launch.guards)
            found.append(launch.built_in(variant))
    return [*found, BuiltIn(1, LAST_RESORT, 0, declined(1))]
