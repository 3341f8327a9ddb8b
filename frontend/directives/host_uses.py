"""The memory that code left on the host may touch, for a run-time test that none of it is mapped."""

from __future__ import annotations

from contextlib import suppress

from nomp.frontend.directives import targets
from nomp.frontend.lower.context import Context, Reported
from nomp.frontend.types import types
from nomp.frontend.types.types import ArrayOf, CType, Pointer, Record, Refusal
from nomp.grammar.c.syntax import Node, extent
from nomp.grammar.diagnostics import NompError

_DEEPEST_MEMBER = 3


def pointers_used(ctx: Context, root: Node) -> dict[str, str]:
    """For each label, C that gives its address, or null. Called functions' globals count too."""
    start = extent(root)[0]
    found: dict[str, str] = {}
    for used in targets.outer_variables(ctx.unit, root, follows_calls=True):
        with suppress(NompError, Reported, Refusal):
            if ctype := targets.type_at(ctx, used, start):
                _collect(found, used.name, ctype, "1", 0, "register" not in used.node.storage)
    return found


def _collect(
    found: dict[str, str], text: str, ctype: CType, guard: str, depth: int, has_address: bool
) -> None:
    if isinstance(ctype, Pointer | ArrayOf):
        if isinstance(ctype, Pointer) and "->" in text:  # the code itself may never follow that arrow
            guard += f" && nomp_watch_has_pointer((unsigned long)&{text})"
        found[text] = f"{guard} ? (const volatile void *){text} : 0"
    elif has_address and not depth:
        found[text] = f"&{text}"
    # Only a variable's own pointer is followed: one inside a struct may never have been set.
    record = ctype.target if isinstance(ctype, Pointer) and not depth else ctype
    if isinstance(record, Record) and depth < _DEEPEST_MEMBER:
        arrow, guard = ("->", text) if record is not ctype else (".", guard)
        for member in record.definition.layout.members:
            if member.name and any(types.pointer_leaves(member.type)):
                _collect(found, f"{text}{arrow}{member.name}", member.type, guard, depth + 1, has_address)
