"""Remember in the kernel cache which kernels' recipes have passed, so that a rebuild need not run them.

Only a pass is kept. It holds no positions, so it outlasts an edit elsewhere in the source.
"""

from __future__ import annotations

import ctypes
import hashlib
import json
import sys
import time
from dataclasses import replace
from pathlib import Path

from nomp.annotations.language.lookup import environment_path
from nomp.codegen.host.recipes import rehearsed
from nomp.grammar.diagnostics import Diagnostic
from nomp.kernels import ir
from nomp.kernels.ir import serial
from nomp.runtime import cache, stamps
from nomp.runtime.library import libnomp, taken


def refusals(kernel: ir.Kernel, is_lenient: bool) -> list[Diagnostic]:
    path = cache.directory() / f"{_digest(kernel)}.rehearsal"
    if cache.read(path) is not None:
        return []
    stamps.own_sources()  # before they are imported, so that an edit meanwhile makes the entry stale
    files: set[Path] = set()
    began = time.time_ns()
    if not (found := rehearsed(kernel, is_lenient, files)) and not _is_frozen():
        cache.write(path, stamps.entry_head(stamps.stamps(files, range(began, time.time_ns()))))
    return found


def _is_frozen() -> bool:
    """A value that is not a number is the run's to report."""
    value = ctypes.c_int(0)
    return bool(taken(libnomp().nomp_read_number(b"NOMP_CACHE_FROZEN", value)) or value.value)


def _digest(kernel: ir.Kernel) -> str:
    """Of the kernel, and of where its domains are looked for. A default name holds a line number."""
    _, *nodes = json.loads(serial.dumps(replace(kernel, name="")))
    unplaced = [None if node[0] == "Span" else node for node in nodes]
    folders = [Path(each).absolute() for each in (*environment_path(), *sys.path)]
    described = ascii((libnomp().nomp_build(), unplaced, folders))
    return hashlib.blake2b(described.encode(), digest_size=16).hexdigest()
