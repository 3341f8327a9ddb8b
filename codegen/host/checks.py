"""Conditions for static assertions, by which the host compiler confirms the types that nomp worked out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from nomp.frontend.parameters import Root
from nomp.frontend.types import types
from nomp.frontend.types.types import Arithmetic, CType, Definition, Pointer, Record

# A condition, and what it is about.
Check = tuple[str, str]
_DATA_MODEL = ("sizeof(long) == 8 && sizeof(void *) == 8 && sizeof(1.0) == 8", "long, pointers or constants")


def of_roots(roots: Iterable[Root]) -> list[Check]:
    seen: set[Definition] = set()
    found = [(_conditions(root.type, root.probe, seen), root.var.label) for root in roots if root.probe]
    return [(" && ".join(conditions), label) for each, label in found if (conditions := list(each))]


def of_named_records(definitions: Iterable[Definition]) -> list[Check]:
    """For structs that a kernel uses without the host passing one."""
    named = {each.spelling: each for each in definitions if each.spelling}
    seen: set[Definition] = set()
    found = [(list(_conditions(Record(each), f"(*({name} *)0)", seen)), name) for name, each in named.items()]
    return [_DATA_MODEL, *((" && ".join(conditions), name) for conditions, name in found if conditions)]


def _conditions(ctype: CType, probe: str, seen: set[Definition]) -> Iterator[str]:
    probe += "[0]" * len(types.shape(ctype))
    match types.leaf(ctype):
        case Arithmetic(name, scalar):
            yield f"_Generic({probe}, {name}: sizeof({name}) == {scalar.size}, default: 0)"
        case Pointer():
            yield f"sizeof(__typeof__(1 ? {probe} : 0)) == 8"
        case Record(definition) if definition not in seen:
            seen.add(definition)
            yield f"sizeof({probe}) == {definition.layout.struct.size}"
            yield from _members(definition, probe, 0, seen)


def _members(definition: Definition, probe: str, base: int, seen: set[Definition]) -> Iterator[str]:
    for member in definition.layout.members:
        if member.name and not member.bits:
            yield f"__builtin_offsetof(__typeof__({probe}), {member.name}) == {base + member.offset}"
            yield from _conditions(member.type, f"{probe}.{member.name}", seen)
        elif isinstance(member.type, Record):
            yield from _members(member.type.definition, probe, base + member.offset, seen)
