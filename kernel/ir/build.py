"""Shorthands for arithmetic on indices, and names that are not yet in use."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, walk


def index(value: ir.Expr | ir.Var | int) -> ir.Expr:
    if isinstance(value, int):
        return ir.Const(ir.INDEX, value)
    return arithmetic.cast(ir.INDEX, ir.Ref(value) if isinstance(value, ir.Var) else value)


def constant(expr: ir.Expr | None) -> int | None:
    """Its value, if it is an integer constant."""
    return expr.value if isinstance(expr, ir.Const) and isinstance(expr.value, int) else None


def binary(op: str, left: ir.Expr | ir.Var | int, right: ir.Expr | ir.Var | int) -> ir.Expr:
    """Arithmetic or a comparison on indices."""
    return arithmetic.binary(op, index(left), index(right))


def guarded(conditions: Iterable[ir.Expr], body: ir.Block) -> ir.Block:
    listed = list(conditions)
    return (ir.If(arithmetic.conjunction(listed), body),) if listed and body else body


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

    def copy(self, block: ir.Block, keep: Iterable[ir.Var] = ()) -> ir.Block:
        """The same statements with labels and variables of their own."""
        every = list(walk.statements(block))
        labels = {stmt.label: self.name(stmt.label) for stmt in every if isinstance(stmt, ir.Labeled)}

        def relabelled(stmt: ir.Stmt) -> list[ir.Stmt]:
            if isinstance(stmt, ir.Labeled | ir.Exit):
                return [replace(stmt, label=labels.get(stmt.label, stmt.label))]
            return [stmt]

        own = sorted(walk.declared(block) - set(keep), key=lambda var: var.name)
        variables = {var: replace(var, name=self.name(var.name), label=str(var)) for var in own}
        return walk.transform(walk.rename(block, variables), relabelled)

    def trips(self, loop: ir.Loop, values: range) -> Iterator[ir.Block]:
        """A copy of the loop's body for each of those values of its counter."""
        return (self.copy(walk.substitute(loop.body, {loop.counter: index(value)})) for value in values)
