"""The devices that libnomp sees."""

from __future__ import annotations

import json
from dataclasses import dataclass

from nomp.kernels.launch import Backend, Device
from nomp.runtime.library import libnomp


@dataclass(frozen=True, slots=True)
class Found:
    """`platform` and `number` are the values of `NOMP_PLATFORM` and `NOMP_DEVICE` that choose it."""

    platform: int
    number: int
    device: Device


@dataclass(frozen=True, slots=True)
class Inventory:
    """`problems` says why a back end has no device."""

    default: Backend
    found: tuple[Found, ...]
    problems: dict[Backend, str]


def inventory() -> Inventory:
    report = json.loads(libnomp().nomp_describe_devices().decode(errors="replace"))
    backends = report["backends"]
    rows = (row for backend in backends.values() for row in backend["devices"])
    return Inventory(
        report["default"],
        tuple(Found(platform, number, Device(**fields)) for platform, number, fields in rows),
        {name: backend["problem"] for name, backend in backends.items() if backend["problem"]},
    )
