"""Make fewer launches of a time loop whose sweeps hand sums to each other.

    for t: { s = 0; A(s); f = 1 / s; B(f); u = 0; C(u); g = u; D(g) }
    =>  s = 0; u = 0; for t: { A(s); f = 1 / s; s = 0; B(f) with C(u); g = u; u = 0; D(g) }

Each run of scalar statements between two sweeps is a launch of its own, and keeps them from being fused.
"""

from __future__ import annotations

from dataclasses import replace

from nomp.annotations.defaults.sequences import join_sweeps
from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Example, LoopName, step
from nomp.kernels import ir
from nomp.kernels.analysis.sweeps import is_definition
from nomp.kernels.ir import walk


@step(
    Example(
        "for (int t = 0; t < 4; t++) { for (int i = 0; i < 64; i++) a[i] += b[i]; float s = t; "
        "for (int j = 0; j < 64; j++) b[j] = a[j] / 2 + s; }",
        "merge(t)",
    )
)
def merge_step(nest: Nest, loop: LoopName) -> None:
    """Fuse the light parallel loops inside a loop where they stay parallel, and gather the scalar statements
    between them, so that each trip takes fewer launches."""
    if nest.aliases.clashes or nest.kernel.messages:
        return
    for each in nest.loops(loop):
        if not walk.escapes(each.body):
            nest.body = nest.replaced(each, [replace(each, body=_scalars_first(each.body))])
            join_sweeps(nest, each)
            if not each.parallel:
                nest.body = nest.replaced(each, _with_early_resets(nest.current(each)))


def hands_sums_on(loop: ir.Loop) -> bool:
    """Whether it repeats sweeps of steady length, and uses a sum that one of them makes."""
    sweeps = [each for each in loop.body if isinstance(each, ir.Loop)]
    varying = walk.declared([loop]) | walk.written(loop.body)
    if any(walk.variables(each.start, each.stop) & varying for each in sweeps):
        return False
    sums = {
        stmt.target.var
        for sweep in sweeps
        for stmt in walk.statements(sweep.body)
        if isinstance(stmt, ir.Update) and stmt.target.var not in walk.declared(sweep.body)
    }
    return any(isinstance(var.type, ir.Scalar) for var in sums & walk.read(loop.body))


def _is_scalar_work(stmt: ir.Stmt) -> bool:
    is_plain = all(isinstance(each, ir.Declare | ir.Assign | ir.If) for each in walk.statements([stmt]))
    return is_plain and all(isinstance(var.type, ir.Scalar) for var in _used(stmt))


def _used(stmt: ir.Stmt) -> set[ir.Var]:
    return walk.mentioned((stmt,)) | walk.declared((stmt,))


def _conflict(a: ir.Stmt, b: ir.Stmt) -> bool:
    return any((walk.written([x]) | walk.declared([x])) & _used(y) for x, y in ((a, b), (b, a)))


def _scalars_first(block: ir.Block) -> ir.Block:
    """Each goes above the loops that it has nothing to do with."""
    moved: list[ir.Stmt] = []
    for stmt in block:
        place = len(moved)
        for at in reversed(range(len(moved))) if _is_scalar_work(stmt) else ():
            if _conflict(moved[at], stmt):
                break
            place = at if isinstance(moved[at], ir.Loop) else place
        moved.insert(place, stmt)
    return tuple(moved)


def _with_early_resets(loop: ir.Loop) -> ir.Block:
    """The trip before sets the constants that a trip starts with, just after their last use."""
    before: list[ir.Stmt] = []
    body = list(loop.body)
    for stmt in loop.body:
        if isinstance(stmt, ir.Loop):
            break
        if not isinstance(stmt, ir.Declare) or not isinstance(stmt.value, ir.Const):
            continue
        last = max(at for at, each in enumerate(body) if stmt.var in _used(each))
        place = next((at for at in range(last, len(body)) if _is_scalar_work(body[at])), None)
        if place is not None and stmt.var in walk.written(loop.body) and is_definition(stmt):
            body.insert(place + 1, ir.Assign(ir.Ref(stmt.var), stmt.value, stmt.span))
            body.remove(stmt)
            before.append(stmt)
    return (*before, replace(loop, body=tuple(body)))
