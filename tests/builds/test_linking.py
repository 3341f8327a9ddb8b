"""Kernels that call functions in other files."""

import shutil
from pathlib import Path

import pytest
from support import execute, require, run

UNITS = Path(__file__).parent / "units"
CALLER = """#include <stdio.h>
long term(int k);
int main(void) {
  long sum = 0;
#pragma %s
  for (int k = 0; k < 1000; k++) sum += term(k);
  printf("%%ld\\n", sum);
}
"""
NOMP, OPENMP = CALLER % "nomp for reduce(sum, +)", CALLER % "omp parallel for reduction(+: sum)"


def term(value, prefix=""):
    return f"static long value = {value};\n{prefix} long term(int k) {{ return value; }}\n"


def compile_to(folder, name, text, *flags, compiler="nomp-cc", **options):
    source = folder / f"{name}.c"
    source.parent.mkdir(exist_ok=True)
    source.write_text(text)
    return run(compiler, "-O1", *flags, "-c", source.name, cwd=source.parent, **options)


def link_and_run(folder, *arguments, **options):
    assert run("nomp-cc", *arguments, cwd=folder, **options).stderr == ""
    outcome = execute(folder / "a.out")
    assert len(outcome.kernels) == 1
    return int(outcome.stdout)


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    folder = tmp_path_factory.mktemp("caller")
    assert compile_to(folder, "main", NOMP, "-Wall", "-Wextra", "-Werror").stderr == ""
    return folder / "main.o"


@pytest.fixture(scope="module")
def built_units(tmp_path_factory):
    folder = shutil.copytree(UNITS, tmp_path_factory.mktemp("units"), dirs_exist_ok=True)
    for compiler, dialect in (("cc", "-w"), ("nomp-cc", "-fnomp-openmp")):
        run(compiler, "-O2", "-c", "first.c", cwd=folder)
        run(compiler, "-O2", "-c", "-funsigned-char", "second.c", cwd=folder)
        run("ar", "rc", "libunits.a", "first.o", "second.o", cwd=folder)
        done = run(compiler, "-O2", dialect, "main.c", "-L.", "-lunits", "-o", compiler, cwd=folder)
        assert done.stderr == ""
    return folder


def test_each_file_keeps_its_own_names_types_and_flags(built_units, backend):
    outcome = execute(built_units / "nomp-cc", backend)
    assert outcome.stdout == run(built_units / "cc").stdout
    assert len(outcome.parallel) == 3


def test_relinking_is_enough_after_a_callee_changes(caller, tmp_path):
    for value in (2, 3):
        compile_to(tmp_path, "term", f"long term(int k) {{ return {value}; }}")
        assert link_and_run(tmp_path, caller, "term.o") == 1000 * value
    assert b"nomp source" not in (tmp_path / "a.out").read_bytes()


@pytest.mark.parametrize(
    ("kind", "words"),
    [("rc", ["-Wl,--whole-archive,libterm.a,--no-whole-archive"]), ("rcT", ["-L.", "-l:libterm.a"])],
)
def test_both_caller_and_callee_may_be_in_an_archive(caller, tmp_path, kind, words):
    compile_to(tmp_path, "elsewhere/a_name_too_long_for_a_header", term(4))
    run("ar", kind, "libterm.a", caller, "elsewhere/a_name_too_long_for_a_header.o", cwd=tmp_path)
    before = (tmp_path / "libterm.a").read_bytes()
    assert link_and_run(tmp_path, *words) == 4000
    assert (tmp_path / "libterm.a").read_bytes() == before


def test_the_kernel_calls_the_definition_that_the_linker_chooses(caller, tmp_path):
    compile_to(tmp_path, "weak", term(5, "__attribute__((weak))"))
    compile_to(tmp_path, "strong", term(6))
    run("ar", "rc", "libstrong.a", "strong.o", cwd=tmp_path)
    assert link_and_run(tmp_path, caller, "weak.o", "strong.o") == 6000
    assert link_and_run(tmp_path, caller, "weak.o", "libstrong.a") == 5000


