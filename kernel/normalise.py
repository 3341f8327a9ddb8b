"""Give scalars the smallest scope they need, so that only real dependences keep a loop in order.

    double t; for i: { t = a[i]; b[i] = t; }   =>   for i: { double t = a[i]; b[i] = t; }
    for i: { b[k] = a[i]; k += 2; }            =>   for i: b[k + 2*i] = a[i];  k += 2*n

A private scalar that is read after its loop is also stored by the last iteration.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial, reduce

from nomp.kernels import build, ir, walk
from nomp.kernels.build import Names
from nomp.kernels.rotations import close_rotations
from nomp.kernels.structs import split_structs
from nomp.kernels.symbolic import is_integer

Live = frozenset[ir.Var]


def normalise(kernel: ir.Kernel) -> ir.Kernel:
    names = Names(kernel.params, kernel.body)
    changed = walk.written(kernel.body)
    copies = {
        param.var: names.like(param.var)
        for param in kernel.params
        if param.residence in ("value", "field") and param.var in changed
    }
    body: ir.Block = tuple(ir.Declare(copy, ir.Ref(var)) for var, copy in copies.items())
    body += walk.rename(kernel.body, copies)
    results = frozenset(param.var for param in kernel.params if param.residence == "result")
    body = split_structs(body, names)
    body = close_rotations(body, names)
    body = walk.transform(body, lambda stmt: _close_inductions(stmt, names))
    body = _Scopes(names).block(body, results)[0]
    # A script expects every loop of the source, even one that has nothing left to do.
    has_script = any(each.name in ("transform", "annotate") for each in kernel.annotations)
    return replace(kernel, body=tidy(body, {param.var for param in kernel.params}, keep_loops=has_script))


def tidy(body: ir.Block, outside: set[ir.Var], *, keep_loops: bool = False) -> ir.Block:
    """Drop locals that nothing reads and statements left empty, and declare at the first assignment."""
    while True:
        every = list(walk.statements(body))
        needed = walk.read(body) | outside | {stmt.old for stmt in every if isinstance(stmt, ir.Exchange)}
        dropped = False

        def pruned(stmt: ir.Stmt, needed: set[ir.Var] = needed) -> list[ir.Stmt]:
            nonlocal dropped
            subject = stmt.var if isinstance(stmt, ir.Declare) else None
            subject = stmt.target.var if isinstance(stmt, ir.Assign | ir.Update) else subject
            is_empty = isinstance(stmt, ir.If | ir.Loop | ir.Labeled) and not any(walk.blocks(stmt))
            is_empty &= not (keep_loops and isinstance(stmt, ir.Loop))
            if is_empty or (subject and subject not in needed):
                dropped = True
                return []
            return [stmt]

        body = walk.transform(body, pruned)
        if not dropped:
            return _merge_declarations(body)


def _merge_declarations(block: ir.Block) -> ir.Block:
    merged: list[ir.Stmt | None] = []
    bare: dict[ir.Var, int] = {}
    for stmt in block:
        stmt = walk.with_blocks(stmt, _merge_declarations)
        var = _assigned_whole(stmt)
        if isinstance(stmt, ir.Assign) and var in bare and var not in walk.variables(stmt.value):
            merged[bare.pop(var)] = None
            stmt = ir.Declare(var, stmt.value, stmt.span)
        for used in walk.mentioned((stmt,)) if bare else ():
            bare.pop(used, None)
        if isinstance(stmt, ir.Declare) and stmt.value is None:
            bare[stmt.var] = len(merged)
        merged.append(stmt)
    return tuple(stmt for stmt in merged if stmt)


def _assigned_whole(stmt: ir.Stmt) -> ir.Var | None:
    if isinstance(stmt, ir.Assign) and not (stmt.target.indices or stmt.target.members):
        return stmt.target.var
    return None


def _increment(stmt: ir.Stmt) -> ir.Expr | None:
    """`step`, if the statement is `v = v + step` on a signed or 64-bit integer."""
    var = _assigned_whole(stmt)
    if not (var and isinstance(stmt, ir.Assign)):
        return None
    value = stmt.value
    match value:
        case ir.Cast(_, ir.Binary(ir.LONG | ir.INDEX, "+", ir.Cast(_, old), step), True) if old == ir.Ref(
            var
        ):
            return step  # What an inner loop adds in all.
    if not isinstance(value, ir.Binary):
        return None
    if not is_integer(var.type) or value.op not in "+-" or value.left != ir.Ref(var):
        return None
    return value.right if value.op == "+" else ir.Unary(value.type, "-", value.right)


def _close_inductions(loop: ir.Stmt, names: Names) -> list[ir.Stmt]:
    if not isinstance(loop, ir.Loop) or not any(map(_increment, loop.body)):
        return [loop]
    if any(walk.escapes((stmt,)) for stmt in loop.body):
        return [loop]
    varying = walk.written(loop.body) | walk.declared((loop,))
    body, after = loop.body, list[ir.Stmt]()
    for var in dict.fromkeys(_assigned_whole(stmt) for stmt in loop.body if _increment(stmt)):
        assert var and isinstance(var.type, ir.Scalar)
        steps = [_increment(stmt) for stmt in loop.body if var in walk.written([stmt])]
        used = [ref for step in steps if step for ref in walk.refs(step)]
        bounds = list(walk.refs(loop.start, loop.stop))
        if (
            None in steps
            or var in walk.declared(loop.body)
            or any(ref.var in varying for ref in used + bounds)
        ):
            continue
        if any(ref.indices for ref in used + bounds) or any(map(_may_trap, filter(None, steps))):
            continue

        def advanced(trips: ir.Expr, var: ir.Var = var, steps: list[ir.Expr | None] = steps) -> ir.Expr:
            assert isinstance(var.type, ir.Scalar)
            # A signed variable never overflows; an unsigned one wraps in its own type.
            type_ = var.type if var.type.kind == "unsigned" else ir.LONG
            each: list[ir.Expr] = [ir.Cast(type_, step) for step in steps if step]
            moved = ir.Binary(type_, "*", ir.Cast(type_, trips), reduce(partial(ir.Binary, type_, "+"), each))
            if var.type.kind == "unsigned":
                return ir.Binary(type_, "+", ir.Ref(var), moved)
            return ir.Cast(var.type, ir.Binary(type_, "+", ir.Cast(type_, ir.Ref(var)), moved), exact=True)

        own = names.like(var)
        start = ir.Declare(own, advanced(build.binary("-", loop.counter, loop.start)))
        body = (start, *walk.rename(body, {var: own}))
        trips = build.binary("max", build.binary("-", loop.stop, loop.start), 0)
        after.append(ir.Assign(ir.Ref(var), advanced(trips)))
    return [replace(loop, body=body), *after]


def _may_trap(expr: ir.Expr) -> bool:
    return any(isinstance(part, ir.Binary) and part.op in "/%" for part in walk.subexpressions(expr))


class _Scopes:
    """Backward liveness of scalars, which drops dead stores and privatises as it goes."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self.at_exit: dict[str, Live] = {}
        self.rewriting = True

    def block(self, block: ir.Block, live: Live) -> tuple[ir.Block, Live]:
        kept: list[ir.Stmt] = []
        for stmt in reversed(block):
            var = _assigned_whole(stmt)
            if var and var not in live and self.rewriting:
                continue
            stmt, live = self._statement(stmt, live - {var})
            kept.append(stmt)
        return tuple(reversed(kept)), live

    def _statement(self, stmt: ir.Stmt, live: Live) -> tuple[ir.Stmt, Live]:
        match stmt:
            case ir.Declare(var):
                if var not in live and not isinstance(var.type, ir.Array):
                    stmt = replace(stmt, value=None)
                live -= {var}
            case ir.Assign() | ir.Update() | ir.Exchange() if not _assigned_whole(stmt):
                live |= {stmt.target.var}
                if isinstance(stmt, ir.Exchange):
                    return stmt, (live | walk.variables(*walk.evaluated(stmt))) - {stmt.old}
            case ir.If():
                (then, a), (otherwise, b) = self.block(stmt.then, live), self.block(stmt.otherwise, live)
                stmt, live = replace(stmt, then=then, otherwise=otherwise), a | b
            case ir.Labeled():
                self.at_exit[stmt.label] = live
                body, live = self.block(stmt.body, live)
                stmt = replace(stmt, body=body)
            case ir.Exit():
                live = self.at_exit[stmt.label]
            case ir.Loop() | ir.While():
                stmt, live = self._loop(stmt, live)
        return stmt, live | walk.variables(*walk.evaluated(stmt))

    def _exposed(self, body: ir.Block, live: Live) -> Live:
        rewriting, self.rewriting = self.rewriting, False
        exposed = self.block(body, live)[1]
        self.rewriting = rewriting
        return exposed

    def _loop(self, loop: ir.Loop | ir.While, after: Live) -> tuple[ir.Stmt, Live]:
        if isinstance(loop, ir.While):
            after |= walk.variables(loop.condition)
        carried = self._exposed(loop.body, frozenset())
        if not self.rewriting:
            return loop, after | carried
        body = self.block(loop.body, after | carried)[0]
        if isinstance(loop, ir.Loop) and not walk.escapes(body):
            outer = walk.written(body) - walk.declared(body) - carried
            # A variable that is live on entry despite that is not assigned on every path.
            sometimes = self._exposed(body, after)
            for var in sorted(outer - sometimes, key=lambda var: var.name):
                if isinstance(var.type, ir.Array):
                    continue
                own = self.names.like(var)
                body = (ir.Declare(own), *walk.rename(body, {var: own}))
                if var in after:
                    is_last = build.binary("==", loop.counter, build.binary("-", loop.stop, 1))
                    body += (ir.If(is_last, (ir.Assign(ir.Ref(var), ir.Ref(own), loop.span),)),)
        return replace(loop, body=body), after | carried
