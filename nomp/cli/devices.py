"""`nomp devices`."""

from __future__ import annotations

import argparse
import dataclasses
import json

from nomp.runtime.devices import Found, inventory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def _describe(found: Found) -> str:
    device = found.device
    choice = [f"NOMP_BACKEND={device.backend}"]
    if device.backend == "opencl":
        choice.append(f"NOMP_PLATFORM={found.platform}")
    if device.backend != "cpu":
        choice.append(f"NOMP_DEVICE={found.number}")
    units = f"{device.compute_units} {'cores' if device.type == 'cpu' else 'compute units'}"
    facts = filter(None, (device.type, device.arch, units, "" if device.has_double else "no double"))
    return f"{device.backend:<7} {device.name} ({', '.join(facts)})\n{'':<7} {' '.join(choice)}"


def run(options: argparse.Namespace) -> int:
    seen = inventory()
    if options.json:
        print(json.dumps(dataclasses.asdict(seen), indent=1))
        return 0
    for found in seen.found:
        print(_describe(found))
    for backend, problem in seen.problems.items():
        print(f"{backend:<7} not available: {problem}")
    print(f"Without NOMP_BACKEND, programs use {seen.default}.")
    return 0
