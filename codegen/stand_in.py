"""The launch plan of a hand-written kernel: its source, with what checks and passes its arguments."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from nomp.annotations.nest import Nest
from nomp.annotations.steps.handwritten import StandIn
from nomp.codegen import plan
from nomp.codegen.c_types import Types
from nomp.codegen.templating import macros
from nomp.grammar import tokens
from nomp.grammar.diagnostics import NompError, Span
from nomp.kernels import formula, ir

_COMMENT = re.compile(rf"{tokens.STRING}|{tokens.CHARACTER}|(/\*.*?\*/|//[^\n]*)", re.DOTALL)
# An argument of the wrong type is only a warning, and libnomp hides warnings unless it sees -Werror.
_OPENCL_DIAGNOSTICS = """#pragma clang diagnostic ignored "-Weverything"
#pragma clang diagnostic error "-Wincompatible-pointer-types"
#pragma clang diagnostic error "-Wint-conversion"
"""


@dataclass(frozen=True, slots=True)
class _Argument:
    """`type` is empty for a struct: that is the file's own type, of which only the size is known."""

    name: str
    type: str
    size: int
    is_pointer: bool


def stand_in_variant(nest: Nest, stand_in: StandIn) -> plan.Variant:
    types = Types(nest.launch.device, nest.kernel.span)
    arguments = [
        _Argument(
            param.var.name,
            types.name(param.var.element) if isinstance(param.var.element, ir.Scalar) else "",
            param.var.element.size,
            param.residence not in ("value", "field"),
        )
        for param in stand_in.arguments
    ]
    shown = ", ".join(f"{each.type or 'a struct'}{' *' * each.is_pointer}" for each in arguments)
    demand = f"{stand_in.function} must take ({shown})"
    heading = f"#line 1 {json.dumps(stand_in.path.name)}\n"
    options: tuple[str, ...] = ()
    if nest.launch.device.backend == "cuda":
        assertion = macros("stand_in.j2").assertion(stand_in.function, arguments, demand)
        source = f"{heading}{stand_in.source}\n{assertion}"
    else:
        source, options = (
            _OPENCL_DIAGNOSTICS + heading + _with_offsets(stand_in, arguments, demand),
            ("-Werror",),
        )
    passed = tuple((plan.Buffer if each.is_pointer else plan.Value)(each.name) for each in arguments)
    run = plan.Run(stand_in.function, passed, (stand_in.groups, 1, 1), (stand_in.threads, 1, 1))
    return plan.Variant(formula.every(nest.launch.guards), source, (run,), parallel=True, options=options)


def _with_offsets(stand_in: StandIn, arguments: list[_Argument], demand: str) -> str:
    """An OpenCL buffer comes with a byte offset, so the kernel's parameters become its first variables.

    A wrapper cannot add the offsets: when one kernel calls another, PoCL shares the callee's `__local`
    variables among all work groups.
    """
    source = _COMMENT.sub(lambda found: re.sub(".", " ", found[0]) if found[1] else found[0], stand_in.source)
    found = re.search(rf"\b{stand_in.function}\s*\(([^{{;]*)\)\s*\{{", source)
    declared = [" ".join(each.split()) for each in found[1].split(",")] if found else []
    if (
        not found
        or len(declared) != len(arguments)
        or any(not (each.type or each.is_pointer) for each in arguments)
    ):
        span = Span(str(stand_in.path), source.count("\n", 0, found.start()) + 1 if found else 1)
        advice = "define it in this file, with a parameter for each argument and no struct by value"
        raise NompError("handwritten-kernel", f"the OpenCL kernel {demand}", span, advice)
    parameters, variables = [], []
    for k, (declaration, each) in enumerate(zip(declared, arguments, strict=True)):
        if each.is_pointer:
            parameters.append(f"__global char *nomp_{k}, long nomp_offset{k}")
            variables.append(
                f"{declaration} = (__global {each.type or 'void'} *)(nomp_{k} + nomp_offset{k});"
            )
        else:
            parameters.append(f"{each.type} nomp_{k}")
            variables.append(f"{declaration} = nomp_{k};")
    line = source.count("\n", 0, found.end()) + 1
    return (
        f"{source[: found.start(1)]}{', '.join(parameters)}) {{\n"
        f"#line 1 {json.dumps(demand)}\n{' '.join(variables)}\n"
        f"#line {line} {json.dumps(stand_in.path.name)}\n{source[found.end() :]}"
    )
