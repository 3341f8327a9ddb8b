"""Compile CUDA source with an NVRTC that suits the GPU and its driver. Compiling needs neither."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nomp.runtime.toolchain import NoCompiler, ToolchainError

_UNOPTIMISED = "--ptxas-options=-O0"

_NAMES = ("libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2", "libnvrtc.so")
_LOADER_CACHE = Path("/etc/ld.so.cache")


class Nvrtc:
    """`archs` are the compute capabilities that it compiles for, with 90 standing for 9.0."""

    def __init__(self, name: str) -> None:
        self.functions = ctypes.CDLL(name)
        self.functions.nvrtcGetErrorString.restype = ctypes.c_char_p
        info = (ctypes.c_char_p * 4)()  # a Dl_info, whose first member is the file's name
        ctypes.CDLL(None).dladdr(self.functions.nvrtcVersion, info)
        self.path = Path(os.fsdecode(info[0] or b""))
        major, minor, count = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        self.call("nvrtcVersion", ctypes.byref(major), ctypes.byref(minor))
        self.version = major.value, minor.value
        self.call("nvrtcGetNumSupportedArchs", ctypes.byref(count))
        self.call("nvrtcGetSupportedArchs", archs := (ctypes.c_int * count.value)())
        self.archs: list[int] = sorted(archs)

    def __str__(self) -> str:
        return "NVRTC {}.{}".format(*self.version)

    def call(self, function: str, *arguments: object) -> None:
        if status := getattr(self.functions, function)(*arguments):
            raise ToolchainError(f"{function} failed: {self.functions.nvrtcGetErrorString(status).decode()}")

    def fetch(self, program: ctypes.c_void_p, what: str) -> bytes:
        size = ctypes.c_size_t()
        self.call(f"nvrtcGet{what}Size", program, ctypes.byref(size))
        content = ctypes.create_string_buffer(size.value)
        self.call(f"nvrtcGet{what}", program, content)
        return content.raw


@dataclass(frozen=True, slots=True)
class NvrtcTarget:
    """`arch` is `sm_NN` for a cubin, or `compute_NN` for PTX, which the driver compiles as it loads it."""

    library: Nvrtc
    arch: str

    def compile(self, source: str, options: Sequence[str] = ()) -> bytes:
        library, program = self.library, ctypes.c_void_p()
        # NVRTC opens this by name, which fails unless its folder is on the loader's path.
        for builtins in library.path.resolve().parent.glob("libnvrtc-builtins.so.*"):
            ctypes.CDLL(str(builtins))
        library.call(
            "nvrtcCreateProgram", ctypes.byref(program), os.fsencode(source), b"kernel.cu", 0, None, None
        )
        try:
            flags = [flag.encode() for flag in (f"--gpu-architecture={self.arch}", *options)]
            if library.functions.nvrtcCompileProgram(
                program, len(flags), (ctypes.c_char_p * len(flags))(*flags)
            ):
                log = library.fetch(program, "ProgramLog").rstrip(b"\0\n").decode(errors="replace")
                raise ToolchainError(f"NVRTC rejected the kernel:\n{log}")
            if not self.arch.startswith("sm_"):
                return library.fetch(program, "PTX")
            may_fuse = int(self.arch[3:]) >= 90 and _UNOPTIMISED not in options
            if may_fuse and chains_negated_extrema(library.fetch(program, "PTX").decode()):
                return self.compile(source, [*options, _UNOPTIMISED])
            return library.fetch(program, "CUBIN")
        finally:
            library.call("nvrtcDestroyProgram", ctypes.byref(program))


def chains_negated_extrema(ptx: str) -> bool:
    """Whether it computes `max(max(a, -b), c)` of 32-bit integers, or the same with `min`.

    From sm_90 on, ptxas fuses the two into one instruction and loses the sign. Seen in CUDA 13.0.
    """
    for function in ptx.split(".entry"):
        moves = set(re.findall(r"mov\.[bsu]32\s+(%r\d+), (%r\d+);", function))
        negated = _with_copies(set(re.findall(r"neg\.s32\s+(%r\d+)", function)), moves)
        for op in ("min", "max"):
            uses = re.findall(rf"{op}\.[su]32\s+(%r\d+), (\S+), (\S+);", function)
            inner = _with_copies({result for result, *operands in uses if negated & {*operands}}, moves)
            if any(inner & {*operands} for _, *operands in uses):
                return True
    return False


def _with_copies(registers: set[str], moves: set[tuple[str, str]]) -> set[str]:
    while more := {to for to, of in moves if of in registers} - registers:
        registers |= more
    return registers


def named_folders() -> list[Path]:
    """Where the environment says to look. libnomp puts the same folders in the cache's entries."""
    roots = [Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)]
    on_path = [Path(folder) for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":") if folder]
    return [*(root / folder for root in roots for folder in ("lib64", "lib")), *on_path]


