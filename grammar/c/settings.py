"""What the host compiler's flags and pragmas change about the meaning of C."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from nomp.grammar.c.compiler import FLAGS_MACRO
from nomp.grammar.c.source import Source

# A pragma or attribute may cover only part of a file. Following it everywhere is never wrong.
_OPTIMIZE = re.compile(r"optimize(?:__)?[ \t]*\(?[ \t]*((?:\"[^\"\n]*\"[ \t,]*)+)")
_NO_CONTRACTION = re.compile(
    r"^#\s*pragma\s+(?:STDC\s+FP_CONTRACT\s+OFF|clang\s+fp.*contract\s*\(\s*off)", re.M
)
_STORAGE_ORDER = re.compile(r"^#\s*pragma\s+scalar_storage_order\s+(\w+)", re.MULTILINE)
_TESTS_EXCEPTIONS = re.compile(r"fe(?:testexcept|getexceptflag)\b")
_REASSOCIATING = ("-ffast-math", "-Ofast", "-funsafe-math-optimizations", "-fassociative-math")
_IN_ORDER = ("-fno-fast-math", "-fno-unsafe-math-optimizations", "-fno-associative-math")


@dataclass(frozen=True, slots=True)
class Settings:
    """`packing` is the largest alignment of a member, or 0. `bit_field_flag` is one that nomp cannot follow.

    `storage_orders` says, from each offset on, whether structs are big-endian.
    """

    wraps: bool
    contracts: bool
    reassociates: bool
    rounds: bool
    tests_exceptions: bool
    short_enums: bool
    short_wchar: bool
    packs: bool
    packing: int
    bit_field_flag: str
    storage_orders: tuple[tuple[int, bool], ...]

    def is_big_endian(self, offset: int) -> bool:
        return next(is_big for start, is_big in reversed(self.storage_orders) if start <= offset)

    def shared_with(self, others: Iterable[Settings]) -> Settings:
        """For a kernel with code from several files: arithmetic that is right for each of them."""
        every = [self, *others]
        return replace(
            self,
            wraps=any(each.wraps for each in every),
            contracts=all(each.contracts for each in every),
            reassociates=all(each.reassociates for each in every),
            tests_exceptions=any(each.tests_exceptions for each in every),
        )


def read_settings(source: Source) -> Settings:
    flags = source.macros.get(FLAGS_MACRO, "").strip('"').split()
    local = " ".join(found[1] for found in _OPTIMIZE.finditer(source.text))

    def last(*prefixes: str) -> str:
        return next((flag for flag in reversed(flags) if flag.startswith(prefixes)), "")

    def is_on(name: str, kind: str = "f") -> bool:
        return last(f"-{kind}{name}", f"-{kind}no-{name}") == f"-{kind}{name}"

    overflow = last("-fwrapv", "-fno-wrapv", "-fstrict-overflow", "-fno-strict-overflow")
    separates = last("-ffp-contract=", "-ffp-model=") in ("-ffp-contract=off", "-ffp-model=strict")
    separates |= "fp-contract=off" in local or bool(_NO_CONTRACTION.search(source.text))
    is_big = last("-fsso-struct=") == "-fsso-struct=big-endian"
    orders = [
        (found.start(), is_big if found[1] == "default" else found[1] == "big")
        for found in _STORAGE_ORDER.finditer(source.text)
    ]
    signs = last("-funsigned-bitfields", "-fno-signed-bitfields", "-fsigned-bitfields", "-fno-unsigned-bit")
    signs = signs if signs.startswith(("-funsigned", "-fno-signed")) else ""
    uses = _TESTS_EXCEPTIONS.finditer(source.text)
    packing = last("-fpack-struct=", "-fno-pack-struct").partition("=")[2]
    return Settings(
        wraps=overflow in ("-fwrapv", "-fno-strict-overflow")
        or "wrapv" in local
        or "strict-overflow" in local,
        contracts=not separates and last("-mfma", "-mno-fma") != "-mno-fma",
        reassociates=last(*_REASSOCIATING, *_IN_ORDER) in _REASSOCIATING,
        rounds=is_on("rounding-math") or last("-ffp-model=") == "-ffp-model=strict",
        tests_exceptions=any(not source.origin(use.start()).is_system for use in uses),
        short_enums=is_on("short-enums"),
        short_wchar=is_on("short-wchar"),
        packs="-fpack-struct" in flags and last("-fpack-struct", "-fno-pack-struct") != "-fno-pack-struct",
        packing=int(packing) if packing.isdecimal() else 0,
        bit_field_flag="-mms-bitfields" if is_on("ms-bitfields", "m") else signs,
        storage_orders=((0, is_big), *orders),
    )
