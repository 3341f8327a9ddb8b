"""Record the files that a cache entry was made from, so that a reader can tell when it is stale."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from nomp.runtime import paths
from nomp.runtime.plan_format import blob, words

ABSENT = -1
UNSETTLED = -2


@dataclass(frozen=True, slots=True)
class Stamp:
    """An entry outlives a file that `may_be_absent`, as it does its compiler on a node that only runs it."""

    path: Path
    size: int
    modified: int = 0
    may_be_absent: bool = False


def stamp(path: Path) -> Stamp:
    """A name such as `*.nomp` stands for how many files match: a folder's own time changes far too often."""
    if path.name.startswith("*"):
        return Stamp(path, len(list(path.parent.glob(path.name))))
    try:
        status = path.stat()
    except OSError:
        return Stamp(path, ABSENT)
    return Stamp(path, status.st_size, status.st_mtime_ns)


def stamps(files: Iterable[Path], reading: range = range(0)) -> list[Stamp]:
    """A file that changed during `reading`, a span of `time.time_ns`, gets a stamp that never matches."""
    found = map(stamp, sorted({path.absolute() for path in files}))
    return [Stamp(each.path, UNSETTLED) if each.modified in reading else each for each in found]


def of_compilers(files: Iterable[Path]) -> list[Stamp]:
    return [replace(each, may_be_absent=True) for each in stamps(files)]


@functools.cache
def own_sources() -> list[Stamp]:
    """nomp's compiler, if it is an editable install: there it changes without libnomp being built again."""
    if not (paths.library_dir() / "editable-python").exists():
        return []
    checkout = paths.install_dir().parent
    folders = ("annotations", "codegen", "frontend", "grammar", "kernel", "runtime")
    return [
        stamp(Path(parent, name))
        for folder in folders
        for parent, _, names in sorted(os.walk(checkout / folder))
        for name in sorted(names)
        if name.endswith((".py", ".lark", ".j2"))
    ]


def entry_head(files: Iterable[Stamp]) -> bytes:
    """What every cache entry starts with, for libnomp to check: nomp's own sources, and then these files."""
    return _encoded(own_sources()) + _encoded(files)


def _encoded(files: Iterable[Stamp]) -> bytes:
    rows = (
        blob(os.fsencode(each.path)) + words(each.size, each.modified, each.may_be_absent) for each in files
    )
    return blob(b"".join(rows))
