"""The choice of back end, device, compiler and cache, with a mock CUDA driver and mock NVRTCs."""

import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import support

import nomp
from nomp.runtime.python import choosing, opencl

HERE = Path(__file__).parent
PROGRAM = """
#include <nomp.h>
#include <stdio.h>
static double a[100];
int main(int argc, char **argv) {
  a[99] = 1;
  if (argc > 1) nomp_backend();
#pragma nomp update(to: a)
  a[99] = 0;
#pragma nomp for
  for (int i = 0; i < 100; i++) a[i] += (TYPE)i / 3;
#pragma nomp update(from: a)
  printf("%g\\n", a[99]);
}
"""
PYTHON_PROGRAM = """
import nomp, numpy
kernel = nomp.kernel("void fill(double *a) { for (int i = 0; i < 9; i++) a[i] = i; }")
kernel(a := numpy.zeros(9))
print(a[8])
"""
NO_PYTHON = {"NOMP_PYTHON": "/nonexistent"}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mocks")
    (folder / "program.c").write_text(PROGRAM)
    support.build(folder / "program.c", folder / "double", "-DTYPE=double")
    support.build(folder / "program.c", folder / "wide", "-DTYPE=long double")
    support.run("cc", "-shared", "-fPIC", HERE / "mock_cuda.c", "-o", folder / "libcuda.so.1")
    for major, minor, archs in ((12, 6, "70,90,900"), (13, 0, "75,90,950")):
        library = folder / f"cuda{major}/lib64/libnvrtc.so.{major}"
        library.parent.mkdir(parents=True)
        settings = f"-DMAJOR={major}", f"-DMINOR={minor}", f"-DARCHS={archs}"
        support.run("cc", "-shared", "-fPIC", *settings, HERE / "mock_nvrtc.c", "-o", library)
    return folder


@pytest.fixture
def run(built, tmp_path):
    def run(program, *arguments, status=0, **settings):
        environment = {
            "LD_LIBRARY_PATH": built,
            "CUDA_HOME": built / "cuda13",
            "CUDA_PATH": built / "cuda12",
            "MOCK_ARCH": 90,
            "MOCK_DRIVER": 13000,
            "OCL_ICD_VENDORS": tmp_path,
            "NOMP_CACHE_DIR": tmp_path / "cache",
            "NOMP_PROFILE_JSON": tmp_path / "profile.json",
        }
        return support.run(built / program, *arguments, env=environment | settings, status=status)

    return run


@pytest.mark.parametrize(
    ("arch", "driver", "code"),
    [
        (70, 13000, "CUBIN for sm_70 by 12.6"),
        (90, 12020, "CUBIN for sm_90 by 12.6"),
        (990, 13000, "PTX for compute_950 by 13.0"),
        (990, 12080, "PTX for compute_900 by 12.6"),
    ],
)
def test_nvrtc_suits_the_gpu_and_the_driver(run, arch, driver, code):
    assert run("double", MOCK_ARCH=arch, MOCK_DRIVER=driver).stderr == f"loaded {code}\n"


def test_python_needs_only_the_driver(run):
    program = """
import ctypes, nomp, numpy
a = numpy.full(9, 2.5)
print(nomp.kernel("double first(double *a) { return ++a[0]; }", "cuda")(a), a.sum())
ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context := ctypes.c_void_p()))
print(context.value)"""
    done = run(sys.executable, "-c", program, MOCK_LAUNCHES=1)
    assert done.stderr == "loaded CUBIN for sm_90 by 13.0\nlaunched 1 1 1 on 2.5\n"
    assert done.stdout == "0.0 22.5\nNone\n"


def test_another_nvrtc_or_an_older_driver_compiles_again(run, built):
    assert "by 13.0" in run("double").stderr
    assert "by 12.6" in run("double", CUDA_HOME=built / "cuda12").stderr
    assert "by 12.6" in run("double", MOCK_DRIVER=12080).stderr
    assert "by 13.0" in run("double", MOCK_DRIVER=13010, CUDA_HOME="", CUDA_PATH="", **NO_PYTHON).stderr


def test_another_c_compiler_compiles_again_and_none_is_needed_when_warm(run, tmp_path):
    def compiled(**settings):
        assert run("double", NOMP_BACKEND="cpu", **settings).stdout == "34\n"
        return json.loads((tmp_path / "profile.json").read_text())["compiled"]

    other = tmp_path / "other-cc"
    other.write_text(f'#!/bin/sh\nexec {shutil.which("cc")} "$@"\n')
    other.chmod(0o755)
    assert compiled(NOMP_KERNEL_CC=other) == 1
    assert compiled(NOMP_CACHE_FROZEN=1, **NO_PYTHON) == 0
    other.rename(tmp_path / "moved")
    assert compiled(NOMP_KERNEL_CC=other, **NO_PYTHON) == 0
    assert compiled() == 1


