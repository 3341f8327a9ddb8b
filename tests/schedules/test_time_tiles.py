"""The default schedule tiles a large stencil in time. tests/generated/c_stencils.py has many more shapes."""

from pathlib import Path

import pytest
import support

from nomp.annotations.nest import Nest
from nomp.annotations.schedule import schedule
from nomp.codegen.preview import imagined_launch
from nomp.codegen.targets.registry import target_for
from nomp.frontend.driver import analyse_file
from nomp.kernels.ir import walk
from nomp.kernels.launch import Settings

SOURCE = Path(__file__).with_name("time_tiles.c")


@pytest.fixture(scope="module")
def kernels():
    return {region.kernel.name: region.kernel for region in analyse_file(str(SOURCE)).program.regions}


def scheduled(kernel, backend, n):
    launch = imagined_launch(kernel, backend, {"n": n, "side": 400, "steps": 50}, Settings())
    nest = Nest(kernel, launch, target_for(launch.device))
    schedule(nest)
    return nest


def test_large_grids_take_a_few_launches_and_end_as_in_plain_c(tmp_path):
    outcome = support.check_against_cc(SOURCE, tmp_path, "cpu", 1801, env={"OMP_NUM_THREADS": 3}, tolerance=0)
    launches = {each["name"]: each["device_launches"] for each in outcome.profile["kernels"]}
    assert (launches["planes"], launches["fields"]) == (4, 2)


def test_overlapped_tiles_end_as_in_plain_c(tmp_path):
    (tmp_path / "deep.nomp").write_text(
        "domain deep\nannotation tiles(t: loop) { overlap_time(t, 3, 16, 4, 3, 8, 1) }\n"
    )
    source = "#define CUBE deep.tiles(t)\n#define CUBE_ONLY\n" + SOURCE.read_text()
    support.check_against_cc(source, tmp_path, "opencl", 80, tolerance=0)


@pytest.mark.parametrize(("name", "is_tiled"), [("planes", True), ("cube", True), ("fields", False)])
def test_a_gpu_tiles_only_fields_that_have_a_spare_buffer(kernels, name, is_tiled):
    nest = scheduled(kernels[name], "cuda", 8000)
    assert ("overlap_time" in [call.name for call in nest.calls]) == is_tiled
    assert not nest.scratch


@pytest.mark.parametrize(
    ("name", "backend", "n", "reason"),
    [
        ("planes", "cpu", 1000, None),
        ("planes", "cuda", 1000, None),
        ("in_place", "cpu", 8000, "the points of a sweep depend on each other"),
        ("ring", "cpu", 8000, "its points have no neighbours, or only far ones"),
    ],
)
def test_other_loops_keep_a_sweep_for_each_step(kernels, name, backend, n, reason):
    nest = scheduled(kernels[name], backend, n)
    assert not nest.time_tiles
    assert [each.partition(": ")[2] for each in nest.decisions if "in time" in each] == [reason][
        : bool(reason)
    ]


def test_three_buffers_in_rotation_get_parallel_sweeps(kernels):
    (time_loop,) = scheduled(kernels["wave"], "cpu", 100_000).body
    assert sum(loop.axis is not None for loop in walk.loops(time_loop.body)) == 3


def test_a_time_loop_that_looks_like_a_flat_counter_keeps_its_tiles(kernels):
    assert scheduled(kernels["forced"], "cpu", 8000).time_tiles
