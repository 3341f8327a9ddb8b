"""Tuning files: the `tune` values that `nomp tune` found, by kernel, device and size class."""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from nomp.grammar.diagnostics import NompError, Span
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import formula, serial
from nomp.kernels.ir.formula import Formula
from nomp.kernels.ir.walk import blocks
from nomp.kernels.launch import Device, Launch
from nomp.kernels.passes.extremes import with_plain_bounds

VERSION = 1
_CLASS_RATIO = 8
_LARGEST_FILE = 16 << 20
_REQUIRED = {"name": str, "kernel": str, "device": str, "iterations": int, "values": dict}
_FIELDS = (*_REQUIRED, "objective", "gain")


@dataclass(frozen=True, slots=True)
class Entry:
    """For launches of `iterations` up to eight times that many. `name` and `gain` are for the reader."""

    name: str
    kernel: str
    device: str
    iterations: int
    values: dict[str, int]
    objective: str = "time"
    gain: float = 1.0

    @property
    def key(self) -> tuple[str, str, int]:
        return self.kernel, self.device, self.iterations


def kernel_key(kernel: ir.Kernel) -> str:
    """The same wherever the kernel stands in its file. A default name holds a line number, so is left out."""
    if kernel.key:
        return kernel.key
    plain = replace(kernel, name="", body=with_plain_bounds(kernel.body))
    return hashlib.sha256(serial.dumps(plain, positions=False).encode()).hexdigest()[:16]


def device_key(device: Device) -> str:
    return f"{device.backend}: {device.name}"


def iterations(block: ir.Block) -> Formula:
    """The trips of the busiest statement, counting the loops whose extents a launch knows."""
    counts: list[Formula] = [1]
    for stmt in block:
        trips = (
            linear.launch_value(linear.rebuild(linear.extent(stmt))) if isinstance(stmt, ir.Loop) else None
        )
        counts += [(1 if trips is None else trips) * iterations(inner) for inner in blocks(stmt)]
    return formula.maximum(*counts)


def size_class(count: int) -> int:
    return int(_CLASS_RATIO ** ((max(count, 1).bit_length() - 1) // 3))


def entries_for(launch: Launch) -> list[Entry]:
    if not launch.settings.tuning_file:
        return []
    path = Path(launch.settings.tuning_file)
    launch.files.add(path)
    return read(path)


def values_for(kernel: ir.Kernel, count: Formula, launch: Launch) -> dict[str, int]:
    entries = entries_for(launch)
    wanted = (kernel_key(kernel), device_key(launch.device)) if entries else None
    for entry in entries:
        within = [
            formula.at_most(entry.iterations, count),
            formula.less(count, entry.iterations * _CLASS_RATIO),
        ]
        if entry.key[:2] == wanted and launch.branch_on(formula.every(within)):
            return entry.values
    return {}


def read(path: Path) -> list[Entry]:
    """An absent file has no entries."""

    def damaged(cause: str, line: int = 1, column: int = 1) -> NompError:
        advice = "repair it, restore it from version control, or delete it and run `nomp tune` again"
        return NompError("bad-tuning-file", f"the tuning file {cause}", Span(str(path), line, column), advice)

    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise damaged(f"is larger than {_LARGEST_FILE >> 20} MiB")
        document = json.loads(path.read_bytes())
    except FileNotFoundError:
        return []
    except json.JSONDecodeError as error:
        raise damaged(f"is not valid JSON: {error.msg}", error.lineno, error.colno) from None
    except (OSError, ValueError, RecursionError) as error:
        raise damaged(f"cannot be read: {error}") from None
    if not isinstance(document, dict) or not isinstance(document.get("entries"), list):
        raise damaged("has no list of `entries`")
    if document.get("version") != VERSION:
        raise damaged(f"has `version` {document.get('version')!r}, and this nomp reads version {VERSION}")
    entries = []
    for number, fields in enumerate(document["entries"], 1):
        if fault := _fault_in(fields):
            raise damaged(f"is wrong in entry {number}: {fault}")
        entries.append(Entry(**fields))
    return entries


def _fault_in(entry: object) -> str:
    if not isinstance(entry, dict):
        return "it is not an object"
    for name, value in entry.items():
        if name not in _FIELDS:
            return f"there is no field {json.dumps(name)}; the fields are {', '.join(_FIELDS)}"
        if name in _REQUIRED and (fault := _type_fault(f"`{name}`", value, _REQUIRED[name])):
            return fault
    if missing := [f"`{name}`" for name in _REQUIRED if name not in entry]:
        return f"it lacks {', '.join(missing)}"
    faults = (
        _type_fault(f"{json.dumps(key)} in `values`", each, int) for key, each in entry["values"].items()
    )
    return next(filter(None, faults), "")


def _type_fault(label: str, value: object, wanted: type) -> str:
    if type(value) is wanted and not (isinstance(value, int) and abs(value) >= 1 << 62):
        return ""
    kind = {str: "a string", int: "a whole number below 2^62", dict: "an object"}[wanted]
    return f"{label} must be {kind}, but is {json.dumps(value)[:40]}"


def store(path: Path, entry: Entry) -> None:
    """Add or replace one entry. A damaged file raises, and stays as it is."""
    entries = [each for each in read(path) if each.key != entry.key] + [entry]
    rows = [asdict(each) for each in sorted(entries, key=lambda each: (each.name, each.key))]
    write_whole(path, json.dumps({"version": VERSION, "entries": rows}, indent=2) + "\n")


def write_whole(path: Path, text: str) -> None:
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".nomp-") as folder:
        with Path(folder, "draft").open("w") as draft:
            draft.write(text)
            draft.flush()
            os.fsync(draft)
        Path(draft.name).replace(path)
