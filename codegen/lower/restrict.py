"""Which of a device function's arrays may be declared `restrict`."""

from __future__ import annotations

from collections.abc import Iterator

from nomp.kernels import ir
from nomp.kernels.ir import walk


def unrestricted(body: ir.Block, outside: set[ir.Var], *, on_gpu: bool) -> set[ir.Var]:
    """Arrays that overlap nothing, and still must not be."""
    every = list(walk.statements(body))
    written = walk.written(body) & outside
    # A compiler may keep `restrict` data in registers across a barrier.
    shared = written if any(isinstance(stmt, ir.Barrier) and stmt.is_global for stmt in every) else set()
    if not on_gpu:
        return shared
    # NVIDIA's compiler turns `c ? a[i] : x[j]` into one load from either address, and sends that through
    # the read-only cache if `x` qualifies. It then misses earlier stores to `a`.
    found: set[ir.Var] = set()
    for one, other in _alternatives(every):
        found |= (other - one if one & written else set()) | (one - other if other & written else set())
    return found - written | shared


def _alternatives(statements: list[ir.Stmt]) -> Iterator[tuple[set[ir.Var], set[ir.Var]]]:
    for stmt in statements:
        if isinstance(stmt, ir.If):
            yield walk.read(stmt.then), walk.read(stmt.otherwise)
        for expr in walk.subexpressions(*walk.evaluated(stmt)):
            if isinstance(expr, ir.Select):
                yield walk.variables(expr.then), walk.variables(expr.otherwise)