def _usual_folders() -> list[Path]:
    from_pip = [folder for entry in sys.path for folder in sorted(Path(entry).glob("nvidia/*/lib"))]
    by_version = sorted(Path("/usr/local").glob("cuda-*/lib64"), reverse=True)
    return [
        Path("/usr/local/cuda/lib64"),
        Path("/opt/cuda/lib64"),
        Path(sys.prefix, "lib"),
        *from_pip,
        *by_version,
    ]


def _libraries() -> Iterator[Nvrtc]:
    """In the order of preference, and lazily: loading one takes longer than a small compile."""
    named, usual = (
        [str(path) for folder in folders for path in sorted(folder.glob("libnvrtc.so*"), reverse=True)]
        for folders in (named_folders(), _usual_folders())
    )
    for name in (*named, *_NAMES, *usual):
        try:
            yield Nvrtc(name)
        except (OSError, AttributeError, ToolchainError):  # absent, foreign, older than 11.2, or a stub
            continue


@functools.cache
def target_for(arch: str, driver: str = "") -> NvrtcTarget:
    """`driver` is the newest CUDA that the driver runs, such as `12.4`, or empty for any.

    A driver loads the cubins of its whole major version, but PTX only up to its own.
    """
    wanted = int(arch.removeprefix("sm_"))
    newest = tuple(map(int, driver.split("."))) if driver else (sys.maxsize,)
    found: list[Nvrtc] = []
    for library in _libraries():
        if wanted in library.archs and library.version[0] <= newest[0]:
            return NvrtcTarget(library, arch)
        found.append(library)
    older = [
        (each, library)
        for library in found
        if library.version <= newest
        for each in library.archs
        if each < wanted
    ]
    if older:
        nearest, library = max(older, key=lambda pair: pair[0])
        return NvrtcTarget(library, f"compute_{nearest}")
    raise NoCompiler(_explain_unfit(found, wanted, driver), _searched())


def _explain_unfit(found: list[Nvrtc], wanted: int, driver: str) -> str:
    causes = dict.fromkeys(
        f"{library} has no sm_{wanted}"
        if wanted < library.archs[0]
        else f"{library} is too new for the driver, which runs CUDA {driver}"
        for library in found
    )
    # CUDA 13 dropped the GPUs before Turing.
    major = min(int(driver.partition(".")[0] or 13), 13 if wanted >= 75 else 12 if wanted >= 50 else 11)
    package = "nvidia-cuda-nvrtc" + f"-cu{major}" * (major < 13)
    problem = (
        f"no NVRTC suits this GPU: {'; '.join(causes)}"
        if causes
        else "cannot find NVRTC, which compiles kernels for CUDA"
    )
    return f"{problem}\nhelp: set CUDA_HOME to a CUDA {major} toolkit, or `pip install {package}` beside nomp"


def _searched() -> list[Path]:
    """What changes when an NVRTC is installed."""
    in_folders = [folder / "*nvrtc.so*" for folder in (*named_folders(), *_usual_folders())]
    new_folders = [Path("/usr/local/*cuda*"), *(Path(entry, "nvidia/*[!.]") for entry in sys.path)]
    return [_LOADER_CACHE, *in_folders, *new_folders]
