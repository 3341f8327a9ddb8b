"""The functions that libnomp exports for nomp's own Python code, which `libnomp/python.h` describes."""

from __future__ import annotations

import ctypes
import functools
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_void_p
from typing import Any

from nomp.runtime import paths

# The result, and then the parameters. A result of `c_void_p` is memory to pass to `taken`.
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "nomp_build": (c_char_p,),
    "nomp_describe_devices": (c_char_p,),
    "nomp_describe_settings": (c_void_p, c_bool),
    "nomp_read_number": (c_void_p, c_char_p, POINTER(c_int)),
    "nomp_count_threads": (c_int,),
    "nomp_local_rank": (c_int,),
    "nomp_name_compiler": (c_void_p, c_char_p),
    "nomp_cache_folder": (c_void_p,),
    "nomp_spare_cache_folder": (c_void_p,),
    "nomp_cache_read": (c_void_p, c_char_p, c_bool, c_char_p, c_char_p, POINTER(c_size_t)),
    "nomp_cache_write": (c_bool, c_char_p, c_char_p, c_char_p, c_char_p, c_size_t),
    "nomp_cache_open_lock": (c_int, c_char_p, c_char_p),
}


@functools.cache
def libnomp() -> ctypes.CDLL:
    """Calls keep the interpreter's lock, so that no other thread changes the environment under them."""
    library = ctypes.PyDLL(str(paths.library_dir() / "libnomp.so"))
    for name, (result, *parameters) in _PROTOTYPES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, parameters
    return library


def taken(address: int | None, size: int = -1) -> bytes:
    """Copy and free a result: `size` bytes, or a string. NULL is empty."""
    if not address:
        return b""
    content = ctypes.string_at(address, size)
    _process().free(c_void_p(address))
    return content


@functools.cache
def _process() -> ctypes.CDLL:
    """Its `free` is that of the allocator in use, which may be a preloaded one."""
    return ctypes.CDLL(None)
