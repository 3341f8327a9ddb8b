"""The comparisons. Each yields rows, and runs nomp and its peer one after the other."""

from __future__ import annotations

import os
import statistics
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from unittest import mock

import roofline
from harness import EXAMPLES, HERE, Bench, Result, Row, versus

from nomp.runtime.toolchain import CPU_OPTIMISATIONS

PROGRAMS = sorted((HERE / "programs").glob("*.c"))
FLOAT = "-DREAL=float"
_CPU_RUNS = 9
GCC_OPENMP = ("cc", *CPU_OPTIMISATIONS, "-fopenmp", "-DPEER_OMP")
GCC_OFFLOAD = (
    *(
        "gcc",
        "-O3",
        "-DPEER_ACC",
        "-fopenacc",
        "-foffload=nvptx-none",
        "-foffload-options=nvptx-none=-misa=sm_80",
    ),
    *(
        "-foffload-options=-lm",
        "-foffload-options=-latomic",
        "-fcf-protection=none",
        "-fno-stack-protector",
        "-no-pie",
    ),
)
# Each domain's example, with its arguments on a CPU and on a GPU.
DOMAINS = {
    "grid": ((1 << 24,), (1 << 26,)),
    "stencil": ((3000, 200), (8000, 400)),
    "diffusion": ((3000,), (8000,)),
    "linalg": ((768, 3000, 20000, 16), (2048, 8192, 100000, 16)),
    "sem": ((2000, 8), (32768, 8)),
    "sparse": ((300000,), (2000000,)),
    "image": ((2000,), (6000,)),
    "particles": ((6000, 200000), (100000, 2000000)),
}


def _summary(rows: list[Row], work: str, target: float) -> Iterator[Row]:
    yield from rows
    yield Row(
        f"{work}, geometric mean", rows[0].peer, statistics.geometric_mean(row.ratio for row in rows), target
    )


def _openmp_twin(bench: Bench, source: Path) -> Path:
    return bench.peer(f"omp-{source.stem}", *GCC_OPENMP, source, "-lm")


def _on_cpu(bench: Bench, source: Path, binary: Path) -> Result:
    expected = bench.run(_openmp_twin(bench, source), "cpu")
    return bench.run(binary, "cpu", runs=_CPU_RUNS).check(expected, 1e-4)


def programs_on_cpu(bench: Bench) -> Iterator[Row]:
    rows = []
    for source in PROGRAMS:
        theirs, ours = bench.in_turns(_openmp_twin(bench, source), bench.nomp(source), "cpu", runs=_CPU_RUNS)
        ours.check(theirs, 1e-4)
        rows.append(versus(source.stem, "OpenMP", theirs.seconds[""], ours.seconds[""], 0.95))
    yield from _summary(rows, "Eight programs", 1.6)


def _openblas_peer(bench: Bench, *flags: str) -> Path:
    name = "openblas-float" if FLOAT in flags else "openblas-double"
    return bench.peer(name, "cc", "-O2", *flags, HERE / "openblas.c", "-lopenblas", "-lm")


def _copy_seconds(bench: Bench, backend: str, doubles: int) -> float:
    if backend != "cpu":
        return bench.run(_cuda_peer(bench), "copy", doubles).seconds["copy"]
    peer = bench.peer("copy", "cc", *CPU_OPTIMISATIONS, "-fopenmp", HERE / "copy.c", "-lm")
    return bench.run(peer, doubles, repeats=20, runs=5).seconds["copy"]


def _product_rate(bench: Bench, backend: str, *flags: str) -> float:
    """The operations in a second of the vendor's matrix product."""
    if backend == "cpu":
        result = bench.run(_openblas_peer(bench, *flags), side := 2048)
    else:
        result = bench.run(_cuda_peer(bench, *flags), "linalg", side := 4096, 1, 1, 1)
    return 2 * side**3 / result.seconds["gemm"]


def rooflines(bench: Bench, backend: str) -> Iterator[Row]:
    doubles, on_gpu = 1 << 26, backend != "cpu"
    peaks = roofline.Demand(
        2 * 8 * doubles / _copy_seconds(bench, backend, doubles),
        *(_product_rate(bench, backend, *flags) for flags in ([], [FLOAT])),
    )
    for source in PROGRAMS:
        result = (_on_gpu if on_gpu else _on_cpu)(bench, source, bench.nomp(source))
        least, limit = roofline.least_seconds(roofline.demand(source.stem, on_gpu, result), peaks)
        yield versus(source.stem, f"its roofline, set by {limit}", least, result.seconds[""])


