"""The variants of a sequence of launches that are built into a program, for one device.

The members can always run one by one, so none of these has to serve every launch.
"""

from __future__ import annotations

from collections.abc import Iterator

from nomp.codegen import plan
from nomp.codegen.sequences import compile_sequence, declined
from nomp.kernels import ir
from nomp.kernels.ir import serial
from nomp.kernels.ir.formula import Input
from nomp.kernels.launch import Device, Settings
from nomp.lint.flow.numbers import RUNS
from nomp.runtime.ahead.choices import LAST_RESORT, BuiltIn, Guessed, is_served
from nomp.runtime.ahead.likely import Likely, Values
from nomp.runtime.ahead.sequences import Argument, Fusion, Start

_MOST_VARIANTS = 8
_PERIODS = 64
_APART, _ROOM = 1 << 45, 1 << 30
# In operations. Below it, a CPU starts no sequence.
_LEAST_CPU_WORK = 1 << 18


def fused_variants(
    fusion: Fusion, kernel: ir.Kernel, signature: plan.Signature, device: Device, settings: Settings
) -> list[BuiltIn]:
    """`kernel` is the members, concatenated."""
    members, likely = list(map(serial.loads, fusion.members)), Likely(kernel, signature, device)
    least_work = _LEAST_CPU_WORK * (device.backend == "cpu")
    found: list[BuiltIn] = []
    for guess in fusion.guesses:
        most = len(found) + _MOST_VARIANTS
        for values in likely.among(list(_runs(kernel, guess)), least_work):
            if len(found) < most and not is_served(found, values):
                launch = Guessed(device, values, settings=settings)
                variant = compile_sequence(members, launch, repeats=fusion.repeats)
                # A launch that answers otherwise may well gain.
                launch.relied_on.update(() if variant.steps else launch.guards)
                found.append(launch.built_in(variant))
    return [*found, BuiltIn(1, LAST_RESORT, 0, declined(1))]


def _runs(kernel: ir.Kernel, guess: tuple[Argument, ...]) -> Iterator[Values]:
    arguments = list(zip(kernel.params, guess, strict=False))
    for run in range(RUNS):
        values = {Input("value", each.var.name): _PERIODS for each in kernel.params[len(guess) :]}
        values |= {Input("value", each.var.name): at[run] for each, at in arguments if isinstance(at, tuple)}
        places = [(each.var, at.number, at.offset[run]) for each, at in arguments if isinstance(at, Start)]
        for var, number, offset in places:
            end = max(at + _ROOM * each.element.size for each, other, at in places if other == number)
            values |= {
                Input("address", var.name): (number + 1) * _APART + offset,
                Input("mapping_start", var.name): -offset,
                Input("mapping_end", var.name): end - offset,
            }
        yield values
