"""The types and values of C's literals."""

from __future__ import annotations

import re
from functools import lru_cache

from nomp.frontend.types import types
from nomp.frontend.types.types import NAMED, Arithmetic, invalid
from nomp.grammar.c import tokens
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, reals

_INTEGER = re.compile(r"(0x[\da-f]+|0b[01]+|0[0-7]*|[1-9]\d{0,30})(u?l{0,2}|l{1,2}u)")
_FLOATING = re.compile(r"(.*[\d.])([fl]?[ij]?|[ij][fl])")
_INTERCHANGE = re.compile(r"(.*[\d.])(f32|f64)")
_CHARACTER = re.compile(r"\\(?:([0-7]{1,3})|x([\da-fA-F]+)|u([\da-fA-F]{4})|U(00[01][\da-fA-F]{5})|(.))|(.)")
_ESCAPES = {"a": 7, "b": 8, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13, "e": 27}
_WIDE = {"L": types.INT, "u": NAMED["unsigned short"], "U": NAMED["unsigned int"]}


def number(text: str) -> tuple[Arithmetic, ir.Const]:
    plain = text.lower().replace("'", "")
    if found := _INTEGER.fullmatch(plain):
        return _integer(text, found[1], found[2])
    found = _INTERCHANGE.fullmatch(plain) or _FLOATING.fullmatch(plain)
    if not found or (value := reals.literal(found[1])) is None:
        raise types.Refusal(f"cannot read the number `{text[:40]}`", "write it as a standard C constant")
    suffix = found[2]
    name = "long double" if "l" in suffix else "float" if "f" in suffix and suffix != "f64" else "double"
    ctype = NAMED[f"{name} _Complex" if {"i", "j"} & set(suffix) else name]
    if ctype.scalar in (ir.FLOAT, ir.DOUBLE):
        return ctype, arithmetic.make_constant(ctype.scalar, value)
    return ctype, ir.Const(ctype.scalar, text.replace("'", ""))


def _integer(text: str, digits: str, suffix: str) -> tuple[Arithmetic, ir.Const]:
    base = {"0x": 16, "0b": 2}.get(digits[:2], 8 if digits[0] == "0" else 10)
    value = int(digits, base)
    signs = ["unsigned "] if "u" in suffix else [""] if base == 10 else ["", "unsigned "]
    names = [sign + name for name in ("int", "long", "long long")[suffix.count("l") :] for sign in signs]
    for ctype in (NAMED[name] for name in [*names, "unsigned long long"]):
        if value <= ctype.scalar.limits[1]:
            return ctype, ir.Const(ctype.scalar, value)
    raise invalid(f"`{text[:40]}` is too large for any integer type")


def character(text: str, char: Arithmetic, wchar: Arithmetic = types.INT) -> tuple[Arithmetic, ir.Const]:
    prefix, body = text[:-1].split("'", 1)
    units = _units(body, prefix in _WIDE)
    if not units:
        raise invalid("this character constant is empty")
    if prefix in _WIDE:
        ctype = wchar if prefix == "L" else _WIDE[prefix]
        return ctype, arithmetic.make_constant(ctype.scalar, units[-1])
    if len(units) == 1:
        return types.INT, ir.Const(ir.INT, arithmetic.make_constant(char.scalar, units[0]).value)
    return types.INT, arithmetic.make_constant(ir.INT, int.from_bytes(bytes(unit & 255 for unit in units)))


def string(text: str, char: Arithmetic, wchar: Arithmetic) -> tuple[Arithmetic, tuple[ir.Const, ...]]:
    """The type of the elements, and their values with the final zero."""
    prefix = text[: text.index('"')]
    ctype = wchar if prefix == "L" else _WIDE.get(prefix, char)
    units = [
        unit for piece in re.findall(tokens.STRING, text) for unit in _units(piece[1:-1], prefix in _WIDE)
    ]
    return ctype, tuple(arithmetic.make_constant(ctype.scalar, unit) for unit in [*units, 0])


@lru_cache(maxsize=16)
def string_length(text: str) -> int:
    """How many elements `string` gives, without making them."""
    is_wide = text[: text.index('"')] in _WIDE
    return 1 + sum(len(_units(piece[1:-1], is_wide)) for piece in re.findall(tokens.STRING, text))


def string_value(text: str) -> str:
    """What a narrow literal's body says."""
    return bytes(unit & 255 for unit in _units(text, False)).decode("utf-8", "surrogateescape")


def _units(body: str, is_wide: bool) -> list[int]:
    units = []
    for octal, hexadecimal, short, long, escaped, plain in _CHARACTER.findall(body):
        if octal or hexadecimal:
            units.append(int(octal, 8) if octal else int(hexadecimal, 16))
        elif escaped:
            units.append(_ESCAPES.get(escaped, ord(escaped)))
        else:
            letter = plain or chr(min(int(short or long, 16), 0x10FFFF))
            errors = "surrogateescape" if plain else "replace"
            units += [ord(letter)] if is_wide else letter.encode("utf-8", errors)
    return units
