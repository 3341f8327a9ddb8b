"""Weak scaling of the MPI heat solver: every rank has one CPU core and a plate of the same size."""

from __future__ import annotations

import argparse
import json
import math
import os
import subprocess
import tempfile
from pathlib import Path

from harness import EXAMPLES

from nomp.runtime.toolchain import CPU_OPTIMISATIONS


def solve(binary: Path, ranks: int, *sizes: int, **settings: str) -> tuple[float, float]:
    """The energy, and the seconds of all steps but the first."""
    command = ["mpirun", "--oversubscribe", "-n", ranks, binary, *sizes]
    environment = {**os.environ, "NOMP_BACKEND": "cpu", "OMP_NUM_THREADS": "1", **settings}
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return float(done.stdout.split()[1]), float(done.stderr.partition("seconds ")[2].split()[0])


def kernel_seconds(binary: Path, ranks: int, *sizes: int) -> list[float]:
    """What one step's kernel takes on each rank."""
    profile = binary.with_name("profile.json")
    solve(binary, ranks, *sizes, NOMP_PROFILE_JSON=str(profile))
    seconds = []
    for path in profile.parent.glob("profile*.json"):
        (kernel,) = (each for each in json.loads(path.read_text())["kernels"] if each["name"] == "diffuse")
        seconds.append(kernel["seconds"] / kernel["launches"])
        path.unlink()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[64, 1024], help="for each rank")
    parser.add_argument("--columns", type=int, default=1024)
    parser.add_argument(
        "--cells", type=float, default=2e8, help="updates for each rank, which sets the steps"
    )
    parser.add_argument("--ranks", type=int, default=len(os.sched_getaffinity(0)), help="the most")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        binary, source = Path(folder, "heat"), EXAMPLES / "mpi" / "heat.c"
        subprocess.run(
            ["nomp-cc", "-O2", source, "-o", binary], env={**os.environ, "NOMP_CC": "mpicc"}, check=True
        )
        plain = Path(folder, "plain")
        subprocess.run(["mpicc", *CPU_OPTIMISATIONS, "-w", source, "-o", plain], check=True)
        print("| Cells for each rank | Ranks | µs a step | Efficiency | Its kernel, by rank | Plain C |")
        print("|---|---|---|---|---|---|")
        for rows in options.rows:
            steps, alone = max(int(options.cells / rows / options.columns), 2), 0.0
            for ranks in (2**power for power in range(options.ranks.bit_length())):
                sizes = ranks * rows, options.columns, steps
                energy, seconds = min(
                    (solve(binary, ranks, *sizes) for _ in range(2)), key=lambda run: run[1]
                )
                expected, plain_seconds = solve(plain, ranks, *sizes)
                if not math.isclose(energy, expected, rel_tol=1e-9):
                    raise SystemExit(f"{ranks} ranks give another answer than plain C")
                if ranks > 1 and not math.isclose(energy, solve(binary, 1, *sizes)[0], rel_tol=1e-9):
                    raise SystemExit(f"{ranks} ranks give another answer than one")
                kernels = kernel_seconds(binary, ranks, *sizes)
                alone = alone or seconds
                step, plain_step = (each / (steps - 1) * 1e6 for each in (seconds, plain_seconds))
                print(
                    f"| {rows} x {options.columns} | {ranks} | {step:.1f} | {alone / seconds:.0%} |",
                    f"{min(kernels) * 1e6:.1f} to {max(kernels) * 1e6:.1f} | {plain_step:.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
