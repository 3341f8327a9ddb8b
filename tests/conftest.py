import ctypes.util
import gc
import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests away from the user's kernel cache and settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("NOMP_")]:
            patch.delenv(name)
        patch.setenv("NOMP_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(params=["cpu", "opencl", "cuda"])
def backend(request):
    if request.param == "cuda" and not ctypes.util.find_library("cuda"):
        pytest.skip("needs a CUDA GPU")
    is_extra = request.param == "opencl" and request.node.get_closest_marker("mostly_shared")
    if is_extra and not request.config.getoption("--exhaustive"):
        pytest.skip("needs --exhaustive")
    return request.param


def pytest_collection_finish():
    """Collect garbage as seldom as the compile worker does, since many tests compile in this process."""
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="add the OpenCL runs that repeat the CPU's")
    parser.addoption("--update-golden", action="store_true", help="rewrite the files in tests/golden")
