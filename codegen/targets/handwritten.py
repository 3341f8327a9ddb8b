"""The launch plan of a hand-written kernel."""

from __future__ import annotations

from nomp.annotations.nest import Nest
from nomp.annotations.steps.handwritten import HandwrittenKernel
from nomp.codegen import plan
from nomp.codegen.targets.base import PassedArgument, Target
from nomp.codegen.targets.c_types import Types
from nomp.kernels import ir
from nomp.kernels.ir import formula


def handwritten_variant(nest: Nest, target: Target, kernel: HandwrittenKernel) -> plan.Variant:
    types = Types(target, nest.kernel.span)

    def is_struct(type_: ir.Type) -> bool:
        return isinstance(type_, ir.Struct) or types.is_pair(type_)

    arguments = [
        PassedArgument(
            param.var.name,
            "" if is_struct(param.var.element) else types.name(param.var.element),
            param.var.element.size,
            param.residence not in ("value", "field"),
        )
        for param in kernel.arguments
    ]
    shown = ", ".join(f"{each.type or 'a struct'}{' *' * each.is_pointer}" for each in arguments)
    source, options = target.handwritten(kernel, arguments, f"{kernel.function} must take ({shown})")
    passed = tuple((plan.Buffer if each.is_pointer else plan.Value)(each.name) for each in arguments)
    run = plan.Run(kernel.function, passed, (kernel.groups, 1, 1), (kernel.threads, 1, 1))
    return plan.Variant(formula.every(nest.launch.guards), source, (run,), parallel=True, options=options)
