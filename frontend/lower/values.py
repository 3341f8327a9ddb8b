"""What a C expression stands for while it is being lowered.

A pointer is a list of choices, of which the first whose condition holds is taken; the last needs none.
Each choice is a position in one variable, so that no pointer is left in the IR.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from nomp.frontend.types import types
from nomp.frontend.types.types import Arithmetic, ArrayOf, CType, Member, Pointer, Record
from nomp.grammar.c.unit import Unit
from nomp.kernels import ir
from nomp.kernels.ir import build, rows, walk
from nomp.kernels.ir.arithmetic import TRUE, ZERO, binary, long, plus, times


@dataclass(frozen=True, slots=True)
class Cursor:
    """A position in the variable or field `ref`, whose type is `holder`.

    It is given by the leading `indices` for as long as the source subscripts one dimension at a time,
    then by a row-major `offset`. Once the type is punned, `offset` counts bytes from the variable's start.
    In an array that is made of rows, all of that counts from the row that the pointer `base` leads to.
    """

    ref: ir.Ref
    holder: CType
    indices: tuple[ir.Expr, ...] = ()
    offset: ir.Expr | None = None
    in_bytes: bool = False
    base: ir.Expr | None = None

    @property
    def flat_offset(self) -> ir.Expr:
        total, inner = self.offset or ZERO, self.holder
        for index in self.indices:
            assert isinstance(inner, ArrayOf)
            inner = inner.element
            total = plus(total, times(index, types.count(inner)))
        return total

    @property
    def byte_offset(self) -> ir.Expr:
        if self.in_bytes:
            return self.flat_offset
        return plus(byte_offset(self.ref), times(self.flat_offset, long(types.element(self.holder).size)))

    def flattened(self) -> Cursor:
        return replace(self, indices=(), offset=self.flat_offset)

    def as_bytes(self) -> Cursor:
        return Cursor(ir.Ref(self.ref.var), types.BYTE, (), self.byte_offset, True, self.base)

    def settled(self) -> Cursor:
        """A pointer into a row may run on into the next, which one index for each dimension cannot say."""
        return self.flattened() if self.indices and len(types.shape(self.holder)) > 1 else self

    def is_typed_as(self, ctype: CType) -> bool:
        if self.in_bytes or isinstance(types.leaf(ctype), types.Opaque):
            return False
        return types.element(ctype) == types.element(self.holder)

    def advanced(self, pointee: CType, count: ir.Expr) -> Cursor:
        lengths, depth = types.shape(self.holder), len(self.indices)
        if self.is_typed_as(pointee) and lengths:
            if self.offset is None and depth < len(lengths) and lengths[depth + 1 :] == types.shape(pointee):
                return replace(self, indices=(*self.indices, count))
            if build.constant(count) != 0:
                return replace(
                    self, indices=(), offset=plus(self.flat_offset, times(count, types.count(pointee)))
                )
        if build.constant(count) == 0:
            return self
        return replace(self.as_bytes(), offset=plus(self.byte_offset, times(count, types.size(pointee))))

    def into(self, record: Record, member: Member) -> Cursor:
        if not self.is_typed_as(record):
            return replace(self.as_bytes(), offset=plus(self.byte_offset, long(member.offset)))
        whole = self._from_base(record)
        inner = ir.Ref(whole.var, whole.indices, (*whole.members, member.field))
        return Cursor(inner, ArrayOf(types.BYTE, None) if member.bits else member.type, base=self.base)

    def to_ref(self, ctype: CType) -> ir.Ref:
        ref = self._from_base(ctype)
        if not self.base:
            return ref
        start = times(rows.start(self.base), long(ref.var.element.size if ref.view else 1))
        return replace(ref, indices=(plus(start, ref.indices[0]),))

    def _from_base(self, ctype: CType) -> ir.Ref:
        if not self.is_typed_as(ctype):
            return ir.Ref(self.ref.var, (self.byte_offset,), view=types.element(ctype))
        lengths = types.shape(self.holder)
        if not lengths:
            return self.ref
        indices = self.indices if len(self.indices) == len(lengths) else (self.flat_offset,)
        if not self.ref.members:
            return ir.Ref(self.ref.var, indices)
        for length in reversed(lengths[1:]) if len(indices) < len(lengths) else ():
            assert length
            indices = (binary("/", indices[0], length), binary("%", indices[0], length), *indices[1:])
        return replace(self.ref, members=(*self.ref.members, *indices))

    def changed(self, change: Callable[[ir.Expr], ir.Expr]) -> Cursor:
        ref, indices = walk.with_subscripts(self.ref, change), tuple(map(change, self.indices))
        offset, base = (each and change(each) for each in (self.offset, self.base))
        return replace(self, ref=ref, indices=indices, offset=offset, base=base)


def byte_offset(ref: ir.Ref) -> ir.Expr:
    """From the start of the variable. Missing subscripts count as zero."""
    if ref.view:
        return ref.indices[0]
    current: ir.Type = ref.var.type
    total: ir.Expr = ZERO
    if isinstance(current, ir.Array) and len(ref.indices) == 1:
        current = ir.Array(current.element, (None,))
    for step in (*ref.indices, *ref.members):
        if isinstance(step, str):
            assert isinstance(current, ir.Struct)
            field = next(each for each in current.fields if each.name == step)
            total, current = plus(total, long(field.offset)), field.type
        else:
            assert isinstance(current, ir.Array)
            stride: ir.Expr = long(current.element.size)
            for length in current.shape[1:]:
                stride = times(stride, length or ZERO)
            total = plus(total, times(step, stride))
            current = ir.Array(current.element, current.shape[1:]) if current.shape[1:] else current.element
    return total


@dataclass(frozen=True, slots=True)
class Raw:
    """An address known only as a ULONG, null included. It can be compared and copied, but not followed."""

    address: ir.Expr


@dataclass(frozen=True, slots=True)
class Callee:
    """`unit` is a file in which the name means this function."""

    name: str
    unit: Unit | None = None


Target = Cursor | Raw | Callee
Choices = tuple[tuple[ir.Expr, Target], ...]
NULL = Raw(ir.Const(ir.ULONG, 0))


def only(target: Target) -> Choices:
    return ((TRUE, target),)


def map_cursors(choices: Choices, change: Callable[[Cursor], Cursor]) -> Choices:
    return tuple((when, change(target) if isinstance(target, Cursor) else target) for when, target in choices)


@dataclass(frozen=True, slots=True)
class Number:
    type: Arithmetic
    expr: ir.Expr


@dataclass(frozen=True, slots=True)
class Address:
    type: Pointer
    choices: Choices


@dataclass(frozen=True, slots=True)
class Aggregate:
    """A struct's value, and where its first pointers point, in the order of `types.pointer_leaves`."""

    type: Record
    expr: ir.Expr
    pointers: tuple[Address, ...] = ()


@dataclass(frozen=True, slots=True)
class Nothing:
    type: types.Opaque = types.VOID


@dataclass(frozen=True, slots=True)
class Place:
    """An lvalue. `bits` is a bit-field's first bit and width."""

    type: CType
    choices: Choices
    bits: tuple[int, int] | None = None

    def element(self, index: ir.Expr) -> Place:
        assert isinstance(self.type, ArrayOf)
        inner = self.type.element
        return Place(inner, map_cursors(self.choices, lambda cursor: cursor.advanced(inner, index)))

    def member(self, member: Member) -> Place:
        record = self.type
        assert isinstance(record, Record)
        ctype = types.qualified(member.type, True) if record.const else member.type
        return Place(
            ctype, map_cursors(self.choices, lambda cursor: cursor.into(record, member)), member.bits
        )


Value = Number | Address | Aggregate | Nothing


def whole(var: ir.Var, ctype: CType) -> Place:
    return Place(ctype, only(Cursor(ir.Ref(var), ctype)))
