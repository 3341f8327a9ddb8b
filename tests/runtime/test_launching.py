import itertools
import json
import os
import runpy
from pathlib import Path

import pytest
from support import require, run

from nomp.kernels.ir.formula import LARGEST, SMALLEST, evaluate


def test_ranges_merge_and_pointers_resolve(scenario, backend):
    assert scenario("mappings", "rows", "large", NOMP_BACKEND=backend).stdout.splitlines() == [
        "separate 0 1 2 3 4 5 6 7",
        "partial 0 1 12 3 14 15 6 7",
        "merged 0 201 202 103 104 205 206 107",
        "interior 0 21 2 3 14 15 6 7",
        "simple 10 11 12 13 14 15 16 17",
        "rows 300 299 1",
        "large 0",
    ]


def test_results_constants_fields_and_host_loops(scenario, backend):
    assert scenario("residences", NOMP_BACKEND=backend).stdout.splitlines() == [
        "result 131",
        "mapped result 0",
        "copied back 134",
        "range 5 6 7 5",
        "constant 2 23 4 25",
        "field 4 5 4 3",
        "host loops 1001202102",
    ]


def test_each_guard_and_jit_value_is_compiled_once_by_one_worker(scenario, backend):
    for compiled in (4, 0):
        assert scenario("variants", NOMP_BACKEND=backend).stdout == "variants 2042 42 40 0 0\n"
        assert scenario.profile["compiled"] == compiled
        assert len(scenario.workers) == 1


def test_a_ticket_starts_at_zero(scenario):
    assert scenario("ticket").stdout == "ticket 1\n"


def test_formulas_mean_the_same_in_c_and_python(scenario):
    edges = [
        SMALLEST,
        SMALLEST + 1,
        -(2**32),
        -7,
        -2,
        -1,
        0,
        1,
        2,
        7,
        62,
        63,
        64,
        2**31,
        LARGEST - 1,
        LARGEST,
    ]
    plans = runpy.run_path(str(Path(__file__).with_name("handmade_compiler.py")))
    pairs = list(itertools.product(edges, repeat=2))
    lines = scenario("formulas", input="".join(f"{a} {b}\n" for a, b in pairs)).stdout.splitlines()
    for (a, b), line in zip(pairs, lines, strict=True):
        exact = [evaluate(each, {plans["A"]: a, plans["B"]: b}) for each in plans["FORMULAS"]]
        assert list(map(int, line.split())) == [(value - SMALLEST) % 2**64 + SMALLEST for value in exact], (
            a,
            b,
        )


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("unmapped", "user.c:6: error: kernel `blind` uses `x` (line 7), but it is not mapped"),
        ("null", "uses `x` (line 7) at elements [0, 1), but it is a null pointer"),
        ("adjoining", "uses `x` (line 7) at elements [0, 8), but its mapping holds only"),
        ("straddles", "uses `bins` (line 7) at elements [2, 6), but its mapping holds only [0, 4)"),
        ("pieces", "`x` is mapped in separate pieces"),
        ("from", "user.c:5: error: cannot copy back `x[2, 6]`: the mapping holds only elements [0, 4)"),
        ("free", "cannot free `half[0, 4]`: it is not mapped"),
        ("whole", "`x` is not mapped, so its size is not known"),
        ("huge", f"cannot allocate {2**59} bytes of device memory for `x`"),
    ],
)
def test_a_mistake_ends_the_program_and_names_the_array(scenario, mistake, message):
    assert message in scenario("mistake", mistake, status=1).stderr


def test_too_many_jit_values_are_refused(scenario):
    # Only the count matters, so every value gets the first one's machine code.
    once = scenario.folder / "once"
    once.write_text(
        '#!/bin/sh\ncase "$*" in *kernel.c*) ;; *) exec cc "$@";; esac\n'
        '[ -e "$0.so" ] || { cc "$@" && cp kernel.so "$0.so"; }\nexec cp "$0.so" kernel.so\n'
    )
    once.chmod(0o755)
    failed = scenario("many_jit_values", status=1, NOMP_KERNEL_CC=once)
    assert "kernel `jit` has been compiled for 256 different `jit` values" in failed.stderr


