"""libnomp declares the driver functions and constants that it uses. Hold them to the real headers."""

import shutil
from pathlib import Path

import pytest
from support import ROOT, run

from nomp.runtime import nvrtc
from nomp.runtime.toolchain import ToolchainError

# Handles are `void *` in libnomp, so functions are compared by the size of each parameter.
SAME_ABI = """
#include <vector>
template <class R, class... A> std::vector<size_t> sizes(R (*)(A...)) { return {sizeof(R), sizeof(A)...}; }
#define CONSTANT(name, value) static_assert(name == value, #name);
#define TYPED(result, name, ...) wrong += sizes((decltype(&name))0) != sizes((result (*)(__VA_ARGS__))0);
#define FUNCTION(name, ...) TYPED(int, name, __VA_ARGS__)
"""


def check(folder, headers, body, *flags):
    program = f"{headers}\n{SAME_ABI}\nint main() {{ int wrong = 0; {body} return wrong; }}"
    run("c++", "-w", f"-I{ROOT}/runtime/libnomp", *flags, "-xc++", "-", "-o", folder / "check", input=program)
    assert run(folder / "check", status=None).returncode == 0


def test_cuda_declarations_match_the_toolkits(tmp_path):
    if not Path("/usr/local/cuda/include/cuda.h").exists() or not shutil.which("c++"):
        pytest.skip("needs the CUDA toolkit")
    headers = '#include <cuda.h>\n#include "cuda_api.h"'
    check(
        tmp_path,
        headers,
        "CUDA_CONSTANTS(CONSTANT) CUDA_FUNCTIONS(FUNCTION) CUDA_12_FUNCTIONS(FUNCTION) "
        "CUDA_GRAPH_FUNCTIONS(FUNCTION)",
        "-I/usr/local/cuda/include",
    )


def test_opencl_declarations_match_the_standards(tmp_path):
    if not Path("/usr/include/CL/cl.h").exists() or not shutil.which("c++"):
        pytest.skip("needs the OpenCL headers")
    headers = '#define CL_TARGET_OPENCL_VERSION 120\n#include "opencl_api.h"\n#include <CL/cl.h>'
    check(tmp_path, headers, "OPENCL_CONSTANTS(CONSTANT) OPENCL_ERRORS(CONSTANT) OPENCL_FUNCTIONS(TYPED)")


def test_nvrtc_gives_a_cubin_or_its_log():
    try:
        target = nvrtc.target_for("sm_90")
    except ToolchainError:
        pytest.skip("needs NVRTC")
    kernel = 'extern "C" __global__ void work(double *x) { x[0] = sqrt(%s); }'
    assert target.compile(kernel % "x[1]").startswith(b"\x7fELF")
    with pytest.raises(ToolchainError, match='"missing" is undefined'):
        target.compile(kernel % "missing")
