"""Initialisers: braces, designators, and the braces that C lets one leave out."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import repeat

from pycparser import c_ast

from nomp.frontend.lower import expressions, memory, operators, pointers
from nomp.frontend.lower.context import Context
from nomp.frontend.lower.values import NULL, Number, Place, Value, only
from nomp.frontend.types import literals, types
from nomp.frontend.types.types import Arithmetic, ArrayOf, CType, Member, Record, Refusal, invalid
from nomp.grammar import limits
from nomp.grammar.c import tables
from nomp.grammar.c.syntax import Node
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, build

Path = tuple[int | Member, ...]
_LONGEST_KNOWN_TABLE = 256


@dataclass(frozen=True, slots=True)
class _Item:
    """One value of an initialiser. Without a node, braces start afresh on everything under the path."""

    path: Path
    type: CType
    node: Node | Number | None


def _is_string_for(ctype: CType, node: Node) -> bool:
    is_string = isinstance(node, c_ast.Constant) and node.type == "string"
    return is_string and isinstance(ctype, ArrayOf) and isinstance(ctype.element, Arithmetic)


def _part(ctype: CType, position: int) -> tuple[int | Member, CType] | None:
    if isinstance(ctype, ArrayOf):
        length = build.constant(ctype.length) if ctype.length else None
        return (position, ctype.element) if position >= 0 and (length is None or position < length) else None
    members = ctype.definition.layout.members if isinstance(ctype, Record) else ()
    return (members[position], members[position].type) if position < len(members) else None


def _items(ctx: Context, ctype: CType, node: Node, path: Path = ()) -> Iterator[_Item]:
    if isinstance(node, tables.Table):
        node = ctx.unit.initializer(node)
    if isinstance(node, c_ast.InitList) and len(node.exprs) == 1 and _is_string_for(ctype, node.exprs[0]):
        node = node.exprs[0]
    if _is_string_for(ctype, node):
        kind, units = literals.string(node.value, ctx.char, ctx.wchar)
        for index, unit in enumerate(units):
            if part := _part(ctype, index):
                yield _Item((*path, index), part[1], Number(kind, unit))
    elif not isinstance(node, c_ast.InitList):
        yield _Item(path, ctype, node)
    elif isinstance(ctype, ArrayOf | Record):
        yield _Item(path, ctype, None)
        yield from _braced(ctx, ctype, node.exprs, path)
    elif node.exprs:
        yield from _items(ctx, ctype, node.exprs[0], path)


def _braced(ctx: Context, ctype: CType, nodes: Iterable[Node], path: Path) -> Iterator[_Item]:
    # Each level is an aggregate that has been entered, and the position in it that comes next.
    levels: list[tuple[CType, int]] = [(ctype, 0)]
    for node in nodes:
        starts = [levels]
        if isinstance(node, c_ast.NamedInitializer):
            starts, node = _designated(ctx, ctype, node.name), node.expr
        for levels in starts:
            while (part := _part(*levels[-1])) and _needs_entering(ctx, part[1], node):
                levels.append((part[1], 0))
            if not part:
                continue
            steps = tuple(found[0] for level in levels if (found := _part(*level)))
            yield from _items(ctx, part[1], node, path + steps)
            while True:
                holder, position = levels.pop()
                is_union = isinstance(holder, Record) and holder.definition.layout.struct.is_union
                following = (holder, 1 << 62 if is_union else position + 1)
                if not levels or _part(*following):
                    levels.append(following)
                    break


def _needs_entering(ctx: Context, ctype: CType, node: Node) -> bool:
    if isinstance(node, c_ast.InitList) or _is_string_for(ctype, node):
        return False
    if isinstance(ctype, Record):
        return isinstance(node, c_ast.Constant) or expressions.type_of(ctx, node) != ctype
    return isinstance(ctype, ArrayOf)


def _designated(ctx: Context, ctype: CType, designators: list[Node]) -> list[list[tuple[CType, int]]]:
    found: list[list[tuple[CType, int]]] = [[]]
    for designator in designators:
        if isinstance(designator, c_ast.ID):
            members = ctype.definition.path_to(designator.name) if isinstance(ctype, Record) else []
            if not members:
                raise invalid(f"there is no member `{designator.name}` to initialise")
            for member in members:
                assert isinstance(ctype, Record)
                found = [
                    [*levels, (ctype, ctype.definition.layout.members.index(member))] for levels in found
                ]
                ctype = member.type
            continue
        index = designator.expr
        ends = [index.left, index.right] if getattr(index, "op", "") == "..." else [index, index]
        first, last = (expressions.constant(ctx, end) for end in ends)
        if not isinstance(ctype, ArrayOf) or not _part(ctype, first) or not _part(ctype, last):
            raise invalid("this designator is outside the array")
        if last * len(found) > limits.OPERATIONS:
            raise ctx.too_large()
        found = [[*levels, (ctype, position)] for levels in found for position in range(first, last + 1)]
        ctype = ctype.element
    return found


def completed(ctx: Context, ctype: CType, node: Node) -> CType:
    """An array whose length was left out takes it from its initialiser."""
    if not isinstance(ctype, ArrayOf) or ctype.length is not None:
        return ctype
    if _is_string_for(ctype, node):
        length: int | None = literals.string_length(node.value)
    else:
        length = _outlined_length(ctx, ctype, node.outline) if isinstance(node, tables.Table) else None
    if length is None:
        firsts = [item.path[0] for item in _items(ctx, ctype, node) if item.path]
        length = max((first + 1 for first in firsts if isinstance(first, int)), default=0)
    return ArrayOf(ctype.element, arithmetic.long(length))


def _outlined_length(ctx: Context, ctype: ArrayOf, outline: tables.Outline | None) -> int | None:
    """The length that a table gives an array, if that can be told without its values."""
    if not outline or outline.count == 1:
        return None
    if not isinstance(ctype.element, ArrayOf | Record) or outline.are_elements:
        return outline.count
    if not outline.sample:
        return None
    # Braces are left out, so each element takes as many items as the first.
    for taken, item in enumerate(_braced(ctx, ctype, repeat(outline.sample, outline.count), ())):
        if item.path[0]:
            return -(-outline.count // taken) if taken else None
    return None


def _value(ctx: Context, item: _Item) -> Value:
    found = item.node if isinstance(item.node, Number) else expressions.value(ctx, item.node)
    return operators.convert(ctx, found, item.type)


def _check_size(ctx: Context, node: Node) -> None:
    """Refuse embedded data before reading it. A kernel can take it as an array from outside."""
    if isinstance(node, tables.Table):
        size = node.plain.count(",") - node.plain.count("}")
    else:
        size = literals.string_length(node.value) if getattr(node, "type", "") == "string" else 0
    if size > limits.OPERATIONS + 1:
        message = f"this initialiser has more values than a kernel's limit of {limits.OPERATIONS:,}"
        raise NompError("limit", message, ctx.span, "make it a `const` array outside any function")


def define(ctx: Context, hint: str, ctype: CType, node: Node | None, owner: Node) -> tuple[ir.Var, Place]:
    """Declare the local that the node `owner` stands for."""
    var, place = memory.new_local(ctx, hint, ctype, id(owner))
    ctx.frame.variables[id(owner)] = place
    if node is None:
        ctx.emit(ir.Declare(var, None, ctx.span))
        return var, place
    _check_size(ctx, node)
    items = _surviving(list(_items(ctx, ctype, node)))
    if len(items) == 1 and not items[0].path:
        value = _value(ctx, items[0])
        if isinstance(value, Number) and isinstance(value.expr, ir.Const) and types.leaf(ctype).const:
            ctx.aliases[var] = value.expr
        memory.define(ctx, var, value)
        return var, place
    table: dict[int, ir.Const] = {}
    uses = Counter(id(item.node) for item in items)
    ranged: dict[int, Value] = {}
    with ctx.capture() as rest:
        for item in items:
            # The value for a range of elements is evaluated once.
            inner, value = place, ranged.get(id(item.node)) or _value(ctx, item)
            if uses[id(item.node)] > 1 and id(item.node) not in ranged:
                value = ranged[id(item.node)] = memory.pinned(ctx, value)
            for step in item.path:
                inner = inner.element(arithmetic.long(step)) if isinstance(step, int) else inner.member(step)
            if (
                isinstance(var.element, ir.Scalar)
                and isinstance(value, Number)
                and isinstance(value.expr, ir.Const)
            ):
                table[_flat_index(ctype, item.path)] = value.expr
            else:
                memory.store(ctx, inner, value, is_initial=True)
    if max(table, default=0) > limits.OPERATIONS:
        raise ctx.too_large()
    element = var.element if isinstance(var.element, ir.Scalar) else ir.INT
    ctx.emit(ir.Declare(var, _row_major(table, element), ctx.span), *rest)
    _null_unset_pointers(ctx, var, ctype)
    return var, place


def _null_unset_pointers(ctx: Context, var: ir.Var, ctype: CType) -> None:
    for byte, _ in memory.leaves(ctype):
        cell = ctx.cells[var.name, byte]
        if ctx.known.assumes("reassigned", cell.key) and 0 in (ctx.flow or {}).get(cell.key, {0}):
            pointers.write_cell(ctx, cell, only(NULL), is_initial=True)


def _surviving(items: list[_Item]) -> list[_Item]:
    """A later value, or later braces, replace whatever was given for the same part."""
    kept, replaced = [], set()
    for item in reversed(items):
        if item.node is not None and not any(item.path[:k] in replaced for k in range(len(item.path) + 1)):
            kept.append(item)
        replaced.add(item.path)
    return kept[::-1]


def _flat_index(ctype: CType, path: Path) -> int:
    index = 0
    for length, step in zip(types.shape(ctype), path, strict=True):
        assert isinstance(step, int)
        index = index * ((length and build.constant(length)) or 0) + step
    return index


def contents(
    ctx: Context, ctype: CType, node: Node | None, is_literal: Callable[[Node], bool]
) -> tuple[ir.Const, ...]:
    """The values of a small `const` array of numbers, if they are all constants. Otherwise none."""
    leaf, lengths = types.leaf(ctype), [length and build.constant(length) for length in types.shape(ctype)]
    if not isinstance(node, c_ast.InitList) or not isinstance(leaf, Arithmetic) or not leaf.const:
        return ()
    if not 0 < math.prod(length or 0 for length in lengths) <= _LONGEST_KNOWN_TABLE:
        return ()
    values: dict[int, ir.Const] = {}
    # What nomp cannot work out, the kernel can still load.
    with suppress(NompError, Refusal), ctx.without_effects():
        for item in _surviving(list(_items(ctx, ctype, node))):
            value = _value(ctx, item) if isinstance(item.node, Number) or is_literal(item.node) else None
            if not (isinstance(value, Number) and isinstance(value.expr, ir.Const)):
                return ()
            values[_flat_index(ctype, item.path)] = value.expr
        return _row_major(values, leaf.scalar)
    return ()


def _row_major(values: dict[int, ir.Const], type_: ir.Scalar) -> tuple[ir.Const, ...]:
    zero = arithmetic.make_constant(type_, 0)
    return tuple(values.get(k, zero) for k in range(max(values, default=-1) + 1))


def table(ctx: Context, hint: str, ctype: CType, node: Node, owner: Node) -> Place:
    """Constant data that outlives its block: a string, or a `static const`."""
    if id(owner) not in ctx.tables:
        saved, ctx.unevaluated, ctx.in_static_data = (ctx.unevaluated, ctx.in_static_data), 0, True
        try:
            with ctx.capture() as block:
                var, place = define(ctx, hint, ctype, node, owner)
        finally:
            ctx.unevaluated, ctx.in_static_data = saved
        ctx.known.learn("table", var.name)
        ctx.tables[id(owner)] = place, var, tuple(block)
    return ctx.tables[id(owner)][0]
