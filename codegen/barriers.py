"""Replace local loops by the work item's index, with a barrier wherever items hand data to each other.

Every item of a group must reach each barrier. So an `if` that differs between items is cut open around
the barriers inside it, and a loop whose trips differ may hold none.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import partial

from nomp.annotations.nest import Nest
from nomp.annotations.steps.distribution import holds, is_harmless, open_guards
from nomp.annotations.steps.hardware import ALL_ITEMS, is_local
from nomp.codegen.function import Function
from nomp.grammar.diagnostics import NompError
from nomp.kernels import build, ir, linear, walk
from nomp.kernels.polynomial import Poly


@dataclass(frozen=True, slots=True)
class _Touch:
    """An access to common memory since the last barrier. Equal `owner`s mean the same item's own data."""

    var: ir.Var
    role: str
    owner: object


@dataclass(slots=True)
class _Context:
    axes: frozenset[int] = frozenset()
    owner: object = None
    moving: frozenset[ir.Var] = frozenset()
    pending: set[_Touch] = field(default_factory=set)


def is_barrier(stmt: ir.Stmt) -> bool:
    return isinstance(stmt, ir.Barrier)


class Placer:
    def __init__(self, nest: Nest, function: Function, outside: set[ir.Var]) -> None:
        self.nest = nest
        self.function = function
        self.outside = outside
        self.once: set[ir.Var] = set()
        self.common: set[ir.Var] = set()
        self.needed = frozenset(axis for axis, size in enumerate(function.items) if size > 1)

    def with_barriers(self, body: ir.Block, once: set[ir.Var]) -> ir.Block:
        """Writes to `once` variables must happen in one item only."""
        self.once = once
        written = walk.written(body)
        self.common = (self.outside | set(self.function.shared)) & written if self.needed else set()
        if unsure := {var for var in self.outside if var in self.nest.aliases.unsure and self.needed}:
            self.common |= unsure
        body = self._block(body, _Context())
        return self._converged(body, set(self.function.item_ids))

    def _block(self, block: ir.Block, context: _Context) -> ir.Block:
        return tuple(new for stmt in block for new in self._statement(stmt, context))

    def _statement(self, stmt: ir.Stmt, context: _Context) -> ir.Block:
        if isinstance(stmt, ir.Loop) and is_local(stmt):
            return self._local_loop(stmt, context)
        missing = self.needed - context.axes
        if not holds(stmt, is_local):
            changed = walk.written([stmt]) - walk.declared([stmt])
            if not (missing and changed & self.once):
                return (*self._wait([stmt], context, None if missing else context.owner), stmt)
            if changed <= self.once and not walk.escapes((stmt,)):
                owner = ("first", context.owner)
                return (*self._wait([stmt], context, owner), *self._in_first(missing, (stmt,)))
        wait = self._wait([walk.with_blocks(stmt, lambda _: ())], context, None)
        if isinstance(stmt, ir.Loop | ir.While):
            return (*wait, self._repeated(stmt, context))
        before, after = set(context.pending), set(context.pending)

        def branch(block: ir.Block) -> ir.Block:
            context.pending = set(before)
            block = self._block(block, context)
            after.update(context.pending)
            return block

        stmt = walk.with_blocks(stmt, branch)
        if isinstance(stmt, ir.Labeled):
            after |= self._touches([stmt], None, context)
        context.pending = after
        return (*wait, stmt)

    def _repeated(self, loop: ir.Loop | ir.While, context: _Context) -> ir.Stmt:
        """The second pass starts with what the first left pending, as the second iteration does."""
        is_free = isinstance(loop, ir.Loop) and loop.parallel
        moving = context.moving | (
            walk.declared([loop]) - {each.counter for each in walk.loops(loop.body) if each.axis}
        )
        inner = replace(
            context, moving=frozenset(moving | walk.written(loop.body)), pending=set(context.pending)
        )
        self._block(loop.body, inner)
        carried = {touch for touch in inner.pending if not (is_free and touch.var in self.outside)}
        if any(isinstance(each, ir.Exit) for each in walk.statements(loop.body)):
            carried |= self._touches(loop.body, None, context)
        inner.pending = context.pending | carried
        body = self._block(loop.body, inner)
        if isinstance(loop, ir.While):
            body += self._wait([replace(loop, body=())], inner, None)
        context.pending |= inner.pending
        return replace(loop, body=body)

    def _local_loop(self, loop: ir.Loop, context: _Context) -> ir.Block:
        assert loop.axis
        axes = context.axes | (self.needed if loop.axis == ALL_ITEMS else {loop.axis.number})
        wait = self._wait([replace(loop, body=())], context, None)
        # Items that the loop does not use still need their copies of the private variables that it sets.
        sets_copies = self.needed - axes and walk.written(loop.body) - walk.declared(loop.body) - self.once
        if sets_copies or any(holds(stmt, is_local) for stmt in loop.body):
            inner = replace(
                context, axes=axes, owner=(loop.counter, context.moving) if not context.moving else object()
            )
            body = self._block(loop.body, inner)
            context.pending = inner.pending
            return (*wait, *self._shared_out(loop, body, context))
        wait += self._wait([loop], context, loop)
        return (*wait, *self._in_first(self.needed - axes, self._shared_out(loop, loop.body, context)))

    def _shared_out(self, loop: ir.Loop, body: ir.Block, context: _Context) -> ir.Block:
        assert loop.axis
        items, ids = self.function.items, self.function.item_ids
        axes = (
            [k for k in range(3) if k not in context.axes] if loop.axis == ALL_ITEMS else [loop.axis.number]
        )
        item, size = linear.expand(build.index(0)), 1
        for axis in axes:
            item += linear.expand(ir.Ref(ids[axis])) * (size if items[axis] > 1 else 0)
            size *= items[axis]
        extent, turn = linear.extent(loop), self.nest.names.var("turn")
        single = extent.constant is not None and extent.constant <= size
        offset = item if single else item + linear.expand(ir.Ref(turn)) * size
        inside = (
            []
            if extent.constant and extent.constant % size == 0
            else [build.binary("<", linear.rebuild(offset), linear.rebuild(extent))]
        )
        if loop.axis == ALL_ITEMS:
            body = walk.rewrite_block(
                body, lambda expr: _by_turns(expr, loop.counter, item, None if single else turn, size)
            )
        position = ir.Declare(loop.counter, linear.rebuild(offset + linear.expand(loop.start)))
        block = build.guarded(inside, (position, *body))
        if single:
            return block
        if any(holds(stmt, is_barrier) for stmt in body):
            block += (ir.Barrier(is_global=False),)
        few = extent.constant is not None and math.ceil(extent.constant / size) <= 32 and len(body) <= 2
        return (
            ir.Loop(
                turn, build.index(0), linear.divided(extent, size), block, "", style="unroll" if few else ""
            ),
        )

    def _in_first(self, axes: frozenset[int], block: ir.Block) -> ir.Block:
        return build.guarded(
            (build.binary("==", self.function.item_ids[axis], 0) for axis in sorted(axes)), block
        )

    def _touches(self, block: list[ir.Stmt] | ir.Block, owner: object, context: _Context) -> set[_Touch]:
        found: dict[ir.Var, list[tuple[ir.Ref, str]]] = {}
        for stmt in walk.statements(block):
            for ref in walk.refs(*walk.evaluated(stmt)):
                found.setdefault(ref.var, []).append((ref, "read"))
            if target := walk.target(stmt):
                found.setdefault(target.var, []).append(
                    (target, stmt.op if isinstance(stmt, ir.Update) else "write")
                )
        touches = set()
        for var, uses in found.items():
            whose = owner
            if isinstance(owner, ir.Loop):
                # A local loop meets itself on the next trip of a loop around it.
                inner = walk.declared(owner.body) | context.moving
                steady = (
                    len({ref for ref, _ in uses}) == 1
                    and not walk.variables(*uses[0][0].indices, owner.start) & inner
                )
                whose = owner.counter if steady else None
            if var in self.common:
                touches |= {_Touch(var, role, whose) for _, role in uses}
        return touches

    def _wait(self, block: list[ir.Stmt], context: _Context, owner: object) -> ir.Block:
        touches, unsure = self._touches(block, owner, context), self.nest.aliases.unsure
        clashes = [
            old
            for old in context.pending
            for new in touches
            if (old.var == new.var or (old.var in unsure and new.var in unsure))
            and (old.role != new.role or old.role == "write")
            and (old.owner is None or old.owner != new.owner)
        ]
        if not clashes:
            context.pending |= touches
            return ()
        is_global = any(old.var in self.outside for old in clashes)
        context.pending = touches | {
            old for old in context.pending if old.var in self.outside and not is_global
        }
        return (ir.Barrier(is_global),)

    def _converged(self, body: ir.Block, varying: set[ir.Var]) -> ir.Block:
        """Bring every barrier out from under conditions that differ between the items of a group."""
        if not any(holds(stmt, is_barrier) for stmt in body):
            return body
        while _spread_variation(body, varying, under=False):
            pass
        return self._lifted(body, varying)

    def _lifted(self, block: ir.Block, varying: set[ir.Var]) -> ir.Block:
        lifted: list[ir.Stmt] = []
        for stmt in block:
            if not holds(stmt, is_barrier):
                lifted.append(stmt)
            elif isinstance(stmt, ir.If) and walk.variables(stmt.condition) & varying:
                opened = open_guards(self.nest, (stmt,), is_barrier)
                varying |= walk.declared(opened) - walk.declared([stmt])
                if any(
                    isinstance(each, ir.If) and holds(each, is_barrier) and not _is_bare(each)
                    for each in opened
                ):
                    raise self._divergence(stmt)
                lifted += self._lifted(tuple(_bare(each) for each in opened), varying)
            elif walk.variables(*walk.evaluated(stmt)) & varying:
                raise self._divergence(stmt)
            else:
                lifted.append(walk.with_blocks(stmt, partial(self._lifted, varying=varying)))
        return tuple(lifted)

    def _divergence(self, stmt: ir.Stmt) -> NompError:
        message = "work items must exchange data inside a loop that they do not all run equally often"
        span = stmt.span if stmt.span.line else self.nest.kernel.span
        return NompError("divergent-barrier", message, span, "map fewer of these loops to local axes")