def sequences(bench: Bench, backend: str) -> Iterator[Row]:
    ours = _beside_plain_c(bench, HERE / "sequences.c", backend)[1]
    seconds = ours.seconds
    yield versus("Five vector kernels", "one, fused by hand", seconds["fused_by_hand"], seconds["chain"], 0.9)
    copies = ours.number("steps") * _copy_seconds(bench, backend, int(ours.number("points")))
    for name, work, target in (("jacobi_2d", "Jacobi in 2-D", 2), ("jacobi_3d", "Jacobi in 3-D", 1.3)):
        yield versus(work, "a copy for each step", copies, seconds[name], target)


def steps(bench: Bench, backend: str) -> Iterator[Row]:
    binary, size = bench.nomp(HERE / "steps.c"), "cpu" if backend == "cpu" else "gpu"
    with mock.patch.dict(os.environ, NOMP_FUSE="0"):
        apart = bench.run(binary, size, backend=backend)
    ours = bench.run(binary, size, backend=backend).check(apart)
    works = {
        "gradients": "The vector work of conjugate gradients",
        "solver_in_region": "200 iterations of conjugate gradients in a region, 262144 unknowns",
        "short_sweeps": "2,000 short sweeps",
        "short_sweeps_in_one_kernel": "A kernel of 2,000 short sweeps",
    }
    for name, work in works.items():
        yield versus(work, "`NOMP_FUSE=0`", apart.seconds[name], ours.seconds[name])


def openblas(bench: Bench) -> Iterator[Row]:
    theirs = bench.run(_openblas_peer(bench), 1024, repeats=10)
    ours = bench.run(bench.nomp(EXAMPLES / "linalg.c"), 1024, 1, 1, 1, repeats=10).check(theirs)
    yield versus("Double GEMM, 1024", "OpenBLAS", theirs.seconds["gemm"], ours.seconds["gemm"], 0.7)


def launch_on_cpu(bench: Bench) -> Iterator[Row]:
    source = HERE / "overheads.c"
    plain = bench.run(bench.peer("plain-overheads", "cc", "-O2", source, "-lm"))
    ours = bench.run(bench.nomp(source)).check(plain)
    launches = {"launch": "A launch over 32 elements", "changing": "The same, with a new pointer and length"}
    for name, work in launches.items():
        seconds = ours.seconds[name] / 2000
        yield Row(work, "1 µs", 1e-6 / seconds, 1, f"{seconds * 1e9:.0f} ns")


def tested_subscripts(bench: Bench, backend: str) -> Iterator[Row]:
    source, (rows,) = HERE / "gathers.c", DOMAINS["sparse"][backend != "cpu"]
    plain = bench.run(bench.peer("plain-gathers", "cc", "-O2", source, "-lm"), rows, repeats=0)
    seconds = bench.run(bench.nomp(source), rows, backend=backend, repeats=20).check(plain).seconds
    yield versus(
        "CSR product, columns that change", "columns that stay", seconds["steady"], seconds["changing"]
    )


def _beside_plain_c(bench: Bench, source: Path, backend: str) -> tuple[Result, Result]:
    """Plain C takes minutes at a GPU's size, so there the answers are those of nomp's CPU back end."""
    plain = bench.peer(f"plain-{source.stem}", "cc", *CPU_OPTIMISATIONS, "-w", source, "-lm")
    binary = bench.nomp(source, "-w")
    theirs = bench.run(plain, "cpu", repeats=1)
    ours = bench.run(binary, "cpu", backend=backend, repeats=8, runs=3).check(theirs)
    if backend == "cpu":
        return theirs, ours
    on_host = bench.run(binary, "gpu", repeats=2)
    return on_host, bench.run(binary, "gpu", backend=backend).check(on_host)


def spellings(bench: Bench, backend: str) -> Iterator[Row]:
    rows = []
    for source in sorted((HERE / "spellings").glob("*.c")):
        seconds = _beside_plain_c(bench, source, backend)[1].seconds
        best = min(seconds.values())
        rows += [
            versus(f"{source.stem}: {name}", "the fastest spelling", best, each, 0.5)
            for name, each in seconds.items()
        ]
    yield from _summary(rows, "All spellings", 0.75)


