"""The `NOMP_` variables, read as libnomp reads them, for kernels that are run from Python."""

from __future__ import annotations

import os
from pathlib import Path

from nomp.kernels.launch import Settings
from nomp.runtime.executors.base import KernelError


def number(name: str, otherwise: int) -> int:
    text = os.environ.get(name) or str(otherwise)
    if not text.isdecimal():
        raise KernelError(f"{name} must be a whole number, 0 or more, but is `{text}`")
    return int(text)


def choice(name: str, count: int, turn: int) -> int:
    """One of `count` things: that which the variable names, else each in turn."""
    if (chosen := number(name, turn % max(count, 1))) >= count:
        raise KernelError(f"there is no {name[5:].lower()} {chosen}; `nomp devices` lists them")
    return chosen


def _first(*names: str, otherwise: int) -> int:
    return next((number(name, 0) for name in names if os.environ.get(name)), otherwise)


def local_rank() -> int:
    return _first("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID", otherwise=0)


def threads() -> int:
    if (asked := os.environ.get("OMP_NUM_THREADS", "").split(",")[0]).isdecimal() and int(asked):
        return int(asked)
    neighbours = max(_first("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", otherwise=1), 1)
    return max(min(len(os.sched_getaffinity(0)), (os.cpu_count() or 1) // neighbours), 1)


def _paths(*given: str | None) -> tuple[str, ...]:
    return tuple(str(Path(each).absolute()) for each in given if each)


def settings(*, annotated: bool) -> Settings:
    get = os.environ.get
    default = "nomp-tuning.json" if Path("nomp-tuning.json").exists() else None
    installed = get("NOMP_INSTALL_DIR") and f"{get('NOMP_INSTALL_DIR')}/python"
    return Settings(
        _paths(*get("NOMP_DOMAIN_PATH", "").split(":")),
        _paths(".", installed, get("NOMP_SCRIPTS_DIR")) if annotated else (),
        get("NOMP_ANNOTATIONS_SCRIPT", "") if annotated else "",
        "".join(_paths(get("NOMP_TUNING") or default)),
    )
