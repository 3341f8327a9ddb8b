"""Record the files that a cache entry was made from, so that a reader can tell when it is stale."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from nomp.runtime import paths

ABSENT = -1
UNSETTLED = -2


@dataclass(frozen=True, slots=True)
class Stamp:
    path: Path
    size: int
    modified: int = 0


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


@functools.cache
def own_sources() -> list[Stamp]:
    """nomp's compiler, if it is an editable install: there it changes without libnomp being built again."""
    if not (paths.library_dir() / "editable-python").exists():
        return []
    checkout = paths.install_dir().parent
    patterns = ("**/*.py", "*.lark", "templates/*")
    folders = ("annotations", "codegen", "grammar", "kernel", "runtime")
    found = ((checkout / folder).glob(pattern) for folder in folders for pattern in patterns)
    return stamps(path for matches in found for path in matches)
