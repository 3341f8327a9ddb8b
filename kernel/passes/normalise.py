"""Give scalars the smallest scope they need, so that only real dependences keep a loop in order.

    double t; for i: { t = a[i]; b[i] = t; }   =>   for i: { double t = a[i]; b[i] = t; }

A private scalar that is read after its loop is also stored by the last iteration.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from nomp.kernels import ir
from nomp.kernels.ir import build, walk
from nomp.kernels.ir.build import Names
from nomp.kernels.ir.combining import with_nan_operators
from nomp.kernels.ir.formula import Formula
from nomp.kernels.passes.dead_code import eliminate_dead_code
from nomp.kernels.passes.extremes import with_safe_bounds
from nomp.kernels.passes.inductions import close_inductions
from nomp.kernels.passes.last_copies import with_last_copies
from nomp.kernels.passes.long_double import with_narrowed_constants
from nomp.kernels.passes.rotations import close_rotations
from nomp.kernels.passes.structs import split_structs
from nomp.kernels.passes.updates import without_traps
from nomp.kernels.passes.wrapping import with_wrapping

Live = frozenset[ir.Var]


def normalise(
    kernel: ir.Kernel,
    oracle: Callable[[Formula], bool] = bool,
    demand: Callable[[Formula], bool] | None = None,
) -> ir.Kernel:
    """The result is for the launches that agree with the oracle; by default, those with no extreme value.

    `demand` stands in for it where a false answer is an error.
    """
    names = Names(kernel.params, kernel.body)
    body = with_own_values(kernel.params, kernel.body, names)
    results = frozenset(param.var for param in kernel.params if param.residence == "result")
    body = with_nan_operators(with_narrowed_constants(body))
    body = walk.transform(body, without_traps)
    body = split_structs(body, names)
    body = close_rotations(body, names)
    body = close_inductions(body, names, kernel.semantics.wraps)
    body = with_wrapping(body) if kernel.semantics.wraps else body
    body = with_safe_bounds(kernel.params, body, oracle, demand or oracle)
    body = _Scopes(names).block(body, results)[0]
    body = with_last_copies(kernel, body, names)
    # A script expects every loop of the source, even one that has nothing left to do.
    return replace(
        kernel,
        body=eliminate_dead_code(body, {param.var for param in kernel.params}, keep_loops=kernel.has_script),
    )


def with_own_values(params: tuple[ir.Param, ...], body: ir.Block, names: Names) -> ir.Block:
    """A launch changes only its own copy of a value."""
    changed = walk.written(body)
    copies = {
        param.var: names.like(param.var)
        for param in params
        if param.residence in ("value", "field") and param.var in changed
    }
    return (*(ir.Declare(copy, ir.Ref(var)) for var, copy in copies.items()), *walk.rename(body, copies))


def exposed(body: ir.Block) -> Live:
    """The variables whose values on entry the block may read."""
    return _Scopes(Names((), ())).exposed(body, frozenset())


class _Scopes:
    """Backward liveness of scalars, which drops dead stores and privatises as it goes."""

    def __init__(self, names: Names) -> None:
        self.names = names
        self.at_exit: dict[str, Live] = {}
        self.rewriting = True

    def block(self, block: ir.Block, live: Live) -> tuple[ir.Block, Live]:
        kept: list[ir.Stmt] = []
        for stmt in reversed(block):
            var = walk.assigned_whole(stmt)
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
            case ir.Assign() | ir.Update() | ir.Exchange() if not walk.assigned_whole(stmt):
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

    def exposed(self, body: ir.Block, live: Live) -> Live:
        rewriting, self.rewriting = self.rewriting, False
        exposed = self.block(body, live)[1]
        self.rewriting = rewriting
        return exposed

    def _loop(self, loop: ir.Loop | ir.While, after: Live) -> tuple[ir.Stmt, Live]:
        if isinstance(loop, ir.While):
            after |= walk.variables(loop.condition)
        carried = self.exposed(loop.body, frozenset())
        on_entry = after | carried
        if after & walk.written(loop.body) and _always_runs(loop):
            on_entry = self.exposed(loop.body, on_entry)
        if not self.rewriting:
            return loop, on_entry
        body = self.block(loop.body, after | carried)[0]
        if isinstance(loop, ir.Loop) and not walk.escapes(body):
            outer = walk.written(body) - walk.declared(body) - carried
            # A variable that is live on entry despite that is not assigned on every path.
            sometimes = self.exposed(loop.body, after)
            for var in sorted(outer - sometimes, key=lambda var: var.name):
                if isinstance(var.type, ir.Array):
                    continue
                own = self.names.like(var)
                body = (ir.Declare(own), *walk.rename(body, {var: own}))
                if var in after:
                    is_last = build.binary("==", loop.counter, build.binary("-", loop.stop, 1))
                    body += (ir.If(is_last, (ir.Assign(ir.Ref(var), ir.Ref(own), loop.span),)),)
        return replace(loop, body=body), on_entry


def _always_runs(loop: ir.Loop | ir.While) -> bool:
    start, stop = map(build.constant, (loop.start, loop.stop)) if isinstance(loop, ir.Loop) else (None, None)
    return start is not None and stop is not None and start < stop
