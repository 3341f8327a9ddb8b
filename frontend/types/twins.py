"""Which structs of different files are one type.

Two are if their tags and layouts agree, and so do the types of their members, through pointers too. A file
may know less than another: a struct that it only declares agrees with any of that tag.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from nomp.frontend.lower.context import Context, Knowledge
from nomp.frontend.parameters import Outer
from nomp.frontend.types import declarators
from nomp.frontend.types.types import ArrayOf, CType, Definition, Layout, Opaque, Pointer, Record, Refusal
from nomp.grammar.c.syntax import Node
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import NompError


def shared(ctx: Context, node: Node, new: Definition) -> Definition:
    """The definition that another file already has for this struct, or else `new`."""
    for other in dict.fromkeys(ctx.known.definitions.values()) if ctx.known.other_units else ():
        sources, comparison = other.sources, _Comparison()
        if other.label != new.label or ctx.unit in sources:
            continue
        ours = _alone(ctx, ctx.unit, node)
        if all(comparison.agree(ours, _alone(ctx, *each)) for each in sources.items()):
            sources[ctx.unit] = node
            if comparison.saw_incomplete:
                _complete(other, new.lay_out)
            return other
    new.sources[ctx.unit] = node
    return new


def _alone(ctx: Context, unit: Unit, node: Node) -> CType:
    """The type as its own file has it."""
    known = Knowledge()
    outer = Outer(known, False, lambda variable: False)
    return declarators.resolve(Context(unit, ctx.frame.function, node, known, outer), node)


@dataclass(slots=True)
class _Comparison:
    assumed: set[tuple[Definition, Definition]] = field(default_factory=set)
    saw_incomplete: bool = False

    def agree(self, left: CType, right: CType) -> bool:
        match left, right:
            case Pointer(), Pointer():
                return self.agree(left.target, right.target)
            case ArrayOf(), ArrayOf():
                return left.length == right.length and self.agree(left.element, right.element)
            case Record(first), Record(second):
                return (first, second) in self.assumed or self._definitions_agree(first, second)
            case (Record(definition), Opaque(name)) | (Opaque(name), Record(definition)):
                self.saw_incomplete = True
                return definition.label == name
        return left == right

    def _definitions_agree(self, first: Definition, second: Definition) -> bool:
        self.assumed.add((first, second))
        left, right = _layout(first), _layout(second)
        if not left or not right:  # no kernel can use it, but one may use a struct that points at it
            return first.label == second.label and left is right
        shapes = [
            (each.struct.size, [(member.name, member.offset, member.bits) for member in each.members])
            for each in (left, right)
        ]
        pairs = zip(left.members, right.members, strict=False)
        return (first.label, shapes[0]) == (second.label, shapes[1]) and all(
            self.agree(ours.type, theirs.type) for ours, theirs in pairs
        )


def _layout(definition: Definition) -> Layout | None:
    try:
        return definition.layout
    except (Refusal, NompError):
        return None


def _complete(definition: Definition, lay_out_twin: Callable[[], Layout]) -> None:
    """Let members point at the structs that only the twin's file defines."""
    earlier, lay_out = vars(definition).pop("layout", None), definition.lay_out

    def completed() -> Layout:
        ours = earlier or lay_out()
        pairs = zip(ours.members, lay_out_twin().members, strict=True)
        return replace(ours, members=tuple(twin if _is_opaque(own.type) else own for own, twin in pairs))

    definition.lay_out = completed


def _is_opaque(ctype: CType) -> bool:
    while isinstance(ctype, Pointer | ArrayOf):
        ctype = ctype.target if isinstance(ctype, Pointer) else ctype.element
    return isinstance(ctype, Opaque)
