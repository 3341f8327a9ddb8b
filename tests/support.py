"""Build and run C programs with nomp-cc and with plain cc."""

import json
import math
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from preloaded import server

ROOT = Path(__file__).parent.parent
COMMANDS = Path(sys.executable).parent
ENTRY_POINTS = {"nomp": "nomp.cli.main", "nomp-cc": "nomp.cli.cc", "nomp-lint": "nomp.cli.lint"}
# A fork comes too late for these variables: the loader, Python and its libraries have read them.
READ_AT_START = ("LD_", "PYTHON", "HOME", "XDG_")


def require(*programs):
    """Skip where a tool is missing. CI installs them all, so there it is a failure."""
    if missing := [program for program in programs if not shutil.which(program)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(missing)}")


def run(program, *arguments, env=None, status=0, fresh=False, **options):
    """Run a command, nomp's own from this environment. `status=None` accepts any exit status.

    nomp's commands and a program's compile worker skip their imports. A test of start-up asks for `fresh`.
    """
    command, env, defaults = [program, *arguments], env or {}, {}
    if not (fresh or options.get("preexec_fn") or any(name.startswith(READ_AT_START) for name in env)):
        python = defaults["NOMP_PYTHON"] = server.python()
        if module := ENTRY_POINTS.get(program):
            code = f"import sys; sys.argv[0] = {program!r}; from {module} import main; sys.exit(main())"
            command = [python, "-P", "-c", code, *arguments]
        else:  # other tests keep the cores busy, so compiling kernels on a guess only adds work
            defaults["NOMP_COMPILE_JOBS"] = 1
    environment = {name: str(value) for name, value in {**defaults, **os.environ, **env}.items()}
    environment["PATH"] = f"{COMMANDS}{os.pathsep}{environment['PATH']}"
    options.setdefault("timeout", 300)
    done = subprocess.run(
        [str(word) for word in command],
        env=environment,
        capture_output=True,
        text=True,
        errors="replace",
        **options,
    )
    assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def build(source, binary, *flags, compiler="nomp-cc"):
    run(compiler, "-O2", source, "-o", binary, *flags, "-lm")
    return binary


def same_word(want, got, tolerance):
    if want == got:
        return True
    try:
        a, b = float(want), float(got)
    except ValueError:
        return False
    return not want.lstrip("+-").isdigit() and math.isclose(a, b, rel_tol=tolerance)


def assert_same_output(want, got, tolerance=1e-6):
    """Integers and words must match exactly, and floating-point numbers within the tolerance."""
    assert want.strip(), "the reference printed nothing"
    for wanted, found in zip(want.splitlines(), got.splitlines(), strict=True):
        pairs = zip(wanted.split(), found.split(), strict=True)
        assert all(same_word(a, b, tolerance) for a, b in pairs), f"cc: {wanted}\nnomp: {found}"


@dataclass
class Outcome:
    stdout: str
    stderr: str
    profile: dict

    @property
    def kernels(self):
        return {kernel["name"]: kernel for kernel in self.profile["kernels"]}

    @property
    def parallel(self):
        return {name for name, kernel in self.kernels.items() if kernel["parallel"]}


def execute(binary, backend="cpu", *arguments, env=None, **options):
    report = Path(binary).with_suffix(".profile.json")
    settings = {"NOMP_BACKEND": backend, "NOMP_PROFILE_JSON": report, **(env or {})}
    done = run(binary, *arguments, env=settings, **options)
    return Outcome(done.stdout, done.stderr, json.loads(report.read_text()))


def check_against_cc(source, folder, backend="cpu", *arguments, flags=(), env=None, tolerance=1e-6):
    """`source` is a path or C text. Asserts that nomp prints what cc does, and returns nomp's outcome."""
    if isinstance(source, str):
        (folder / "program.c").write_text(source)
        source = folder / "program.c"
    want = run(build(source, folder / "plain", "-w", compiler="cc"), *arguments).stdout
    outcome = execute(build(source, folder / "program", *flags), backend, *arguments, env=env)
    assert_same_output(want, outcome.stdout, tolerance)
    return outcome
