"""Whole programs: each prints what plain C does. Comment lines say more:

// parallel: NAMES     these kernels run in parallel
// parallel-count: N   at least this many do
// flags: FLAGS        go to both compilers, but for the dialects'
// second-unit: FLAG   the file is also compiled apart with this flag, and linked in
// may-refuse: WORDS   an error that names one of them passes too
// refuses: WORDS      only such an error passes

A file NAME.small.out stands in for what plain C prints.
"""

import json
import re
from pathlib import Path

import pytest
import support

PROGRAMS = [
    *sorted(Path(__file__).parent.glob("*/*.c")),
    *sorted(support.ROOT.glob("benchmarks/programs/*.c")),
]
ABOUT_DEVICES = re.compile("opencl|barrier|group|local|reduc|atomic", re.IGNORECASE)
DIALECTS = ("-fopenacc", "-fnomp-openmp")


def marked(source, key):
    return " ".join(re.findall(rf"// {key}: (.*)", source.read_text())).split()


@pytest.fixture(scope="session")
def binaries(tmp_path_factory, worker_id):
    """A folder that the workers share, so that one build serves every back end."""
    own = tmp_path_factory.getbasetemp()
    return own if worker_id == "master" else own.parent


def run_program(source, compiler, binaries, scratch, env=None):
    """The first of the build's commands that fails, or else the run."""
    binary = binaries / f"{source.parent.name}-{source.stem}.{compiler}"
    if not binary.exists():
        flags = [flag for flag in marked(source, "flags") if compiler != "cc" or flag not in DIALECTS]
        command = [compiler, "-O2", *flags, source]
        commands = [[*command, "-o", scratch / compiler, "-lm"]]
        if second := marked(source, "second-unit"):
            commands[0].append(unit := scratch / "second.o")
            commands.insert(0, [*command, *second, "-c", "-o", unit])
        for each in commands:
            if (done := support.run(*each, env=env, status=None)).returncode:
                return done
        (scratch / compiler).replace(binary)
    return support.run(binary, env=env, status=None)


def as_case(source):
    """Most of these are about the front end and the proofs, which the back ends share."""
    is_shared = source.parent.name in ("faults", "cases") and not ABOUT_DEVICES.search(source.read_text())
    return pytest.param(source, id=source.stem, marks=[pytest.mark.mostly_shared] if is_shared else [])


@pytest.mark.parametrize("source", [as_case(source) for source in PROGRAMS])
def test_program(source, backend, binaries, tmp_path):
    report = tmp_path / "profile.json"
    env = {"NOMP_BACKEND": backend, "NOMP_PROFILE_JSON": report}
    done = run_program(source, "nomp-cc", binaries, tmp_path, env)
    if done.returncode or marked(source, "refuses"):
        message = re.sub(r"(?m)^\s*\d+ \|.*$|\S+\.c\b", "", done.stderr)
        assert done.returncode == 1 and "error" in message, done.stderr
        words = marked(source, "may-refuse") + marked(source, "refuses")
        assert any(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", message) for word in words), done.stderr
        return
    stored = source.with_suffix(".small.out")
    want = stored.read_text() if stored.exists() else run_program(source, "cc", binaries, tmp_path).stdout
    support.assert_same_output(want, done.stdout, float(next(iter(marked(source, "tolerance")), 1e-6)))
    outcome = support.Outcome(done.stdout, done.stderr, json.loads(report.read_text()))
    assert outcome.profile["backend"] == backend
    assert outcome.parallel >= set(marked(source, "parallel"))
    assert len(outcome.parallel) >= int(next(iter(marked(source, "parallel-count")), 0))
