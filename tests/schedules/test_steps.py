"""Steps that would change the result are refused. tests/generated checks the results of those that apply."""

import pytest
import support

from nomp.annotations.nest import Nest
from nomp.annotations.steps.catalogue import STEPS
from nomp.codegen.preview import imagined_launch
from nomp.codegen.targets.registry import target_for
from nomp.frontend.function import read_function
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.ir.outline import outline
from nomp.kernels.launch import Settings

ROWS, COLUMNS = "for (int i = 1; i < n; i++)", "for (int j = 1; j < n; j++)"


def nest_of(body):
    kernel = read_function(f"void f(int n, double *a, double *b, double g[n][n]) {{ {body} }}", [])
    launch = imagined_launch(kernel, "cuda", {}, Settings())
    return Nest(kernel, launch, target_for(launch.device))


@pytest.mark.parametrize(
    ("body", "step", "witness"),
    [
        (f"{ROWS} a[i] = a[i - 1];", ("map", "i", ir.Axis("group", 0)), "iteration 2 reads `a[1]`"),
        (f"{ROWS} a[i] = a[i - 1];", ("vectorize", "i"), "iteration 2 reads `a[1]`"),
        (
            f"{ROWS} for (int j = 0; j < n - 1; j++) g[i][j] = g[i - 1][j + 1];",
            ("reorder", "j", "i"),
            "(i=2, j=0) reads",
        ),
        (f"{ROWS} {{ a[i] = b[i - 1]; b[i] = 2; }}", ("distribute", "i"), "iteration 2 reads `b[1]`"),
        (f"{ROWS} a[i] = 1; {COLUMNS} b[j] = a[j + 1];", ("fuse", "i", "j"), "iteration 2 writes `a[2]`"),
        (f"{ROWS} {{ a[0] += b[i]; b[i] = a[0]; }}", ("reduce", "i"), "`a[0]`"),
    ],
)
def test_an_illegal_step_is_refused_with_a_witness(body, step, witness):
    with pytest.raises(NompError) as refused:
        STEPS[step[0]].function(nest_of(body), *step[1:])
    assert witness in refused.value.diagnostic.notes[0].message


def test_a_sequential_pair_may_swap_when_its_dependences_point_forward():
    nest = nest_of(f"{ROWS} {COLUMNS} g[i][j] = g[i - 1][j] + g[i][j - 1];")
    STEPS["reorder"].function(nest, "j", "i")
    assert nest.loop_names() == ["j", "i"]


@pytest.mark.parametrize(("stop", "guarded"), [("64", False), ("8 * n", False), ("65", True), ("n", True)])
def test_split_guards_only_a_ragged_last_tile(stop, guarded):
    nest = nest_of(f"for (int i = 0; i < {stop}; i++) a[i] = 1;")
    STEPS["split"].function(nest, "i", 8)
    assert ("if " in outline(nest.body)) == guarded


def test_cache_refuses_a_tile_of_unknown_size():
    with pytest.raises(NompError, match="constant extent"):
        STEPS["cache"].function(nest_of(f"{ROWS} {COLUMNS} a[i] += b[j];"), "b", "private", "i")


@pytest.mark.parametrize("backend", ["cpu", "opencl", "cuda"])
def test_explain_shows_verdicts_steps_and_code_without_a_device(backend):
    shown = support.run(
        "nomp", "explain", support.ROOT / "examples/linalg.c", "--kernel", "gemv", "--backend", backend
    ).stdout
    assert "loop `i`: parallel" in shown
    assert "loop `k`: in order, because it has a dependence through `sum`" in shown
    assert "After reduce(k):" in shown
    assert {"cpu": "omp parallel", "opencl": "__kernel", "cuda": "__global__"}[backend] in shown


def test_explain_counts_on_chunks_for_a_scan_that_no_clause_names(tmp_path):
    source = tmp_path / "scan.c"
    source.write_text(f"void f(int n, int *a) {{\n#pragma nomp for\n{ROWS} a[i] += a[i - 1]; }}")
    assert "loop `i`: parallel where" in support.run("nomp", "explain", "--brief", source).stdout


def test_explain_names_the_nearest_kernel():
    done = support.run("nomp", "explain", support.ROOT / "examples/grid.c", "--kernel", "traid", status=1)
    assert "did you mean `triad`?" in done.stderr
