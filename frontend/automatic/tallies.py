"""Count into an array of integers atomically, where only that keeps a nest in order.

    bins[pixels[i]]++

No order changes such a sum, so a region needs no pragma for it.
"""

from __future__ import annotations

from dataclasses import replace

from nomp.frontend.findings import slowness
from nomp.kernels import ir
from nomp.kernels.analysis.dependence import verdicts
from nomp.kernels.ir import walk
from nomp.kernels.passes import updates

# Devices have no atomics of their own for other sizes.
_SIZES = (4, 8)


def with_atomic_tallies(kernel: ir.Kernel) -> ir.Kernel:
    arrays = {param.var for param in kernel.params if isinstance(param.var.type, ir.Array)}
    every = _tallied(kernel.body, arrays)
    stores = (stmt.target for stmt in walk.statements(every) if isinstance(stmt, ir.Assign))
    tallies = arrays - walk.read(every) - {ref.var for ref in stores}
    if (body := _tallied(kernel.body, tallies)) == kernel.body:
        return kernel
    normalised, judged = verdicts.outer_verdicts(kernel)
    if not _is_in_order(judged):
        return kernel
    counted = replace(kernel, body=body)
    if _is_in_order(verdicts.outer_verdicts(counted)[1]):
        return kernel
    # A fixed element, as in `*hits += 1`, costs no more than a scalar, and the host would steer such a nest.
    places = (stmt.target for stmt in walk.statements(body) if isinstance(stmt, ir.Update) and stmt.atomic)
    are_totals = len(judged) > 1 and not any(walk.variables(*each.indices) for each in places)
    return counted if are_totals or slowness(kernel, normalised, judged) else kernel


def _is_in_order(judged: list[verdicts.Verdict]) -> bool:
    return bool(judged) and judged[0].status == "sequential"


def _tallied(body: ir.Block, arrays: set[ir.Var]) -> ir.Block:
    def visit(stmt: ir.Stmt) -> ir.Block:
        update = updates.as_atomic(stmt)
        # Threads get no bins of their own for these, and would wait for each other.
        if not update or update.target.var not in arrays or update.target.members or update.target.view:
            return (stmt,)
        kind = update.target.type
        return (update if isinstance(kind, ir.Scalar) and kind.is_integer and kind.size in _SIZES else stmt,)

    return walk.transform(body, visit)
