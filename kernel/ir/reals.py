"""Exact values of floating-point literals, and how C rounds them."""

from __future__ import annotations

import math
import re
from fractions import Fraction

from nomp.kernels import ir

_DECIMAL = re.compile(r"-?(?:\d{1,999}\.?\d{0,999}|\.\d{1,999})(?:e[-+]?\d{1,4})?")
_HEXADECIMAL = re.compile(r"(-?)0x(?=\.?[\da-f])([\da-f]*)\.?([\da-f]*)p([-+]?\d{1,5})")


def literal(text: str) -> Fraction | None:
    """Of a literal in lower case, with no suffix."""
    if found := _HEXADECIMAL.fullmatch(text):
        sign, whole, fraction, exponent = found.groups()
        return int(sign + whole + fraction, 16) * Fraction(2) ** (int(exponent) - 4 * len(fraction))
    return Fraction(text) if _DECIMAL.fullmatch(text) else None


def nearest(value: Fraction, digits: int, least: int) -> Fraction:
    """With so many binary digits, none of them below 2^least. Ties go to even."""
    size = abs(value)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent += size >= Fraction(2) ** exponent
    unit = Fraction(2) ** max(exponent - digits, least)
    return round(value / unit) * unit


def rounded(value: int | float | Fraction, kind: ir.Scalar) -> float:
    """Round once, to a float or a double. Going through a double would round twice."""
    if isinstance(value, float) and (kind == ir.DOUBLE or not math.isfinite(value) or not value):
        return value
    digits, least, beyond = (24, -149, 128) if kind == ir.FLOAT else (53, -1074, 1024)
    size = nearest(abs(Fraction(value)), digits, least)
    return (math.inf if size >= 2**beyond else float(size)) * (-1 if value < 0 else 1)
