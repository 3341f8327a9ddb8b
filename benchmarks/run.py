"""Measure nomp beside its peers, check the answers, and print the tables."""

from __future__ import annotations

import argparse
import ctypes.util
import dataclasses
import json
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import calls
import checks
import costs
import suites
from harness import HERE, Bench, Row, Unavailable

SUITES: dict[str, Callable[[Bench], Iterable[Row]]] = {
    "cpu-programs": suites.programs_on_cpu,
    "cpu-blas": suites.openblas,
    "cpu-roofline": partial(suites.rooflines, backend="cpu"),
    "cpu-sequences": partial(suites.sequences, backend="cpu"),
    "cpu-spellings": partial(suites.spellings, backend="cpu"),
    "cpu-solvers": partial(suites.solvers, backend="cpu"),
    "cpu-steps": partial(suites.steps, backend="cpu"),
    "cpu-ahead": partial(suites.built_ahead, backend="cpu"),
    "cpu-launch": suites.launch_on_cpu,
    "cpu-domains": partial(suites.domains, backend="cpu"),
    "loopy-cpu": partial(suites.domains, backend="cpu", names=["diffusion"]),
    "loopy-gpu": partial(suites.domains, backend="cuda", names=["diffusion"]),
    "cpu-subscripts": partial(suites.tested_subscripts, backend="cpu"),
    "cpu-start": costs.starting,
    "cpu-growth": costs.growth,
    "cpu-checks": checks.cost,
    "cpu-python": calls.on_this_host,
    "cpu-numba": partial(calls.beside_numba, backend="cpu"),
    "gpu-python": calls.on_cuda,
    "gpu-numba": partial(calls.beside_numba, backend="cuda"),
    "gpu-programs": suites.programs_on_gpu,
    "gpu-openacc": suites.openacc_on_gpu,
    "gpu-bare": suites.bare_on_gpu,
    "gpu-roofline": partial(suites.rooflines, backend="cuda"),
    "gpu-sequences": partial(suites.sequences, backend="cuda"),
    "gpu-steps": partial(suites.steps, backend="cuda"),
    "gpu-spellings": partial(suites.spellings, backend="cuda"),
    "gpu-solvers": partial(suites.solvers, backend="cuda"),
    "gpu-ahead": partial(suites.built_ahead, backend="cuda"),
    "gpu-hand": suites.hand_cuda,
    "gpu-libraries": suites.cuda_libraries,
    "gpu-contractions": suites.contractions,
    "gpu-subscripts": partial(suites.tested_subscripts, backend="cuda"),
    "gpu-domains": partial(suites.domains, backend="cuda"),
}


def table_line(row: Row) -> str:
    target = (
        "" if row.target is None else f"{row.target:.3g}{'' if row.ratio >= row.target else ', **short**'}"
    )
    return f"| {row.work} | {row.peer} | {row.ratio:.2f} | {target} | {row.detail} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"prefixes of: {', '.join(SUITES)}")
    parser.add_argument(
        "--build", type=Path, default=HERE.parent / "build" / "benchmarks", help="keeps the peers"
    )
    parser.add_argument("--json", type=Path, help="also write the rows here, for plot.py")
    options = parser.parse_args()
    wanted = tuple(options.suites) or (("cpu", "gpu") if ctypes.util.find_library("cuda") else ("cpu",))
    names = [name for name in SUITES if name.startswith(wanted)]
    if not names:
        parser.error(f"no such suite; choose from {', '.join(SUITES)}")
    bench, rows = Bench(options.build.resolve()), []
    for name in names:
        print(
            f"\n### {name}\n\n| Work | Peer | Ratio | Target | Measured |\n|---|---|---|---|---|", flush=True
        )
        try:
            for row in SUITES[name](bench):
                rows.append({"suite": name, **dataclasses.asdict(row)})
                print(table_line(row), flush=True)
        except Unavailable as reason:
            print(f"\nSkipped: {reason}.")
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
