"""nomp-cc in the place of cc."""

import os
import re
from pathlib import Path

import pytest
from support import COMMANDS, ROOT, check_against_cc, execute, require, run

STRICT = ("-O2", "-Wall", "-Wextra", "-Wpedantic", "-Werror")
HEADER = """static inline void scale(int n, int *a) {
#pragma nomp update(to: a[0, n])
#pragma nomp for name("scale")
  for (int i = 0; i < n; i++) a[i] *= FACTOR;
#pragma nomp update(from: a[0, n])
}
"""
LIBRARY = '#include "scale.h"\nint last(void) { int a[3] = {1, 2, 3}; scale(3, a); return a[2]; }\n'
MAIN = '#include <stdio.h>\nint last(void);\nint main(void) { printf("%d\\n", last()); return 0; }\n'
AWKWARD = """#include <math.h>
#include <stdio.h>
#define to 1
#define max 2
#define COUNT (2 * HALF)
#define HALF 4
#define EQUAL(a, b) ((a) == (b))
#define OFFLOAD _Pragma("nomp for name(by_macro)")
struct grid { int n; double *x; };
static double weight = 2;
static double weighed(double x) { return weight * x; }
inline void exported(struct grid *g) {
#pragma nomp for
  for (int i = 0; i < g->n; i++) g->x[i] += 1;
}
void exported(struct grid *g);
int main(int argc, char **argv) {
#pragma nomp init(argc, argv)
  double a[COUNT] = {0}, weight = 100, peak = -INFINITY, unset;
  struct grid g = {COUNT, a};
  register int i;
  if (EQUAL(argc, 99))
#pragma nomp sync
    puts(argv[0]);
#pragma nomp update(to: a[0, COUNT])
  switch (argc) {
  case 1: weight++; /* fall through */
  default:
    OFFLOAD
    for (i = 0; i < COUNT; i++) { unset = weighed(i); a[i] = unset + weight; }
  }
  exported(&g);
#pragma GCC unroll 2
#pragma nomp for reduce(peak, max)
  for (i = 0; i < COUNT; i++) peak = fmax(peak, a[i]);
  printf("%.1f %d %d\\n", peak, i, __LINE__);
  return 0;
}
"""


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    (folder / "the headers").mkdir(parents=True)
    (folder / "the headers" / "scale.h").write_text(HEADER)
    (folder / "library.c").write_text(LIBRARY)
    (folder / "main.c").write_text(MAIN)
    return folder


def cc(folder, *arguments, **options):
    return run("nomp-cc", "-I", "the headers", "-DFACTOR=5", *arguments, cwd=folder, **options)


def assert_scales(binary):
    outcome = execute(binary)
    assert (outcome.stdout, outcome.parallel) == ("15\n", {"scale"})


def test_awkward_host_code_gives_ccs_answer(tmp_path):
    assert "by_macro" in check_against_cc(AWKWARD, tmp_path).parallel


@pytest.mark.parametrize("compiler", ["cc", "clang"])
@pytest.mark.parametrize("standard", ["c99", "gnu2x"])
def test_host_code_draws_no_warning(compiler, standard, tmp_path):
    require(compiler)
    (tmp_path / "a.c").write_text(AWKWARD)
    done = run("nomp-cc", *STRICT, f"-std={standard}", "a.c", "-lm", cwd=tmp_path, env={"NOMP_CC": compiler})
    assert done.stderr == ""


def test_several_sources_through_a_response_file(project):
    (project / "words").write_text("main.c 'library.c' -fnomp -lnomp -o \"my program\"")
    cc(project, "@words")
    assert_scales(project / "my program")


def test_static_and_shared_libraries_hold_kernels(project):
    cc(project, "-c", "-fPIC", "library.c")
    run("ar", "rc", "libstatic.a", "library.o", cwd=project)
    cc(project, "main.c", "-L.", "-lstatic", "-o", "first")
    cc(project, "-shared", "library.o", "-o", "libshared.so")
    run("cc", "main.c", "-L.", "-lshared", "-Wl,-rpath,$ORIGIN", "-o", "second", cwd=project)
    assert_scales(project / "first")
    assert_scales(project / "second")


def test_preprocessed_and_assembly_output_build_the_same_program(project):
    (project / "library.i").write_text(cc(project, "-E", "library.c").stdout)
    cc(project, "-S", "library.i")
    cc(project, "library.s", "-x", "c", "-", input=MAIN)
    assert_scales(project / "a.out")


