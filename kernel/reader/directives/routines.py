"""OpenACC's `routine`. A kernel inlines any function of its file, so only `bind` changes what runs."""

from __future__ import annotations

import re
from contextlib import suppress
from functools import lru_cache

from nomp.grammar import tokens
from nomp.grammar.diagnostics import NompError
from nomp.grammar.directives import openacc
from nomp.grammar.directives.syntax import Line
from nomp.grammar.unit import Unit
from nomp.kernels import ir
from nomp.kernels.reader import types
from nomp.kernels.reader.arithmetic import binary, cast
from nomp.kernels.reader.context import Context
from nomp.kernels.reader.values import Number

_NOT_HOST = ir.Const(ir.INT, 4)  # acc_device_not_host
_ROUTINE = re.compile(r"^#pragma nomp acc\s+routine\b.*", re.MULTILINE)
_CALLED = re.compile(rf"^#.*|[;{{=]|({tokens.WORD})\s*\((?!\s*[(*])", re.MULTILINE)


def _subject(unit: Unit, line: Line, end: int) -> str:
    """The function that is named, or else declared next."""
    if line.head.text:
        return line.head.text
    for found in _CALLED.finditer(unit.source.text, end):
        declared = unit.resolve(found[1], found.end()) if found[1] else None
        if (declared and declared.is_function) or found[0] in ";{=":
            return found[1] or ""
    return ""


@lru_cache(maxsize=1)
def of(unit: Unit) -> dict[str, Line]:
    found = {}
    for each in _ROUTINE.finditer(unit.source.text):
        with suppress(NompError):  # reported where it stands
            line = openacc.parse(unit.source, each.start())
            found[_subject(unit, line, each.end())] = line
    return found


def bound_name(unit: Unit, name: str) -> str:
    """The function that a call means on the device."""
    line = of(unit).get(name)
    clause = line and line.first("bind")
    return clause.text.strip('"') if clause else name


def on_device(ctx: Context, kind: ir.Expr) -> Number:
    """`acc_on_device`, called in a kernel."""
    current = ctx.outer.add("device_type", types.INT, "value", "&(int){nomp_acc_device_type()}", ctx.span)
    tests = (binary("==", cast(ir.INT, kind), each) for each in (_NOT_HOST, ir.Ref(current.var)))
    return Number(types.INT, binary("||", *tests))


def check(unit: Unit, line: Line, end: int) -> None:
    name = _subject(unit, line, end)
    declared = unit.resolve(name, end) if name else None
    if not declared or not declared.is_function:
        message = (
            f"`{name}` is not a declared function" if name else "`routine` is not followed by a function"
        )
        raise NompError(
            "misplaced-pragma", message, line.span, "put it just before the function's declaration"
        )
    if line.first("bind") and not openacc.for_every_device(line).first("bind"):
        raise NompError("unsupported", "nomp does not choose a `bind` by `device_type`", line.span)
