"""Programs built with -fnomp-aot, run with no Python, compiler, cache or home folder."""

import functools
import json
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from manual import DOCS, follow
from support import ROOT, Outcome, assert_same_output, build, execute, run

from nomp.runtime import devices, paths

HERE = Path(__file__).parent
NO_PYTHON = {"NOMP_PYTHON": "/nonexistent"}
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86's instruction sets")
FILL = """
#include <stdio.h>
int main(int argc, char **argv) {
  static TYPE a[64];
  int n = 63 + argc;
#pragma nomp update(to: a)
#pragma nomp for name("fill") CLAUSES
  for (int i = 0; i < n; i++) a[i] += i;
#pragma nomp update(from: a)
  printf("%d\\n", (int)a[63]);
}
"""


def moved(binary, folder):
    folder.mkdir(exist_ok=True)
    shutil.copy(paths.library_dir() / "libnomp.so", folder)
    return Path(shutil.copy(binary, folder))


def alone(binary, *arguments, backend="cpu"):
    """Only a device's driver gets an environment: PoCL runs the linker."""
    if backend != "cpu":
        env = {"NOMP_CACHE_DIR": binary.parent / "cache", "NOMP_PYTHON": ""}
        return execute(binary, backend, *arguments, env=env)
    report = binary.with_suffix(".json")
    env = {"NOMP_PROFILE_JSON": str(report), "NOMP_CACHE_DIR": str(binary.parent / "cache")}
    done = subprocess.run([binary, *arguments], env=env, capture_output=True, text=True, check=False)
    assert not done.returncode, done.stderr
    return Outcome(done.stdout, done.stderr, json.loads(report.read_text()))


def flag_for(backend):
    has_gpu = any(each.device.type == "gpu" for each in devices.inventory().found)
    return f"-fnomp-aot={backend}" + ":cpu" * (backend == "opencl" and not has_gpu)


def fill(folder, *flags, type_="int", clauses="", status=0):
    (folder / "fill.c").write_text(FILL.replace("TYPE", type_).replace("CLAUSES", clauses))
    return run("nomp-cc", "fill.c", "-o", "fill", *flags, cwd=folder, status=status).stderr


@pytest.fixture(scope="module")
def launches(tmp_path_factory):
    folder = tmp_path_factory.mktemp("launches")

    @functools.cache
    def built(target):
        if target == "plain":
            return build(HERE / "launches.c", folder / target, compiler="cc")
        # With no source in its object, the link cannot trace it.
        flags = flag_for(target), "-fno-nomp-source"
        return build(HERE / "launches.c", folder / target, *flags, "-s", "-Wl,--gc-sections")

    return built


def test_every_launch_is_served_and_large_ones_in_parallel(launches, backend, tmp_path):
    binary = moved(launches(backend), tmp_path)
    outcome = alone(binary, backend=backend)
    assert_same_output(run(launches("plain")).stdout, outcome.stdout)
    assert outcome.stderr == ""
    assert alone(binary, "large", backend=backend).parallel == {"combine", "gather", "scale_rows"}
    assert not (tmp_path / "cache").exists()
    strayed = run(binary, "stray", env={"NOMP_BACKEND": backend}, status=1)
    assert "kernel `gather`" in strayed.stderr and "`x`" in strayed.stderr


def test_where_nomp_is_installed_it_compiles_what_would_be_better(launches, tmp_path):
    env = {"NOMP_BACKEND": "cpu", "NOMP_VERBOSE": 3, "NOMP_CACHE_DIR": tmp_path}
    want = run(launches("plain"), "large").stdout
    done = run(launches("cpu"), "large", env=env)
    assert_same_output(want, done.stdout)
    assert "compiling `gather`" in done.stderr and "compiling `combine`" not in done.stderr
    done = run(launches("cpu"), "large", env=env | {"NOMP_KERNEL_CC": "/bin/false"})
    assert_same_output(want, done.stdout)
    assert "keeping to the built-in variants of `gather`" in done.stderr


def test_a_time_loop_in_another_file_keeps_its_time_tiles(tmp_path):
    sources = HERE / "time_loop.c", HERE / "sweeps.c"
    run("cc", "-O2", *sources, "-o", tmp_path / "plain")
    run("nomp-cc", "-O2", "-fnomp-aot=cpu", "-c", *sources, cwd=tmp_path)
    run("nomp-cc", "time_loop.o", "sweeps.o", "-o", "program", cwd=tmp_path)
    binary = moved(tmp_path / "program", tmp_path / "elsewhere")

    def step(*arguments):
        outcome = alone(binary, *arguments)
        assert (outcome.stdout, outcome.stderr) == (run(tmp_path / "plain", *arguments).stdout, "")
        return outcome.kernels["step"]

    for shape in (("2700", "2700"), ("301", "30011")):
        assert 31 > (tiled := step(*shape))["fused_launches"] > tiled["device_launches"]
    assert not step("600", "700")["fused_launches"]
    assert not (binary.parent / "cache").exists()


