"""The profile's `parallel`, and the warnings for kernels whose work is not spread over threads."""

import re
from pathlib import Path

import pytest
import support

from nomp.frontend.driver import analyse_file

PROGRAM = Path(__file__).with_name("slow.c")
LONG, SHORT = 1_500_000, 100


def warned(text):
    return re.findall(r"warning\[mostly-sequential\]: kernel `(\w+)`", text)


def test_the_profile_and_the_warnings_follow_the_work(tmp_path, backend):
    cold = support.check_against_cc(PROGRAM, tmp_path, backend, LONG)
    on_cpu = backend == "cpu"
    assert cold.parallel == {"plain", "sweeps", "sum_until", "solver"}
    assert warned(cold.stderr) == [
        "short_inner",
        "beside",
        "shifted",
        "one_row",
    ]
    assert "around the tiny parallel loop `k`: loop `i` cannot run in parallel" in cold.stderr
    launches = {name: kernel["device_launches"] for name, kernel in cold.kernels.items()}
    assert (launches["plain"], launches["sweeps"]) == (1, 9)
    # A GPU leaves them to the host.
    assert launches["fixed_inner"] == launches["short_inner"] == (backend != "cuda")

    warm = support.execute(tmp_path / "program", backend, LONG)
    assert (warm.profile["compiled"], warm.stderr) == (0, cold.stderr)

    small = support.execute(tmp_path / "program", backend, SHORT)
    assert small.parallel == {
        "plain",
        "sweeps",
        "short_inner",
        "solver",
        "one_row",
        *["sum_until"] * (not on_cpu),
    }
    assert small.stderr == ""


def test_a_build_warns_only_where_no_argument_could_help():
    found = analyse_file(str(PROGRAM)).diagnostics
    assert [(each.rule, each.message.split("`")[1]) for each in found] == [
        ("mostly-sequential", "fixed_inner")
    ]


AROUND = "for (int i = 0; i < n; i++) for (int k = 0; k < 8; k++) s[k] = 0.5 * s[k] + a[i];"
BESIDE = "{ for (int k = 0; k < 8; k++) s[k] = 0; for (int i = 1; i < n; i++) a[i] += a[i - 1]; }"


@pytest.mark.parametrize(
    ("directive", "body", "rules"),
    [
        ("acc kernels", AROUND, ["mostly-sequential"]),
        ("acc kernels", BESIDE, ["mostly-sequential"]),
        ("omp target", AROUND, ["mostly-sequential"]),
        ("omp parallel for", AROUND, ["race"]),
        ("acc parallel loop seq", AROUND, []),
        ("acc serial", BESIDE, []),
    ],
)
def test_directives_are_warned_of_unless_they_ask_for_order(directive, body, rules, tmp_path):
    file = tmp_path / "kernel.c"
    file.write_text(f"double a[1 << 20], s[8];\nvoid f(int n) {{\n#pragma {directive}\n{body}\n}}\n")
    flag = "-fopenacc" if directive.startswith("acc") else "-fnomp-openmp"
    printed = support.run("nomp-cc", flag, "-c", file, "-o", tmp_path / "kernel.o").stderr
    assert re.findall(r"warning\[([\w-]+)\]", printed) == rules
