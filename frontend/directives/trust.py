"""For kernels where OpenMP's word that a loop is parallel does not cover all that the loop writes."""

from __future__ import annotations

from dataclasses import replace

from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.analysis.dependence import verdicts
from nomp.kernels.ir import walk


def withdrawn(kernel: ir.Kernel) -> ir.Kernel:
    def doubted(stmt: ir.Stmt) -> list[ir.Stmt]:
        return [replace(stmt, claim="") if isinstance(stmt, ir.Loop) and stmt.claim == "trusted" else stmt]

    return replace(kernel, body=walk.transform(kernel.body, doubted))


def require_parallel(kernel: ir.Kernel) -> None:
    """The host's threads are faster than a kernel whose outermost loop runs in order."""
    first = next(iter(verdicts.outer_verdicts(kernel)[1]), None)
    if first and first.status == "sequential":
        reason = verdicts.reason_for(first, kernel)
        raise NompError("unsupported", reason.message, reason.span, reason.help)
