"""Walks through a matrix and blocked products get their class's recipe, and keep the answer."""

import re
from pathlib import Path

import pytest
import support

from nomp.codegen import pipeline
from nomp.codegen.preview import imagined_launch
from nomp.frontend.driver import analyse_file
from nomp.kernels.launch import Settings
from nomp.runtime.paths import include_dir

WALKS = Path(__file__).with_name("walks.c")
SPARSE_ROWS = WALKS.with_name("sparse_rows.c")
SIZES = {"n": 1000, "rows": 8, "depth": 24, "m": 21, "d": 11, "channels": 33, "pixels": 40}


@pytest.fixture(scope="module")
def kernels():
    program = analyse_file(str(WALKS), ["-isystem", str(include_dir())]).program
    return {region.kernel.name: region.kernel for region in program.regions}


def compiled(kernel, backend):
    return pipeline.compile_variant(kernel, imagined_launch(kernel, backend, SIZES, Settings()))


def test_every_walk_is_exact(backend, tmp_path):
    support.check_against_cc(WALKS, tmp_path, backend, 211, tolerance=0)


@pytest.mark.parametrize(
    ("name", "backend", "recipe"),
    [
        *((name, "cuda", "rows") for name in ("two_passes", "running_sums", "triangle_down", "rare_counts")),
        ("triangle_down", "cpu", "columns"),
        ("tridiagonal", "cuda", "rows"),
        *(("channels_last", each, "transpose") for each in ("cpu", "cuda")),
        *((name, each, "gemm") for name in ("held_blocks", "partial_sums") for each in ("cpu", "cuda")),
    ],
)
def test_each_gets_its_recipe(kernels, name, backend, recipe):
    assert f"gets `linalg.{recipe}`" in compiled(kernels[name], backend).nest.decisions[-1]


def test_a_short_row_that_is_read_again_has_its_length_compiled_in(kernels):
    assert "specialize" in [call.name for call in compiled(kernels["nearest"], "cuda").nest.calls]


def test_a_gpu_holds_an_element_that_only_some_trips_update(kernels):
    source = compiled(kernels["rare_counts"], "cuda").variant.source
    assert len(re.findall(r"\bv_c\[", source)) == 2  # a load before the walk, and a store after it


def test_a_gpu_takes_a_table_in_wavefronts_of_tiles(kernels):
    assert "i_tile" in compiled(kernels["table"], "cuda").nest.as_normalised[0].body[0].name


def test_rows_leaves_in_place_the_arrays_that_no_longer_fit(tmp_path):
    (tmp_path / "three.c").write_text(
        "void f(int n, double *a, double *b, double *w, double *c) {\n"
        "#pragma nomp for linalg.rows(i, k, a)\n"
        "  for (int i = 0; i < n; i++)\n"
        "    for (int k = 0; k < n; k++) c[i] += a[i * n + k] * b[i * n + k] + w[i * n + k];\n}\n"
    )
    code = support.run("nomp", "explain", tmp_path / "three.c", "--backend", "cuda").stdout
    assert sorted(re.findall(r"__shared__ double v_(\w)_tile", code)) == ["a", "b"]


@pytest.fixture(scope="module")
def binaries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walks")
    return support.build(WALKS, folder / "plain", compiler="cc"), support.build(WALKS, folder / "program")


@pytest.mark.parametrize("job", range(5))
def test_a_gpus_walks_neither_race_nor_stray(binaries, job):
    support.require("oclgrind")
    # A tile that overhangs a row copies elements that it never uses, while another group may write them.
    size = 129 if job == 1 else 135
    plain, program = binaries
    want = support.run(plain, size, job).stdout
    done = support.run("oclgrind", "--data-races", program, size, job, env={"NOMP_BACKEND": "opencl"})
    support.assert_same_output(want, done.stdout, tolerance=0)
    assert not re.search("data race|Invalid", done.stderr), done.stderr[:2000]


def test_sparse_rows_keep_their_order(backend, tmp_path):
    support.check_against_cc(SPARSE_ROWS, tmp_path, backend, tolerance=0)


def test_a_gpu_shares_out_the_entries_of_sparse_rows_without_a_race(tmp_path):
    support.require("oclgrind")
    explained = support.run("nomp", "explain", SPARSE_ROWS, "--backend", "opencl", "--set", "n=1100").stdout
    assert explained.count("gets `sparse.csr_stream`") == 3
    want = support.run(support.build(SPARSE_ROWS, tmp_path / "plain", compiler="cc")).stdout
    program = support.build(SPARSE_ROWS, tmp_path / "program")
    done = support.run("oclgrind", "--data-races", program, env={"NOMP_BACKEND": "opencl"})
    assert (done.stdout, done.stderr) == (want, "")
