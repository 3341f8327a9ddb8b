"""Link a program whose kernels are compiled ahead, or that is static.

The program is linked once, to learn which kernels it holds. Those that no object has brought compiled are
compiled now, as are the launches and sequences that its host code is traced to. It is then linked again.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from nomp.cli.cc_arguments import CommandLine
from nomp.grammar.c.compiler import CompilerError, host_compiler, run_compiler
from nomp.kernels.ir import serial
from nomp.runtime import paths
from nomp.runtime.ahead import FLAG
from nomp.runtime.ahead.guesses import Launches, guesses_by_kernel, identity
from nomp.runtime.ahead.notes import Compiled, Job, compile_all
from nomp.runtime.ahead.sequences import Sweeps
from nomp.runtime.ahead.sources import Sources
from nomp.runtime.ahead.targets import AheadTarget, targets_of
from nomp.runtime.ahead.tracing import traces
from nomp.runtime.speculation import kernels_in

_PARTS_OF_LIBC = ("c", "m", "mvec", "dl", "rt", "pthread", "util", "resolv")
_FLAG_IN_NOTE = re.compile(rb"[0-9a-f]{64} \w+ (%s=[\w:-]+)\0" % FLAG.encode())
# libgomp could load a plugin for offloading, which no kernel asks of it.
_NEEDLESS_WARNING = re.compile(rb".*libgomp\.a\(.*\n.*Using 'dlopen' in statically linked.*\n")


def link_ahead(
    line: CommandLine,
    before: list[str],
    trial_arguments: list[str],
    arguments: list[str],
    libnomp: list[str],
    folder: Path,
    sources: Callable[[], Sources],
) -> int:
    """`before` is the compiler, and `arguments` are the whole link's but for `libnomp`.

    The `trial_arguments` may have objects in place of its sources.
    """
    trial = folder / "without-kernels"
    done = run_compiler(before, [*trial_arguments, *libnomp, "-o", str(trial)], folder, capture=True)
    if not done.returncode:
        arguments = _with_kernels(line, arguments, libnomp, trial, sources)
        done = run_compiler(before, arguments, folder, capture=True)
    sys.stdout.buffer.write(done.stdout)
    sys.stderr.buffer.write(_NEEDLESS_WARNING.sub(b"", done.stderr))
    return done.returncode


def _with_kernels(
    line: CommandLine, arguments: list[str], libnomp: list[str], trial: Path, sources: Callable[[], Sources]
) -> list[str]:
    program = trial.read_bytes()
    # A static link leaves no way to compile later.
    flags = (
        line.ahead_flags or list(map(bytes.decode, _FLAG_IN_NOTE.findall(program))) or [FLAG] * line.is_static
    )
    targets = targets_of(flags, only_cpu_by_default=line.is_static)
    is_linked = line.is_static and all(each.device.backend == "cpu" for each in targets)
    jobs = _jobs(trial, targets, sources(), is_linked, is_complete=bool(line.ahead_flags or line.is_static))
    compiled = compile_all([job for job in jobs if job.title + b"\0" not in program])
    objects = ["-x", "none", *_objects(compiled, trial.parent)]
    if is_linked or not line.is_static:
        return [*arguments, *objects, *libnomp, *["-lgomp", "-lm"] * is_linked]
    print(
        "nomp-cc: warning: a device's driver cannot be loaded into a static program, so the C library stays "
        f"shared\nhelp: {FLAG}=cpu makes a program that is wholly static",
        file=sys.stderr,
    )
    return [*_with_shared_libc(arguments), *objects, *paths.embedded_link_flags()]


def _jobs(
    trial: Path, targets: list[AheadTarget], sources: Sources, is_linked: bool, *, is_complete: bool
) -> Iterator[Job]:
    """Unless the link `is_complete`, the kernels that no object has brought compiled are left to a run."""
    program, stored = trial.read_bytes(), {text: serial.loads(text) for text in kernels_in(trial)}
    traced, sweeps = list(traces(sources)), Sweeps(stored)
    guesses = guesses_by_kernel(traced)
    for target in targets:
        for text, kernel in stored.items():
            job = Job(Launches((text,), guesses=guesses.get(identity(kernel), ())), target, is_linked)
            if job.title + b"\0" not in program:
                yield from [job] * is_complete
            elif job.launches.guesses:
                yield replace(job, is_supplement=True)
        yield from (Job(each, target, is_linked) for each in sweeps.fusions(traced, target.device))


def _with_shared_libc(arguments: list[str]) -> list[str]:
    words = []
    for item in CommandLine(arguments).items:
        if item.value_of("-l") not in (None, *_PARTS_OF_LIBC):
            words += ["-Wl,-Bstatic", *item.words, "-Wl,-Bdynamic"]
        elif item.name not in ("-static", "-static-pie"):
            words += item.words
    return words


def _objects(compiled: Compiled, folder: Path) -> list[str]:
    """Those of the linked code, and one with the notes and the table that `static/loader.c` searches."""
    files = [folder / f"kernel{number}.o" for number in range(len(compiled.objects))]
    for file, content in zip(files, compiled.objects, strict=True):
        file.write_bytes(content)
    text = compiled.source
    if compiled.functions:
        text += "".join(f"void {name}(void);\n" for name in compiled.functions)
        rows = "".join(f'{{"{name}", {name}}}, ' for name in compiled.functions)
        text += f"const struct {{ const char *name; void (*code)(void); }} nomp_linked[] = {{{rows}{{0}}}};\n"
    source, notes = folder / "kernels.i", folder / "kernels.o"
    source.write_text(text)
    done = run_compiler(host_compiler(), ["-w", "-fPIC", "-c", str(source), "-o", str(notes)], folder)
    if done.returncode:
        raise CompilerError("nomp-cc: error: cannot put the compiled kernels in an object")
    return list(map(str, (*files, notes)))
