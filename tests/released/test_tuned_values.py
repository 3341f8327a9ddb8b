"""A tuning file may hold any value that a release's domains offered for a kernel. Never remove one here."""

from functools import cache

import pytest
import support

from nomp.annotations import tuning
from nomp.annotations.nest import Nest
from nomp.annotations.schedule import schedule
from nomp.codegen.preview import imagined_launch
from nomp.codegen.targets.registry import target_for
from nomp.frontend.driver import analyse_file
from nomp.grammar.directives.lines import DIALECT_MACROS
from nomp.kernels.launch import Settings

IN_CACHES = (
    "linalg.gemm_in_caches",
    {"rows": [96, 48, 192], "columns": [128, 64, 256], "depth": [128, 256, 64]},
)
IN_LOCAL_MEMORY = "linalg.gemm_in_local_memory", {"depth": [8, 16], "width": [16, 8]}
CSR_ROWS = "sparse.csr_rows", {"items": [256, 32, 128], "points": [4, 2, 8]}
SWEEP3 = "stencil.sweep3", {"rows": [16, 8, 32, 64], "planes": [32, 16, 64]}
OFFERED = {
    "grid triad cuda": ("grid.grid_loop", {"width": [256, 128, 512], "points": [2, 1, 4, 8]}),
    "image shades cuda": ("image.histogram", {"points": [16, 8, 4]}),
    "linalg gemm cpu": IN_CACHES,
    "linalg gemm cuda": IN_LOCAL_MEMORY,
    "linalg gemv cuda": ("linalg.gemv", {"width": [256, 128, 64], "points": [4, 8]}),
    "linalg gemv_transposed cpu": ("linalg.gemv_transposed", {"columns": [1024, 256, 2048]}),
    "linalg gemv_transposed cuda": ("linalg.gemv_transposed", {"height": [16, 8, 32], "points": [16, 8, 4]}),
    "linalg batched cuda n=16": ("linalg.batched", {"points": [8, 4, 2]}),
    "particles from_all cuda": ("particles.all_pairs", {"width": [128, 256, 64]}),
    "sem average cuda": ("sem.gather_scatter", {"width": [256, 128, 512]}),
    "sparse product cuda": CSR_ROWS,
    "sparse skewed_product cuda": ("sparse.csr_rows", {"items": [64, 32, 128], "points": [4, 2, 8]}),
    "stencil laplacian cuda": ("stencil.sweep", {"width": [64, 32, 128], "height": [4, 2, 8]}),
    "stencil heat cpu": SWEEP3,
    "stencil heat cuda": (
        "stencil.sweep3",
        {"width": [64, 32, 128], "height": [4, 8, 2], "planes": [2, 4, 8]},
    ),
    "rescheduled convolution cpu m=64": IN_CACHES,
    "rescheduled row_sums cuda": ("linalg.rows", {"height": [32, 64]}),
    "rescheduled sparse_sums cuda n=100000": CSR_ROWS,
    "rescheduled time_loop cpu": SWEEP3,
}


@cache
def kernels_of(program):
    folder = "tests/released" if program == "rescheduled" else "examples"
    analysis = analyse_file(str(support.ROOT / folder / f"{program}.c"), DIALECT_MACROS["-fopenacc"])
    return {region.kernel.name.rstrip("_0123456789"): region.kernel for region in analysis.program.regions}


@pytest.mark.parametrize("case", OFFERED)
def test_a_released_value_is_still_offered_and_changes_the_schedule(case, tmp_path):
    program, name, backend, *settings = case.split()
    kernel, path = kernels_of(program)[name], tmp_path / "tuning.json"
    sizes = {each.split("=")[0]: int(each.split("=")[1]) for each in settings}
    definition, knobs = OFFERED[case]
    offered = {f"{definition}.{knob}": values for knob, values in knobs.items()}

    def unscheduled():
        launch = imagined_launch(kernel, backend, sizes, Settings(tuning_file=str(path)))
        return Nest(kernel, launch, target_for(launch.device))

    def tuned_to(values):
        tuning.store(path, tuning.Entry(name, tuning.kernel_key(kernel), device, iterations, values))
        schedule(nest := unscheduled())
        return nest

    plain = unscheduled()
    device = tuning.device_key(plain.launch.device)
    iterations = tuning.size_class(plain.launch.peek(plain.iterations))
    firsts = {key: values[0] for key, values in offered.items()}
    usual = tuned_to(firsts)
    for key, values in offered.items():
        assert set(values) <= set(usual.choices[key])
        assert tuned_to(firsts | {key: values[-1]}).body != usual.body, key
    assert tuned_to(firsts).body == usual.body
