"""Bit-fields as shifts and masks on the bytes that hold them, lowest bit first."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from nomp.frontend.lower.values import Number
from nomp.frontend.types import types
from nomp.kernels import ir
from nomp.kernels.ir.arithmetic import binary, cast, make_constant


def _pieces(bits: tuple[int, int]) -> Iterator[tuple[int, int, int, int]]:
    """For each byte: its index, its first bit, a mask as wide as its bits, and their place in the value."""
    first, width = bits
    for index in range(first // 8, (first + width + 7) // 8):
        low, high = max(first, 8 * index), min(first + width, 8 * index + 8)
        yield index, low % 8, (1 << high - low) - 1, low - first


def _shift(op: str, value: ir.Expr, count: int) -> ir.Expr:
    return binary(op, value, ir.Const(ir.INT, count))


def extract(ctype: types.Arithmetic, bits: tuple[int, int], byte: Callable[[int], ir.Expr]) -> Number:
    width = bits[1]
    word = ir.UINT if width <= 32 else ir.ULONG
    value: ir.Expr = make_constant(word, 0)
    for index, low, mask, place in _pieces(bits):
        part = binary("&", _shift(">>", cast(word, byte(index)), low), make_constant(word, mask))
        value = binary("|", value, _shift("<<", part, place))
    if ctype.scalar.kind == "signed":
        sign = make_constant(word, 1 << width - 1)
        value = cast(ir.Scalar("signed", word.size), binary("-", binary("^", value, sign), sign))
    if width < 32 or (width == 32 and ctype.scalar.kind == "signed"):
        ctype = types.INT
    elif width == 32:
        ctype = types.NAMED["unsigned int"]
    return Number(ctype, cast(ctype.scalar, value))


def insert(
    value: ir.Expr, bits: tuple[int, int], byte: Callable[[int], ir.Expr]
) -> Iterator[tuple[int, ir.Expr]]:
    """The new value of each byte."""
    word = ir.UINT if bits[1] <= 32 else ir.ULONG
    for index, low, mask, place in _pieces(bits):
        part = _shift(
            "<<", binary("&", _shift(">>", cast(word, value), place), make_constant(word, mask)), low
        )
        if mask != 255:
            part = binary(
                "|", part, binary("&", cast(word, byte(index)), make_constant(word, ~(mask << low)))
            )
        yield index, cast(types.BYTE.scalar, part)
