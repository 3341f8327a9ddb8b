"""Answer libnomp's requests for a kernel's signature or for a variant.

A request is JSON. A reply is an error number, whether the message has its own location, the message
(warnings, on success) and then a cache entry. A failure has one only if another back end might succeed.
"""

from __future__ import annotations

import functools
import itertools
import json
import os
import re
import time
import traceback
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from nomp.annotations.loopy.script_loading import ScriptCall, find_function, script_environment
from nomp.codegen import plan
from nomp.codegen.signature import signature_of
from nomp.grammar.diagnostics import NompError
from nomp.grammar.render import render
from nomp.kernels import ir
from nomp.kernels.ir import serial
from nomp.kernels.launch import HOST, Device, Launch
from nomp.kernels.passes.concatenation import concatenated
from nomp.kernels.passes.normalise import normalise
from nomp.runtime import drafts, paths, settings, stamps, toolchain
from nomp.runtime.encoding import encode_signature, encode_variant, input_order
from nomp.runtime.plan_format import blob, words
from nomp.runtime.speculation import Earlier, Speculation

_ERROR_NUMBERS = {
    name: int(number)
    for name, number in re.findall(
        r"#define NOMP_(\w+) \((-\d+)\)", (paths.include_dir() / "nomp.h").read_text()
    )
}
PY_CALL_FAILURE = _ERROR_NUMBERS["PY_CALL_FAILURE"]
CONVERSION_FAILURE = _ERROR_NUMBERS["LOOPY_CONVERSION_FAILURE"]
CODEGEN_FAILURE = _ERROR_NUMBERS["LOOPY_CODEGEN_FAILURE"]
SCRIPT_FAILURES = {
    "script-failure": PY_CALL_FAILURE,
    "script-result": _ERROR_NUMBERS["LOOPY_KNL_NAME_NOT_FOUND"],
}

Request = dict[str, Any]


class FailedRequest(Exception):
    def __init__(self, number: int, message: str, *, located: bool = False) -> None:
        super().__init__(message)
        self.reply = words(number, located) + blob(message.rstrip())


def _refusal(number: int, error: NompError) -> FailedRequest:
    return FailedRequest(number, render(error.diagnostic), located=bool(error.diagnostic.span.line))


def _read_function(function: Request) -> ir.Kernel:
    from nomp.frontend.function import read_function

    return read_function(
        function["source"], [*function["clauses"], *(("jit", name) for name in function["jit"])]
    )


@functools.lru_cache(maxsize=64)
def _analysed(text: str, *, is_function: bool) -> tuple[ir.Kernel, plan.Signature]:
    try:
        kernel = _read_function(json.loads(text)) if is_function else serial.loads(text)
    except NompError as error:
        raise _refusal(CONVERSION_FAILURE, error) from None
    except ValueError as error:
        raise FailedRequest(CONVERSION_FAILURE, str(error)) from None
    return kernel, signature_of(kernel)


def launch_of(request: Request, signature: plan.Signature) -> Launch:
    jit, rest = {}, bytes.fromhex(request["jit"])
    for parameter in signature.parameters:
        if parameter.jit:
            jit[parameter.name], rest = rest[: parameter.size], rest[parameter.size :]
    values = dict(zip(input_order(signature), request["inputs"], strict=True))
    return Launch(
        toolchain.completed(Device(**request["device"])), values, jit, settings.decoded(request["settings"])
    )


def _refusal_entry(request: Request, cause: str, files: Iterable[Path] = ()) -> bytes:
    """Lets later runs skip this back end without asking again, until one of the files changes."""
    if request["want"] != "variant":
        return b""
    return stamps.entry_head(stamps.stamps(files)) + blob(request["paths"]) + blob(cause)


def _check_transforms(request: Request, kernel: ir.Kernel) -> set[Path]:
    """Callers of `nomp_jit` expect it, not the first launch, to report a script that is missing or raises."""
    from nomp.annotations.language.clauses import two_strings  # it imports every step

    files: set[Path] = set()
    for clause, module, function in request["function"]["clauses"]:
        if clause == "transform":
            with script_environment(settings.decoded(request["settings"]).script_path, files):
                find_function(ScriptCall(module, function, kernel.span), files)
    leading = itertools.takewhile(lambda each: each.name == "transform", kernel.annotations)
    if calls := [ScriptCall(*two_strings(each, kernel.span), kernel.span) for each in leading]:
        from nomp.annotations.loopy.scripts import try_scripts

        launch = Launch(
            Device(**request["device"]), {}, settings=settings.decoded(request["settings"]), files=files
        )
        try_scripts(normalise(kernel), launch, calls)
    return files


