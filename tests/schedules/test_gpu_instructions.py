"""Tensor cores and asynchronous copies: where they are used, and that they keep the answer."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
import support

from nomp.codegen import pipeline
from nomp.codegen.preview import imagined_launch
from nomp.frontend.driver import analyse_file
from nomp.kernels.launch import Settings
from nomp.runtime.paths import include_dir

PRODUCTS = Path(__file__).with_name("products.c")
LINALG = support.ROOT / "examples" / "linalg.c"
CONTRACTIONS = support.ROOT / "benchmarks" / "contractions.c"
on_cuda = pytest.mark.parametrize("backend", ["cuda"], indirect=True)


def kernels_of(source, *flags):
    program = analyse_file(str(source), ["-isystem", str(include_dir()), *flags]).program
    return {region.kernel.name: region.kernel for region in program.regions}


@pytest.fixture(scope="module")
def kernels():
    return kernels_of(PRODUCTS)


def variant(kernel, side=512, arch="sm_90"):
    launch = imagined_launch(kernel, "cuda", {"n": side}, Settings())
    launch.device = replace(launch.device, arch=arch)
    return pipeline.compile_variant(kernel, launch).variant


@pytest.mark.parametrize("name", ["flipped", "triangle", "pairs"])
def test_a_bare_product_of_doubles_gets_tensor_cores_and_a_pipeline(kernels, name):
    found = variant(kernels[name])
    assert "= mma(" in found.source
    assert "copy_async<2>" in found.source
    assert found.steps[0].local_bytes > 48 << 10


def test_rows_of_an_odd_length_are_copied_element_by_element(kernels):
    assert set(re.findall(r"copy_async<(\d)>", variant(kernels["plain"], side=511).source)) == {"1"}


def test_without_the_instruction_or_contraction_the_plain_loop_stays(kernels):
    kernel = kernels["plain"]
    assert not re.search("mma|async", variant(kernel, arch="sm_70").source)
    uncontracted = replace(kernel, semantics=replace(kernel.semantics, contracts=False))
    assert "mma" not in variant(uncontracted).source


def test_floats_get_tensor_cores_only_on_request(tmp_path):
    assert "mma" not in variant(kernels_of(LINALG, "-DREAL=float")["gemm"]).source
    (tmp_path / "mine.nomp").write_text("domain mine\nannotation unasked(k: loop) { mma(k) }\n")
    (tmp_path / "f.c").write_text("""void f(int n, float *a, float *y) {
        #pragma nomp for unasked(k)
        for (int i = 0; i < n; i++) for (int k = 0; k < 8; k++) y[i] += a[i] * a[k]; }""")
    done = support.run("nomp", "explain", tmp_path / "f.c", status=1)
    assert "would round the `float` factors" in done.stderr


@pytest.mark.parametrize(("side", "items"), [(4096, 128), (3000, 256)])
def test_a_float_product_takes_large_patches_only_if_its_last_wave_is_full(side, items):
    kernel, *_ = kernels_of(CONTRACTIONS, "-DREAL=float").values()
    assert f"__launch_bounds__({items})" in variant(kernel, side).source


@pytest.mark.parametrize(("images", "items"), [(64, 64), (2, 256)])
def test_a_layer_has_a_group_for_each_piece_of_a_row(images, items):
    *_, kernel = kernels_of(CONTRACTIONS, "-DREAL=float").values()
    launch = imagined_launch(kernel, "cuda", {"n": 112, "images": images}, Settings())
    source = pipeline.compile_variant(kernel, launch).variant.source
    assert f"__launch_bounds__({items})" in source
    assert "blockIdx.z" in source


@on_cuda
def test_tensor_cores_give_the_bits_of_fused_multiply_adds_in_order(backend, tmp_path):
    program = support.build(PRODUCTS, tmp_path / "program", "-fopenacc")
    for arguments in ([150], [203], [150, "misaligned"]):
        assert support.execute(program, backend, *arguments).stdout.split() == ["0"] * 4


@on_cuda
def test_tf32_changes_a_product_only_in_its_later_digits(backend, tmp_path):
    source = tmp_path / "linalg.c"
    source.write_text(LINALG.read_text().replace("gemm(i, j, k, a, b)", "gemm_tf32(i, j, k, a, b)"))
    flags = ("-DREAL=float", f"-I{LINALG.parent}")
    programs = (
        support.build(each, tmp_path / name, *flags) for each, name in ((LINALG, "exact"), (source, "tf32"))
    )
    want, got = (support.execute(each, backend, 200).stdout for each in programs)
    assert got != want
    support.assert_same_output(want, got, tolerance=1e-4)
