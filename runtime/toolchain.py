"""Turn a variant's source into what its back end loads."""

from __future__ import annotations

import dataclasses
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from nomp.codegen.plan import Variant
from nomp.kernels.launch import Device

CPU_FLAGS = (
    *("-O3", "-march=native", "-fopenmp", "-fPIC", "-shared"),
    *("-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast"),
)


class ToolchainError(Exception):
    """A device compiler is missing, or failed."""


def _c_compiler() -> Path:
    name = os.environ.get("NOMP_KERNEL_CC") or "cc"
    if found := shutil.which(name) or shutil.which(name, path=os.defpath):
        return Path(found)
    raise ToolchainError(
        f"cannot find `{name}`, which compiles kernels for the CPU\n"
        "help: install a C compiler with OpenMP, or name one in NOMP_KERNEL_CC"
    )


def _run_c_compiler(*arguments: str, folder: str | None = None) -> str:
    command = [str(_c_compiler()), *arguments]
    done = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        raise ToolchainError(f"`{' '.join(command)}` failed:\n{done.stderr.strip()}")
    return done.stdout


@functools.cache
def _vector_bytes() -> int:
    macros = _run_c_compiler("-march=native", "-dM", "-E", "-x", "c", os.devnull).split()
    return 64 if "__AVX512F__" in macros else 32 if "__AVX__" in macros else 16


def completed(device: Device) -> Device:
    """Fill in what only the compiler knows."""
    return dataclasses.replace(device, vector_bytes=_vector_bytes()) if device.backend == "cpu" else device


def _shared_object(variant: Variant) -> bytes:
    with tempfile.TemporaryDirectory(prefix="nomp-") as folder:
        Path(folder, "kernel.c").write_bytes(os.fsencode(variant.source))
        _run_c_compiler(*CPU_FLAGS, "kernel.c", "-o", "kernel.so", *variant.options, "-lm", folder=folder)
        return Path(folder, "kernel.so").read_bytes()


def build(variant: Variant, device: Device) -> tuple[bytes, list[Path]]:
    """A shared object, a cubin or OpenCL source, and the compiler that made it."""
    if device.backend == "cpu":
        return _shared_object(variant), [_c_compiler()]
    if device.backend == "cuda":
        from nomp.runtime import nvrtc

        return nvrtc.compile_cubin(variant.source, device.arch, variant.options), [nvrtc.library_path()]
    return os.fsencode(variant.source), []
