"""Give loops to work groups and work items, and put a mapped nest in the shape that a launch has."""

from __future__ import annotations

from dataclasses import replace

from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Example, LoopName, step
from nomp.annotations.steps.fusion import sole_child
from nomp.annotations.steps.order import rectangular, sink, sink_all
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import build, walk

# A loop that all the work items of a group share out, whatever the shape of the group.
ALL_ITEMS = ir.Axis("local", 3)
# Of local memory, for reductions and shared scalars.
RESERVED_LOCAL_BYTES = 1024
_LONGEST_PADDED = 1024


def is_group(stmt: ir.Stmt) -> bool:
    return isinstance(stmt, ir.Loop) and stmt.axis is not None and stmt.axis.level == "group"


def is_local(stmt: ir.Stmt) -> bool:
    return isinstance(stmt, ir.Loop) and stmt.axis is not None and stmt.axis.level == "local"


@step(
    Example(
        "for (int i = 0; i < 64; i++) for (int j = 0; j < 64; j++) c[i][j] = 0;",
        "map(i, group[0]); map(j, local[0])",
    )
)
def map_step(nest: Nest, loop: LoopName, axis: ir.Axis) -> None:
    """Spread a parallel loop over `group[0..2]` (work groups, or CPU threads) or `local[0..2]` (work items).

    Group loops move outside local ones by themselves.
    """
    if not 0 <= axis.number <= 2:
        raise NompError("bad-step", f"there is no axis {axis}", nest.kernel.span, "axes are numbered 0 to 2")
    nest.require_parallel(loop)
    for each in nest.loops(loop):
        if each.axis not in (None, axis):
            message = f"loop `{loop}` is already mapped to {each.axis}"
            raise NompError("bad-step", message, each.span, "split it, and map each half")
    nest.update(lambda each: [replace(each, axis=axis)], loop)
    for outer in walk.loops(nest.body):
        for inner in walk.loops(outer.body) if outer.axis == axis else ():
            if inner.axis == axis:
                message = f"loop `{inner.name}` is inside loop `{outer.name}`, and both are mapped to {axis}"
                raise NompError("bad-step", message, inner.span, "give nested loops different axes")


@step(
    Example(
        "for (int i = 0; i < 8; i++) for (int k = 0; k < 32; k++) a[i] += b[32 * i + k];",
        "split(k, 16) -> turn, point; map(i, local[0]); cache(b, local, at=turn); pad(i, 64)",
    )
)
def pad_step(nest: Nest, loop: LoopName, trips: int) -> None:
    """Lengthen a loop of constant extent to `trips`, with iterations that do nothing.

    On a local loop this enlarges the work group, and the extra items help to fill what it has cached.
    """

    def padded(each: ir.Loop) -> ir.Block:
        extent = linear.extent(each).constant
        if extent is None or trips > _LONGEST_PADDED:
            advice = f"pad the inner half of a `split`, to at most {_LONGEST_PADDED} trips"
            raise NompError("bad-step", f"loop `{loop}` cannot be padded to {trips} trips", each.span, advice)
        if extent >= trips:
            return (each,)
        # No tile guard, which may be dropped: these iterations lie outside every cached tile.
        guard = ir.If(build.binary("<", each.counter, each.stop), each.body)
        return (replace(each, stop=linear.simplify(build.binary("+", each.start, trips)), body=(guard,)),)

    nest.update(padded, loop)


@step(Example("for (; a[0] < 9;) for (int i = 0; i < n; i++) a[i] += 1;", "on_threads(i)"))
def on_threads_step(nest: Nest, loop: LoopName) -> None:
    """Share a parallel loop among a CPU's threads from inside a launch, as one in a `while` must be.

    Other back ends only check that the loop is parallel.
    """
    nest.require_parallel(loop)
    if not nest.features.has_work_groups:
        nest.update(lambda each: [replace(each, style="threads")], loop)


@step(Example("for (int i = 0; i < n; i++) for (int k = 0; k < 3; k++) a[i] += b[k];", "unroll(k)"))
def unroll_step(nest: Nest, loop: LoopName) -> None:
    """Unroll a loop: completely if its extent is a constant."""
    nest.update(lambda each: [replace(each, style="unroll")], loop)


def arrange(nest: Nest) -> None:
    """Move loops until the group loops of each launch are a perfect nest, with the local loops inside."""
    sink_all(nest, lambda inner, outer: is_group(inner) and is_local(outer))
    while True:
        grouped = [loop for loop in walk.loops(nest.body) if is_group(loop)]
        between = [
            loop
            for group in grouped
            for loop in walk.loops(group.body)
            if not loop.axis and walk.contains(loop, is_group)
        ]
        if not between:
            break
        sink(nest, between[-1], is_group)
    nest.update(lambda loop: _perfected(nest, loop) if is_group(loop) else [loop])


def _perfected(nest: Nest, loop: ir.Loop) -> tuple[ir.Loop]:
    if not any(walk.contains(stmt, is_group) for stmt in loop.body):
        return (loop,)
    child = sole_child(nest, loop)
    if child is None:
        inner = next(each for each in walk.loops(loop.body) if is_group(each))
        message = f"loops `{loop.name}` and `{inner.name}` are both mapped to groups, with other work between"
        raise NompError(
            "bad-step", message, inner.span, f"map `{inner.name}` to a local axis, or `distribute`"
        )
    if is_group(child) and sole_child(nest, child):
        (child,) = _perfected(nest, child)  # what has moved in must go on to the innermost group loop
    return (replace(loop, body=(_rectangular_band(loop, child),)),)


def _rectangular_band(outer: ir.Loop, inner: ir.Loop) -> ir.Loop:
    deeper = inner.body[0] if len(inner.body) == 1 else None
    if isinstance(deeper, ir.Loop) and is_group(deeper):
        inner = replace(inner, body=(_rectangular_band(outer, deeper),))
    widened = rectangular(outer, inner)
    guard = widened.body[0] if widened.body != inner.body else None
    if isinstance(guard, ir.If) and isinstance(deeper, ir.Loop) and is_group(deeper):
        (last,) = guard.then
        assert isinstance(last, ir.Loop)
        return replace(widened, body=(replace(last, body=(replace(guard, then=last.body),)),))
    return widened
