"""Pass a hand-written OpenCL kernel its arguments."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from nomp.annotations.steps.handwritten import HandwrittenKernel
from nomp.codegen.targets.base import PassedArgument
from nomp.grammar.c import tokens
from nomp.grammar.diagnostics import NompError, Span

_COMMENT = re.compile(rf"{tokens.STRING}|{tokens.CHARACTER}|(/\*.*?\*/|//[^\n]*)", re.DOTALL)


def with_offsets(kernel: HandwrittenKernel, arguments: Sequence[PassedArgument], demand: str) -> str:
    """An OpenCL buffer comes with a byte offset, so the kernel's parameters become its first variables.

    A wrapper cannot add the offsets: when one kernel calls another, PoCL shares the callee's `__local`
    variables among all work groups.
    """
    source = _COMMENT.sub(lambda found: re.sub(".", " ", found[0]) if found[1] else found[0], kernel.source)
    found = re.search(rf"\b{kernel.function}\s*\(([^{{;]*)\)\s*\{{", source)
    declared = [" ".join(each.split()) for each in found[1].split(",")] if found else []
    if (
        not found
        or len(declared) != len(arguments)
        or any(not (each.type or each.is_pointer) for each in arguments)
    ):
        span = Span(str(kernel.path), source.count("\n", 0, found.start()) + 1 if found else 1)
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
        f"{kernel.line_marker(line)}{source[found.end() :]}"
    )
