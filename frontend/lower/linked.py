"""Functions and globals that a kernel reaches in other files.

Each file keeps its own names, types and flags: lowering reads a callee `inside` the callee's unit. Only what
has external linkage is shared. The host code around a kernel cannot name another file's global, so that
file exports a function which returns its address.
"""

from __future__ import annotations

import re

from nomp.frontend.lower.context import Context
from nomp.frontend.types.types import Refusal
from nomp.grammar.c.linkage import UNSEEN
from nomp.grammar.c.scopes import Declaration, Function
from nomp.grammar.c.syntax import extent
from nomp.grammar.c.unit import Unit

ADDRESS_CALL = re.compile(r"\bnomp_address_in_([0-9a-f]+)_([\w$]+)(?=\(\))")
# Also what old programs call without including its header.
_RESERVED = re.compile(r"(?:__|nomp_|omp_|acc_).*|f?printf|puts|putchar|[mc]alloc|realloc|free|exit|abort")
_THREAD_PRIVATE = re.compile(r"^#\s*pragma\s+(?:nomp )?omp\s+threadprivate\s*\((.*)\)", re.MULTILINE)


def is_library(unit: Unit, name: str) -> bool:
    """Whether the C library, the compiler or nomp provides a function, so that no source will turn up."""
    origins = (unit.source.origin(each.start) for each in unit.file_scope(name))
    return bool(_RESERVED.fullmatch(name)) or any(
        each.is_system and "/usr/include/" in each.file for each in origins
    )


def definition(ctx: Context, unit: Unit, name: str) -> tuple[Unit, Function] | None:
    """What a function's name means in a unit, once the program is linked."""
    own, linkage = unit.definition(name), ctx.home.linkage
    if not ctx.outer.has_host or (not unit.is_weak(name) if own else is_library(unit, name)):
        return (unit, own) if own else None
    other = linkage.find(name)
    if own and not linkage.locate:
        return unit, own
    found = other and other.definition(name)
    return (other, found) if other and found else None


def unseen(name: str) -> Refusal:
    hint = "compile and link its file with nomp-cc too, or call it outside the loop"
    return Refusal(f"a kernel cannot call `{name}`, {UNSEEN}", hint, "unseen-function")


def representative(ctx: Context, found: Declaration) -> tuple[Unit, Declaration]:
    """The declaration that stands for a global, whichever files name it. The kernel's own is preferred."""
    linked, name = ctx.known.linked, found.name
    if ctx.unit.is_external(found):
        for offset in (extent(ctx.region)[0], len(ctx.home.source.text)):
            if (own := ctx.home.resolve(name, offset)) and own.is_variable and ctx.home.is_external(own):
                linked[own] = ctx.home
                return ctx.home, own
        for other, unit in linked.items():
            if other.name == name and unit.is_external(other):
                return unit, other
    unit = ctx.unit
    if not found.at_file_scope:  # an `extern` in a block
        owner = ctx.home.linkage.find(name)
        defined = owner and owner.resolve(name, len(owner.source.text))
        if not owner or not defined:
            raise Refusal(f"the kernel needs `{name}`, {UNSEEN}", "declare it outside the function")
        unit, found = owner, defined
    if name in re.findall(r"[\w$]+", " ".join(_THREAD_PRIVATE.findall(unit.source.text))):
        raise Refusal(f"each thread has its own `{name}`", "pass its value as an argument")
    linked[found] = unit
    return unit, found


def address_call(unit: Unit, name: str) -> str:
    """C for the address of another file's global."""
    return f"nomp_address_in_{unit.digest}_{name}()"
