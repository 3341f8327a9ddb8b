import json
from pathlib import Path

import pytest
import support
from preloaded import server

SOURCE = Path(__file__).with_name("printing.c")


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """They have one name, since `assert` prints it."""
    plain, own = (tmp_path_factory.mktemp(each) / "program" for each in ("cc", "nomp"))
    return (
        support.build(SOURCE, plain, "-w", compiler="cc"),
        support.build(SOURCE, own, "-fopenacc", "-fnomp-openmp", "-D_FORTIFY_SOURCE=2"),
    )


def test_parallel_loops_print_what_cc_prints(programs, backend):
    want, got = support.run(programs[0]), support.execute(programs[1], backend)
    assert (got.stdout, got.stderr) == (want.stdout, want.stderr)
    expected = {"formats", "nested", "columns", "checked", "tested", "guarded"}
    assert {name.partition("_")[0] for name in got.parallel} == expected


@pytest.mark.parametrize("ending", ["assert", "empty", "exit", "abort"])
def test_the_program_ends_where_cc_ends_it(programs, backend, ending):
    want, got = (support.run(each, ending, env={"NOMP_BACKEND": backend}, status=None) for each in programs)
    assert want.returncode
    assert (got.returncode, got.stdout, got.stderr) == (want.returncode, want.stdout, want.stderr)


def test_a_checked_launch_prints_once(programs):
    want, got = (support.run(each, "exit", env={"NOMP_CHECK": 1}, status=42) for each in programs)
    assert got.stdout == want.stdout


def test_too_much_output_is_an_error(programs):
    done = support.run(programs[1], "flood", env={"NOMP_BACKEND": "cpu"}, status=1)
    assert "pieces of output in one launch" in done.stderr
    assert done.stdout == "farewell\n"


def test_what_the_host_could_not_print_is_refused(tmp_path):
    refusals = {
        "printf(text, i);": "a format must be a string literal",
        'printf("%n", a);': "cannot print with `%n`",
        'printf("%d %d", i);': "`%d` has no argument",
        'printf("%f", i);': "`%f` needs a `double`",
        'a[i] = printf("x");': "cannot use the result of `printf`",
        'a[i] = ({ puts("x"); });': "cannot use the result of `puts`",
        'fprintf(file, "x");': "only to `stdout` and `stderr`",
        "fputs();": "wrong number of arguments",
    }
    loops = "".join(f"#pragma nomp for\nfor (int i = 0; i < 9; i++) {call}\n" for call in refusals)
    source = tmp_path / "bad.c"
    source.write_text(f"#include <stdio.h>\nvoid f(int *a, char *text, FILE *file) {{\n{loops}}}\n")
    errors = [
        line for line in support.run("nomp-lint", source, status=1).stdout.splitlines() if "error[" in line
    ]
    assert all(message in line for message, line in zip(refusals.values(), errors, strict=True))


def test_output_and_exits_leave_a_work_group_its_parallel_loop(tmp_path):
    support.require("oclgrind")
    source, report = SOURCE.with_name("cells.c"), tmp_path / "profile.json"
    (tmp_path / "cc").mkdir()
    plain = support.build(source, tmp_path / "cc" / "program", "-w", compiler="cc")
    own = support.build(source, tmp_path / "program")
    # Oclgrind keeps a record of each byte, which comes to gigabytes for a journal of the usual size.
    shrink = "import nomp.codegen.lower.output as output; output._BYTES_FOR_TEXT //= 1024"
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\ncode=$3; shift 3; exec "$PRELOADED" -P -c "{shrink}; $code" "$@"\n')
    python.chmod(0o755)
    settings = {"NOMP_BACKEND": "opencl", "NOMP_PROFILE_JSON": report, "NOMP_CACHE_DIR": tmp_path / "cache"}
    settings |= {"NOMP_PYTHON": python, "PRELOADED": server.python()}
    for arguments in (["stop"], []):
        want = support.run(plain, *arguments, status=None)
        got = support.run("oclgrind", "--data-races", own, *arguments, env=settings, status=None)
        assert (got.returncode, got.stdout, got.stderr) == (want.returncode, want.stdout, want.stderr)
    (kernel,) = json.loads(report.read_text())["kernels"]
    assert kernel["groups"][0] == 6
    assert kernel["local"][0] > 1