@pytest.mark.parametrize(("compiler", "flags"), [("cc", ["-flto", "-g"]), ("clang", [])])
def test_other_ways_to_build(compiler, flags, tmp_path):
    require(compiler)
    env = {"NOMP_CC": compiler}
    compile_to(tmp_path, "term", term(7), *flags, env=env)
    (tmp_path / "main.c").write_text(NOMP)
    assert link_and_run(tmp_path, *flags, "main.c", "term.o", env=env) == 7000


def test_a_function_without_source_is_an_error(caller, tmp_path):
    compile_to(tmp_path, "plain", term(1), compiler="cc")
    compile_to(tmp_path, "secret", term(1), "-fno-nomp-source")
    compile_to(tmp_path, "wrapped", term(1) + "long __wrap_term(int k) { return 2; }")
    for words in (["plain.o"], ["secret.o"], ["wrapped.o", "-Wl,--wrap=term"]):
        message = run("nomp-cc", caller, *words, cwd=tmp_path, status=1).stderr
        assert "main.c:6:41: error[unseen-function]: a kernel cannot call `term`, whose source" in message
        assert not (tmp_path / "a.out").exists()


def test_plain_cc_refuses_an_unfinished_object(caller, tmp_path):
    compile_to(tmp_path, "term", term(1))
    assert "link_with_nomp_cc" in run("cc", caller, "term.o", cwd=tmp_path, status=1).stderr


def test_an_openmp_loop_without_the_source_stays_on_the_host(tmp_path):
    assert compile_to(tmp_path, "main", OPENMP, "-fnomp-openmp").stderr == ""
    compile_to(tmp_path, "term", term(8), compiler="cc")
    message = run("nomp-cc", "-fnomp-openmp", "main.o", "term.o", cwd=tmp_path).stderr
    assert "stays on the host: a kernel cannot call `term`, whose source nomp has not seen" in message
    assert run(tmp_path / "a.out").stdout == "8000\n"


def test_an_error_in_a_callee_names_its_file(caller, tmp_path):
    compile_to(tmp_path, "library/term", "long term(int k) {\n  return k ? term(k - 1) : 0;\n}\n")
    message = run("nomp-cc", caller, "library/term.o", cwd=tmp_path, status=1).stderr
    assert f"{tmp_path}/library/term.c:2:14: error[recursion]" in message
    assert "2 |   return k ? term(k - 1) : 0;" in message


def test_a_callees_arithmetic_and_atomics_are_kept(tmp_path):
    library = "int bins[4];\nvoid count(int k) {\n#pragma omp atomic\n"
    library += "bins[(k * 0x40000001 < 0) + (k & 2)]++;\n}\n"
    compile_to(tmp_path, "count", library, "-fwrapv", "-fopenmp")
    (tmp_path / "main.c").write_text(
        "#include <stdio.h>\nextern int bins[4];\nvoid count(int);\nint main(void) {\n"
        '#pragma omp parallel for\nfor (int k = 0; k < 400000; k++) count(k);\nprintf("%d", bins[3]);\n}\n'
    )
    assert link_and_run(tmp_path, "-fnomp-openmp", "main.c", "count.o") == 200000
    assert execute(tmp_path / "a.out").parallel


def test_lint_sees_across_the_files_it_is_given(tmp_path):
    (tmp_path / "main.c").write_text(NOMP)
    (tmp_path / "term.c").write_text("long term(int k) { return term(k); }")
    assert "warning[unseen-function]" in run("nomp-lint", "main.c", cwd=tmp_path).stdout
    assert (
        "term.c:1:27: error[recursion]" in run("nomp-lint", "main.c", "term.c", cwd=tmp_path, status=1).stdout
    )
    assert run("nomp-lint", "-fnomp-openmp", *sorted(UNITS.glob("*.c"))).stdout == ""


def test_explain_sees_across_the_files_it_is_given(tmp_path):
    (tmp_path / "main.c").write_text(NOMP)
    (tmp_path / "term.c").write_text(term(1))
    assert "loop `k`: parallel" in run("nomp", "explain", "--brief", "term.c", "main.c", cwd=tmp_path).stdout
