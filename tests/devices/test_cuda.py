import ctypes.util
from pathlib import Path

import pytest
import support

TOOLKIT = Path("/usr/local/cuda")
pytestmark = pytest.mark.skipif(
    not (ctypes.util.find_library("cuda") and TOOLKIT.exists()), reason="needs a CUDA GPU and the toolkit"
)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    flags = (
        "-fopenacc",
        "-fnomp-openmp",
        f"-I{TOOLKIT}/include",
        f"-L{TOOLKIT}/lib64",
        f"-Wl,-rpath,{TOOLKIT}/lib64",
    )
    binary = tmp_path_factory.mktemp("cuda") / "program"
    libraries = f"-L{TOOLKIT}/lib64/stubs", "-lcudart", "-lcuda"
    return support.build(Path(__file__).with_name("cuda_interop.c"), binary, *flags, *libraries)


@pytest.mark.parametrize("case", ["pointers", "context", "reset", "finalize"])
def test_pragmas_mix_with_the_programs_own_cuda(program, case):
    done = support.run(program, case, env={"NOMP_BACKEND": "cuda"})
    assert (done.stdout, done.stderr) == (f"passed {case}\n", "")


def test_cuda_memory_is_an_error_on_the_cpu(program):
    done = support.run(program, "pointers", env={"NOMP_BACKEND": "cpu"}, status=1)
    assert "`d` is in CUDA device memory" in done.stderr


def test_data_that_a_reset_destroyed_is_an_error(program):
    done = support.run(program, "lost", env={"NOMP_BACKEND": "cuda"}, status=1)
    assert "was lost when the program reset" in done.stderr
    assert done.stderr.count("error") == 1


def test_time_loops_that_are_replayed_as_graphs_match_cc(tmp_path):
    outcome = support.check_against_cc(Path(__file__).with_name("time_loops.c"), tmp_path, "cuda")
    assert outcome.kernels["sweep"]["fused_launches"]