def solvers(bench: Bench, backend: str) -> Iterator[Row]:
    theirs, ours = _beside_plain_c(bench, HERE / "solvers.c", backend)
    peer, target = ("cc -O3", 0.9) if backend == "cpu" else ("nomp on the CPU", None)
    for name, seconds in ours.seconds.items():
        yield versus(name, peer, theirs.seconds[name], seconds, target)


def openacc_twin(bench: Bench, source: Path) -> Path:
    # The short PATH hides a recent ptxas, which rejects GCC 12's PTX.
    return bench.peer(f"acc-{source.stem}", *GCC_OFFLOAD, source, "-lm", path="/usr/bin:/bin")


def _on_gpu(bench: Bench, source: Path, binary: Path, backend: str = "cuda") -> Result:
    expected = Result(source.with_suffix(".gpu.out").read_text(), {})
    return bench.run(binary, "gpu", backend=backend).check(expected, 1e-4)


def _gpu_seconds(bench: Bench, source: Path, binary: Path, backend: str = "cuda") -> float:
    return _on_gpu(bench, source, binary, backend).seconds[""]


def programs_on_gpu(bench: Bench) -> Iterator[Row]:
    bare, opencl = [], []
    for source in PROGRAMS:
        theirs, ours = (
            _gpu_seconds(bench, source, each) for each in (openacc_twin(bench, source), bench.nomp(source))
        )
        bare.append(versus(source.stem, "GCC OpenACC", theirs, ours, 0.95))
        on_opencl = _gpu_seconds(bench, source, bench.nomp(source), "opencl")
        opencl.append(versus(f"{source.stem} on OpenCL", "nomp on CUDA", ours, on_opencl))
        if source.stem == "heat3d":
            points, steps = 480 * 500 * 520, 50
            copy = _copy_seconds(bench, "cuda", points)
            yield versus("One step of heat3d", "cudaMemcpy of its array", copy, ours / steps, 0.8)
    yield from _summary(bare, "Eight programs", 5)
    yield from _summary(opencl, "OpenCL", 0.85)


def openacc_on_gpu(bench: Bench) -> Iterator[Row]:
    rows = []
    for source in PROGRAMS:
        binaries = openacc_twin(bench, source), bench.nomp(source, "-DPEER_ACC", "-fopenacc")
        rows.append(
            versus(
                f"{source.stem}, -fopenacc",
                "GCC OpenACC",
                *(_gpu_seconds(bench, source, each) for each in binaries),
            )
        )
    yield from _summary(rows, "-fopenacc", 4)


def bare_on_gpu(bench: Bench) -> Iterator[Row]:
    for name in ("spmv_cg", "image_edges"):
        source = HERE / "programs" / f"{name}.c"
        builds = ([], ["-DANNOTATED"], ["-DPEER_ACC", "-fopenacc"])
        bare, *others = (_gpu_seconds(bench, source, bench.nomp(source, *flags)) for flags in builds)
        yield versus(
            f"`{name}`, bare", "the better of its annotations and its OpenACC", min(others), bare, 0.8
        )


def built_ahead(bench: Bench, backend: str) -> Iterator[Row]:
    """With no Python to compile anything better."""
    more = [HERE / "steps.c", HERE / "solvers.c", *sorted(HERE.glob("spellings/*.c"))]
    size, runs = ("cpu", _CPU_RUNS) if backend == "cpu" else ("gpu", 1)
    for source in (*PROGRAMS, *more):
        theirs, ours = bench.nomp(source), bench.nomp(source, f"-fnomp-aot={backend}")
        bench.run(theirs, size, backend=backend, repeats=1)  # fills the cache
        with mock.patch.dict(os.environ, NOMP_PYTHON=os.devnull):
            usual, ahead = bench.in_turns(theirs, ours, size, backend=backend, runs=runs)
        for name, seconds in ahead.check(usual, 1e-4).seconds.items():
            yield versus(name or source.stem, "a usual build", usual.seconds[name], seconds, 0.9)


def _cuda_peer(bench: Bench, *flags: str) -> Path:
    name = "cuda-float" if FLOAT in flags else "cuda-double"
    precision = [flag for flag in flags if flag == FLOAT]
    return bench.peer(
        name, "nvcc", "-O3", "-arch=native", *precision, HERE / "peers.cu", "-lcublas", "-lcusparse"
    )


