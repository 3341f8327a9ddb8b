"""Take out of a CPU's vector loops the branches that its compiler would give up on.

    if (p[j] < p[i]) { t = p[i]; p[i] = p[j]; p[j] = t; }
    =>  taken = p[j] < p[i]; t = p[i]; p[i] = taken ? p[j] : p[i]; p[j] = taken ? t : p[j];

The compiler may neither load nor store where the source does not, and AVX2 cannot mask a byte. But an element
between two that the iteration is sure to touch exists, and no other lane sees an array that was private.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from nomp.annotations.nest import Nest
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import arithmetic, walk
from nomp.kernels.ir.speculation import may_trap, sure_operands
from nomp.kernels.passes.canonical import flattened

_MASKED_BYTES = 4


def blend_branches(nest: Nest) -> None:
    nest.update(lambda loop: [_Blender(nest, loop).blended() if _is_straight(loop) else loop])


def _is_straight(loop: ir.Loop) -> bool:
    return loop.style == "vector" and not any(
        isinstance(stmt, ir.Exit) for stmt in walk.statements(loop.body)
    )


def _sure_references(expr: ir.Expr) -> Iterator[ir.Ref]:
    if isinstance(expr, ir.Ref):
        yield expr
    for operand in sure_operands(expr):
        yield from _sure_references(operand)


class _Blender:
    def __init__(self, nest: Nest, loop: ir.Loop) -> None:
        self.nest, self.loop = nest, loop
        self.varying = walk.declared(loop.body) | walk.written(loop.body)
        self.sure: list[ir.Ref] = []

    def blended(self) -> ir.Loop:
        done: list[ir.Stmt] = []
        for stmt in self.loop.body:  # it has no jumps, so each of these runs
            self.sure += (ref for expr in walk.evaluated(stmt) for ref in _sure_references(expr))
            stmt = walk.with_expressions(stmt, lambda expr: walk.rewrite(expr, self._eager))
            done += self._without_branch(stmt) if isinstance(stmt, ir.If) else (stmt,)
        return replace(self.loop, body=tuple(done))

    def _is_plain(self, ref: ir.Ref) -> bool:
        return not (ref.view or ref.members or walk.variables(*ref.indices) & self.varying)

    def _exists(self, ref: ir.Ref) -> bool:
        if not ref.indices:
            return True
        if not self._is_plain(ref) or self.nest.kernel.has_rows:
            return False
        place = linear.expand(flattened(ref).indices[0])
        others = (each for each in self.sure if each.var == ref.var and self._is_plain(each))
        gaps = {(linear.expand(flattened(each).indices[0]) - place).constant for each in others}
        known = [gap for gap in gaps if gap is not None]
        return bool(known) and min(known) <= 0 <= max(known)

    def _is_safe(self, *exprs: ir.Expr) -> bool:
        return not any(
            may_trap(part)
            or isinstance(part, ir.Call)
            or (isinstance(part, ir.Ref) and not self._exists(part))
            for part in walk.subexpressions(*exprs)
        )

    def _eager(self, expr: ir.Expr) -> ir.Expr:
        if not isinstance(expr, ir.Binary) or expr.op not in ("&&", "||") or not self._is_safe(expr.right):
            return expr
        if not any(ref.indices and ref.type.size < _MASKED_BYTES for ref in walk.refs(expr.right)):
            return expr
        return ir.Binary(ir.INT, expr.op[0], arithmetic.truth(expr.left), arithmetic.truth(expr.right))

    def _can_always_run(self, stmt: ir.Stmt) -> bool:
        if isinstance(stmt, ir.Declare) and not isinstance(stmt.value, tuple | None):
            return self._is_safe(stmt.value)
        if not isinstance(stmt, ir.Assign):
            return False
        is_own = ir.Ref(self.loop.counter) in stmt.target.indices and not self.nest.is_in_memory(
            stmt.target.var
        )
        return is_own and self._is_safe(stmt.target, stmt.value)

    def _without_branch(self, branch: ir.If) -> ir.Block:
        if branch.otherwise or not all(map(self._can_always_run, branch.then)):
            return (branch,)
        taken = self.nest.names.var("taken", ir.INT)

        def chosen(stmt: ir.Stmt) -> ir.Stmt:
            if not isinstance(stmt, ir.Assign):
                return stmt
            return replace(stmt, value=ir.Select(stmt.target.type, ir.Ref(taken), stmt.value, stmt.target))

        return ir.Declare(taken, arithmetic.truth(branch.condition)), *map(chosen, branch.then)
