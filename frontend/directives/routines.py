"""Functions that mean something else on the device: `bind`, `declare variant`, and queries about the device.

A kernel inlines every function that it calls, so nothing else about OpenACC's `routine` changes what runs.
"""

from __future__ import annotations

import re
from contextlib import suppress
from functools import lru_cache

from nomp.frontend.lower.context import Context
from nomp.frontend.lower.values import Number
from nomp.frontend.types import types
from nomp.frontend.types.types import Refusal
from nomp.grammar.c import tokens
from nomp.grammar.c.syntax import Directive
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import NompError
from nomp.grammar.directives import openacc, openmp
from nomp.grammar.directives.syntax import Line
from nomp.kernels import ir
from nomp.kernels.ir.arithmetic import binary, cast

_NOT_HOST = ir.Const(ir.INT, 4)  # acc_device_not_host
_ROUTINE = re.compile(r"^#pragma nomp acc\s+routine\b.*", re.MULTILINE)
_VARIANT = re.compile(
    r"^#pragma nomp omp\s+(?:declare\s+variant"
    r"|begin\s+declare\s+variant(?=((?s:.*?))end\s+declare\s+variant))(.*)",
    re.MULTILINE,
)
# A kernel gives the result of one team of one thread.
_THREAD_QUERIES = {"get_thread_num": 0, "get_num_threads": 1, "get_team_num": 0, "get_num_teams": 1}
_THREAD_QUERIES |= {"in_parallel": 0, "get_max_threads": 1, "get_thread_limit": 1}
_DEVICE_QUERIES = {"is_initial_device": 0, "get_device_num": 0, "get_num_devices": 1, "get_initial_device": 1}
_DEVICE_QUERIES |= _THREAD_QUERIES
_CALLED = re.compile(rf"^#.*|[;{{=]|({tokens.WORD})\s*\((?!\s*[(*])", re.MULTILINE)


def _subject(unit: Unit, line: Line, end: int) -> str:
    """The function that is named, or else declared next."""
    return line.head.text or _declared_next(unit, end)


def _declared_next(unit: Unit, end: int) -> str:
    for found in _CALLED.finditer(unit.source.text, end):
        declared = unit.resolve(found[1], found.end()) if found[1] else None
        if (declared and declared.is_function) or found[0] in ";{=":
            return found[1] or ""
    return ""


@lru_cache(maxsize=16)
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


@lru_cache(maxsize=16)
def variants(unit: Unit) -> dict[str, str]:
    """The functions with a `declare variant`, each with the text of its selectors."""
    found: dict[str, str] = {}
    for each in _VARIANT.finditer(unit.source.text):
        if not unit.source.origin(each.start()).is_system:
            block = each[1] and [call[1] for call in _CALLED.finditer(each[1].partition("\n")[2]) if call[1]]
            for name in block or [_declared_next(unit, each.end())]:
                found[name] = found.get(name, "") + each[2]
    return found


def openmp_call(ctx: Context, name: str) -> Number | None:
    """The answer to a query such as `omp_is_initial_device`, called in a `target` region."""
    if not isinstance(ctx.region, Directive) or ctx.region.word != "omp":
        return None
    if name in variants(ctx.unit):
        raise Refusal(f"only the host compiler can choose a `declare variant` of `{name}`")
    query = name.removeprefix("nomp_").removeprefix("omp_") if "omp_" in name else ""
    if query not in _DEVICE_QUERIES or not is_in_target(ctx):
        return None
    ctx.marks.has_one_thread |= query in _THREAD_QUERIES
    return Number(types.INT, ir.Const(ir.INT, _DEVICE_QUERIES[query]))


def is_in_target(ctx: Context) -> bool:
    is_openmp = isinstance(ctx.region, Directive) and ctx.region.word == "omp"
    return is_openmp and openmp.is_target_region(openmp.name_at(ctx.home.source, ctx.region.start))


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
