"""Signatures and variants of Python kernels: from the disk cache, else compiled in this process.

libnomp reads, checks and writes the entries, as it does its own. Only what they hold differs: the Python
executors run plans as objects, so here a plan is a pickle.
"""

from __future__ import annotations

import contextlib
import fcntl
import gc
import hashlib
import itertools
import os
import pickle
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nomp.codegen import plan
from nomp.grammar.diagnostics import NompError
from nomp.grammar.render import render
from nomp.kernels import ir
from nomp.kernels.ir import formula, serial
from nomp.kernels.launch import Launch
from nomp.runtime import cache, stamps, toolchain
from nomp.runtime.library import libnomp, taken
from nomp.runtime.python import environment
from nomp.runtime.python.base import KernelError, UnfitDevice

_unwritable: set[Path] = set()


@dataclass(frozen=True, slots=True)
class Compiled:
    variant: plan.Variant
    code: bytes


def _digest(text: str) -> str:
    return hashlib.blake2b(os.fsencode(text), digest_size=16).hexdigest()


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """The compiler makes many objects and few cycles, and each full collection walks the caller's heap."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Store:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel = kernel
        self._folder = cache.directory()
        self._frozen = bool(environment.number("NOMP_CACHE_FROZEN", 0))
        self._owner = _digest(f"{libnomp().nomp_build()} {serial.dumps(replace(kernel, directory=''))}")

    def signature(self) -> plan.Signature:
        def make() -> tuple[plan.Signature, list[stamps.Stamp]]:
            from nomp.codegen.signature import signature_of

            return signature_of(self._kernel), []

        found: plan.Signature = self._fetch("python", "signature", "", lambda _: True, make)
        return found

    def variant(self, launch: Launch, identity: str) -> Compiled:
        def make() -> tuple[Compiled, list[stamps.Stamp]]:
            from nomp.codegen import pipeline

            launch.device, began = toolchain.completed(launch.device), time.time_ns()
            variant = pipeline.compile_variant(self._kernel, launch).variant
            files = stamps.stamps(launch.files, range(began, time.time_ns()))
            code, tools = toolchain.build(variant, launch.device)
            for warning in launch.warnings:
                warnings.warn(render(warning), stacklevel=1)
            return Compiled(variant, code), [*stamps.of_compilers(tools), *files]

        def suits(compiled: Compiled) -> bool:
            return bool(formula.evaluate(compiled.variant.guard, launch.values))

        units = 0 if launch.device.backend == "cpu" else launch.device.compute_units
        device = replace(launch.device, driver="", compute_units=units)
        key = _digest(repr((device, identity, launch.jit, launch.settings.annotations_script)))
        folder = self._kernel.directory if self._kernel.annotations else ""
        driver = launch.device.driver.partition(".")[0] if device.backend == "cuda" else ""
        compiler = taken(libnomp().nomp_name_compiler(device.backend.encode()))
        where = repr((launch.settings, folder, driver)) + (repr(compiler) if compiler else "")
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
        """`where` is the search paths and then the compiler, if there is one. A frozen cache ignores it."""
        with self._locked():
            vacancy = None
            for number in itertools.count():
                path = self._folder / f"{self._owner}.{key}.{number}.{kind}"
                if not (entry := self._read(path)):
                    vacancy = vacancy or path
                    if not os.access(path, os.F_OK):
                        break
                elif (self._frozen or entry[0].startswith(where)) and suits(entry[1]):
                    return entry[1]
            if self._frozen:
                raise KernelError(f"kernel `{self._kernel.name}` is not in the frozen cache {self._folder}")
            stamps.own_sources()  # before they are imported, so that an edit meanwhile makes the entry stale
            try:
                with _without_collecting():
                    made, files = make()
            except NompError as error:
                failure = UnfitDevice if error.diagnostic.rule in toolchain.DEVICE_LIMITS else KernelError
                raise failure(render(error.diagnostic)) from error.__cause__
            except toolchain.ToolchainError as error:
                failure = UnfitDevice if isinstance(error, toolchain.NoCompiler) else KernelError
                raise failure(f"cannot compile kernel `{self._kernel.name}`: {error}") from None
            self._write(vacancy or path, stamps.entry_head(files) + pickle.dumps((where, made)))
            return made

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """Python does the waiting, so that other threads and Ctrl-C go on working."""
        lock = (
            -1 if self._frozen else libnomp().nomp_cache_open_lock(bytes(self._folder), self._owner.encode())
        )
        with contextlib.ExitStack() as stack:
            if lock >= 0:
                stack.callback(os.close, lock)
                with contextlib.suppress(OSError):  # some file systems have no locks
                    fcntl.flock(lock, fcntl.LOCK_EX)
                    stack.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # a forked child may hold it open too
            yield

    def _read(self, path: Path) -> tuple[str, Any] | None:
        entry = cache.read(path, is_frozen=self._frozen)
        return pickle.loads(entry) if entry else None

    def _write(self, path: Path, entry: bytes) -> None:
        """What cannot be written is only compiled again."""
        if cache.write(path, entry):
            with contextlib.suppress(OSError):
                cache.trim(self._folder, cache.capacity())
        elif self._folder not in _unwritable:
            _unwritable.add(self._folder)
            advice = "help: set NOMP_CACHE_DIR to a folder that you alone can write"
            warnings.warn(f"kernels are not being cached in {self._folder}\n{advice}", stacklevel=1)
