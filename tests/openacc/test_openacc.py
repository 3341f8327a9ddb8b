import re
from pathlib import Path

import pytest
import support

HERE = Path(__file__).parent
STRICT = ("-fopenacc", "-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror")


def test_regions_print_what_plain_cc_does_and_run_in_parallel(tmp_path, backend):
    outcome = support.check_against_cc(HERE / "regions.c", tmp_path, backend, flags=STRICT)
    in_order = {name.rpartition("_")[0] for name in outcome.kernels.keys() - outcome.parallel}
    assert in_order == {"array_of_each_gang", "racing", "conditional"}
    assert "tuned" in outcome.parallel


@pytest.fixture(scope="module")
def data_program(tmp_path_factory):
    return support.build(HERE / "data.c", tmp_path_factory.mktemp("data") / "data", *STRICT)


def test_data_clauses_and_routines_follow_the_specification(data_program, backend):
    assert support.execute(data_program, backend).profile["bytes_from"] > 0


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("absent", r"data\.c:13: error: `x\[0:n\]` is not present"),
        ("partial", r"data\.c:\d+: error: `x\[4:8\]` is only partly present"),
        ("underived", r"data\.c:\d+: error: `x` is not on the device"),
    ],
)
def test_a_fault_at_run_time_is_named(data_program, fault, message):
    assert re.search(message, support.run(data_program, fault, env={"NOMP_BACKEND": "cpu"}, status=1).stderr)


@pytest.mark.parametrize(
    ("choice", "message"), [("vendor", "this run has no `radeon` device"), ("device", "in place of device 1")]
)
def test_a_program_that_names_another_device_runs_with_a_warning(data_program, choice, message):
    done = support.run(data_program, choice, env={"NOMP_BACKEND": "cpu"})
    assert re.search(f"acc_set_device_num: warning: .*{message}", done.stderr)


def test_turning_to_the_host_is_an_error_while_data_is_mapped(tmp_path):
    (tmp_path / "host.c").write_text("""int x[8]; int main(void) {
        #pragma acc set device_type(host)
        #pragma acc enter data create(x)
        #pragma acc set device_type(host)
        }""")
    program = support.build(tmp_path / "host.c", tmp_path / "host", "-fopenacc")
    done = support.run(program, env={"NOMP_BACKEND": "opencl"}, status=1)
    assert re.search(r":2: warning: this run has no `host`.*:4: error: cannot switch", done.stderr, re.S)


def reported(text):
    return {(int(line), *rest) for line, *rest in re.findall(r"\.c:(\d+):\d+: (\w+)\[([\w-]+)\]", text)}


def test_lint_reports_each_mistake_on_its_line():
    lines = enumerate((HERE / "mistakes.c").read_text().splitlines(), 1)
    marks = ((number, re.search(r"// (\w+): ([\w-]+)$", line)) for number, line in lines)
    expected = {(number, *mark.groups()) for number, mark in marks if mark}
    assert reported(support.run("nomp-lint", HERE / "mistakes.c", status=1).stdout) == expected


def test_what_nomp_cannot_run_is_an_error_when_compiling(tmp_path):
    done = support.run("nomp-cc", "-fopenacc", "-c", HERE / "mistakes.c", cwd=tmp_path, status=1)
    findings = {finding[1:] for finding in reported(done.stderr)}
    assert {("error", "varying-pointer"), ("warning", "race")} <= findings
    assert not list(tmp_path.iterdir())


def test_without_the_flag_directives_are_left_alone():
    assert "#pragma acc enter data" in support.run("nomp-cc", "-E", HERE / "data.c").stdout


def test_clang_builds_the_same_program(tmp_path):
    support.require("clang")
    command = ("nomp-cc", *STRICT, HERE / "data.c", "-o", tmp_path / "data")
    support.run(*command, env={"NOMP_CC": "clang"})
    assert support.execute(tmp_path / "data").kernels


def test_the_manual_example_runs(tmp_path):
    example = re.search(r"```c\n(.*?)```", (support.ROOT / "docs/openacc.md").read_text(), re.S)[1]
    assert len(support.check_against_cc(example, tmp_path, flags=["-fopenacc"]).parallel) == 2


def test_a_short_region_borrows_a_type_that_the_device_lacks_from_the_host(backend, tmp_path):
    source = """
    #include <stdio.h>
    int main(void) {
      static long double a[100];
      static double b[100];
      long double total = 1;
    #pragma acc data copyout(a) create(b)
      {
    #pragma acc parallel loop
        for (int i = 0; i < 100; i++) b[i] = i;
    #pragma acc parallel loop reduction(+: total)
        for (int i = 0; i < 100; i++) total += a[i] = b[i] + 0x1p-56L;
      }
      printf("%d %.0Lf\\n", a[99] > 99, total);
    }"""
    support.check_against_cc(source, tmp_path, backend, flags=["-fopenacc"])
