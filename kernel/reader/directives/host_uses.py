"""The memory that code left on the host may touch, for a run-time test that none of it is mapped."""

from __future__ import annotations

from pycparser import c_ast

from nomp.grammar.diagnostics import NompError
from nomp.grammar.syntax import Node, descendants, extent
from nomp.kernels.reader import expressions, types
from nomp.kernels.reader.context import Context, Reported
from nomp.kernels.reader.types import ArrayOf, CType, Pointer, Record, Refusal

_DEEPEST_MEMBER = 3


def pointers_used(ctx: Context, root: Node) -> dict[str, str]:
    """For each label, C that gives its address, or null. Called functions' globals count too."""
    start = extent(root)[0]
    found: dict[str, str] = {}
    pending, seen = [root], set()
    while pending:
        for node in descendants(pending.pop()):
            used = ctx.unit.resolve(node.name, extent(node)[0]) if isinstance(node, c_ast.ID) else None
            if not used or used in seen:
                continue
            seen.add(used)
            try:
                if used.is_function and (function := ctx.unit.definition(used.name)):
                    pending.append(function.node.body)
                elif used.is_variable and used.start < start and ctx.unit.resolve(used.name, start) is used:
                    ctype = expressions.type_of(ctx, ctx.unit.expression(used.name, start))
                    _collect(found, used.name, ctype, "1", 0, "register" not in used.node.storage)
            except (NompError, Reported, Refusal):
                continue
    return found


def _collect(
    found: dict[str, str], text: str, ctype: CType, guard: str, depth: int, has_address: bool
) -> None:
    if isinstance(ctype, Pointer | ArrayOf):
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
