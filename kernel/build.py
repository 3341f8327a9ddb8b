"""Shorthands for making IR, and names that are not yet in use."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

from nomp.kernels import ir, walk


def index(value: ir.Expr | ir.Var | int) -> ir.Expr:
    if isinstance(value, int):
        return ir.Const(ir.INDEX, value)
    expr = ir.Ref(value) if isinstance(value, ir.Var) else value
    if isinstance(expr, ir.Const) and isinstance(expr.value, int) and expr.value < 1 << 63:
        return ir.Const(ir.INDEX, expr.value)
    return expr if expr.type == ir.INDEX else ir.Cast(ir.INDEX, expr)


def constant(expr: ir.Expr | None) -> int | None:
    return expr.value if isinstance(expr, ir.Const) and isinstance(expr.value, int) else None


def binary(op: str, left: ir.Expr | ir.Var | int, right: ir.Expr | ir.Var | int) -> ir.Expr:
    """Arithmetic or a comparison on indices."""
    is_test = op in ("<", "<=", ">", ">=", "==", "!=")
    return ir.Binary(ir.INT if is_test else ir.INDEX, op, index(left), index(right))


def all_of(conditions: Iterable[ir.Expr]) -> ir.Expr:
    listed = list(conditions)
    return reduce(lambda a, b: ir.Binary(ir.INT, "&&", a, b), listed) if listed else ir.Const(ir.INT, 1)


def guarded(conditions: Iterable[ir.Expr], body: ir.Block) -> ir.Block:
    listed = list(conditions)
    return (ir.If(all_of(listed), body),) if listed and body else body


def combined(op: str, old: ir.Expr, value: ir.Expr) -> ir.Expr:
    """What an `Update` leaves in its target."""
    type_ = old.type
    assert isinstance(type_, ir.Scalar)
    if op in ("fmin", "fmax"):
        return ir.Call(type_, op, (old, value))
    if op in ("min", "max"):
        return ir.Select(type_, ir.Binary(ir.INT, "<" if op == "min" else ">", value, old), value, old)
    if op in ("&&", "||"):
        return ir.Cast(type_, ir.Binary(ir.INT, op, old, value))
    if not type_.is_integer:
        return ir.Binary(type_, op, old, value)
    # Partial sums may overflow where the sum in order does not; unsigned arithmetic makes that harmless.
    wide = ir.Scalar("unsigned", max(type_.size, 4))
    return ir.Cast(type_, ir.Binary(wide, op, ir.Cast(wide, old), ir.Cast(wide, value)))


def identity(op: str, type_: ir.Type) -> ir.Const:
    """The value that an `Update` with `op` leaves no trace of."""
    assert isinstance(type_, ir.Scalar)
    if type_.is_integer:
        low, high = type_.limits
        ones = high if low == 0 else -1
        return ir.Const(type_, {"*": 1, "&&": 1, "&": ones, "min": high, "max": low}.get(op, 0))
    infinity, nan = float("inf"), float("nan")
    values = {"*": 1.0, "&&": 1.0, "min": infinity, "max": -infinity, "fmin": nan, "fmax": nan, "+": -0.0}
    return ir.Const(type_, values.get(op, 0.0))


class Names:
    def __init__(self, params: Iterable[ir.Param], body: ir.Block) -> None:
        self._taken = {param.var.name for param in params}
        self._last: dict[str, int] = {}
        self.reserve(body)

    def reserve(self, body: ir.Block) -> None:
        self._taken |= {var.name for var in walk.declared(body)}
        self._taken |= {stmt.label for stmt in walk.statements(body) if isinstance(stmt, ir.Labeled)}

    def name(self, hint: str) -> str:
        stem = re.sub(r"_\d+$", "", re.sub(r"\W", "_", hint, flags=re.ASCII))
        name = stem
        while name in self._taken:
            self._last[stem] = self._last.get(stem, 0) + 1
            name = f"{stem}_{self._last[stem]}"
        self._taken.add(name)
        return name

    def var(self, hint: str, type_: ir.Type = ir.INDEX) -> ir.Var:
        return ir.Var(self.name(hint), type_, hint)

    def like(self, var: ir.Var, type_: ir.Type | None = None) -> ir.Var:
        return ir.Var(self.name(var.name), type_ or var.type, str(var))

    def copy(self, block: ir.Block, keep: Iterable[ir.Var] = (), renamed: set[str] | None = None) -> ir.Block:
        """The same statements with labels and variables of their own. Copies of `renamed` names join it."""
        every = list(walk.statements(block))
        labels = {stmt.label: self.name(stmt.label) for stmt in every if isinstance(stmt, ir.Labeled)}

        def relabelled(stmt: ir.Stmt) -> list[ir.Stmt]:
            if isinstance(stmt, ir.Labeled | ir.Exit):
                return [replace(stmt, label=labels.get(stmt.label, stmt.label))]
            return [stmt]

        own = sorted(walk.declared(block) - set(keep), key=lambda var: var.name)
        variables = {var: self.like(var) for var in own}
        if renamed:
            renamed |= {copy.name for var, copy in variables.items() if var.name in renamed}
        return walk.transform(walk.rename(block, variables), relabelled)
