"""A nest as indented pseudo-code, for people."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import assert_never

from nomp.kernels import ir
from nomp.kernels.ir import formula, walk

_SYMBOLS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "floor_div": "//", "less": "<", "equal": "=="}
_BINDING = {"*": 3, "/": 3, "%": 3, "+": 2, "-": 2}


def outline(block: ir.Block) -> str:
    return "\n".join(_lines(block, ""))


def _formula(value: formula.Formula) -> str:
    if isinstance(value, formula.Input):
        return value.name if value.kind in ("value", "counter") else f"{value.kind}({value.name})"
    if isinstance(value, int):
        return str(value)
    parts = list(map(_formula, value.operands))
    return (
        f"({f' {_SYMBOLS[value.op]} '.join(parts)})"
        if value.op in _SYMBOLS
        else f"{value.op}({', '.join(parts)})"
    )


def expression(expr: ir.Expr, binding: int = 0) -> str:
    match expr:
        case ir.Const():
            return str(expr.value)
        case ir.Computed():
            return _formula(expr.formula)
        case ir.Ref():
            parts = (*expr.indices, *expr.members)
            return str(expr.var) + "".join(
                f".{p}" if isinstance(p, str) else f"[{expression(p)}]" for p in parts
            )
        case ir.Cast():
            return expression(expr.operand, binding)
        case ir.Unary():
            return expr.op + expression(expr.operand, 4)
        case ir.Call(_, name) | ir.Binary(_, "min" | "max" as name):
            return f"{name}({', '.join(map(expression, walk.operands(expr)))})"
        case ir.Binary():
            own = _BINDING.get(expr.op, 1)
            text = f"{expression(expr.left, max(own, 2))} {expr.op} {expression(expr.right, own + 1)}"
            return f"({text})" if own < binding else text
        case ir.Select():
            return "({} ? {} : {})".format(*map(expression, walk.operands(expr)))
        case _:
            assert_never(expr)


def _heading(stmt: ir.Stmt) -> str:
    match stmt:
        case ir.Declare(var, value):
            shape = "".join(f"[{expression(extent)}]" for extent in walk.extents(var))
            return f"var {var}{shape}" + (
                "" if value is None else " = {...}" if isinstance(value, tuple) else f" = {expression(value)}"
            )
        case ir.Assign() | ir.Exchange():
            kind = "atomic " * isinstance(stmt, ir.Exchange)
            return f"{kind}{expression(stmt.target)} = {expression(stmt.value)}"
        case ir.Update():
            kind = "atomic" if stmt.atomic else "reduce"
            return f"{kind} {expression(stmt.target)} {stmt.op}= {expression(stmt.value)}"
        case ir.If() | ir.While():
            return f"{type(stmt).__name__.lower()} {expression(stmt.condition)}:"
        case ir.Loop():
            marks = ", ".join(filter(None, (str(stmt.axis or ""), stmt.style))) or "parallel" * stmt.parallel
            heading = f"for {stmt.counter} in {expression(stmt.start)} .. {expression(stmt.stop)}:"
            return f"{heading}  # {marks}" if marks else heading
        case ir.Labeled():
            return f"block {stmt.label}:"
        case ir.Exit():
            return f"leave {stmt.label}"
        case ir.Barrier():
            return "barrier"
        case _:
            assert_never(stmt)


def _told_apart(block: ir.Block) -> ir.Block:
    """Where variables of one block share a label, the later ones get primes."""
    seen: Counter[str] = Counter()
    primed = {}
    for var in (stmt.var for stmt in block if isinstance(stmt, ir.Declare)):
        if primes := seen[str(var)]:
            primed[var] = replace(var, label=str(var) + "'" * primes)
        seen[str(var)] += 1
    return walk.rename(block, primed)


def _lines(block: ir.Block, indent: str) -> Iterator[str]:
    for stmt in _told_apart(block):
        yield indent + _heading(stmt)
        for position, inner in enumerate(walk.blocks(stmt)):
            if position and inner:
                yield f"{indent}else:"
            yield from _lines(inner, indent + "  ")