@pytest.mark.parametrize(
    ("program", "arch", "cause"),
    [("double", 20, "NVRTC 13.0 has no sm_20"), ("wide", 90, "no `long double`")],
)
def test_a_back_end_that_cannot_compile_is_skipped_with_its_data(run, program, arch, cause):
    for settings in ({}, NO_PYTHON, {"NOMP_CACHE_FROZEN": 1}):
        done = run(program, MOCK_ARCH=arch, **settings)
        assert done.stdout == "34\n"
        assert "skipping the cuda back end" in done.stderr and cause in done.stderr
    assert cause in run(program, MOCK_ARCH=arch, NOMP_BACKEND="cuda", status=1).stderr
    assert "nomp stays on cuda" in run(program, "asks", MOCK_ARCH=arch, status=1).stderr


def test_installing_nvrtc_ends_the_skipping(run, built, tmp_path):
    settings = {"MOCK_DRIVER": 12000, "MOCK_ARCH": 900, "CUDA_PATH": tmp_path / "later"}
    if "skipping" not in run("double", **settings).stderr:
        pytest.skip("needs a machine without NVRTC 12.0")
    shutil.copytree(built / "cuda12", tmp_path / "later")
    assert run("double", **settings).stderr == "loaded CUBIN for sm_900 by 12.6\n"


def test_each_launchers_local_rank_picks_the_gpu(run, tmp_path):
    launchers = {
        "PALS_LOCAL_RANKID": {"PALS_RANKID": 6},
        "FLUX_TASK_LOCAL_ID": {"FLUX_TASK_RANK": 6, "FLUX_JOB_SIZE": 8},
        "MV2_COMM_WORLD_LOCAL_RANK": {"MV2_COMM_WORLD_RANK": 6, "MV2_COMM_WORLD_SIZE": 8},
    }
    for variable, others in launchers.items():
        run("double", MOCK_GPUS=4, SLURM_LOCALID=0, SLURM_PROCID=0, **{variable: 2}, **others)
        profile = tmp_path / "profile.6.json"
        assert json.loads(profile.read_text())["device"] == "mock 2"
        profile.unlink()


def test_programs_need_no_home_folder(built, tmp_path):
    homeless = {
        "HOME": f"{os.devnull}/home",
        "XDG_CACHE_HOME": "",
        "NOMP_CACHE_DIR": "",
        "NOMP_BACKEND": "opencl",
    }
    done = support.run(built / "double", env=homeless)
    assert (done.stdout, done.stderr) == ("34\n", "")
    assert support.run(built / "double", env=homeless | NO_PYTHON).stdout == "34\n"
    done = support.run(sys.executable, "-c", PYTHON_PROGRAM, env=homeless, cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("8.0\n", "")


def test_python_kernels_skip_a_back_end_that_cannot_compile_them(monkeypatch):
    executor = opencl.executor()
    monkeypatch.setattr(executor, "device", replace(executor.device, has_double=False))
    monkeypatch.setattr(choosing, "_best_backend", lambda: "opencl")
    kernel = nomp.kernel("void halve(double *a) { for (int i = 0; i < 9; i++) a[i] /= 2; }")
    with pytest.warns(UserWarning, match="skipping the opencl back end"):
        kernel(values := np.ones(9))
    assert (values == 0.5).all()


def test_a_solver_in_a_region_is_replayed_without_a_wait_unless_it_is_large(built, run):
    support.build(HERE.parent / "runtime/solver.c", built / "solver")

    def counts(rows, **settings):
        lines = run("solver", rows, MOCK_COUNTS=1, NOMP_PROFILE_JSON="", **settings).stdout.splitlines()
        return [tuple(map(int, line.split())) for line in lines[:-1]]

    ((direct, replayed),) = counts(5000)
    assert (direct + replayed, replayed > direct) == (1 + 200 * 6, True)
    assert len(counts(1_000_000)) >= 400
    assert len(counts(5000, NOMP_FUSE=0)) >= 400


def test_a_sum_that_shows_in_the_hosts_memory_needs_no_other_wait(built, run):
    support.build(HERE.parent / "runtime/sequences.c", built / "sequences", "-pthread", "-lgomp")

    def sums_and_waits(**settings):
        lines = run("sequences", "sum", MOCK_COUNTS=1, NOMP_PROFILE_JSON="", **settings).stdout.splitlines()
        return lines.count("1"), lines.count("3 0")

    assert sums_and_waits(MOCK_SUMS=1) == (40, 0)
    assert sums_and_waits(MOCK_SUMS=1, NOMP_FUSE=0) == (40, 40)
    assert sums_and_waits() == (0, 40)


def test_a_time_loop_of_like_launches_is_replayed_as_a_graph(built, run):
    support.build(HERE / "time_loops.c", built / "time_loops")

    def counts(**settings):
        lines = run("time_loops", MOCK_COUNTS=1, NOMP_PROFILE_JSON="", **settings).stdout.splitlines()
        return [tuple(map(int, line.split())) for line in lines[:-1]]

    found = counts()
    assert [direct + replayed for direct, replayed in found] == [2002] * 4
    assert [replayed > direct for direct, replayed in found] == [True, True, False, True]
    assert counts(NOMP_FUSE=0) == counts(MOCK_NO_GRAPHS=1) == [(2002, 0)] * 4
