import re
from pathlib import Path

import pytest
import support
from manual import DOCS, follow

from nomp.frontend.driver import analyse_file

HERE = Path(__file__).parent
STRICT = ("-Wall", "-Wextra", "-Wshadow", "-Wpedantic", "-Werror")


def functions(outcome):
    return {name.rpartition("_")[0] for name in outcome.parallel}


def test_host_code_and_kernels_see_what_the_other_wrote(tmp_path, backend):
    outcome = support.check_against_cc(HERE / "host_code.c", tmp_path, backend, flags=STRICT)
    expected = {
        "step",
        "ramp",
        "with_temporaries",
        "overlapping_and_indirect",
        "average",
        "scalars_come_back",
    }
    assert functions(outcome) >= expected
    assert "too_short" not in functions(outcome)


def test_loops_that_only_look_sequential(tmp_path, backend):
    outcome = support.check_against_cc(HERE / "seeming.c", tmp_path, backend)
    assert functions(outcome) == {
        "histogram",
        "classes",
        "look_up",
        "wrap_around",
        "tie_break",
        "tie_by_index",
        "map_halved",
        "map_raised",
        "map_sqrtf",
        "walks",
        "slopes_halved",
        "slopes_raised",
    }


def test_kernels_that_hold_under_a_condition(tmp_path, backend):
    outcome = support.check_against_cc(
        HERE / "choosing.c", tmp_path, backend, flags=["-Wall", "-Wextra", "-Werror"]
    )
    launches = {name.rpartition("_")[0]: outcome.kernels[name]["launches"] for name in outcome.parallel}
    assert launches == {"main": 1, "range": 2, "member_scaled": 1, "member_shifted": 1, "global_shifted": 1}


def test_loops_that_the_device_cannot_hold_stay_on_the_host(tmp_path, backend):
    source = """
        #include <stdio.h>
        static int length[9000], sum[9000];
        static int reversed(int n, int seed) {
          int own[n], found = 0;
          for (int k = 0; k < n; k++) own[k] = k * seed;
          for (int k = 0; k < n; k++) found += own[n - 1 - k] * k;
          return found;
        }
        int main(void) {
        #pragma nomp region
          for (int t = 0; t < 2; t++) {
            for (int i = 0; i < 9000; i++) length[i] = 1 + (i + t) % 9;
            for (int i = 0; i < 9000; i++) sum[i] += reversed(length[i], i);
        #pragma omp parallel for
            for (int i = 0; i < 9000; i++) sum[i] -= reversed(length[i], 3);
            printf("%d\\n", sum[777]);
          }
        }
    """
    outcome = support.check_against_cc(source, tmp_path, backend, flags=["-fnomp-openmp"])
    warnings = re.findall(
        r"warning: this loop stays on the host: the size of `own` is not known", outcome.stderr
    )
    assert len(warnings) == (0 if backend == "cpu" else 2)


def test_an_annotation_may_vouch_for_a_loop(tmp_path):
    (tmp_path / "moves.nomp").write_text("domain moves\nannotation scatter(i: loop) { independent(i) }\n")
    source = """
        void f(int n, const int *to, double *a) {
        #pragma nomp region annotate("moves.scatter", "i")
          for (int i = 0; i < n; i++) a[to[i]] = i;
        }
    """
    analysis = analyse_file(str(tmp_path / "vouched.c"), text=source)
    assert not analysis.diagnostics
    assert [each.only_follows_data for each in analysis.program.search.found] == [False]


def test_clauses_pragmas_mappings_and_threads(tmp_path, backend):
    outcome = support.check_against_cc(HERE / "with_pragmas.c", tmp_path, backend, flags=STRICT)
    assert outcome.parallel >= {"named", "named_2", "named_3", "scatter", "marked"}
    assert len([name for name in outcome.parallel if name.startswith("clauses_")]) == 1


def test_arrays_cross_once_when_the_loops_are_in_another_file(tmp_path, backend):
    plain = support.build(HERE / "solver.c", tmp_path / "plain", HERE / "algebra.c", compiler="cc")
    want = support.run(plain).stdout
    for name in ("solver", "algebra"):
        support.run("nomp-cc", "-O2", "-ffast-math", *STRICT, "-c", HERE / f"{name}.c", cwd=tmp_path)
    support.run("nomp-cc", "solver.o", "algebra.o", "-o", "program", "-lm", cwd=tmp_path)
    outcome = support.execute(tmp_path / "program", backend)
    support.assert_same_output(want, outcome.stdout, 1e-4)
    assert functions(outcome) >= {"multiply", "dot", "combine"}
    vectors, matrix = 4 * 40000 * 8, 40000 * (4 + 3 * 12)
    assert outcome.profile["bytes_to"] < 1.1 * (vectors + matrix)
    assert outcome.profile["bytes_from"] < 1.1 * vectors
    assert backend != "cpu" or outcome.profile["bytes_to"] == 0


