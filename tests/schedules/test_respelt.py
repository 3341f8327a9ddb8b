"""Products with skips, gathers or blocks of registers get tensor cores, and keep their bits."""

from pathlib import Path

import pytest
import support

from nomp.codegen import pipeline
from nomp.codegen.preview import imagined_launch
from nomp.frontend.driver import analyse_file
from nomp.kernels.launch import Settings
from nomp.runtime.paths import include_dir

RESPELT = Path(__file__).with_name("respelt.c")


@pytest.fixture(scope="module")
def kernels():
    program = analyse_file(str(RESPELT), ["-isystem", str(include_dir())]).program
    return {region.kernel.name: region.kernel for region in program.regions}


def for_cuda(kernel):
    return pipeline.compile_variant(kernel, imagined_launch(kernel, "cuda", {"n": 1024}, Settings()))


def test_each_keeps_its_zeros_infinities_and_nans(backend, tmp_path):
    # Only work groups treat the last three specially, and PoCL takes seconds to compile each.
    arguments = {"cpu": (173, 0, 8), "opencl": (70, 9, 11), "cuda": (173,)}[backend]
    support.check_against_cc(RESPELT, tmp_path, backend, *arguments, tolerance=0)


@pytest.mark.parametrize(
    "name", ["skipping", "masked", "scaled_rows", "gathered", "four_terms", "four_sums", "local_tiles"]
)
def test_a_gpu_gives_it_to_tensor_cores(kernels, name):
    source = for_cuda(kernels[name]).variant.source
    assert ("= short_mma(" if name == "four_terms" else "= mma(") in source


def test_a_min_plus_product_needs_no_flag_for_each_sum(kernels):
    found = for_cuda(kernels["shortest"])
    assert "stores each sum once" in " ".join(found.nest.decisions)
    assert "changed" not in found.variant.source


@pytest.mark.parametrize(("name", "careful"), [("longest", "fmax("), ("in_complex", "cmul_double(")])
def test_a_gpu_leaves_special_cases_to_a_second_launch(kernels, name, careful):
    _, tiled, second = for_cuda(kernels[name]).variant.source.split("__global__")
    assert careful in second
    assert careful not in tiled


def test_a_window_that_skips_the_border_reads_a_padded_copy(kernels):
    assert "shared_tile" in for_cuda(kernels["bordered"]).variant.source


def test_a_product_whose_skipped_rows_are_not_mapped_keeps_its_test(backend, tmp_path):
    program = """#include <stdio.h>
        static double a[40][40], b[20][40], c[40][40];
        void product(int n, const double *a, const double *b, double *c) {
        #pragma nomp for
          for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) for (int k = 0; k < n; k++)
            if (a[i * n + k] != 0) c[i * n + j] += a[i * n + k] * b[k * n + j];
        }
        int main(void) {
          for (int i = 0; i < 40; i++) for (int k = 0; k < 20; k++) a[i][k] = i - k, b[k][i] = i + k;
        #pragma nomp update(to: a[0, 40], b[0, 20], c[0, 40])
          product(40, a[0], b[0], c[0]);
        #pragma nomp update(from: c[0, 40])
          printf("%g %g\\n", c[0][0], c[39][39]);
        }"""
    support.check_against_cc(program, tmp_path, backend, tolerance=0)


def test_a_cpu_chooses_between_tiles_and_skipping_at_each_launch(tmp_path):
    program = """#include <stdio.h>
        static double a[70][70], b[70][70], c[70][70];
        int main(void) {
          for (int gap = 1; gap < 20; gap *= 4) {
            for (int i = 0; i < 70; i++) for (int k = 0; k < 70; k++) a[i][k] = !(k % gap), b[k][i] = i + k;
        #pragma nomp update(to: a[0, 70], b[0, 70], c[0, 70])
        #pragma nomp for
            for (int i = 0; i < 70; i++) for (int k = 0; k < 70; k++)
              if (a[i][k] != 0) for (int j = 0; j < 70; j++) c[i][j] += a[i][k] * b[k][j];
        #pragma nomp update(from: c[0, 70])
            printf("%g %g\\n", c[0][0], c[69][69]);
          }
        }"""
    support.check_against_cc(program, tmp_path, tolerance=0)
    explained = support.run("nomp", "explain", tmp_path / "program.c").stdout
    assert "only if under a third" in explained
    assert "gets `linalg.gemm`" in explained
