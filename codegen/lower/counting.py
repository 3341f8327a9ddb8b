"""How a CPU's threads count into a histogram that is too large for a copy on each one's stack.

An atomic update costs many plain ones. So each thread gets a copy in a pool if each bin has many updates.
Otherwise one thread counts alone, unless the loop has enough other work, or there are enough threads.
"""

from __future__ import annotations

from typing import NamedTuple

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.codegen.lower.phases import Phase
from nomp.codegen.lower.reductions import histograms
from nomp.kernels import ir
from nomp.kernels.ir import formula, walk
from nomp.kernels.ir.formula import Input

_SMALL_BYTES, _POOLED_BYTES = 1 << 18, 1 << 24
_UPDATES_PER_BIN = 8
# In the operations of `cost.work`.
_ATOMIC_COST = 64


class Counting(NamedTuple):
    """`bin_bytes` is what a thread's copies may take together."""

    bin_bytes: int = _SMALL_BYTES
    is_alone: bool = False


def counting(nest: Nest, phase: Phase) -> Counting:
    large = {
        var: count
        for var, _, _, count in histograms(nest, phase.body)
        if isinstance(var.element, ir.Scalar) and var.element.is_integer and _is_scattered(phase.body, var)
        if nest.launch.peek(count) * var.element.size > _SMALL_BYTES
    }
    if not large or not phase.groups:
        return Counting()

    def skeleton(stmt: ir.Stmt) -> ir.Block:
        """One operation for each update."""
        if isinstance(stmt, ir.Update) and stmt.target.var in large:
            return (ir.Declare(stmt.target.var),)
        if isinstance(stmt, ir.Loop | ir.While):
            return (stmt,) if stmt.body else ()
        return tuple(each for block in walk.blocks(stmt) for each in block)

    updates = cost.work(walk.transform(phase.body, skeleton), phase.known)
    size = formula.total(count * var.element.size for var, count in large.items())
    is_dense = formula.at_most(_UPDATES_PER_BIN * formula.total(large.values()), updates)
    is_pooled = formula.every([is_dense, formula.at_most(size, _POOLED_BYTES)])
    if not cost.is_irregular(phase.groups[0]) and nest.launch.prefers(is_pooled):
        return Counting(_POOLED_BYTES)
    saved = cost.work(phase.body, phase.known) * (Input("threads") - 1)
    return Counting(is_alone=nest.launch.prefers(formula.less(saved, _ATOMIC_COST * updates)))


def _is_scattered(body: ir.Block, var: ir.Var) -> bool:
    return any(ref.var == var and walk.variables(*ref.indices) for ref in walk.references(body))
