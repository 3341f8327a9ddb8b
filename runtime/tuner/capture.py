"""A launch that libnomp saved, with its kernel, arguments and memory."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nomp.kernels import ir
from nomp.kernels.ir import serial


@dataclass(frozen=True, slots=True)
class CapturedArray:
    """A parameter's pointer, and the addresses [start, end) of the bytes that it stands for."""

    pointer: int
    start: int
    end: int
    mapped: bool


class Capture:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.fields: dict[str, Any] = json.loads(path.read_text(errors="surrogateescape"))
        self.text = "".join(self.fields["kernel"])
        self.kernel: ir.Kernel = serial.loads(self.text)
        self.memory = [CapturedArray(*each) for each in self.fields["parameters"]]

    def contents(self, memory: CapturedArray) -> Path:
        return self.path.with_suffix(f".{memory.start}")
