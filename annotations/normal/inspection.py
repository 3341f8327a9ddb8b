"""Test loaded bounds on the device, where a loop is parallel as long as they are small.

    for bin: for k < fill[bin]: out[16 * bin + k] = ...
    =>  fits = every fill[bin] <= 16;
        if (fits) for bin in parallel: for k < min(fill[bin], 16): ...  else  (as before, in order)

The capacity is a guess from the strides. The ordinary proof then decides whether it frees the loop.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from nomp.annotations.nest import Nest
from nomp.annotations.normal.substitution import with_operands_in_place
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import arithmetic, build, walk

Path = tuple[ir.Stmt, ...]


def inspected(nest: Nest, root: ir.Loop) -> ir.Block | None:
    if root.parallel or any(isinstance(stmt, ir.Exit) for stmt in walk.statements(root.body)):
        return None
    changing = nest.changing()
    loop = replace(root, body=with_operands_in_place(root.body, changing))
    unsteady = changing | (walk.declared([loop]) - {each.counter for each in walk.loops([loop])})
    limits = {
        inner.counter: limit
        for inner, path in _reachable((loop,), (), unsteady)
        if arithmetic.loads_array(inner.stop) and (limit := _limit(inner, path))
    }

    def clamped(stmt: ir.Stmt) -> ir.Block:
        if isinstance(stmt, ir.Loop) and stmt.counter in limits:
            if nest.features.has_work_groups:  # a work item for each slot keeps accesses together
                is_filled = build.binary("<", stmt.counter, stmt.stop)
                return (replace(stmt, stop=limits[stmt.counter], body=build.guarded([is_filled], stmt.body)),)
            return (replace(stmt, stop=build.binary("min", stmt.stop, limits[stmt.counter])),)
        return (stmt,)

    (fast,) = walk.transform((loop,), clamped)
    assert isinstance(fast, ir.Loop)
    if not limits or nest.verdict(fast, nest.replaced(root, [fast])).status == "sequential":
        return None
    fits = ir.Ref(nest.names.var("fits", ir.INT))
    slow = nest.names.copy(walk.transform((root,), _in_order))
    nest.fallbacks |= {each.counter for each in walk.loops(slow)}
    nest.decisions.append(
        f"loop `{root.name}` is parallel if its loaded bounds are small, which is tested first"
    )
    tests = nest.names.copy(_tests((loop,), limits, fits))
    return ir.Declare(fits.var, ir.Const(ir.INT, 1)), *tests, ir.If(fits, (fast,), slow)


def _reachable(block: ir.Block, path: Path, unsteady: set[ir.Var]) -> Iterator[tuple[ir.Loop, Path]]:
    """The loops whose bounds, and the control around them, can be worked out before anything has run."""
    for stmt in block:
        if isinstance(stmt, ir.Loop | ir.If) and not walk.variables(*walk.evaluated(stmt)) & unsteady:
            if isinstance(stmt, ir.Loop):
                yield stmt, path
            for inner in walk.blocks(stmt):
                yield from _reachable(inner, (*path, stmt), unsteady)


def _limit(inner: ir.Loop, path: Path) -> ir.Expr | None:
    """Where the loop would run into the row of the next iteration around it."""
    outer = [stmt for stmt in path if isinstance(stmt, ir.Loop)]
    stores = (ref for stmt in walk.statements(inner.body) if (ref := walk.target(stmt)) and ref.indices)
    for index in (ref.indices[0] for ref in stores if outer):
        step, row = linear.stride(index, inner), linear.stride(index, outer[-1])
        if step and row and step.terms and row.terms:
            limit = linear.rebuild(divmod(row, step)[0])
            if linear.launch_value(limit) is not None:
                return limit
    return None


def _tests(block: ir.Block, limits: dict[ir.Var, ir.Expr], fits: ir.Ref) -> ir.Block:
    found: list[ir.Stmt] = []
    for stmt in block:
        if isinstance(stmt, ir.Loop) and stmt.counter in limits:
            found.append(ir.Update(fits, "&", build.binary("<=", stmt.stop, limits[stmt.counter])))
        inner = walk.with_blocks(stmt, lambda each: _tests(each, limits, fits))
        if any(walk.blocks(inner)):
            found.append(replace(inner, claim="") if isinstance(inner, ir.Loop) else inner)
    return tuple(found)


def _in_order(stmt: ir.Stmt) -> ir.Block:
    """A launch for each trip would be paid for even when the branch is not taken."""
    return (replace(stmt, claim="sequential", parallel=False) if isinstance(stmt, ir.Loop) else stmt,)
