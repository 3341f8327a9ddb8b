"""A nest's loopy kernel, for people and programs outside nomp."""

from __future__ import annotations

import textwrap
from dataclasses import replace

import loopy as lp

from nomp.annotations.features import Features
from nomp.annotations.loopy.linearising import prioritised
from nomp.annotations.loopy.lowering import Translation
from nomp.annotations.loopy.scripts import quietly
from nomp.annotations.loopy.steps import lowered
from nomp.annotations.nest import Nest
from nomp.kernels import ir
from nomp.kernels.ir import outline, walk
from nomp.kernels.launch import Backend, Launch


def to_loopy(kernel: ir.Kernel, backend: Backend = "opencl") -> lp.TranslationUnit:
    """The kernel as a script receives it, with C's order of loops spelt out for loopy's own executor."""
    with quietly():
        lowering = Translation(kernel, backend)
        return prioritised(lowering.unit, lowering)


def listing(kernel: ir.Kernel, launch: Launch, features: Features) -> str:
    """The kernel that a recipe's loopy steps start from, and the C behind each of its calls."""
    nest = Nest(kernel, launch, features)
    nest.record("as written")
    lowering = lowered(nest, nest.body)
    plain = lp.set_options(lowering.unit, allow_terminal_colors=False)
    lines = [str(plain.default_entrypoint).rstrip("-\n"), "-" * 75, "C BEHIND THE NAMES:"]
    lines += [f"{name} = {outline.expression(value)}" for name, value in lowering.invariants.items()]
    for name, origin in lowering.origins.items():
        counters = [lowering.names[loop.counter] for loop in origin.loops]
        operands = {
            var: replace(var, name=f"${at}", label=f"${at}") for at, var in enumerate(origin.inputs, 1)
        }
        text = outline.outline(walk.rename(origin.template, operands))
        lines.append(
            f"{name}({', '.join([*counters, *(f'${at + 1}' for at in range(len(origin.inputs)))])}):"
        )
        lines.append(textwrap.indent(text, "  "))
    return "\n".join(lines)