def _by_turns(expr: ir.Expr, counter: ir.Var, item: Poly, turn: ir.Var | None, size: int) -> ir.Expr:
    """With `k = item + turn * size`, take the turn out of `k / d` and `k % d`, so that unrolling folds it."""
    if not (isinstance(expr, ir.Binary) and expr.op in "/%" and expr.left == ir.Ref(counter)):
        return expr
    divisor = build.constant(expr.right)
    if not divisor or size % divisor:
        return expr
    own = (
        build.index(0)
        if (expr.op, divisor) == ("/", size)
        else build.binary(expr.op, linear.rebuild(item), divisor)
    )
    return (
        build.binary("+", own, build.binary("*", turn, size // divisor)) if turn and expr.op == "/" else own
    )


def _is_bare(stmt: ir.If) -> bool:
    inner = stmt.then[0]
    return len(stmt.then) == 1 and (is_barrier(inner) or (isinstance(inner, ir.If) and _is_bare(inner)))


def _bare(stmt: ir.Stmt) -> ir.Stmt:
    return _bare(stmt.then[0]) if isinstance(stmt, ir.If) and stmt.then and _is_bare(stmt) else stmt


def _spread_variation(block: ir.Block, varying: set[ir.Var], *, under: bool) -> bool:
    """Add the variables that differ between items because of those already known to. Says if any were new."""
    count = len(varying)
    for stmt in block:
        differs = bool(walk.variables(*walk.evaluated(stmt)) & varying)
        if isinstance(stmt, ir.Declare) and (differs or (under and not is_harmless(*walk.evaluated(stmt)))):
            varying.add(stmt.var)
        elif isinstance(stmt, ir.Loop) and differs:
            varying.add(stmt.counter)
        elif (target := walk.target(stmt)) and (differs or under) and not target.indices:
            varying.add(target.var)
        for inner in walk.blocks(stmt):
            _spread_variation(inner, varying, under=under or differs)
    return len(varying) > count