def _signature_reply(request: Request, kernel: ir.Kernel, signature: plan.Signature) -> bytes:
    files = stamps.stamps(_check_transforms(request, kernel) if "function" in request else ())
    encoded = encode_signature(signature, annotated=bool(kernel.annotations))
    return words(0, False) + blob("") + stamps.entry_head(files) + encoded


def _variant_reply(
    request: Request, kernel: ir.Kernel, signature: plan.Signature, others: Speculation
) -> bytes:
    launch, is_checked = launch_of(request, signature), bool(request.get("check"))
    is_ordinary = "kernel" in request and not is_checked
    text = "".join(request.get("kernel", ()))
    with others.during(text, kernel, launch) if is_ordinary else nullcontext(Earlier()) as earlier:
        draft = earlier.draft(launch) or drafts.draft(kernel, launch, is_checked)
        variant, checks = draft.variant, draft.checks
        code, tools = earlier.built(variant) or toolchain.build(variant, launch.device)
    entry = stamps.entry_head([*stamps.of_compilers(tools), *draft.files])
    return (
        words(0, False)
        + blob(draft.warnings)
        + entry
        + blob(request["paths"])
        + (blob(encode_variant(checks, signature, toolchain.build(checks, HOST)[0])) if checks else b"")
        + encode_variant(variant, signature, code)
    )


@functools.lru_cache(maxsize=1)
def _sequence_signature(texts: tuple[str, ...], *, repeats: bool) -> plan.Signature:
    """The request for a variant follows that for the signature."""
    members = [_analysed(text, is_function=False)[0] for text in texts]
    return signature_of(concatenated(members, repeats=repeats))


def _sequence_reply(request: Request) -> bytes:
    """Where a sequence cannot be compiled, its variant says so, and later runs need not ask again."""
    from nomp.codegen.sequences import compile_sequence

    members = [_analysed(text, is_function=False)[0] for text in request["function"]["members"]]
    repeats = bool(request["function"]["repeats"])
    signature = _sequence_signature(tuple(request["function"]["members"]), repeats=repeats)
    head = words(0, False) + blob("")
    if request["want"] == "signature":
        return (
            head + stamps.entry_head([]) + encode_signature(signature, annotated=bool(members[0].annotations))
        )
    launch, began = launch_of(request, signature), time.time_ns()
    variant = compile_sequence(members, launch, repeats=repeats)
    files = stamps.stamps(launch.files, range(began, time.time_ns()))
    code, tools = toolchain.build(variant, launch.device) if variant.steps else (b"", [])
    head += stamps.entry_head([*stamps.of_compilers(tools), *files])
    return head + blob(request["paths"]) + encode_variant(variant, signature, code)


def answer(request: Request, others: Speculation) -> bytes:
    try:
        if "members" in request.get("function", ()):
            return _sequence_reply(request)
        is_function = "function" in request
        text = json.dumps(request["function"]) if is_function else "".join(request["kernel"])
        kernel, signature = _analysed(text, is_function=is_function)
        if request["want"] == "signature":
            return _signature_reply(request, kernel, signature)
        return _variant_reply(request, kernel, signature, others)
    except FailedRequest as refusal:
        return refusal.reply
    except NompError as error:
        fault = error.diagnostic
        reply = _refusal(SCRIPT_FAILURES.get(fault.rule, CODEGEN_FAILURE), error).reply
        if fault.rule in toolchain.DEVICE_LIMITS:
            reply += _refusal_entry(request, f"{fault.span.file}:{fault.span.line}: {fault.message}")
        return reply
    except (toolchain.ToolchainError, OSError) as error:
        number = _ERROR_NUMBERS[f"{request['device']['backend'].upper()}_FAILURE"]
        reply = FailedRequest(number, f"cannot compile the kernel: {error}").reply
        if isinstance(error, toolchain.NoCompiler):
            reply += _refusal_entry(request, str(error), error.searched)
        return reply
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        message = (
            f"nomp could not compile this kernel, which is a fault in nomp: {error!r} "
            f"({Path(place.filename).name}:{place.lineno})\nhelp: NOMP_TRACEBACK=1 shows the details"
        )
        return FailedRequest(
            CODEGEN_FAILURE, traceback.format_exc() if os.environ.get("NOMP_TRACEBACK") else message
        ).reply
