"""The devices that libnomp sees."""

from __future__ import annotations

import ctypes
import json
from dataclasses import dataclass

from nomp.kernels.launch import Backend, Device
from nomp.runtime import paths


@dataclass(frozen=True, slots=True)
class Found:
    """`platform` and `number` are the values of `NOMP_PLATFORM` and `NOMP_DEVICE` that choose it."""

    platform: int
    number: int
    device: Device


@dataclass(frozen=True, slots=True)
class Survey:
    """`problems` says why a back end has no device."""

    default: Backend
    found: tuple[Found, ...]
    problems: dict[Backend, str]


def survey() -> Survey:
    describe = ctypes.CDLL(str(paths.library_dir() / "libnomp.so")).nomp_describe_devices
    describe.restype = ctypes.c_char_p
    report = json.loads(describe().decode(errors="replace"))
    backends = report["backends"]
    rows = (row for backend in backends.values() for row in backend["devices"])
    return Survey(
        report["default"],
        tuple(Found(platform, number, Device(**fields)) for platform, number, fields in rows),
        {name: backend["problem"] for name, backend in backends.items() if backend["problem"]},
    )
