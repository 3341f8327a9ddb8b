"""Load once, before a loop, what all its trips read.

    for j: if (j != i) s += p[i].x - p[j].x;   =>   own = p[i].x;  for j: if (j != i) s += own - p[j].x;

A C compiler may not move a load out from under a test, and cannot fill a vector from the members of structs
that it loads there. An element moves only if some trip is sure to read it, or another of its members.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Call, Example, LoopName, step
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import formula, walk
from nomp.kernels.ir.speculation import is_harmless, sure_references


@step(
    Example(
        "for (int i = 0; i < n; i++) for (int k = 0; k < n; k++) if (k != i) a[i] += b[i] - b[k];",
        "preload(k)",
    )
)
def preload_step(nest: Nest, loop: LoopName) -> None:
    """Load before a loop each element that it only reads, and that is the same in all its trips.

    The launch must know that the loop has two trips or more. Of the loads under an `if`, only those move
    whose test skips one trip, or that read another member of a struct that moves.
    """
    for each in nest.loops(loop):
        _preload(nest, each, _preloadable(nest, each))


def preload_if_any(nest: Nest, loop: ir.Loop, gains: Callable[[ir.Ref], bool]) -> None:
    """As the step, if one of the elements that would move out of this loop `gains` by it."""
    found = _preloadable(nest, loop)
    if any(map(gains, found)):
        with nest.calling(Call("preload", [("", "loop", loop.name)])):
            for each in nest.loops(loop.name):
                _preload(nest, each, found if each == loop else _preloadable(nest, each))


def _preload(nest: Nest, loop: ir.Loop, elements: list[ir.Ref]) -> None:
    if elements:
        owns = {ref: nest.names.var(f"{ref.var.name}_own", ref.type) for ref in elements}
        body = walk.with_loads_from(loop.body, owns)
        loads = (ir.Declare(var, ref) for ref, var in owns.items())
        nest.body = nest.replaced(loop, [*loads, replace(loop, body=body)])


def _preloadable(nest: Nest, loop: ir.Loop) -> list[ir.Ref]:
    varying = walk.declared([loop]) | nest.changing()
    trips = cost.trips(loop)

    def is_steady(ref: ir.Ref) -> bool:
        is_plain = not ref.view and all(isinstance(each, str) for each in ref.members)
        is_read_only = nest.is_in_memory(ref.var) and ref.var not in varying
        return (
            is_plain
            and is_read_only
            and is_harmless(*ref.indices)
            and not walk.variables(*ref.indices) & varying
        )

    sure = {(ref.var, ref.indices) for ref in _sure_loads(loop, loop.body, may_skip=True) if is_steady(ref)}
    found = [
        ref
        for ref in dict.fromkeys(walk.references(loop.body))
        if ref.indices
        and (ref.var, ref.indices) in sure
        and is_steady(ref)
        and isinstance(ref.type, ir.Scalar)
    ]
    return found if found and trips is not None and nest.launch.proves(formula.less(1, trips)) else []


def _sure_loads(loop: ir.Loop, block: ir.Block, *, may_skip: bool) -> Iterator[ir.Ref]:
    for stmt in block:
        yield from (ref for expr in walk.evaluated(stmt) for ref in sure_references(expr))
        if isinstance(stmt, ir.If) and may_skip and _skips_one_trip(loop, stmt.condition):
            yield from _sure_loads(loop, stmt.then, may_skip=False)
        if walk.escapes((stmt,)) or walk.contains(stmt, lambda each: isinstance(each, ir.While)):
            return


def _skips_one_trip(loop: ir.Loop, test: ir.Expr) -> bool:
    if not (isinstance(test, ir.Binary) and test.op == "!=" and test.left.type == ir.INDEX):
        return False
    gap = linear.rebuild(linear.expand(test.left) - linear.expand(test.right))
    slope = linear.stride(gap, loop)
    is_steady = is_harmless(gap) and not walk.variables(gap) & (
        walk.declared(loop.body) | walk.written(loop.body)
    )
    return is_steady and slope is not None and bool(slope.constant)
