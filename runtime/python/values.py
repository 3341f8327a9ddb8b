"""C's types as NumPy's, and single values as their bytes."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
import reprlib
import struct
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from nomp.kernels import ir
from nomp.kernels.analysis.sizes import length

_KINDS = {"bool": "b", "signed": "i", "unsigned": "u", "float": "f", "complex": "c"}
_TAKEN_KINDS = {"bool": "biuf", "signed": "biu", "unsigned": "biu", "float": "biuf", "complex": "biufc"}
_PACKED = {"b1": "?", "i1": "b", "i2": "h", "i4": "i", "i8": "q", "u1": "B", "u2": "H", "u4": "I", "u8": "Q"}
_PACKED |= {"f4": "f", "f8": "d"}
# `struct` packs these exactly or not at all. It would take any object's truth, and a complex's real part.
_PLAIN = frozenset({bool, int, float, np.int32, np.int64, np.float32, np.float64})


def dtype_of(type_: ir.Scalar | ir.Struct) -> np.dtype[Any]:
    if isinstance(type_, ir.Scalar):
        is_wide_integer = type_.is_integer and type_.size > 8
        return np.dtype(f"{'V' if is_wide_integer else _KINDS[type_.kind]}{type_.size}")
    formats = [
        (dtype_of(each.type.element), (length(each),))
        if isinstance(each.type, ir.Array)
        else dtype_of(each.type)
        for each in type_.fields
    ]
    names, offsets = [each.name for each in type_.fields], [each.offset for each in type_.fields]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": type_.size})


def _leaves(dtype: np.dtype[Any], start: int = 0, path: str = "") -> Iterator[tuple[str, int, str]]:
    """The path, offset and type of each number in a record."""
    if dtype.subdtype:
        inner, shape = dtype.subdtype
        for k in range(math.prod(shape)):
            yield from _leaves(inner, start + k * inner.itemsize, f"{path}[{k}]")
    elif dtype.fields:
        for name, (inner, offset, *_) in dtype.fields.items():
            yield from _leaves(inner, start + offset, f"{path}.{name}")
    else:
        yield path, start, dtype.str


@functools.lru_cache
def is_alike(given: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    """Structs need the same layout. Their names may differ, but one that both have must mean one member."""
    ours, theirs = ({path: place for path, *place in _leaves(each)} for each in (wanted, given))
    return (
        given.itemsize == wanted.itemsize
        and set(map(tuple, ours.values())) == set(map(tuple, theirs.values()))
        and all(ours[path] == theirs[path] for path in ours.keys() & theirs.keys())
    )


def is_masked(array: Any) -> bool:
    """Only a subclass pays for importing `numpy.ma`."""
    return type(array) is not np.ndarray and isinstance(array, np.ndarray) and np.ma.is_masked(array)


def packer(param: ir.Param) -> Callable[[Any], bytes]:
    """Gives a value's bytes, or raises a `TypeError` or `ValueError` that names the argument."""
    carefully = functools.partial(_packed, param.var.element, str(param.var))
    if not (code := _PACKED.get(dtype_of(param.var.element).str[1:])):
        return carefully
    quickly = struct.Struct(f"={code}").pack

    def pack(value: Any) -> bytes:
        try:
            return quickly(value) if type(value) in _PLAIN else carefully(value)
        except (struct.error, OverflowError):
            return carefully(value)

    return pack


def _packed(type_: ir.Scalar | ir.Struct, name: str, value: Any) -> bytes:
    if isinstance(type_, ir.Struct):
        return _packed_struct(type_, name, value)
    dtype = dtype_of(type_)
    spelt = f"{'u' * (type_.kind == 'unsigned')}int{8 * type_.size}" if dtype.kind == "V" else dtype
    if (number := _number(type_, value)) is None:
        raise TypeError(f"argument `{name}` must be one {spelt}, not {_kind_of(value)}")
    with contextlib.suppress(OverflowError, FloatingPointError), np.errstate(all="ignore", over="raise"):
        if type_.kind in ("signed", "unsigned"):
            return int(number).to_bytes(type_.size, sys.byteorder, signed=type_.kind == "signed")
        return np.array(number, dtype).tobytes()
    raise ValueError(f"argument `{name}` does not fit in {spelt}: {reprlib.repr(value)}")


def _number(type_: ir.Scalar, value: Any) -> Any:
    """The value as Python's or NumPy's own number, or None if it is not of a kind that the type takes."""
    if isinstance(value, np.generic | np.ndarray):
        is_taken = not value.ndim and value.dtype.kind in _TAKEN_KINDS[type_.kind] and not is_masked(value)
        return value.item() if is_taken else None
    with contextlib.suppress(TypeError):
        return operator.index(value)
    if type_.is_complex and hasattr(value, "__complex__"):
        return complex(value)
    with contextlib.suppress(TypeError, ValueError):  # as from another library's array of several elements
        return float(value) if "f" in _TAKEN_KINDS[type_.kind] and hasattr(value, "__float__") else None
    return None


def _kind_of(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{'a masked' if is_masked(value) else 'an'} array of {value.dtype} with shape {value.shape}"
    return f"{type(value).__name__} of {len(value)}" if isinstance(value, tuple) else type(value).__name__


def _packed_struct(type_: ir.Struct, name: str, value: Any) -> bytes:
    names = [each.name for each in type_.fields]
    if isinstance(value, np.void | np.ndarray) and value.size == 1 and not is_masked(value):
        if is_alike(value.dtype, dtype_of(type_)):
            return value.tobytes()
        if own := value.dtype.names:
            record = np.asarray(value).reshape(())
            value = tuple(record[each] for each in (names if set(own) == set(names) else own))
    if type_.is_union:
        raise TypeError(f"argument `{name}` is a union, so it must be a record of {dtype_of(type_)}")
    if not isinstance(value, tuple) or len(value) != len(names):
        wanted = f"a NumPy record or a tuple ({', '.join(names)})"
        raise TypeError(f"argument `{name}` must be {wanted}, not {_kind_of(value)}")
    content = bytearray(type_.size)
    for field, member in zip(type_.fields, value, strict=True):
        packed = _packed_member(field, f"{name}.{field.name}", member)
        content[field.offset : field.offset + len(packed)] = packed
    return bytes(content)


def _packed_member(field: ir.Field, name: str, value: Any) -> bytes:
    """An array takes its elements nested as it is declared, or flat."""
    if not isinstance(field.type, ir.Array):
        return _packed(field.type, name, value)
    items = [value]
    with contextlib.suppress(TypeError):
        for _ in field.type.shape:
            items = [item for row in items for item in row]
    if len(items) != length(field):
        raise ValueError(f"argument `{name}` must be a sequence of {length(field)} elements")
    return b"".join(_packed(field.type.element, name, each) for each in items)


def unpacker(param: ir.Param) -> Callable[[bytearray], Any]:
    """Gives a Python number, or a NumPy record for a struct."""
    type_ = param.var.element
    if isinstance(type_, ir.Scalar) and type_.kind in ("signed", "unsigned"):
        return functools.partial(int.from_bytes, byteorder=sys.byteorder, signed=type_.kind == "signed")
    dtype = dtype_of(type_)
    if isinstance(type_, ir.Struct):
        return lambda content: np.frombuffer(content, dtype)[0]
    if code := _PACKED.get(dtype.str[1:]):
        unpack = struct.Struct(f"={code}").unpack
        return lambda content: unpack(content)[0]
    return lambda content: np.frombuffer(content, dtype).item()
