"""Where a struct's members lie, by the System V rules. Host code asserts that its compiler agrees."""

from __future__ import annotations

from pycparser import c_ast

from nomp.frontend.lower import expressions
from nomp.frontend.lower.context import Context
from nomp.frontend.types import declarators, types
from nomp.frontend.types.types import Arithmetic, ArrayOf, Layout, Member, Record, Refusal, invalid
from nomp.grammar.c.syntax import Node, extent
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, build

_LARGEST_ALIGNMENT = 16


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def _is_packed(ctx: Context, node: Node) -> bool:
    return any(each.name == "packed" for each in ctx.unit.attributes.get(id(node), ()))


def requested_alignment(ctx: Context, node: Node) -> int:
    found = [1]
    for each in ctx.unit.attributes.get(id(node), ()):
        if each.name == "aligned":
            argument = each.argument.strip() and ctx.unit.expression(each.argument, each.start)
            found.append(expressions.constant(ctx, argument) if argument else _LARGEST_ALIGNMENT)
    for each in getattr(node, "align", None) or ():
        is_type = isinstance(each.alignment, c_ast.Typename)
        found.append(
            types.alignment(declarators.resolve(ctx, each.alignment))
            if is_type
            else expressions.constant(ctx, each.alignment)
        )
    return max(found)


def _typedef_alignment(ctx: Context, decl: Node) -> int:
    """An alignment written on a typedef passes to what is declared with it."""
    inner = decl.type
    while isinstance(inner, c_ast.ArrayDecl | c_ast.TypeDecl):
        inner = inner.type
    found = isinstance(inner, c_ast.IdentifierType) and ctx.unit.resolve(inner.names[0], extent(inner)[0])
    if not found or not isinstance(found.node, c_ast.Typedef):
        return 1
    return max(requested_alignment(ctx, found.node), _typedef_alignment(ctx, found.node))


def _refuse_foreign_layout(ctx: Context, node: Node) -> None:
    attributes = {each.name: each.argument for each in ctx.unit.attributes.get(id(node), ())}
    order, settings = attributes.get("scalar_storage_order"), ctx.unit.settings
    if "big" in order if order else settings.is_big_endian(extent(node)[0]):
        message = "a kernel cannot use a struct with a big-endian `scalar_storage_order` (or `-fsso-struct`)"
        raise Refusal(message, "copy its fields into an ordinary struct first")
    cause = "ms_struct" if "ms_struct" in attributes else settings.bit_field_flag
    if cause and any(getattr(decl, "bitsize", None) for decl in node.decls):
        raise Refusal(f"a kernel cannot use bit-fields under `{cause}`", "use whole integers and masks")


def lay_out(ctx: Context, node: Node) -> Layout:
    _refuse_foreign_layout(ctx, node)
    is_union, most = isinstance(node, c_ast.Union), ctx.unit.packing(extent(node)[0])
    members: list[Member] = []
    fields: dict[str, ir.Field] = {}
    bit = end = 0
    alignment = requested_alignment(ctx, node)
    for decl in (each for each in node.decls if isinstance(each, c_ast.Decl)):
        ctype = declarators.resolve(ctx, decl, declarators.constant_length)
        if not decl.name and not decl.bitsize and not (isinstance(ctype, Record) and not decl.type.name):
            continue
        is_packed = _is_packed(ctx, node) or _is_packed(ctx, decl) or ctx.unit.settings.packs
        natural = 1 if is_packed else max(types.alignment(ctype), _typedef_alignment(ctx, decl))
        own = max(natural, requested_alignment(ctx, decl))
        own = min(own, most or own)
        bit = 0 if is_union else bit
        if decl.bitsize:
            width = expressions.constant(ctx, decl.bitsize)
            if not isinstance(ctype, Arithmetic) or not ctype.scalar.is_integer or not 0 <= width <= 64:
                raise invalid("this bit-field has an invalid type or width")
            unit = 8 * ctype.scalar.size
            if not width or (not is_packed and not most and bit % unit + width > unit):
                bit = _round_up(bit, unit)
            if decl.name and width:
                last = members[-1] if members and members[-1].bits else None
                run, offset = (last.field, last.offset) if last and not is_union else ("", bit // 8)
                run = run or f"nomp_bits{len(members)}"
                length = arithmetic.long(_round_up(bit + width, 8) // 8 - offset)
                fields[run] = ir.Field(run, ir.Array(types.BYTE.scalar, (length,)), offset)
                members.append(Member(decl.name, run, ctype, offset, (bit - 8 * offset, width)))
            bit += width
        else:
            if isinstance(ctype, ArrayOf) and ctype.length == arithmetic.ZERO:
                ctype = ArrayOf(ctype.element, None)
            offset, name = _round_up(bit, 8 * own) // 8, decl.name or f"nomp_anonymous{len(members)}"
            members.append(Member(decl.name or "", name, ctype, offset))
            fields[name] = ir.Field(name, types.storage(ctype), offset)
            is_flexible = isinstance(ctype, ArrayOf) and ctype.length is None
            bit = 8 * (offset + (0 if is_flexible else build.constant(types.size(ctype)) or 0))
        # On Arm, a bit-field with no name counts too.
        if decl.name or not decl.bitsize or "__aarch64__" in ctx.unit.source.macros:
            alignment = max(alignment, own)
        end = max(end, bit)
    name = ctx.known.name(f"{node.name or 'anonymous'}_{'union' if is_union else 'struct'}")
    size = _round_up(end, 8 * alignment) // 8
    return Layout(tuple(members), ir.Struct(name, tuple(fields.values()), size, alignment, is_union))