def test_device_memory_can_be_borrowed_and_adopted(scenario, backend):
    assert scenario("adopts", NOMP_BACKEND=backend).stdout.splitlines() == [
        "offset 24, unmapped 1, queues 1, adopted 0, again -132",
        "shared 50 51 2",
    ]


def test_the_profile_counts_launches_and_bytes(scenario, backend):
    table = scenario("simple", "simple", "--nomp-profile", "1", NOMP_BACKEND=backend).stderr
    profile = scenario.profile
    assert (profile["backend"], profile["bytes_to"], profile["bytes_from"]) == (backend, 128, 128)
    (kernel,) = profile["kernels"]
    assert kernel.pop("seconds") > 0
    sizes = {"groups": [8, 1, 1], "local": [1, 1, 1]}
    assert kernel == {
        "name": "add",
        "line": 6,
        "launches": 2,
        "device_launches": 2,
        "fused_launches": 0,
        "parallel": True,
        **sizes,
    }
    rows = [line.split() for line in table.splitlines()]
    assert rows[2][:3] == ["add", "user.c:6", "2"]
    assert rows[4][:5] == ["to", "the", "device", "128", "2"]


def test_the_environment_beats_the_flags(scenario):
    scenario("--nomp-backend=OpenCL", NOMP_BACKEND="")
    assert scenario.profile["backend"] == "opencl"
    scenario("--nomp-backend", "opencl", NOMP_BACKEND="cpu")
    assert scenario.profile["backend"] == "cpu"


@pytest.mark.parametrize(
    ("words", "settings", "message"),
    [
        ((), {"NOMP_BACKEND": "hip"}, "AMD GPUs run through `opencl`"),
        ((), {"NOMP_BACKEND": "metal"}, "unknown back end `metal`"),
        ((), {"NOMP_BACKEND": "cuda", "CUDA_VISIBLE_DEVICES": "-1"}, "the cuda back end is not available"),
        ((), {"NOMP_BACKEND": "opencl", "NOMP_PLATFORM": 40}, "there is no opencl platform 40"),
        ((), {"NOMP_DEVICE": 3}, "there is no cpu device 3"),
        (("--nomp-device", "-1"), {}, "--nomp-device must be a whole number"),
        (("--nomp-device",), {}, "--nomp-device needs a value"),
    ],
)
def test_a_wrong_setting_is_an_error_and_never_a_fallback(scenario, words, settings, message):
    failed = scenario("simple", *words, status=1, **settings)
    assert failed.stderr.startswith("user.c:1: error: ") and message in failed.stderr


def test_threads_follow_the_environment_and_the_affinity_mask(scenario):
    def bind():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])

    assert scenario("team", OMP_NUM_THREADS=3).stdout == "team 3\n"
    assert scenario("team", OMP_NUM_THREADS="", preexec_fn=bind).stdout == "team 1\n"
    assert (
        scenario("team", OMP_NUM_THREADS="", OMPI_COMM_WORLD_LOCAL_SIZE=os.cpu_count()).stdout == "team 1\n"
    )


def test_ranks_take_devices_in_turn_and_write_their_own_profiles(scenario):
    pocl = {"NOMP_BACKEND": "opencl", "POCL_DEVICES": "pthread basic", "SLURM_STEP_NUM_TASKS": 3}
    chosen = []
    for rank in range(3):
        said = scenario(NOMP_VERBOSE=3, SLURM_PROCID=rank, SLURM_LOCALID=rank, **pocl).stderr
        chosen.append(said)
        assert (scenario.folder / f"profile.{rank}.json").exists()
    if "NVIDIA" in chosen[0]:
        pytest.skip("the GPU's platform is preferred to PoCL's")
    assert chosen[0] == chosen[2] != chosen[1]


def test_mpi_ranks_compile_once_and_write_a_profile_each(scenario):
    require("mpirun")
    as_root = {"OMPI_ALLOW_RUN_AS_ROOT": 1, "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": 1}
    command = "mpirun", "--oversubscribe", "-n", 3, scenario.binary, "simple"
    assert (
        run(*command, env=scenario.environment(**as_root), cwd=scenario.folder).stdout == 3 * scenario.SIMPLE
    )
    profiles = [json.loads((scenario.folder / f"profile.{rank}.json").read_text()) for rank in range(3)]
    assert sorted(profile["compiled"] for profile in profiles) == [0, 0, 1]
