"""Compile CUDA source with NVRTC, which needs no GPU."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from nomp.runtime.toolchain import ToolchainError

_NAMES = ("libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", "libnvrtc.so")


def _candidates() -> Iterator[str]:
    roots = [Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)]
    chosen = [root / folder for root in roots for folder in ("lib64", "lib")]
    from_pip = [folder for entry in sys.path for folder in sorted(Path(entry).glob("nvidia/*/lib"))]
    usual = [Path("/usr/local/cuda/lib64"), Path("/opt/cuda/lib64"), Path(sys.prefix, "lib"), *from_pip]
    yield from (str(folder / name) for folder in chosen for name in _NAMES)
    yield from _NAMES
    yield from (str(folder / name) for folder in usual for name in _NAMES)


def _path_of(library: ctypes.CDLL) -> Path:
    info = (ctypes.c_char_p * 4)()  # a Dl_info, whose first member is the file's name
    ctypes.CDLL(None).dladdr(library.nvrtcVersion, info)
    return Path(os.fsdecode(info[0] or b"")).resolve()


@functools.cache
def _library() -> ctypes.CDLL:
    for candidate in _candidates():
        try:
            library = ctypes.CDLL(candidate)
        except OSError:
            continue
        # NVRTC opens this by name, which fails unless its folder is on the loader's path.
        for builtins in _path_of(library).parent.glob("libnvrtc-builtins.so.*"):
            ctypes.CDLL(str(builtins))
        library.nvrtcGetErrorString.restype = ctypes.c_char_p
        return library
    raise ToolchainError(
        "cannot find NVRTC, which compiles kernels for CUDA\n"
        "help: set CUDA_HOME to the CUDA toolkit, or `pip install nvidia-cuda-nvrtc` beside nomp"
    )


def library_path() -> Path:
    return _path_of(_library())


def _call(function: str, *arguments: object) -> None:
    if status := getattr(_library(), function)(*arguments):
        raise ToolchainError(f"{function} failed: {_library().nvrtcGetErrorString(status).decode()}")


def _fetch(program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    _call(f"nvrtcGet{what}Size", program, ctypes.byref(size))
    content = ctypes.create_string_buffer(size.value)
    _call(f"nvrtcGet{what}", program, content)
    return content.raw


def compile_cubin(source: str, arch: str, options: Sequence[str] = ()) -> bytes:
    program = ctypes.c_void_p()
    _call("nvrtcCreateProgram", ctypes.byref(program), os.fsencode(source), b"kernel.cu", 0, None, None)
    try:
        flags = [flag.encode() for flag in (f"--gpu-architecture={arch}", *options)]
        if _library().nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags)):
            log = _fetch(program, "ProgramLog").rstrip(b"\0\n").decode(errors="replace")
            raise ToolchainError(f"NVRTC rejected the kernel:\n{log}")
        return _fetch(program, "CUBIN")
    finally:
        _call("nvrtcDestroyProgram", ctypes.byref(program))
