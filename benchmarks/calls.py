"""What a repeated call of a `nomp.kernel` costs beyond a bare launch. Ratios are limit over cost."""

from __future__ import annotations

import importlib.util
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from harness import Bench, Row, Unavailable

import nomp

_LIMIT = 20e-6
_CALLS, _BATCHES = 200, 25
_AXPY = """
void axpy(int n, double a, const double *x, double *y) {
#pragma nomp for
  for (int i = 0; i < n; i++) y[i] += a * x[i];
}"""


def _seconds(call: Callable[[], object], wait: Callable[[], object]) -> float:
    best = float("inf")
    for _ in range(_BATCHES):
        start = time.perf_counter()
        for _ in range(_CALLS):
            call()
        best = min(best, time.perf_counter() - start)
        wait()
    return best / _CALLS


def _row(kind: str, backend: Any, put: Any, fetch: Any, bare: Callable[[], object]) -> Row:
    axpy, x, y = nomp.kernel(_AXPY, backend), put(np.ones(32)), put(np.zeros(32))
    ours, launch = _seconds(lambda: axpy(32, 1.0, x, y), lambda: fetch(y)), _seconds(bare, lambda: fetch(y))
    if not (fetch(y) == _CALLS * _BATCHES).all():
        raise SystemExit(f"wrong answer with {kind} arrays")
    detail = f"{ours * 1e6:.1f} µs, of which a bare launch takes {launch * 1e6:.1f}"
    return Row(
        f"Python call, {kind} arrays", "20 µs beyond the launch", _LIMIT / max(ours - launch, 1e-7), 1, detail
    )


def on_this_host(bench: Bench) -> Iterator[Row]:
    import pyopencl as cl
    import pyopencl.array

    from nomp.runtime.python import opencl

    yield _row("NumPy", "cpu", np.array, np.asarray, lambda: None)
    queue = opencl.executor().queue
    empty = cl.Program(queue.context, "__kernel void empty(void) {}").build().empty

    def put(array: Any) -> Any:
        return pyopencl.array.to_device(queue, array)

    def bare() -> object:
        return cl.enqueue_nd_range_kernel(queue, empty, (1,), (1,))

    yield _row("pyopencl", "opencl", put, lambda array: array.get(), bare)


def on_cuda(bench: Bench) -> Iterator[Row]:
    if not importlib.util.find_spec("pycuda"):
        raise Unavailable("pycuda is not installed")
    import pycuda.autoprimaryctx  # noqa: F401
    from pycuda import driver, gpuarray

    from nomp.runtime import nvrtc

    arch = "sm_{}{}".format(*driver.Context.get_device().compute_capability())
    module = driver.module_from_buffer(
        nvrtc.target_for(arch).compile('extern "C" __global__ void empty(int) {}')
    )
    empty = module.get_function("empty").prepare("i")

    def bare() -> object:
        return empty.prepared_call((1, 1), (1, 1, 1), 0)

    yield _row("pycuda", "cuda", gpuarray.to_gpu, lambda array: array.get(), bare)
    if importlib.util.find_spec("cupy"):
        import cupy

        yield _row("CuPy", "cuda", cupy.asarray, cupy.asnumpy, bare)
    if importlib.util.find_spec("torch"):
        import torch

        yield _row(
            "PyTorch",
            "cuda",
            lambda host: torch.from_numpy(host).cuda(),
            lambda array: array.cpu().numpy(),
            bare,
        )