def test_logging_and_timing_move_no_array(tmp_path, backend):
    source = """
        #include <stdarg.h>
        #include <stdio.h>
        #include <time.h>
        static void note(const char *format, ...) {
          char line[200];
          va_list list;
          va_start(list, format);
          vsnprintf(line, sizeof line, format, list);
          va_end(list);
          puts(line);
        }
        int main(void) {
          double a[9000] = {0};
          struct timespec now;
        #pragma nomp region
          for (int t = 0; t < 6; t++) {
            for (int i = 0; i < 9000; i++) a[i] += i % 7;
            clock_gettime(CLOCK_MONOTONIC, &now);
            note("%s %d %g", "step", t, a[5]);
          }
        }
    """
    outcome = support.check_against_cc(source, tmp_path, backend)
    assert [each["launches"] for each in outcome.kernels.values()] == [6]
    assert max(outcome.profile["bytes_to"], outcome.profile["bytes_from"]) < 1.1 * 9000 * 8


def test_rows_stay_on_the_device(tmp_path, backend):
    outcome = support.check_against_cc(HERE / "rows.c", tmp_path, backend)
    assert functions(outcome) == {"blur", "shift"}
    assert max(outcome.profile["bytes_to"], outcome.profile["bytes_from"]) < 1.1 * 3 * 120 * 120 * 8
    want = support.run(tmp_path / "plain", "meddle").stdout
    support.assert_same_output(want, support.execute(tmp_path / "program", backend, "meddle").stdout)


def test_random_turns_of_host_and_device(tmp_path, backend):
    support.check_against_cc(HERE / "shuffled.c", tmp_path, backend, "1", "2000")


def test_neighbouring_openmp_loops_keep_their_arrays(tmp_path, backend):
    source = """
        #include <stdio.h>
        static double a[9000], b[9000];
        static void sweep(double *to, const double *from) {
        #pragma omp parallel for
          for (int i = 1; i < 8999; i++) to[i] = 0.5 * (from[i - 1] + from[i + 1]) + i % 3;
        }
        int main(void) {
          for (int t = 0; t < 20; t++) sweep(a, b), sweep(b, a), b[0] = b[1];
          printf("%g\\n", b[4]);
        }
    """
    outcome = support.check_against_cc(source, tmp_path, backend, flags=["-fnomp-openmp"])
    assert [each["launches"] for each in outcome.kernels.values()] == [40]
    assert max(outcome.profile["bytes_to"], outcome.profile["bytes_from"]) < 3 * 9000 * 8


def test_clang_builds_watched_code(tmp_path):
    support.require("clang")
    support.run("nomp-cc", *STRICT, "-c", HERE / "host_code.c", cwd=tmp_path, env={"NOMP_CC": "clang"})


def test_explain_counts_what_is_offloaded_and_what_stays():
    said = support.run("nomp", "explain", "--brief", "solver.c", "algebra.c", cwd=HERE).stdout
    assert said.endswith("Offloaded: 2. On the host: 2.\n")
    assert re.search(r"algebra.c:\d+: this loop stays on the host: .* dependence through `sum`", said)


def test_the_manual_shows_what_its_example_prints(tmp_path):
    assert follow(DOCS / "regions.md", tmp_path)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("#pragma nomp region\n", "has no code to cover"),
        ("#pragma nomp region\n#pragma nomp sync\n", "has no code to cover"),
        ("#pragma nomp region\nint m = n;", "has no code to cover"),
        ("goto in;\n#pragma nomp region\n{ in: a[0] = 1; }", "lets a jump enter"),
        ("switch (n) {\n#pragma nomp region\n{ case 1: a[0] = 1; } }", "lets a jump enter"),
        ("#pragma nomp region reduce(\n;", "ends too early"),
        ("#pragma nomp region\n{\n#pragma nomp for\nwhile (n--) a[n] = 0; }", "not followed by a `for`"),
        ('#pragma nomp region indepedent("i")\nfor (int i = 0; i < n; i++) a[i] = 0;', "indepedent"),
        ('#pragma nomp region reduce("n")\nfor (int i = 0; i < n; i++) a[i] = 0;', "wrong arguments"),
    ],
)
def test_mistakes_are_errors(body, words):
    found = analyse_file("mistake.c", text=f"void f(int n, double *a) {{\n{body}\n}}\n").diagnostics
    assert [each for each in found if each.severity == "error" and words in each.message], found
