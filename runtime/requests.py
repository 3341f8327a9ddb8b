"""Answer libnomp's requests for a kernel's signature or for a variant.

A request is JSON. A reply is an error number, whether the message has its own location, the message
(warnings, on success) and then a cache entry.
"""

from __future__ import annotations

import functools
import itertools
import json
import os
import time
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nomp.annotations.clauses import two_strings
from nomp.annotations.schedule import schedule
from nomp.annotations.script_loading import ScriptCall, find_function, script_environment
from nomp.codegen import compiler, plan
from nomp.codegen.replay import HOST, replay
from nomp.grammar.diagnostics import NompError
from nomp.grammar.render import render
from nomp.kernels import ir, serial
from nomp.kernels.launch import Device, Launch, Settings
from nomp.kernels.normalise import normalise
from nomp.runtime import stamps, toolchain
from nomp.runtime.encoding import blob, encode_signature, encode_variant, input_order, words

# The error numbers of nomp.h.
PY_CALL_FAILURE = -384
CONVERSION_FAILURE = -386
CODEGEN_FAILURE = -390
SCRIPT_FAILURES = {"script-failure": PY_CALL_FAILURE, "script-result": -388}
DEVICE_FAILURES = {"cuda": -512, "opencl": -516, "cpu": -518}

Request = dict[str, Any]


class Refusal(Exception):
    def __init__(self, number: int, message: str, *, located: bool = False) -> None:
        super().__init__(message)
        self.reply = words(number, located) + blob(message.rstrip())


def _refusal(number: int, error: NompError) -> Refusal:
    return Refusal(number, render(error.diagnostic), located=bool(error.diagnostic.span.line))


def _read_function(function: Request) -> ir.Kernel:
    from nomp.kernels.reader.function import read_function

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
        raise Refusal(CONVERSION_FAILURE, str(error)) from None
    return kernel, compiler.signature(kernel)


def _settings(request: Request) -> Settings:
    given = request["settings"]
    folders = tuple(given["domain_path"]), tuple(given["script_path"])
    return Settings(*folders, given["annotations_script"], given["tuning_file"])


def launch_of(request: Request, signature: plan.Signature) -> Launch:
    jit, rest = {}, bytes.fromhex(request["jit"])
    for parameter in signature.parameters:
        if parameter.jit:
            jit[parameter.name], rest = rest[: parameter.size], rest[parameter.size :]
    values = dict(zip(input_order(signature), request["inputs"], strict=True))
    return Launch(toolchain.completed(Device(**request["device"])), values, jit, _settings(request))


def _stamped(files: Iterable[stamps.Stamp]) -> bytes:
    return blob(b"".join(blob(os.fsencode(each.path)) + words(each.size, each.modified) for each in files))


def _check_transforms(request: Request, kernel: ir.Kernel) -> set[Path]:
    """Callers of `nomp_jit` expect it, not the first launch, to report a script that is missing or raises."""
    files: set[Path] = set()
    for clause, module, function in request["function"]["clauses"]:
        if clause == "transform":
            with script_environment(_settings(request).script_path, files):
                find_function(ScriptCall(module, function, kernel.span), files)
    leading = itertools.takewhile(lambda each: each.name == "transform", kernel.annotations)
    if calls := [ScriptCall(*two_strings(each, kernel.span), kernel.span) for each in leading]:
        from nomp.annotations.scripts import try_scripts

        launch = Launch(Device(**request["device"]), {}, settings=_settings(request), files=files)
        try_scripts(normalise(kernel), launch, calls)
    return files


def _signature_reply(request: Request, kernel: ir.Kernel, signature: plan.Signature) -> bytes:
    files = stamps.stamps(_check_transforms(request, kernel) if "function" in request else ())
    encoded = encode_signature(signature, annotated=bool(kernel.annotations))
    return words(0, False) + blob("") + _stamped(stamps.own_sources()) + _stamped(files) + encoded


def _variant_reply(request: Request, kernel: ir.Kernel, signature: plan.Signature) -> bytes:
    launch = launch_of(request, signature)
    began = time.time_ns()
    checks = replay(schedule(kernel, launch)) if request.get("check") else None
    variant = compiler.variant(kernel, launch)
    files = stamps.stamps(launch.files, range(began, time.time_ns()))
    code, tools = toolchain.build(variant, launch.device)
    warnings = "\n".join(render(warning).rstrip() for warning in launch.warnings)
    entry = _stamped(stamps.own_sources()) + _stamped([*stamps.stamps(tools), *files])
    return (
        words(0, False)
        + blob(warnings)
        + entry
        + blob(request["paths"])
        + (blob(encode_variant(checks, signature, toolchain.build(checks, HOST)[0])) if checks else b"")
        + encode_variant(variant, signature, code)
    )


def answer(request: Request) -> bytes:
    try:
        is_function = "function" in request
        text = json.dumps(request["function"]) if is_function else "".join(request["kernel"])
        kernel, signature = _analysed(text, is_function=is_function)
        if request["want"] == "signature":
            return _signature_reply(request, kernel, signature)
        return _variant_reply(request, kernel, signature)
    except Refusal as refusal:
        return refusal.reply
    except NompError as error:
        return _refusal(SCRIPT_FAILURES.get(error.diagnostic.rule, CODEGEN_FAILURE), error).reply
    except (toolchain.ToolchainError, OSError) as error:
        return Refusal(
            DEVICE_FAILURES[request["device"]["backend"]], f"cannot compile the kernel: {error}"
        ).reply
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        message = (
            f"nomp could not compile this kernel, which is a fault in nomp: {error!r} "
            f"({Path(place.filename).name}:{place.lineno})\nhelp: NOMP_TRACEBACK=1 shows the details"
        )
        return Refusal(
            CODEGEN_FAILURE, traceback.format_exc() if os.environ.get("NOMP_TRACEBACK") else message
        ).reply
