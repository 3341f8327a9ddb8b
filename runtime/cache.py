"""The kernel cache as a whole: where it is, how large, and what to drop. libnomp reads and writes entries."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from nomp.runtime.library import libnomp, taken

MEGABYTE = 2**20
DEFAULT_MEGABYTES = 1024
# The folder may hold the user's own files too. Ours start with the hash of their kernel.
_OURS = re.compile(r"([0-9a-f]{32})\.(?:.*\.)?(signature|variant|refusal|rehearsal|so|lock)(?:\.\w{6})?")


@dataclass(slots=True)
class CachedKernel:
    files: list[Path] = field(default_factory=list)
    size: int = 0
    last_used: float = 0

    @property
    def variants(self) -> int:
        return sum(path.suffix == ".variant" for path in self.files)

    @property
    def is_only_rehearsed(self) -> bool:
        return all(path.suffix == ".rehearsal" for path in self.files)

    def remove(self) -> None:
        for path in self.files:
            path.unlink(missing_ok=True)


def directory() -> Path:
    return Path(os.fsdecode(taken(libnomp().nomp_cache_folder())))


def read(path: Path, *, is_frozen: bool = False) -> bytes | None:
    """An entry that Python wrote, unless it is stale. Its name is its key too, so make that of digests."""
    name, size = path.name.encode(), ctypes.c_size_t()
    address = libnomp().nomp_cache_read(bytes(path.parent), is_frozen, name, name, size)
    return taken(address, size.value) if address else None


def write(path: Path, entry: bytes) -> bool:
    """`entry` starts with `stamps.entry_head`. Returns whether the folder took it."""
    name = path.name.encode()
    return bool(libnomp().nomp_cache_write(bytes(path.parent), name, name, entry, len(entry)))


def provide_user_caches() -> None:
    """Point loopy, pyopencl and PoCL at a folder that can be written, if the home folder is not one."""
    if spare := os.fsdecode(taken(libnomp().nomp_spare_cache_folder())):
        os.environ["NOMP_CACHE_DIR"] = str(directory())  # which would move with the next
        os.environ["XDG_CACHE_HOME"] = f"{spare}/libraries"


def capacity() -> int:
    text = os.environ.get("NOMP_CACHE_MB") or str(DEFAULT_MEGABYTES)
    if not text.isdecimal():
        raise ValueError(f"NOMP_CACHE_MB must be a whole number of megabytes, but is `{text}`")
    return int(text) * MEGABYTE


def kernels(folder: Path) -> list[CachedKernel]:
    """The most recently used first."""
    found: defaultdict[str, CachedKernel] = defaultdict(CachedKernel)
    for path in folder.glob("*"):
        if ours := _OURS.fullmatch(path.name):
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                kernel = found[ours[1]]
                kernel.files.append(path)
                kernel.size += status.st_size
                kernel.last_used = max(kernel.last_used, status.st_mtime)
    return sorted(found.values(), key=lambda kernel: -kernel.last_used)


def trim(folder: Path, size: int) -> None:
    """Drop the least recently used kernels until the rest fit. The latest always stays."""
    total = 0
    for position, kernel in enumerate(kernels(folder)):
        total += kernel.size
        if position and total > size:
            kernel.remove()