@pytest.mark.parametrize("flags", [("-MD",), ("-MMD", "-MP", "-MF", "out/x.d", "-MT", "target")])
def test_dependency_files_match_ccs(project, flags):
    (project / "out").mkdir()
    arguments = (
        "-I",
        "the headers",
        "-include",
        "stddef.h",
        "-DFACTOR=5",
        *flags,
        "-c",
        "library.c",
        "-o",
        "out/x.o",
    )
    found = []
    for compiler in ("cc", "nomp-cc"):
        run(compiler, *arguments, cwd=project)
        found.append((project / "out/x.d").read_text())
        (project / "out/x.d").unlink()
    assert found[0] == found[1]


def test_a_program_without_pragmas_does_not_need_libnomp(tmp_path):
    (tmp_path / "a.c").write_text("int main(void) { return _NOMP - 1; }")
    run("nomp-cc", "a.c", cwd=tmp_path)
    run(tmp_path / "a.out")
    assert b"libnomp" not in (tmp_path / "a.out").read_bytes()


def test_a_refused_file_leaves_no_output(project):
    done = cc(project, "-UFACTOR", "-c", "library.c", status=1)
    assert "scale.h:4:39: error[unknown-name]" in done.stderr
    assert not (project / "library.o").exists()


def test_the_host_compilers_errors_point_at_the_users_line(project):
    (project / "library.c").write_text(LIBRARY + "int broken(void) { return missing; }\n")
    assert re.search(r"library\.c:3:\d+: error", cc(project, "-c", "library.c", status=1).stderr)


def test_a_layout_that_nomp_does_not_foresee_is_an_error(tmp_path):
    source = ROOT / "tests/frontend/programs/layouts.c"
    done = run("nomp-cc", "-fsingle-precision-constant", "-c", source, cwd=tmp_path, status=1)
    assert "disagree on the type or layout" in done.stderr


def test_a_missing_host_compiler_is_named(project):
    assert "`no-such-cc`" in cc(project, "main.c", env={"NOMP_CC": "no-such-cc"}, status=1).stderr


def test_files_as_users_save_them(project):
    header = b"\xef\xbb\xbf// caf\xe9\r\n" + HEADER.replace("  ", "\t").replace("\n", "\r\n").encode()
    (project / "the headers" / "scale.h").write_bytes(header)
    Path(project / "library.c").rename(project / 'a "b" é.c')
    cc(project, "main.c", 'a "b" é.c')
    assert_scales(project / "a.out")


def test_gdb_finds_the_users_lines(project):
    require("gdb")
    cc(project, "-g", "main.c", "library.c")
    listing = run("gdb", "-batch", "-ex", "list last", "-ex", "info source", "a.out", cwd=project).stdout
    assert "2\tint last(void)" in listing
    assert "Current source file is library.c" in listing


def test_make_takes_it_as_cc(project):
    (project / "Makefile").write_text("CPPFLAGS = -I'the headers' -DFACTOR=5\nmain: main.o library.o\n")
    run("make", "CC=nomp-cc", cwd=project)
    assert_scales(project / "main")


def test_cmake_takes_it_as_cc(project):
    require("cmake")
    (project / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(scale C)\nadd_executable(main main.c library.c)\n"
        'target_include_directories(main PRIVATE "the headers")\n'
        "target_compile_definitions(main PRIVATE FACTOR=5)\n"
    )
    run("cmake", "-B", "build", cwd=project, env={"CC": os.fspath(COMMANDS / "nomp-cc")})
    run("cmake", "--build", "build", cwd=project)
    assert_scales(project / "build" / "main")


def test_a_configure_script_takes_it_as_cc(project):
    require("autoconf")
    (project / "configure.ac").write_text(
        "AC_INIT([scale], [1])\nAC_PROG_CC\nAC_CHECK_LIB([m], [cos])\nAC_CHECK_FUNCS([no_such_function])\n"
        "AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"
    )
    (project / "Makefile.in").write_text(
        "CC = @CC@\nCFLAGS = @CFLAGS@ -I'the headers' -DFACTOR=5\nLDLIBS = @LIBS@\nmain: main.o library.o\n"
    )
    run("autoconf", cwd=project)
    checks = run("./configure", "CC=nomp-cc", cwd=project).stdout
    assert "cos in -lm... yes" in checks
    assert "no_such_function... no" in checks
    run("make", cwd=project)
    assert_scales(project / "main")