def _against_cuda(
    bench: Bench,
    source: Path,
    flags: list[str],
    sizes: Sequence[int | str],
    *rows: tuple[str, str, str, float],
) -> Iterator[Row]:
    theirs = bench.run(_cuda_peer(bench, *flags), source.stem, *sizes)
    ours = bench.run(bench.nomp(source, *flags), *sizes, backend="cuda").check(
        theirs, 1e-4 if FLOAT in flags else 1e-9
    )
    for kernel, work, peer, target in rows:
        yield versus(work, peer, theirs.seconds[kernel], ours.seconds[kernel], target)


def hand_cuda(bench: Bench) -> Iterator[Row]:
    hand, pageable = "hand CUDA", "pageable cudaMemcpy"
    yield from _against_cuda(
        bench,
        EXAMPLES / "grid.c",
        ["-DBARE"],
        [1 << 28],
        ("triad", "Triad", hand, 0.97),
        ("dot", "Dot", hand, 0.97),
    )
    yield from _against_cuda(
        bench,
        HERE / "overheads.c",
        [],
        [1 << 27],
        ("launch", "2,000 tiny launches", hand, 2),
        ("reduction", "2,000 small reductions to the host", hand, 1 / 1.15),
        ("to_device", "update(to), 1 GiB", pageable, 3),
        ("to_host", "update(from), 1 GiB", pageable, 3),
    )


def cuda_libraries(bench: Bench) -> Iterator[Row]:
    linalg = EXAMPLES / "linalg.c"
    for flags, name, target, ragged_side in (([FLOAT], "Float", 0.92, 4001), ([], "Double", 0.8, 2500)):
        yield from _against_cuda(
            bench,
            linalg,
            flags,
            [4096, 16384, 400000, 8],
            ("gemm", f"{name} GEMM, 4096", "cuBLAS", target),
            ("gemv", f"{name} GEMV, 16384", "cuBLAS", 0.98),
            ("gemv_transposed", f"{name} GEMV transposed, 16384", "cuBLAS", 0.98),
            ("batched", f"{name} batched 8 x 8", "cuBLAS", 1.2),
        )
        for side in (16, 32):
            rows = [("batched", f"{name} batched {side} x {side}", "cuBLAS", 1.2)]
            ragged = [("gemm", f"{name} GEMM, {ragged_side}", "cuBLAS", min(target, 0.85))] * (side == 16)
            sizes = [ragged_side if ragged else 1, 1, 25600000 // side**2, side]
            yield from _against_cuda(bench, linalg, flags, sizes, *ragged, *rows)
    for skewed, name in enumerate(("even", "skewed")):
        row = ("product", f"CSR product, {name} rows", "cuSPARSE, preprocessed", 1.0)
        yield from _against_cuda(bench, EXAMPLES / "sparse.c", [], [2000000, skewed], row)


def contractions(bench: Bench) -> Iterator[Row]:
    source = HERE / "contractions.c"
    for kernel, side, work, peer, target in (
        ("product", 4096, "Double GEMM", "cuBLAS", 0.8),
        ("product", 2500, "Double GEMM", "cuBLAS", 0.8),
        ("triangle", 4096, "A·Aᵀ in one triangle", "cuBLAS `syrk`", 0.7),
    ):
        yield from _against_cuda(bench, source, [], [kernel, side], (kernel, f"{work}, {side}", peer, target))
    cudnn = bench.peer("cudnn", "nvcc", "-O3", "-arch=native", FLOAT, HERE / "cudnn.cu", "-lcudnn")
    for side, images in ((56, 64), (224, 8)):
        theirs = bench.run(cudnn, side, images)
        ours = bench.run(bench.nomp(source, FLOAT), "layer", side, images, backend="cuda").check(theirs, 1e-4)
        work = f"A 3 x 3 layer of 64 channels, {images} images of {side} x {side}"
        yield versus(work, "cuDNN, without TF32", theirs.seconds["layer"], ours.seconds["layer"], 0.6)


def domains(bench: Bench, backend: str, names: Iterable[str] = DOMAINS) -> Iterator[Row]:
    for name in names:
        source, arguments = EXAMPLES / f"{name}.c", DOMAINS[name][backend != "cpu"]
        binaries = bench.nomp(source, "-DBARE"), bench.nomp(source)
        runs = _CPU_RUNS if backend == "cpu" else 1
        bare, ours = bench.in_turns(*binaries, *arguments, backend=backend, runs=runs)
        for kernel, seconds in ours.check(bare).seconds.items():
            yield versus(f"{name}: {kernel}", "bare `for`", bare.seconds[kernel], seconds)
