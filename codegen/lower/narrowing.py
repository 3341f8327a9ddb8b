"""Compute indices in 32 bits where this launch allows, since a GPU takes several steps over 64."""

from __future__ import annotations

from dataclasses import replace

from nomp.codegen.lower.function import Function
from nomp.kernels import ir
from nomp.kernels.ir import formula, walk
from nomp.kernels.ir.formula import Formula
from nomp.kernels.launch import Launch

_LARGEST = (1 << 31) - 1
# A typed expression, and a bound on its magnitude and on that of its parts if there is one.
Sized = tuple[ir.Expr, Formula | None]


class Narrower:
    """`counters` bounds the host loops' counters."""

    def __init__(self, launch: Launch, counters: dict[formula.Input, Formula]) -> None:
        self.launch = launch
        self.counters = counters
        self.sizes: dict[ir.Var, Formula] = {}
        self.narrowed: dict[ir.Var, ir.Var] = {}
        self.relied_on: dict[Formula, None] = {}
        self._peeked: dict[Formula, int] = {}
        self._written: set[ir.Var] = set()

    def apply(self, function: Function) -> None:
        self._written = walk.written(function.body)
        for var, size in zip(function.item_ids, function.items, strict=True):
            self._bind(var, size)
        for var, count in (*zip(function.group_ids, function.groups, strict=True), *function.known.items()):
            self._bind(var, self.magnitude(count))
        function.body = self._block(function.body)
        function.item_ids = [self.narrowed.get(var, var) for var in function.item_ids]
        function.group_ids = [self.narrowed.get(var, var) for var in function.group_ids]
        function.known = {self.narrowed.get(var, var): value for var, value in function.known.items()}
        self.launch.add_guard(formula.at_most(formula.maximum(0, *self.relied_on), _LARGEST))

    def magnitude(self, value: Formula) -> Formula:
        if not any(source.kind == "counter" for source in formula.inputs(value)):
            return formula.maximum(value, 0 - value, 1)
        if not isinstance(value, formula.Apply):
            return self.counters[value] if isinstance(value, formula.Input) else value
        sizes = [self.magnitude(operand) for operand in value.operands]
        if value.op == "shift_left":
            return formula.LARGEST
        return formula.fold(
            "mul" if value.op == "mul" else "max" if value.op in ("min", "max") else "add", sizes
        )

    def _fits(self, size: Formula | None) -> bool:
        if size is None:
            return False
        if size not in self._peeked:
            self._peeked[size] = self._peek(size)
        return self._peeked[size] <= _LARGEST

    def _peek(self, size: Formula) -> int:
        if isinstance(size, formula.Apply) and all(
            isinstance(o, int) or o in self._peeked for o in size.operands
        ):
            return self.launch.peek(formula.apply(size.op, *(self._peeked.get(o, o) for o in size.operands)))
        return self.launch.peek(size)

    def _bind(self, var: ir.Var, size: Formula | None) -> ir.Var:
        self.narrowed.pop(var, None)
        if size is not None and self._fits(size) and var not in self._written:
            self.relied_on[size] = None
            self.sizes[var], self.narrowed[var] = size, replace(var, type=ir.INT)
        return self.narrowed.get(var, var)

    def _block(self, block: ir.Block) -> ir.Block:
        return tuple(map(self._statement, block))

    def _statement(self, stmt: ir.Stmt) -> ir.Stmt:
        if (
            isinstance(stmt, ir.Declare)
            and stmt.var.type == ir.INDEX
            and not isinstance(stmt.value, tuple | None)
        ):
            value, size = self._guarded(stmt.value)
            return replace(stmt, var=self._bind(stmt.var, size), value=value)
        if isinstance(stmt, ir.Loop):
            (start, a), (stop, b) = self._guarded(stmt.start), self._guarded(stmt.stop)
            counter = self._bind(stmt.counter, None if a is None or b is None else formula.maximum(a, b))
            return replace(stmt, counter=counter, start=start, stop=stop, body=self._block(stmt.body))
        return walk.with_blocks(walk.with_expressions(stmt, self._expression), self._block)

    def _expression(self, expr: ir.Expr) -> ir.Expr:
        if expr.type != ir.INDEX or (isinstance(expr, ir.Ref) and expr.var not in self.narrowed):
            return walk.with_operands(expr, self._expression)
        return self._guarded(expr)[0]

    def _guarded(self, expr: ir.Expr) -> Sized:
        """Narrow a whole expression, and have the launch guard its size."""
        narrow, size = self._index(expr)
        if size is not None:
            self.relied_on[size] = None
        return narrow, size

    def _index(self, expr: ir.Expr) -> Sized:
        size: Formula | None
        match expr:
            case ir.Const(_, int(value)):
                size = max(abs(value), 1)
            case ir.Computed():
                size = self.magnitude(expr.formula)
            case ir.Ref(var) if var in self.narrowed:
                return ir.Ref(self.narrowed[var]), self.sizes[var]
            case ir.Cast(_, operand) if isinstance(operand.type, ir.Scalar) and operand.type.is_integer:
                expr, size = replace(expr, operand=self._expression(operand)), operand.type.limits[1]
            case ir.Binary(_, "+" | "-" | "*" | "/" | "%" | "min" | "max"):
                return self._binary(expr)
            case _:
                return walk.with_operands(expr, self._expression), None
        return (replace(expr, type=ir.INT), size) if self._fits(size) else (expr, None)

    def _binary(self, expr: ir.Binary) -> Sized:
        sides = self._index(expr.left), self._index(expr.right)
        (left, a), (right, b) = sides
        if a is not None and b is not None:
            size = formula.apply({"+": "add", "-": "add", "*": "mul"}.get(expr.op, "max"), a, b)
            if self._fits(size):
                return ir.Binary(ir.INT, expr.op, left, right), size
        self.relied_on |= {size: None for _, size in sides if size is not None}
        left, right = (side if side.type == ir.INDEX else ir.Cast(ir.INDEX, side) for side in (left, right))
        return replace(expr, left=left, right=right), None
