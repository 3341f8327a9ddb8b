"""Launches wait and are fused, and nothing that the program can see tells."""

from pathlib import Path

import pytest
from support import ROOT, assert_same_output, build, check_against_cc, execute, run

SOURCE = Path(__file__).with_name("sequences.c")
EAGER, OFF = {"NOMP_FUSE": 2}, {"NOMP_FUSE": 0}
LARGE = 1 << 19


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return build(
        SOURCE, tmp_path_factory.mktemp("plain") / "plain", "-w", "-pthread", "-lgomp", compiler="cc"
    )


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(SOURCE, tmp_path_factory.mktemp("sequences") / "program", "-pthread", "-lgomp")


def fused(outcome):
    return {name for name, kernel in outcome.kernels.items() if kernel["fused_launches"]}


@pytest.mark.parametrize("between", ["fork", "reader", "launcher", "exit", "pointer", "field"])
def test_a_launch_that_waits_is_not_passed(plain, program, between):
    outcome = execute(program, "cpu", between, env=EAGER)
    assert_same_output(run(plain, between).stdout, outcome.stdout, 1e-12)
    assert {"scale", "add"} <= fused(outcome)


def test_a_sum_for_the_host_ends_a_fused_sequence(plain, program):
    outcome = execute(program, "cpu", "sum", env=EAGER)
    assert_same_output(run(plain, "sum").stdout, outcome.stdout, 1e-12)
    assert [each["fused_launches"] for each in outcome.kernels.values()] == [39] * 3


def test_a_launch_keeps_the_rounding_mode_that_it_was_made_in(program):
    upward, nearest = (execute(program, "cpu", each, env=EAGER) for each in ("rounding", "exit"))
    assert upward.stdout == nearest.stdout


def test_large_launches_are_fused_by_default_and_the_cache_changes_no_bit(plain, program, tmp_path):
    cold, warm = (execute(program, "cpu", "sum", LARGE, env={"NOMP_CACHE_DIR": tmp_path}) for _ in range(2))
    assert (cold.profile["compiled"], warm.profile["compiled"]) == (4, 0)
    assert cold.stdout == warm.stdout
    assert_same_output(run(plain, "sum", LARGE).stdout, warm.stdout, 1e-9)
    assert list(warm.kernels) == ["scale", "add", "total"]
    for name, kernel in warm.kernels.items():
        assert 0 < kernel["fused_launches"] == cold.kernels[name]["fused_launches"] < kernel["launches"] == 40
        assert kernel["seconds"] > 0


@pytest.mark.parametrize(("arguments", "env"), [(["sum"], {}), (["sum", LARGE], OFF), (["clocks"], EAGER)])
def test_small_launches_timed_ones_and_the_setting_fuse_nothing(program, arguments, env):
    assert not fused(execute(program, "cpu", *arguments, env=env))


@pytest.mark.parametrize("reader", ["signal", "driver"])
def test_no_launch_starts_in_a_signal_handler_or_inside_an_unknown_library(program, reader, tmp_path):
    """Either may hold a lock that a launch needs."""
    source, driver = tmp_path / "driver.c", tmp_path / "driver.so"
    source.write_text("#include <time.h>\nlong enter(void) { return clock(); }\n")
    run("cc", "-shared", "-fPIC", source, "-o", driver)
    assert fused(execute(program, "cpu", reader, env={**EAGER, "DRIVER": driver})) == {"scale", "add"}


def test_launches_run_one_by_one_where_nothing_can_be_compiled(program, tmp_path):
    apart = execute(program, "cpu", "sum", env={"NOMP_CACHE_DIR": tmp_path, **OFF})
    for unable in ({"NOMP_CACHE_FROZEN": 1}, {"NOMP_PYTHON": tmp_path / "absent"}):
        outcome = execute(program, "cpu", "sum", env={"NOMP_CACHE_DIR": tmp_path, **EAGER, **unable})
        assert (outcome.stdout, outcome.stderr, fused(outcome)) == (apart.stdout, "", set())


def test_an_error_names_its_own_pragma(program):
    line = SOURCE.read_text().splitlines().index('#pragma nomp for name("add")') + 1
    outcome = execute(program, "cpu", "unmapped", env=EAGER, status=1)
    assert f"sequences.c:{line}: error: kernel `add` uses `from`" in outcome.stderr


def test_tiny_launches_that_repeat_share_a_launch(plain, program):
    outcome = execute(program, "opencl", "tiny", 32)
    assert outcome.stdout == run(plain, "tiny", 32).stdout
    assert outcome.kernels["add"]["launches"] == 2000
    assert outcome.kernels["add"]["device_launches"] < 500


def test_sweeps_that_share_an_annotation_are_fused_under_it(tmp_path):
    outcome = check_against_cc(ROOT / "benchmarks/steps.c", tmp_path, env=EAGER)
    names = {name.rpartition("_")[0] for name in fused(outcome)}
    assert names >= {"copy", "scale_and_add", "add_scaled", "weighted_dot"}


SCRIPTS = """
import loopy as lp
from loopy.symbolic import SubstitutionMapper
from pymbolic import var

def blocks(knl, context):
    return lp.split_iname(knl, "i", 512, outer_tag="g.0", inner_tag="l.0")

def in_place(knl, context):
    rename = SubstitutionMapper({var("source"): var("to")}.get)
    kernel = knl.default_entrypoint
    changed = [each.with_transformed_expressions(rename) for each in kernel.instructions]
    return blocks(knl.with_kernel(kernel.copy(instructions=changed)), context)
"""


def test_scripts_and_annotations_that_only_map_their_loop_are_fused_with_bare_kernels(tmp_path):
    (tmp_path / "sweeps.py").write_text(SCRIPTS)
    source = Path(__file__).with_name("scripted.c")
    outcome = check_against_cc(source, tmp_path, env={"NOMP_SCRIPTS_DIR": tmp_path})
    assert fused(outcome) == {"add_scaled", "mask", "halve", "dot"}
    assert outcome.kernels["dot"]["device_launches"] == 60 - outcome.kernels["dot"]["fused_launches"]


def test_a_solver_in_a_region_keeps_its_sums_on_the_device(tmp_path):
    source = Path(__file__).with_name("solver.c")
    plain, program = build(source, tmp_path / "plain", compiler="cc"), build(source, tmp_path / "solver")

    outcome = execute(program, "opencl", 5000)
    assert_same_output(run(plain, 5000).stdout, outcome.stdout, 1e-6)
    (whole,) = outcome.kernels.values()
    # Four sweeps and two runs of scalar statements. On OpenCL, each sum takes one more.
    assert (whole["launches"], whole["device_launches"], outcome.stderr) == (1, 1 + 200 * 8, "")


def test_a_host_loop_around_a_large_stencil_is_tiled_in_time(tmp_path):
    step = check_against_cc(Path(__file__).with_name("swapped_grids.c"), tmp_path).kernels["step"]
    assert step["launches"] == 31 > step["fused_launches"] > step["device_launches"]
