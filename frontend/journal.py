"""Give each record of a kernel's output its place in the serial order; see `nomp.kernels.ir.output`.

A call that ends the program also ends its iteration, so that nothing runs which it was there to prevent. The
other iterations go on, and the host drops what comes after the first such record.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import count

from nomp.frontend.lower.context import Context
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, build, output, walk
from nomp.kernels.ir.arithmetic import binary, cast
from nomp.kernels.ir.speculation import is_harmless

# The number and the counter of each loop around a statement.
_Around = tuple[tuple[int, ir.Var], ...]


def with_ordered_output(ctx: Context, body: ir.Block) -> tuple[ir.Block, tuple[ir.Message, ...]]:
    journals = output.journals(body)
    if not journals:
        return body, ()
    orderer = _Orderer(ctx)
    body = orderer.iteration(body, ())
    return (*(ir.Declare(var, ir.Const(ir.UINT, 0)) for var in journals), *body), tuple(orderer.messages)


def _without_early_exits(block: ir.Block, label: str) -> ir.Block:
    """Put the loops that follow a test in its other branch. After an exit, a GPU would not share them out."""
    leave = (ir.Exit(label),)
    for position, stmt in enumerate(block):
        if not isinstance(stmt, ir.If) or leave not in (stmt.then[-1:], stmt.otherwise[-1:]):
            continue
        if not any(walk.loops(rest := block[position + 1 :])):
            break
        then, otherwise = (
            each[:-1] if each[-1:] == leave else _without_early_exits((*each, *rest), label)
            for each in (stmt.then, stmt.otherwise)
        )
        return *block[:position], replace(stmt, then=then, otherwise=otherwise)
    return block


def _may_outlive_ending(stmt: ir.Stmt) -> bool:
    """Loops and declarations may, and so may the step that a running index takes after its loop."""
    if isinstance(stmt, ir.Assign):
        return bool(walk.assigned_whole(stmt)) and is_harmless(stmt.value)
    return isinstance(stmt, ir.Loop | ir.Declare)


class _Orderer:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.messages: list[ir.Message] = []
        self.loop_numbers = count()

    def iteration(self, body: ir.Block, around: _Around) -> ir.Block:
        """A block that an ending leaves. Leaving a loop would keep it in order, so where nothing but loops
        could follow, each of those is left by iterations."""
        label = self.ctx.known.name("ending")
        has_only_loops = all(map(_may_outlive_ending, body))
        body = _without_early_exits(self._block(body, around, label, has_only_loops or not around), label)
        return (ir.Labeled(label, body),) if ir.Exit(label) in walk.escapes(body) else body

    def _block(self, block: ir.Block, around: _Around, label: str, keeps_loops: bool) -> ir.Block:
        return tuple(each for stmt in block for each in self._statement(stmt, around, label, keeps_loops))

    def _statement(self, stmt: ir.Stmt, around: _Around, label: str, keeps_loops: bool) -> ir.Block:
        if isinstance(stmt, ir.Exchange) and (call := output.call_in(stmt)):
            number, *values = call.arguments
            message = self.ctx.marks.messages[build.constant(number) or 0]
            counters = (cast(ir.LONG, ir.Ref(counter)) for _, counter in around)
            call = replace(call, arguments=(arithmetic.long(len(self.messages)), *counters, *values))
            self.messages.append(replace(message, loops=tuple(loop for loop, _ in around)))
            return replace(stmt, value=call), *[ir.Exit(label, stmt.span)] * (
                message.action in output.ENDINGS
            )
        if not output.journals((stmt,)):
            return (stmt,)
        if isinstance(stmt, ir.While):
            trips = ir.Var(self.ctx.known.name("trips"), ir.LONG)
            step = ir.Assign(ir.Ref(trips), binary("+", ir.Ref(trips), arithmetic.ONE))
            body = self._block(stmt.body, (*around, (next(self.loop_numbers), trips)), label, False)
            return ir.Declare(trips, arithmetic.ZERO), replace(stmt, body=(step, *body))
        if isinstance(stmt, ir.Loop):
            around = (*around, (next(self.loop_numbers), stmt.counter))
            if keeps_loops or any(loop.claim not in ("", "sequential") for loop in walk.loops([stmt])):
                return (replace(stmt, body=self.iteration(stmt.body, around)),)
        return (walk.with_blocks(stmt, lambda block: self._block(block, around, label, keeps_loops)),)
