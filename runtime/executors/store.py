"""Signatures and variants of Python kernels: from the disk cache, else compiled in this process.

Entries lie beside libnomp's and follow its rules: written atomically, checked when read, private to their
user, and stale once a file that they were made from changes. Each is the hash of a pickle, and the pickle.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import hashlib
import itertools
import os
import pickle
import secrets
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nomp.codegen import plan
from nomp.grammar.diagnostics import NompError
from nomp.grammar.render import render
from nomp.kernels import formula, ir, serial
from nomp.kernels.launch import Launch
from nomp.runtime import cache, environment, paths, stamps, toolchain
from nomp.runtime.executors.base import KernelError

_DIGEST_SIZE = 16


@dataclass(frozen=True, slots=True)
class Compiled:
    variant: plan.Variant
    code: bytes


def _digest(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=_DIGEST_SIZE).digest()


@functools.cache
def _build() -> str:
    """libnomp holds a digest of all of nomp's sources."""
    return _digest((paths.library_dir() / "libnomp.so").read_bytes()).hex()


def _is_private(path: Path) -> bool:
    status = path.stat()
    return status.st_uid in (0, os.geteuid()) and not status.st_mode & 0o022


class Store:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel = kernel
        self._folder = cache.directory()
        self._frozen = bool(environment.number("NOMP_CACHE_FROZEN", 0))
        self._owner = _digest(f"{_build()} {serial.dumps(replace(kernel, directory=''))}".encode()).hex()

    def signature(self) -> plan.Signature:
        def make() -> tuple[plan.Signature, list[stamps.Stamp]]:
            from nomp.codegen import compiler

            return compiler.signature(self._kernel), []

        found: plan.Signature = self._fetch("python", "signature", "", lambda _: True, make)
        return found

    def variant(self, launch: Launch, identity: str) -> Compiled:
        def make() -> tuple[Compiled, list[stamps.Stamp]]:
            from nomp.codegen import compiler

            launch.device, began = toolchain.completed(launch.device), time.time_ns()
            variant = compiler.variant(self._kernel, launch)
            files = stamps.stamps(launch.files, range(began, time.time_ns()))
            code, tools = toolchain.build(variant, launch.device)
            for warning in launch.warnings:
                warnings.warn(render(warning), stacklevel=1)
            return Compiled(variant, code), [*stamps.stamps(tools), *files]

        def suits(compiled: Compiled) -> bool:
            return bool(formula.evaluate(compiled.variant.guard, launch.values))

        units = 0 if launch.device.backend == "cpu" else launch.device.compute_units
        device = replace(launch.device, driver="", compute_units=units)
        key = _digest(repr((device, identity, launch.jit, launch.settings.annotations_script)).encode()).hex()
        where = repr((launch.settings, self._kernel.directory if self._kernel.annotations else ""))
        found: Compiled = self._fetch(key, "variant", where, suits, make)
        return found

    def _fetch(
        self,
        key: str,
        kind: str,
        where: str,
        suits: Callable[[Any], bool],
        make: Callable[[], tuple[Any, list[stamps.Stamp]]],
    ) -> Any:
        """`where` stands for the search paths, which a frozen cache does not have to match."""
        with self._locked():
            vacancy = None
            for number in itertools.count():
                path = self._folder / f"{self._owner}.{key}.{number}.{kind}"
                if not (entry := self._read(path)):
                    vacancy = vacancy or path
                    if not os.access(path, os.F_OK):
                        break
                elif (self._frozen or entry[0] == where) and suits(entry[1]):
                    return entry[1]
            if self._frozen:
                raise KernelError(f"kernel `{self._kernel.name}` is not in the frozen cache {self._folder}")
            own = stamps.own_sources()
            try:
                made, files = make()
            except NompError as error:
                raise KernelError(render(error.diagnostic)) from error.__cause__
            except toolchain.ToolchainError as error:
                raise KernelError(f"cannot compile kernel `{self._kernel.name}`: {error}") from None
            with contextlib.suppress(OSError):  # what cannot be written is only compiled again
                self._write(vacancy or path, pickle.dumps(([*own, *files], where, made)))
            return made

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):
                if not self._frozen:
                    self._folder.mkdir(0o700, parents=True, exist_ok=True)
                if not self._frozen and _is_private(self._folder):
                    fcntl.flock(
                        stack.enter_context((self._folder / f"{self._owner}.lock").open("a")), fcntl.LOCK_EX
                    )
            yield

    def _read(self, path: Path) -> tuple[str, Any] | None:
        try:
            if not (_is_private(self._folder) and _is_private(path)):
                return None
            content = path.read_bytes()
            if content[:_DIGEST_SIZE] != _digest(content[_DIGEST_SIZE:]):
                return None
            files, where, made = pickle.loads(content[_DIGEST_SIZE:])
        except OSError:
            return None
        if self._frozen:
            return where, made
        with contextlib.suppress(OSError):
            os.utime(path)  # the cache is trimmed by age
        return (where, made) if all(stamps.stamp(each.path) == each for each in files) else None

    def _write(self, path: Path, content: bytes) -> None:
        if _is_private(self._folder):
            draft = path.with_name(f"{path.name}.{secrets.token_hex(3)}")
            try:
                draft.touch(0o600)
                draft.write_bytes(_digest(content) + content)
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            cache.trim(self._folder, cache.capacity())
