"""Subscripts that a launch cannot bound are tested, until a launch is known to repeat a clean one."""

from pathlib import Path

import numpy as np
import pytest
import support

import nomp
from nomp.codegen import pipeline, plan
from nomp.codegen.preview import imagined_launch
from nomp.frontend.function import read_function
from nomp.kernels.launch import Settings


def test_a_change_to_what_decides_the_subscripts_brings_the_tests_back(backend, tmp_path):
    binary = support.build(Path(__file__).with_name("gather.c"), tmp_path / "gather")
    assert support.execute(binary, backend, "nothing").stdout == "3500\n"
    for change in ("upload", "guard", "pointer", "scalar"):
        done = support.run(binary, change, env={"NOMP_BACKEND": backend}, status=1)
        assert "kernel `gather` used `from` (line 15) outside its mapping" in done.stderr
        assert not done.stdout


def variant_of(statement):
    text = (
        f"void f(int n, double a, int *k, double *x, double *y) {{ for (int i = 1; i < n; i++) {statement} }}"
    )
    kernel = read_function(text)
    launch = imagined_launch(kernel, "cpu", {"n": 1 << 20}, Settings())
    launch.sees_versions = True
    return pipeline.compile_variant(kernel, launch).variant


def is_tested(steps):
    return any(plan.Fault() in run.arguments for run in plan.runs(steps))


@pytest.mark.parametrize(
    "statement",
    [
        "y[i] = x[i - 2 < 0 ? 0 : i - 2 > n - 1 ? n - 1 : i - 2];",
        "{ if (i == 1) continue; y[i] = x[i - 2]; }",
        "y[i] = x[k[i] & 255];",
    ],
)
def test_subscripts_that_the_launch_bounds_cost_nothing(statement):
    assert not is_tested(variant_of(statement).steps)


def test_a_rerun_depends_only_on_what_steers():
    variant = variant_of("y[i] = a * x[k[i]];")
    assert is_tested(variant.steps) and not is_tested(variant.rerun.steps)
    assert variant.rerun.steering == ("n", "k")
    assert variant_of("{ y[i] = x[k[i]]; k[i]++; }").rerun is None


def test_python_gets_an_exception_and_can_go_on():
    gather = nomp.kernel(
        "void f(int *k, double *x, double *y) { for (int i = 0; i < 4; i++) y[i] = x[k[i]]; }"
    )
    x, y = np.arange(4.0), np.zeros(4)
    with pytest.raises(ValueError, match="outside argument `x`"):
        gather(k=np.array([0, 1, 1 << 30, 2], np.int32), x=x, y=y)
    gather(k=np.array([3, 1, 1, 2], np.int32), x=x, y=y)
    assert list(y) == [3, 1, 1, 2]
