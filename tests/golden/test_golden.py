"""The schedule, launches and code of the examples and benchmark programs, as text that a diff can show.

Other tests say whether an answer is right. These notice a lost tile, vector loop or launch size.
After a change that you meant: make test ARGS="tests/golden --update-golden"
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import support

from nomp.codegen import pipeline, plan
from nomp.codegen.preview import DEVICES, imagined_launch
from nomp.codegen.targets.cpu import vector_math
from nomp.frontend.driver import analyse_file
from nomp.kernels.ir import formula
from nomp.kernels.ir.outline import outline
from nomp.kernels.launch import Settings
from nomp.runtime.paths import include_dir

PROGRAMS = sorted([*support.ROOT.glob("examples/*.c"), *support.ROOT.glob("benchmarks/programs/*.c")])
# By kernel, where the usual size of 1000 is not what the program means.
SIZES = {"batched": {"n": 32}}


class EveryVectorFunction:
    """Stands for glibc's libmvec, whose contents depend on the machine."""

    def __getattr__(self, name):
        return name


def launches(steps, values):
    for step in steps:
        if isinstance(step, plan.Repeat):
            start, stop = (formula.evaluate(each, values) for each in (step.start, step.stop))
            yield f"{stop - start} times:"
            inside = {**values, formula.Input("counter", step.counter): start}
            yield from (f"  {line}" for line in launches(step.steps, inside))
        else:
            groups = tuple(formula.evaluate(each, values) for each in step.groups)
            yield f"{step.function}: groups {groups}, items {step.local}"


def describe(kernel, backend):
    launch = imagined_launch(kernel, backend, SIZES.get(kernel.name, {}), Settings())
    compiled = pipeline.compile_variant(kernel, launch)
    nest, variant = compiled.nest, compiled.variant
    parallel = bool(formula.evaluate(variant.parallel, launch.values))
    yield f"==== {kernel.name}: parallel {parallel}, options {list(variant.options)}"
    yield from (f"step: {title}" for title, _ in nest.history[1:])
    yield outline(nest.history[-1][1]).rstrip()
    yield from launches(variant.steps, launch.values)
    yield variant.source


def described(source, backend):
    program = analyse_file(str(source), ["-isystem", str(include_dir())]).program
    return "\n".join(line for region in program.regions for line in describe(region.kernel, backend))


@pytest.mark.parametrize("backend", DEVICES)
@pytest.mark.parametrize("source", PROGRAMS, ids=lambda source: source.stem)
def test_generated_code_is_as_recorded(source, backend, assert_as_recorded, monkeypatch):
    monkeypatch.setattr(vector_math, "_libmvec", EveryVectorFunction)
    text = described(source, backend)
    assert text
    assert_as_recorded(text, Path(__file__).parent / backend / f"{source.stem}.txt")


def test_generated_code_depends_neither_on_earlier_kernels_nor_on_hashes():
    def last_of(programs, seed):
        script = f"from golden.test_golden import *; print([described(p, 'cpu') for p in {programs}][-1])"
        environment = {**os.environ, "PYTHONHASHSEED": seed, "PYTHONPATH": str(support.ROOT / "tests")}
        return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)

    gemm, heat = (str(support.ROOT / f"benchmarks/programs/{name}.c") for name in ("gemm", "heat3d"))
    assert last_of([gemm], "1") == last_of([heat, gemm], "2")
