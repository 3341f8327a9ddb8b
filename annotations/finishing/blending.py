"""Take out of a CPU's vector loops the branches that its compiler would give up on.

    if (p[j] < p[i]) { t = p[i]; p[i] = p[j]; p[j] = t; }
    =>  taken = p[j] < p[i]; t = p[i]; p[i] = taken ? p[j] : p[i]; p[j] = taken ? t : p[j];

The compiler may neither load nor store where the source does not. It cannot mask a byte under AVX2, nor a
load that all lanes share. But an element exists if the launch has mapped it, or if it lies between two that
the iteration is sure to touch, and no other lane sees an array that was private.
"""

from __future__ import annotations

from dataclasses import replace

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps.clamping import holds_elements
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import arithmetic, build, walk
from nomp.kernels.ir.speculation import is_harmless, may_trap, sure_references
from nomp.kernels.passes.canonical import flattened

_MASKED_BYTES = 4


def blend_branches(nest: Nest) -> None:
    if nest.features.has_work_groups or nest.kernel.has_rows:
        return
    changing = nest.changing()

    def blended(loop: ir.Loop) -> ir.Block:
        if loop.style != "vector" or any(isinstance(stmt, ir.Exit) for stmt in walk.statements(loop.body)):
            return (loop,)
        shared = {ref: nest.names.var("shared", ref.type) for ref in _shared_loads(nest, loop, changing)}
        loop = replace(loop, body=walk.with_loads_from(loop.body, shared))
        loads = (ir.Declare(var, ref) for ref, var in shared.items())
        return *loads, replace(loop, body=_Blender(nest, loop).block(loop.body))

    nest.update(blended)


def _shared_loads(nest: Nest, loop: ir.Loop, changing: set[ir.Var]) -> list[ir.Ref]:
    """Those that stand under a branch, are the same in all lanes, and may be made before the loop."""
    branches = [stmt for stmt in loop.body if isinstance(stmt, ir.If) and not loop.axis]
    inside = (ref for stmt in branches for ref in walk.references((*stmt.then, *stmt.otherwise)))
    varying = walk.declared([loop]) | changing
    return [
        ref
        for ref in dict.fromkeys(inside)
        if len(ref.indices) == 1 and isinstance(ref.type, ir.Scalar) and not ref.view
        if all(isinstance(each, str) for each in ref.members) and is_harmless(*ref.indices)
        if not walk.variables(ref) & varying and _is_always_mapped(nest, ref, loop)
    ]


def _is_always_mapped(nest: Nest, ref: ir.Ref, loop: ir.Loop) -> bool:
    ends = [linear.expand(ref.indices[0])] * 2
    for outer in reversed(walk.loops_around(nest.body, loop.counter)[:-1]):
        for is_upper, end in enumerate(ends):
            if (slope := linear.stride(linear.rebuild(end), outer)) is None or slope.constant is None:
                return False
            is_last = (slope.constant > 0) == bool(is_upper)
            at = linear.expand(outer.stop) - 1 if is_last else linear.expand(outer.start)
            ends[is_upper] = end.substitute({linear.counter(outer): at})
    return holds_elements(nest, ref.var, ends)


class _Blender:
    """`sure` are the references that the iteration has made by now."""

    def __init__(self, nest: Nest, loop: ir.Loop) -> None:
        self.nest, self.loop = nest, loop
        self.varying = walk.declared(loop.body) | walk.written(loop.body)
        self.sure: list[ir.Ref] = []

    def block(self, block: ir.Block) -> ir.Block:
        done: list[ir.Stmt] = []
        before = len(self.sure)
        for stmt in block:
            self.sure += (ref for expr in walk.evaluated(stmt) for ref in sure_references(expr))
            stmt = walk.with_expressions(stmt, lambda expr: walk.rewrite(expr, self._eager))
            if isinstance(stmt, ir.If):
                done += self._without_branch(walk.with_blocks(stmt, self.block))
            else:
                done.append(stmt)
        del self.sure[before:]
        return tuple(done)

    def _is_plain(self, ref: ir.Ref) -> bool:
        return not (ref.view or ref.members or walk.variables(*ref.indices) & self.varying)

    def _is_lanes_own(self, ref: ir.Ref) -> bool:
        return ir.Ref(self.loop.counter) in ref.indices and not self.nest.is_in_memory(ref.var)

    def _exists(self, ref: ir.Ref) -> bool:
        if not ref.indices:
            return not ref.view and all(isinstance(each, str) for each in ref.members)
        if not self._is_plain(ref):
            return False
        if ref.var.is_expanded and self._is_lanes_own(ref) and len(ref.indices) == 1:
            return self.loop.start == build.index(0) and walk.extents(ref.var) == (self.loop.stop,)
        place = linear.expand(flattened(ref).indices[0])
        others = (each for each in self.sure if each.var == ref.var and self._is_plain(each))
        gaps = {(linear.expand(flattened(each).indices[0]) - place).constant for each in others}
        known = [gap for gap in gaps if gap is not None]
        return bool(known) and min(known) <= 0 <= max(known)

    def _is_safe(self, *exprs: ir.Expr) -> bool:
        return not any(
            may_trap(part) or cost.is_costly(part) or (isinstance(part, ir.Ref) and not self._exists(part))
            for part in walk.subexpressions(*exprs)
        )

    def _eager(self, expr: ir.Expr) -> ir.Expr:
        if not isinstance(expr, ir.Binary) or expr.op not in ("&&", "||") or not self._is_safe(expr.right):
            return expr
        if not any(ref.indices and ref.type.size < _MASKED_BYTES for ref in walk.refs(expr.right)):
            return expr
        return ir.Binary(ir.INT, expr.op[0], arithmetic.truth(expr.left), arithmetic.truth(expr.right))

    def _can_always_run(self, stmt: ir.Stmt, own: set[ir.Var]) -> bool:
        """`own` are the variables that the branch declares."""
        if isinstance(stmt, ir.Declare) and not isinstance(stmt.value, tuple | None):
            return self._is_safe(stmt.value)
        if not isinstance(stmt, ir.Assign) or not isinstance(stmt.target.type, ir.Scalar):
            return False
        is_private = stmt.target.var in own or self._is_lanes_own(stmt.target)
        return is_private and self._is_safe(stmt.target, stmt.value)

    def _without_branch(self, branch: ir.Stmt) -> ir.Block:
        assert isinstance(branch, ir.If)
        own = walk.declared(branch.then)
        if branch.otherwise or branch.is_tile_guard:
            return (branch,)
        if not all(self._can_always_run(stmt, own) for stmt in branch.then):
            return (branch,)
        taken = self.nest.names.var("taken", ir.INT)

        def chosen(stmt: ir.Stmt) -> ir.Stmt:
            if not isinstance(stmt, ir.Assign) or stmt.target.var in own:
                return stmt
            return replace(stmt, value=ir.Select(stmt.target.type, ir.Ref(taken), stmt.value, stmt.target))

        return ir.Declare(taken, arithmetic.truth(branch.condition)), *map(chosen, branch.then)
