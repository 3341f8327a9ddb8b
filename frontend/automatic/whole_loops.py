"""Make one more kernel of a time loop whose own kernels hand sums to each other, as a solver's do.

The host would wait for each of those sums. Inside one kernel they stay on the device. A launch picks either
that kernel, or the host's loop around the others.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from nomp.annotations.steps.merging import hands_sums_on
from nomp.annotations.steps.sums import with_updates
from nomp.grammar.diagnostics import Span
from nomp.kernels import ir
from nomp.kernels.analysis.dependence import verdicts
from nomp.kernels.ir import walk

_Place = tuple[Span, Span, str, str]


def as_whole_loop(kernel: ir.Kernel, others: Iterable[ir.Kernel]) -> ir.Kernel | None:
    """`others` are the file's kernels. Their clauses say which sums may run in any order."""
    free = {place for each in others for place in _sums(each.body)}

    def freed(stmt: ir.Stmt) -> ir.Block:
        if not isinstance(stmt, ir.Loop):
            return (stmt,)
        body = with_updates(stmt.body, lambda each: each if _place(stmt, each) in free else None)
        return (replace(stmt, body=body),)

    kernel = replace(kernel, body=walk.transform(kernel.body, freed), is_optional=True)
    if kernel.has_rows or kernel.messages or not _sums(kernel.body) or _needs_wide_types(kernel):
        return None
    judged = verdicts.outer_verdicts(kernel)[1]
    outer, parallel = judged[0].loop, {each.loop.span for each in judged if each.status != "sequential"}
    if not isinstance(outer, ir.Loop) or walk.escapes(outer.body) or not hands_sums_on(outer):
        return None
    phases = (stmt for stmt in outer.body if walk.contains(stmt, _repeats))
    return kernel if all(isinstance(each, ir.Loop) and each.span in parallel for each in phases) else None


def _place(loop: ir.Loop, update: ir.Update) -> _Place:
    """The statements of one macro share their span."""
    return loop.span, update.span, str(update.target.var), update.op


def _sums(body: ir.Block) -> set[_Place]:
    """Once for each loop around them."""
    return {
        _place(loop, stmt)
        for loop in walk.loops(body)
        for stmt in walk.statements(loop.body)
        if isinstance(stmt, ir.Update) and not stmt.atomic
    }


def _repeats(stmt: ir.Stmt) -> bool:
    return isinstance(stmt, ir.Loop | ir.While)


def _needs_wide_types(kernel: ir.Kernel) -> bool:
    """The host's code between the sweeps may use `long double`."""
    return any(
        isinstance(each.type, ir.Scalar) and each.type.size > 8 for each in walk.expressions(kernel.body)
    )
