"""Replace small local structs by a scalar for each field, which proofs and vector lanes can follow."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

from nomp.kernels import ir
from nomp.kernels.ir import walk
from nomp.kernels.ir.build import Names

_MOST_FIELDS = 16


def split_structs(body: ir.Block, names: Names) -> ir.Block:
    candidates = {var for var in walk.declared(body) if _is_flat(var.type)}
    for stmt in walk.statements(body):
        whole = [stmt.value] if _is_plain_copy(stmt) and isinstance(stmt, ir.Assign | ir.Declare) else []
        for ref in walk.refs(*walk.evaluated(stmt)):
            if ref.view or (not ref.members and not any(ref is each for each in whole)):
                candidates.discard(ref.var)
        if (target := walk.target(stmt)) and (target.view or not (target.members or whole)):
            candidates.discard(target.var)
        if isinstance(stmt, ir.Declare) and not whole and stmt.value not in (None, ()):
            candidates.discard(stmt.var)
    if not candidates:
        return body
    fields = {
        (var, each.name): replace(names.var(f"{var.name}_{each.name}", each.type), label=f"{var}.{each.name}")
        for var in sorted(candidates, key=lambda var: var.name)
        for each in _fields(var.type)
    }

    def member(ref: ir.Ref, name: str) -> ir.Ref:
        return replace(ref, members=(*ref.members, name))

    def fieldwise(stmt: ir.Stmt) -> list[ir.Stmt]:
        if not isinstance(stmt, ir.Declare | ir.Assign):
            return [stmt]
        target, value = ir.Ref(stmt.var) if isinstance(stmt, ir.Declare) else stmt.target, stmt.value
        involved = target.var in candidates or (isinstance(value, ir.Ref) and value.var in candidates)
        if not involved or not isinstance(target.type, ir.Struct):
            return [stmt]
        parts = [each.name for each in target.type.fields]
        if isinstance(stmt, ir.Declare) and stmt.var in candidates:
            values = (member(value, name) if isinstance(value, ir.Ref) else value for name in parts)
            return [
                ir.Declare(fields[stmt.var, name], part, stmt.span)
                for name, part in zip(parts, values, strict=True)
            ]
        assert isinstance(value, ir.Ref)
        declaration = [replace(stmt, value=None)] if isinstance(stmt, ir.Declare) else []
        return [
            *declaration,
            *(ir.Assign(member(target, name), member(value, name), stmt.span) for name in parts),
        ]

    def scalar(expr: ir.Expr) -> ir.Expr:
        if isinstance(expr, ir.Ref) and expr.var in candidates:
            return ir.Ref(fields[expr.var, str(expr.members[0])], span=expr.span)
        return expr

    return walk.rewrite_block(walk.transform(body, fieldwise), scalar)


def _fields(type_: ir.Type) -> tuple[ir.Field, ...]:
    return type_.fields if isinstance(type_, ir.Struct) and not type_.is_union else ()


def _is_flat(type_: ir.Type) -> bool:
    fields = _fields(type_)
    scalars = [each.type for each in fields if isinstance(each.type, ir.Scalar)]
    spans = sorted(
        (each.offset, each.offset + type_.size) for each, type_ in zip(fields, scalars, strict=False)
    )
    disjoint = all(a[1] <= b[0] for a, b in pairwise(spans))
    return 0 < len(fields) == len(scalars) <= _MOST_FIELDS and disjoint


def _is_plain_copy(stmt: ir.Stmt) -> bool:
    """A struct copy that may go field by field, since no field changes where the others come from or go."""
    if not isinstance(stmt, ir.Assign | ir.Declare) or not isinstance(stmt.value, ir.Ref):
        return False
    target = stmt.target if isinstance(stmt, ir.Assign) else ir.Ref(stmt.var)
    subscripts = walk.variables(*walk.operands(stmt.value), *walk.operands(target))
    return isinstance(stmt.value.type, ir.Struct) and target.var not in subscripts
