"""Write out the loops that are marked for unrolling, where the device's compiler would do it too late."""

from __future__ import annotations

from nomp.annotations.nest import Nest
from nomp.annotations.steps.vectors import UNROLLED, rolled_loops, unrolled_size
from nomp.kernels import ir
from nomp.kernels.ir import build, walk
from nomp.kernels.ir.fold import fold_block

_MOST_UNROLLED = 600


def unroll_marked_loops(nest: Nest) -> None:
    if not nest.features.has_work_groups:
        nest.body = nest.canonical(unrolled(nest, nest.body))


def unrolled(nest: Nest, body: ir.Block, *, only_single: bool = False) -> ir.Block:
    """Write marked loops out, so that their subscripts are constants and their arrays become registers."""

    def copies(stmt: ir.Stmt) -> ir.Block:
        if not isinstance(stmt, ir.Loop):
            return (stmt,)
        start, stop = build.constant(stmt.start), build.constant(stmt.stop)
        if start is None or stop is None or stmt.axis or stmt.style == "async":
            return (stmt,)
        if stop - start != 1 and (only_single or stmt.style not in UNROLLED):
            return (stmt,)
        size = (
            sum(1 for _ in walk.statements(stmt.body))
            if rolled_loops(stmt.body)
            else unrolled_size(stmt.body)
        )
        if (stop - start) * size > _MOST_UNROLLED:
            return (stmt,)
        return tuple(each for trip in nest.names.trips(stmt, range(start, stop)) for each in fold_block(trip))

    return walk.transform(body, copies)
