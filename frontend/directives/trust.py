"""For kernels where OpenMP's word that a loop is parallel does not cover all that the loop writes."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from nomp.grammar.diagnostics import NompError, Span
from nomp.kernels import ir
from nomp.kernels.analysis.dependence import verdicts
from nomp.kernels.ir import walk


def withdrawn(body: ir.Block) -> ir.Block:
    def doubted(stmt: ir.Stmt) -> list[ir.Stmt]:
        return [replace(stmt, claim="") if isinstance(stmt, ir.Loop) and stmt.claim == "trusted" else stmt]

    return walk.transform(body, doubted)


def outermost(body: ir.Block) -> set[Span]:
    """The places of the trusted loops that are inside no other."""
    found = set()
    for stmt in body:
        if isinstance(stmt, ir.Loop) and stmt.claim == "trusted":
            found.add(stmt.span)
        else:
            found.update(*map(outermost, walk.blocks(stmt)))
    return found


def require_parallel(kernel: ir.Kernel, places: Set[Span] = frozenset()) -> None:
    """The host's threads are faster than a kernel that runs those loops, or else its first, in order."""
    found = verdicts.outer_verdicts(kernel)[1]
    for verdict in [each for each in found if each.loop.span in places] if places else found[:1]:
        if verdict.status == "sequential":
            reason = verdicts.reason_for(verdict, kernel)
            raise NompError("unsupported", reason.message, reason.span, reason.help)
