"""Test loaded bounds on the device, where a loop is parallel as long as they keep its iterations apart.

    for bin: for k < fill[bin]: out[16 * bin + k] = ...
    =>  fits = every fill[bin] <= 16;
        if (fits) for bin in parallel: for k < min(fill[bin], 16): ...  else  (as before, in order)

The capacity is a guess from the strides, and the ordinary proof decides whether it frees the loop. Rows from
`start[i]` to `start[i + 1]` are tested for running forwards, since then no two of them share a `k`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from nomp.annotations.nest import Nest
from nomp.annotations.normal.substitution import with_operands_in_place
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.dependence.query import first_live, hazards
from nomp.kernels.ir import arithmetic, build, walk

Path = tuple[ir.Stmt, ...]
# The loop as it may run if the tests pass, and the test for each inner loop, by its counter.
Finding = tuple[ir.Loop, dict[ir.Var, ir.Expr]]


def inspected(nest: Nest, root: ir.Loop) -> ir.Block | None:
    if root.parallel or any(isinstance(stmt, ir.Exit) for stmt in walk.statements(root.body)):
        return None
    changing = nest.changing()
    loop = replace(root, body=with_operands_in_place(root.body, changing))
    unsteady = changing | (walk.declared([loop]) - {each.counter for each in walk.loops([loop])})
    loaded = [each for each in _reachable((loop,), (), unsteady) if arithmetic.loads_array(each[0].stop)]
    found = _within_capacity(nest, loop, loaded) or _in_rows(nest, loop, loaded)
    if not found:
        return None
    fits = ir.Ref(nest.names.var("fits", ir.INT))
    nest.decisions.append(
        f"loop `{root.name}` is parallel if its loaded bounds pass a test, which runs first"
    )
    tests = nest.names.copy(_tests((loop,), found[1], fits))
    return ir.Declare(fits.var, ir.Const(ir.INT, 1)), *tests, ir.If(fits, (found[0],), nest.fallback(root))


def _reachable(block: ir.Block, path: Path, unsteady: set[ir.Var]) -> Iterator[tuple[ir.Loop, Path]]:
    """The loops whose bounds, and the control around them, can be worked out before anything has run."""
    for stmt in block:
        if isinstance(stmt, ir.Loop | ir.If) and not walk.variables(*walk.evaluated(stmt)) & unsteady:
            if isinstance(stmt, ir.Loop):
                yield stmt, path
            for inner in walk.blocks(stmt):
                yield from _reachable(inner, (*path, stmt), unsteady)


def _within_capacity(nest: Nest, loop: ir.Loop, loaded: list[tuple[ir.Loop, Path]]) -> Finding | None:
    limits = {inner.counter: limit for inner, path in loaded if (limit := _limit(inner, path))}

    def clamped(stmt: ir.Stmt) -> ir.Block:
        if not isinstance(stmt, ir.Loop) or stmt.counter not in limits:
            return (stmt,)
        if nest.features.has_work_groups:  # a work item for each slot keeps accesses together
            is_filled = build.binary("<", stmt.counter, stmt.stop)
            return (replace(stmt, stop=limits[stmt.counter], body=build.guarded([is_filled], stmt.body)),)
        return (replace(stmt, stop=build.binary("min", stmt.stop, limits[stmt.counter])),)

    fast = replace(loop, body=walk.transform(loop.body, clamped))
    if not limits or nest.verdict(fast, nest.replaced(loop, [fast])).status == "sequential":
        return None
    inner = (each for each, _ in loaded if each.counter in limits)
    return fast, {each.counter: build.binary("<=", each.stop, limits[each.counter]) for each in inner}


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


def _in_rows(nest: Nest, loop: ir.Loop, loaded: list[tuple[ir.Loop, Path]]) -> Finding | None:
    """All the passes along one row become one pass, for the proof alone: it then compares their `k`."""
    direct = [inner for inner, path in loaded if len(path) == 1]
    if not direct:
        return None
    first = direct[0]
    next_start = arithmetic.substituted(first.start, {loop.counter: build.binary("+", loop.counter, 1)})
    if _simplified(next_start) != _simplified(first.stop):
        return None
    passes = [each for each in direct if (each.start, each.stop) == (first.start, first.stop)]
    others = tuple(stmt for stmt in loop.body if not any(stmt is each for each in passes))
    # Each pass knows nothing of the row's variables, which the others may have changed.
    unknown = tuple(ir.Declare(stmt.var) for stmt in others if isinstance(stmt, ir.Declare))
    along = tuple(
        stmt
        for each in passes
        for stmt in nest.names.copy(walk.rename((*unknown, *each.body), {each.counter: first.counter}))
    )
    entries = walk.written(along) - walk.declared(along) - walk.mentioned(others)
    body = nest.replaced(loop, [loop])
    elsewhere = (
        each for each in hazards(nest.trace(body), [loop], nest.memory(body)) if each.first.var not in entries
    )
    if first_live(elsewhere, nest.launch.branch_on):
        return None
    joined = replace(first, body=along)
    body = nest.replaced(loop, [replace(loop, body=(joined, *others))])
    found = hazards(nest.trace(body), [loop, joined], nest.memory(body), "a0 != b0 and a1 != b1")
    if first_live((each for each in found if each.first.var in entries), nest.launch.branch_on):
        return None
    return replace(loop, claim="independent"), {first.counter: build.binary("<=", first.start, first.stop)}


def _simplified(bound: ir.Expr) -> ir.Expr:
    return walk.rewrite(bound, lambda expr: linear.simplify(expr) if expr.type == ir.INDEX else expr)


def _tests(block: ir.Block, tests: dict[ir.Var, ir.Expr], fits: ir.Ref) -> ir.Block:
    found: list[ir.Stmt] = []
    for stmt in block:
        if isinstance(stmt, ir.Loop) and stmt.counter in tests:
            found.append(ir.Update(fits, "&", tests[stmt.counter]))
        inner = walk.with_blocks(stmt, lambda each: _tests(each, tests, fits))
        if any(walk.blocks(inner)):
            found.append(replace(inner, claim="") if isinstance(inner, ir.Loop) else inner)
    return tuple(found)