def test_known_sizes_get_a_variant_for_few_threads_and_for_many(tmp_path):
    binary = build(HERE / "columns.c", tmp_path / "columns", "-fnomp-aot=cpu")
    choices = set()
    for threads in (2, 16, 64):
        env = {**NO_PYTHON, "NOMP_BACKEND": "cpu", "NOMP_VERBOSE": 3, "OMP_NUM_THREADS": threads}
        done = run(binary, env=env)
        assert done.stdout == "4000\n"
        choices.add(re.search(r"number (\d+) of \d+, with a misfit of 0", done.stderr)[1])
    assert len(choices) == 3


def test_a_static_program_starts_its_launches_before_it_reads_a_clock(tmp_path):
    binary = build(HERE / "time_loop.c", tmp_path / "program", HERE / "sweeps.c", "-static")
    untimed, timed = (alone(binary, "2700", "2700", each) for each in ("1000", "2"))
    assert untimed.stdout == timed.stdout
    assert untimed.kernels["step"]["fused_launches"] > timed.kernels["step"]["fused_launches"] == 0


def test_a_static_program_may_have_its_own_clock(tmp_path):
    (tmp_path / "own.c").write_text("double clock = 1.5;")
    (tmp_path / "main.c").write_text(
        "extern double clock;\nint main(void) {\n#pragma nomp sync\nreturn clock != 1.5; }"
    )
    run(build(tmp_path / "main.c", tmp_path / "program", tmp_path / "own.c", "-static"))


def test_one_command_leaves_the_compilers_other_files_and_warns_once(tmp_path):
    (tmp_path / "main.c").write_text("int main(void) {\nint idle;\n#pragma nomp sync\n}")
    flags = "-fnomp-aot=cpu", "--coverage", "-Wall"
    assert run("nomp-cc", *flags, "main.c", cwd=tmp_path).stderr.count("unused variable") == 1
    run(tmp_path / "a.out")
    assert {".gcno", ".gcda"} <= {each.suffix for each in tmp_path.iterdir()}


def test_a_solver_in_a_region_is_one_kernel(backend, tmp_path):
    if backend == "cpu":
        pytest.skip("a CPU's sums need no wait")
    source = ROOT / "tests/runtime/solver.c"
    binary = build(source, tmp_path / "solver", flag_for(backend))
    outcome = alone(moved(binary, tmp_path / "elsewhere"), 5000, backend=backend)
    assert_same_output(run(build(source, tmp_path / "plain", compiler="cc"), 5000).stdout, outcome.stdout)
    assert [each["launches"] for each in outcome.kernels.values()] == [1]


def test_only_first_launches_look_for_the_cuda_driver(tmp_path):
    binary = build(ROOT / "tests/runtime/solver.c", tmp_path / "solver", "-fnomp-aot=cpu")
    loader_log = run(binary, 300000, env={**NO_PYTHON, "NOMP_BACKEND": "cpu", "LD_DEBUG": "libs"}).stderr
    assert 0 < loader_log.count("find library=libcuda") < 50


def test_a_static_program_holds_the_kernels_of_every_dialect_and_library(tmp_path):
    sources = HERE / "dialects.c", HERE / "library.c"
    run("cc", *sources, "-o", tmp_path / "plain")
    run("nomp-cc", "-O2", "-fopenacc", "-c", sources[1], cwd=tmp_path)
    run("ar", "rcs", "libhelp.a", "library.o", cwd=tmp_path)
    flags = "-fnomp-openmp", "-fnomp-aot", "--static", "-L.", "-lhelp"
    assert run("nomp-cc", "-O2", sources[0], "-o", "program", *flags, cwd=tmp_path).stderr == ""
    outcome = alone(tmp_path / "program")
    assert outcome.stdout == run(tmp_path / "plain").stdout
    assert len(outcome.kernels) == 3
    assert "INTERP" not in run("readelf", "-l", tmp_path / "program").stdout
    refused = run(tmp_path / "program", env={"NOMP_BACKEND": "opencl"}, status=1)
    assert "a static program cannot load its driver" in refused.stderr
    refused = run(tmp_path / "program", env={"NOMP_CHECK": 1}, status=1)
    assert "a static program cannot compile" in refused.stderr and "not for NOMP_CHECK" in refused.stderr


