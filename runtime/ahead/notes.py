"""Compile kernels, and write them as C that puts an ELF note in the program for each of them and each target.
A sequence of launches that is fused has a note too.

libnomp finds notes through the program headers (`built_in.c`), so nothing registers them, and they outlast
`strip` and `--gc-sections`.
"""

from __future__ import annotations

import hashlib
import multiprocessing
import struct
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace

from nomp.codegen import plan
from nomp.codegen.signature import signature_of
from nomp.grammar.c.compiler import CompilerError
from nomp.grammar.diagnostics import Diagnostic, NompError
from nomp.grammar.render import render
from nomp.kernels.ir import serial
from nomp.kernels.passes.concatenation import concatenated
from nomp.runtime import settings, toolchain, worker
from nomp.runtime.ahead import FLAG
from nomp.runtime.ahead.choices import BuiltIn
from nomp.runtime.ahead.fused import fused_variants
from nomp.runtime.ahead.guesses import Launches
from nomp.runtime.ahead.targets import AheadTarget
from nomp.runtime.ahead.variants import Variants
from nomp.runtime.encoding import encode_choice, encode_signature, encode_variant, runs_of
from nomp.runtime.library import libnomp
from nomp.runtime.plan_format import blob, pack
from nomp.runtime.speculation import job_count

_OWNER = b"nomp\0"


@dataclass(frozen=True, slots=True)
class Job:
    """CPU code that `is_linked` goes to the linker, and not into the note.

    A job that `is_supplement` adds to an object's note the variants that the guesses call for.
    """

    launches: Launches
    target: AheadTarget
    is_linked: bool = False
    is_supplement: bool = False

    @property
    def title(self) -> bytes:
        """What its note starts with. libnomp looks for the first two words."""
        name = "+".join(hashlib.sha256(each.encode()).hexdigest() for each in self.launches.members)
        name += "*" * self.launches.repeats
        kinds = " linked" * self.is_linked + " supplement" * self.is_supplement
        return f"{name} {libnomp().nomp_build().decode()} {FLAG}={self.target.name}{kinds}".encode()


@dataclass(slots=True)
class Compiled:
    """`source` is C. Linked code is in `objects`, which define the `functions`."""

    source: str = ""
    objects: list[bytes] = field(default_factory=list)
    functions: list[str] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)


def compile_all(jobs: Sequence[Job]) -> Compiled:
    """Prints the warnings, and raises `CompilerError` with the errors."""
    whole = Compiled()
    if not jobs:
        return whole
    try:
        with ProcessPoolExecutor(min(job_count(), len(jobs)), multiprocessing.get_context("fork")) as pool:
            parts = list(pool.map(_compile_on_deep_stack, jobs))
    except (toolchain.ToolchainError, ValueError) as error:
        raise CompilerError(f"nomp-cc: error: cannot compile kernels for {FLAG}: {error}") from None
    has_cpu = any(job.target.device.backend == "cpu" for job in jobs)
    for job, part in zip(jobs, parts, strict=True):
        whole.source += part.source
        whole.objects += part.objects
        whole.functions += part.functions
        may_fall_back = has_cpu and job.target.device.backend != "cpu"
        whole.diagnostics += (
            replace(each, severity="warning")
            if may_fall_back and each.rule in toolchain.DEVICE_LIMITS
            else each
            for each in part.diagnostics
        )
    text = "\n".join(dict.fromkeys(render(each, sys.stderr.isatty()) for each in whole.diagnostics))
    if any(each.severity == "error" for each in whole.diagnostics):
        raise CompilerError(text)
    print(text, file=sys.stderr, end="\n" * bool(text))
    return whole


def _compile_on_deep_stack(job: Job) -> Compiled:
    worker.allow_deep_recursion()
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_compile, job).result()


def _compile(job: Job) -> Compiled:
    launches, device = job.launches, job.target.device
    members = list(map(serial.loads, launches.members))
    kernel = concatenated(members, repeats=launches.repeats) if launches.are_fused else members[0]
    signature, annotated = signature_of(kernel), bool(kernel.annotations)
    paths, diagnostics = settings.current(annotated=annotated), list[Diagnostic]()
    if kernel.is_optional and device.backend == "cpu":  # see whole_loops.c
        return Compiled()
    if launches.are_fused:
        found = fused_variants(launches, kernel, signature, device, paths)
    else:
        try:
            variants = Variants(kernel, signature, device, paths, launches.guesses)
            found, diagnostics = variants.traced if job.is_supplement else variants.found, variants.warnings
        except NompError as error:
            found, diagnostics = [], [error.diagnostic]
    if not launches.are_fused and not job.is_supplement:
        return replace(_noted(job, signature, found, annotated=annotated), diagnostics=diagnostics)
    with suppress(
        toolchain.NoCompiler
    ):  # a machine that only links may lack it, and the program can do without
        return _noted(job, signature, found, annotated=annotated) if found else Compiled()
    return Compiled()


def _noted(job: Job, signature: plan.Signature, found: Sequence[BuiltIn], *, annotated: bool) -> Compiled:
    device, done = job.target.device, Compiled()
    plans: dict[plan.Variant, int] = {}
    choices = []
    for each in found:
        if isinstance(each.outcome, Diagnostic):
            number, refusal = 0, render(each.outcome).rstrip()
        else:
            number, refusal = plans.setdefault(replace(each.outcome, guard=1), len(plans)), ""
        choices.append(encode_choice(signature, each.guard, each.misfit, each.is_light, number, refusal))
    asked = (run.local_bytes for each in plans for run in runs_of(each))
    note = pack(
        "built_in",
        signature=encode_signature(signature, annotated=annotated),
        **{name: getattr(device, name) for name in ("backend", "type", "vendor", "arch")},
        max_threads_per_block=device.max_threads_per_block,
        local_memory=device.local_memory + max(asked, default=0),
        driver=toolchain.oldest_driver(device),
        is_linked=job.is_linked,
        choices=choices,
        plans=[pack("stored_plan", bytes=_encoded(each, signature, job, done)) for each in plans],
    )
    done.source = _as_note(blob(job.title) + note)
    return done


def _encoded(variant: plan.Variant, signature: plan.Signature, job: Job, done: Compiled) -> bytes:
    if not variant.source:
        return encode_variant(variant, signature, b"")
    if not job.is_linked:
        code, _ = toolchain.build(variant, job.target.device, job.target.processor)
        return encode_variant(variant, signature, code)
    suffix = hashlib.sha256(job.title).hexdigest()[:16] + f"_{len(done.objects)}"
    names = {run.function: f"{run.function}_{suffix}" for run in runs_of(variant)}
    renaming = [f"-D{old}={new}" for old, new in names.items()]
    done.objects.append(toolchain.relocatable(variant, [*job.target.processor, *renaming]))
    done.functions += names.values()
    return encode_variant(variant, signature, b"", names)


def _as_note(content: bytes) -> str:
    """In assembly, which alone can give a section its type. It draws no warning as a system header's."""
    note = struct.pack("=3I8s", len(_OWNER), len(content), 1, _OWNER) + content
    numbers = ",".join(str(number) for (number,) in struct.iter_unpack("=I", note))
    section = '.pushsection .note.nomp,\\"a\\",%note'
    return f'\n# 1 "<nomp>" 3\n__asm__("{section}\\n.balign 4\\n.4byte {numbers}\\n.popsection");\n'
