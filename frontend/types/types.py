"""C's types on a 64-bit host, and the IR types that hold them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from nomp.grammar.c.syntax import Node
from nomp.grammar.c.unit import Unit
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, build


class Refusal(Exception):
    """A fault found away from the syntax tree. The nearest expression or statement gives it a place."""

    def __init__(self, message: str, help: str = "", rule: str = "unsupported") -> None:
        self.message, self.help, self.rule = message, help, rule


def invalid(message: str) -> Refusal:
    return Refusal(message, "the C compiler refuses this too; correct it first", "invalid-c")


@dataclass(frozen=True, slots=True)
class Arithmetic:
    """`name` is the C spelling, which tells `long` from `long long`.

    gcc computes with a bit-field that is wider than `int` in the field's own `width`.
    """

    name: str
    scalar: ir.Scalar
    const: bool = field(default=False, compare=False)
    width: int = field(default=0, compare=False)


@dataclass(frozen=True, slots=True)
class Pointer:
    target: CType
    const: bool = field(default=False, compare=False)
    restrict: bool = field(default=False, compare=False)


@dataclass(frozen=True, slots=True)
class ArrayOf:
    element: CType
    length: ir.Expr | None


@dataclass(frozen=True, slots=True)
class Record:
    definition: Definition
    const: bool = field(default=False, compare=False)


@dataclass(frozen=True, slots=True)
class Opaque:
    """A type that has no values in a kernel: void, a function, a vector, an incomplete struct."""

    name: str
    const: bool = field(default=False, compare=False)


CType = Arithmetic | Pointer | ArrayOf | Record | Opaque


@dataclass(frozen=True, slots=True)
class Member:
    """`field` names the IR field. For a bit-field that is an array of bytes, and `bits` is (first, width)."""

    name: str
    field: str
    type: CType
    offset: int
    bits: tuple[int, int] | None = None


@dataclass(frozen=True, slots=True)
class Layout:
    members: tuple[Member, ...]
    struct: ir.Struct


class Definition:
    """A struct or union, laid out on first need. `spelling` names it at file scope, if anything does.

    One that `is_foreign` comes from another file, so the host code around the kernel cannot name its members.
    `sources` has the syntax of each file that defines it.
    """

    def __init__(self, label: str, lay_out: Callable[[], Layout]) -> None:
        self.label, self.spelling, self.lay_out = label, "", lay_out
        self.is_open = self.is_foreign = False
        self.sources: dict[Unit, Node] = {}

    @cached_property
    def layout(self) -> Layout:
        if self.is_open:
            raise invalid(f"`{self.label}` contains itself")
        self.is_open = True
        try:
            return self.lay_out()
        finally:
            self.is_open = False

    def path_to(self, name: str) -> list[Member]:
        """The members that lead to a name, through anonymous structs. Empty if there is none."""
        for member in self.layout.members:
            if member.name == name:
                return [member]
            if not member.name and isinstance(member.type, Record):
                rest = member.type.definition.path_to(name)
                if rest:
                    return [member, *rest]
        return []


VOID = Opaque("void")
FUNCTION = Opaque("function")
_INTEGER_SIZES = {"char": 1, "short": 2, "int": 4, "long": 8, "long long": 8, "__int128": 16}
_FLOATING_SIZES = {"float": 4, "double": 8, "long double": 16, "_Float32": 4, "_Float64": 8, "_Float32x": 8}
_SCALARS = {
    "_Bool": ir.BOOL,
    "signed char": ir.Scalar("signed", 1),
    **{name: ir.Scalar("signed", size) for name, size in _INTEGER_SIZES.items()},
    **{f"unsigned {name}": ir.Scalar("unsigned", size) for name, size in _INTEGER_SIZES.items()},
    **{name: ir.Scalar("float", size) for name, size in _FLOATING_SIZES.items()},
    **{f"{name} _Complex": ir.Scalar("complex", 2 * size) for name, size in _FLOATING_SIZES.items()},
}
NAMED = {name: Arithmetic(name, scalar) for name, scalar in _SCALARS.items()}
INT, LONG, SIZE, BYTE = NAMED["int"], NAMED["long"], NAMED["unsigned long"], NAMED["unsigned char"]
FLOAT, DOUBLE = NAMED["float"], NAMED["double"]
MOST_POINTERS = 64


def qualified(ctype: CType, const: bool) -> CType:
    if isinstance(ctype, ArrayOf):
        return ArrayOf(qualified(ctype.element, const), ctype.length)
    return replace(ctype, const=const)


def leaf(ctype: CType) -> Arithmetic | Pointer | Record | Opaque:
    while isinstance(ctype, ArrayOf):
        ctype = ctype.element
    return ctype


def is_foreign(ctype: CType) -> bool:
    return isinstance(inner := leaf(ctype), Record) and inner.definition.is_foreign


def shape(ctype: CType) -> tuple[ir.Expr | None, ...]:
    return (ctype.length, *shape(ctype.element)) if isinstance(ctype, ArrayOf) else ()


def element(ctype: CType) -> ir.Scalar | ir.Struct:
    """What a value of the type, or each element of an array, is in the IR."""
    match leaf(ctype):
        case Arithmetic(_, scalar):
            return scalar
        case Record(definition):
            return definition.layout.struct
        case Opaque(name):
            raise Refusal(
                f"a kernel cannot hold a value of type `{name}`", "use C's own types, fully defined"
            )
    return ir.ULONG


def storage(ctype: CType) -> ir.Type:
    return ir.Array(element(ctype), shape(ctype)) if isinstance(ctype, ArrayOf) else element(ctype)


def count(ctype: CType) -> ir.Expr:
    """How many leaves the type has."""
    total: ir.Expr = arithmetic.ONE
    for length in shape(ctype):
        if length is None:
            raise invalid("the length of this array is not known")
        total = arithmetic.times(total, length)
    return total


def size(ctype: CType) -> ir.Expr:
    if ctype in (VOID, FUNCTION):
        return arithmetic.ONE
    return arithmetic.times(count(ctype), arithmetic.long(element(ctype).size))


def alignment(ctype: CType) -> int:
    held = element(ctype)
    return held.alignment if isinstance(held, ir.Struct) else held.size // (1 + (held.kind == "complex"))


def pointer_leaves(ctype: CType, base: int = 0) -> Iterator[tuple[int, Pointer]]:
    """The byte offset and type of each pointer within a value, in order."""
    inner = leaf(ctype)
    if isinstance(ctype, Pointer):
        yield base, ctype
    elif isinstance(ctype, Record):
        for member in ctype.definition.layout.members:
            yield from pointer_leaves(member.type, base + member.offset)
    elif None not in shape(ctype) and isinstance(ctype, ArrayOf) and next(pointer_leaves(inner), None):
        for index in range(build.constant(count(ctype)) or 0):
            yield from pointer_leaves(inner, base + index * element(inner).size)


def promoted(ctype: Arithmetic) -> Arithmetic:
    return INT if ctype.scalar.is_integer and ctype.scalar.size < 4 else NAMED.get(ctype.name, ctype)


def real_part(ctype: Arithmetic) -> Arithmetic:
    return NAMED[ctype.name.removesuffix(" _Complex")] if ctype.scalar.kind == "complex" else ctype


def common(left: Arithmetic, right: Arithmetic) -> Arithmetic:
    """The usual arithmetic conversions."""
    left, right = promoted(left), promoted(right)
    if floating := [real_part(each) for each in (left, right) if not each.scalar.is_integer]:
        widest = max(floating, key=lambda each: each.scalar.size)
        return (
            NAMED[f"{widest.name} _Complex"] if "complex" in (left.scalar.kind, right.scalar.kind) else widest
        )
    ranks = list(_INTEGER_SIZES)
    low, high = sorted((left, right), key=lambda each: ranks.index(each.name.removeprefix("unsigned ")))
    if high.scalar.kind == "signed" and low.scalar.kind == "unsigned" and low.scalar.size == high.scalar.size:
        return NAMED[f"unsigned {high.name}"]
    return high


def compatible(left: CType, right: CType) -> bool:
    """As `_Generic` compares: qualifiers count only below the top."""
    if isinstance(left, Pointer) and isinstance(right, Pointer):
        return leaf(left.target).const == leaf(right.target).const and compatible(left.target, right.target)
    if isinstance(left, ArrayOf) and isinstance(right, ArrayOf):
        lengths = {build.constant(each.length) if each.length else None for each in (left, right)}
        return len(lengths - {None}) < 2 and compatible(left.element, right.element)
    return left == right