def test_the_flag_is_needed_only_where_objects_are_compiled(tmp_path):
    project = ROOT / "examples/tracers"
    sources = "-I", project / "flow", *project.rglob("*.c")
    run("cc", "-O2", *sources, "-lm", "-o", tmp_path / "plain")
    run("nomp-cc", "-O2", "-fnomp-aot=cpu", "-c", *sources, cwd=tmp_path)
    run("nomp-cc", *tmp_path.glob("*.o"), "-lm", cwd=tmp_path)
    outcome = alone(moved(tmp_path / "a.out", tmp_path / "elsewhere"))
    assert_same_output(run(tmp_path / "plain").stdout, outcome.stdout)
    assert outcome.parallel == {"advance", "spread"}
    assert not (tmp_path / "elsewhere/cache").exists()

    (python := tmp_path / "python3").write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S "$@"\n')
    python.chmod(0o755)
    said = run(tmp_path / "elsewhere/a.out", env={"NOMP_CHECK": 1, "NOMP_PYTHON": python}, status=1).stderr
    assert "python3 cannot run nomp" in said and "Traceback" not in said


@on_x86
def test_a_cpu_without_the_instruction_set_is_refused(tmp_path):
    if "avx512vl" in Path("/proc/cpuinfo").read_text():
        pytest.skip("this CPU has every level")
    fill(tmp_path, "-fnomp-aot=cpu:x86-64-v4")
    for python in ("/nonexistent", "/bin/false"):
        refused = run(tmp_path / "fill", env={"NOMP_PYTHON": python, "NOMP_BACKEND": "cpu"}, status=1).stderr
        assert "fill.c:7: error" in refused and "cpu:x86-64-v4, and this CPU lacks avx" in refused


@on_x86
def test_a_cpu_takes_the_best_instruction_set_that_it_has(tmp_path):
    fill(tmp_path, "-fnomp-aot=cpu:x86-64,cpu:x86-64-v2")
    done = run(tmp_path / "fill", env=NO_PYTHON | {"NOMP_VERBOSE": 3})
    assert done.stdout == "63\n" and "variant for cpu:x86-64-v2" in done.stderr


def test_cuda_needs_no_gpu_to_build_and_runs_only_on_one_that_suits(tmp_path, monkeypatch):
    mocks, nvrtc = ROOT / "tests/devices", tmp_path / "lib64/libnvrtc.so.13"
    nvrtc.parent.mkdir()
    run("cc", "-shared", "-fPIC", mocks / "mock_cuda.c", "-o", tmp_path / "libcuda.so.1")
    run(
        "cc", "-shared", "-fPIC", "-DMAJOR=13", "-DMINOR=0", "-DARCHS=86", mocks / "mock_nvrtc.c", "-o", nvrtc
    )
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert "the C library stays shared" in fill(tmp_path, "-fnomp-aot=cuda:sm_86", "-static")
    assert "libnomp" not in run("ldd", tmp_path / "fill").stdout

    def on(arch, driver, status):
        env = {"LD_LIBRARY_PATH": tmp_path, "MOCK_ARCH": arch, "MOCK_DRIVER": driver, "NOMP_BACKEND": "cuda"}
        return run(tmp_path / "fill", env=env, status=status).stderr

    assert "sm_86" in on(89, 13000, 0)
    assert "is not compiled for mock 0 (cuda:sm_80)" in on(80, 13000, 1)
    assert "is not compiled for mock 0 (cuda:sm_90)" in on(90, 13000, 1)
    assert "by CUDA 13, and this driver runs only CUDA 12.4" in on(86, 12040, 1)


def test_what_a_build_cannot_compile_is_reported_at_its_place(tmp_path):
    refused = fill(tmp_path, "-fnomp-aot=opencl:gpu", type_="long double", status=1)
    assert refused.startswith("fill.c:7:") and "error[unsupported-type]" in refused
    assert not (tmp_path / "fill").exists()
    assert "has no target `cuda:90`" in fill(tmp_path, "-c", "-fnomp-aot=cpu,cuda:90", status=1)

    (tmp_path / "mine.nomp").write_text("domain mine\nannotation known(i: loop) { specialize(i) }\n")
    warned = fill(tmp_path, "-fnomp-aot=cpu", clauses='jit("n") mine.known(i)')
    assert warned.startswith("fill.c:7:") and "needs the value of `n`" in warned
    assert run(tmp_path / "fill", env=NO_PYTHON).stdout == "63\n"

    (tmp_path / "fill.c").write_text((tmp_path / "fill.c").read_text().replace("63 + argc", "64"))
    assert run("nomp-cc", "-fnomp-aot=cpu", "fill.c", "-o", "fill", cwd=tmp_path).stderr == ""
    done = run(tmp_path / "fill", env=NO_PYTHON | {"NOMP_VERBOSE": 3})
    assert done.stdout == "63\n" and "misfit of 0" in done.stderr


def test_the_manual(tmp_path):
    assert len(follow(DOCS / "ahead.md", tmp_path)) > 3
