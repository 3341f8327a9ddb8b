"""Make one loop of two.

    for i: A(i);  for j: B(j)      =>   for i: { A(i); B(i) }
    for i in 0..m: for j in 0..n   =>   for t in 0..m*n, with i = t / n and j = t % n

Collapsing keeps the order of iterations. Running neighbours together does not, and is checked.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Example, LoopName, step
from nomp.annotations.steps.guards import open_guards
from nomp.annotations.steps.order import rectangular
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import build, formula, walk
from nomp.kernels.ir.speculation import is_harmless


def sole_child(nest: Nest, loop: ir.Loop) -> ir.Loop | None:
    """The one loop in the body, with the guards and declarations that stand before it moved inside."""
    children = [stmt for stmt in loop.body if walk.contains(stmt, lambda each: isinstance(each, ir.Loop))]
    if len(children) != 1:
        return None
    first = next(walk.loops(children))
    *before, child = open_guards(nest, loop.body, lambda stmt: stmt is first, walk.declared([loop]))
    if not isinstance(child, ir.Loop) or child.counter != first.counter:
        return None
    changing = nest.changing()
    movable = all(isinstance(stmt, ir.Declare) and stmt.value is not None for stmt in before)
    if not movable or (walk.read(before) | walk.declared(before)) & changing:
        return None
    if walk.variables(child.start, child.stop) & walk.declared(before):
        return None
    return replace(child, body=(*before, *child.body))


def _trips(loop: ir.Loop) -> ir.Expr:
    extent = linear.rebuild(linear.extent(loop))
    value = linear.launch_value(extent)
    return build.binary("max", extent, 0) if value is None else linear.computed(formula.maximum(value, 0))


def collapse(nest: Nest, outer: ir.Loop, inner: ir.Loop, name: str) -> ir.Loop:
    inner = rectangular(outer, inner)
    if outer.axis or inner.axis or not is_harmless(outer.start, outer.stop):
        message = f"loops `{outer.name}` and `{inner.name}` cannot be collapsed"
        raise NompError("bad-step", message, outer.span, "fuse loops with plain bounds, before mapping them")
    counter, width = nest.names.var(name), _trips(inner)
    positions = (
        ir.Declare(
            loop.counter, linear.simplify(build.binary("+", build.binary(op, counter, width), loop.start))
        )
        for loop, op in ((outer, "/"), (inner, "%"))
    )
    total = linear.simplify(build.binary("*", _trips(outer), width))
    parallel = outer.parallel and inner.parallel
    return ir.Loop(
        counter, build.index(0), total, (*positions, *inner.body), name, parallel=parallel, span=outer.span
    )


@step(
    Example(
        "for (int i = 0; i < 64; i++) { for (int j = 0; j < 32; j++) c[i][j] = 0; "
        "for (int k = 0; k < 32; k++) c[i][k + 32] = 1; }",
        "fuse(j, k) -> both",
    )
)
def fuse_step(nest: Nest, first: LoopName, second: LoopName) -> tuple[LoopName]:
    """Make one loop of two: neighbours with equal bounds run together, and nested ones collapse.

    It is refused if the second feeds a later iteration of the first.
    """
    name, before = nest.new_loop_name(f"{first}_{second}"), nest.body
    nest.loops(second)

    def collapsed(loop: ir.Loop) -> list[ir.Stmt]:
        child = sole_child(nest, loop)
        return [collapse(nest, loop, child, name) if child and child.name == second else loop]

    nest.update(collapsed, first)
    while pair := _neighbours(nest.body, {first, name}, second):
        join(nest, *pair, name)
    if nest.body == before:
        message = f"loops `{first}` and `{second}` are neither neighbours nor directly nested"
        raise NompError("bad-step", message, nest.kernel.span, "`reorder` or `distribute` them first")
    return (name,)


def _neighbours(body: ir.Block, firsts: set[str], second: str) -> tuple[ir.Loop, ir.Loop] | None:
    for block in (body, *(inner for stmt in walk.statements(body) for inner in walk.blocks(stmt))):
        for a, b in pairwise(block):
            if isinstance(a, ir.Loop) and isinstance(b, ir.Loop) and a.name in firsts and b.name == second:
                return a, b
    return None


def join(nest: Nest, a: ir.Loop, b: ir.Loop, name: str) -> None:
    title = f"loops `{a.name}` and `{b.name}` cannot be fused"
    same = linear.expand(a.start) == linear.expand(b.start) and linear.extent(a) == linear.extent(b)
    steady = not walk.variables(b.start, b.stop) & walk.written([a, b])
    if not (same and steady) or a.axis or b.axis or walk.escapes((a, b)):
        message = f"{title}: they must have equal bounds, run to their end, and not be mapped"
        raise NompError("bad-step", message, b.span, "leave them apart")
    joined = (*a.body, *walk.rename(b.body, {b.counter: a.counter}))
    nest.body = nest.replaced(b, [])
    body = nest.replaced(a, [replace(a, body=joined, name=name, parallel=False, claim="")])
    fused = next(loop for loop in walk.loops(body) if loop.counter == a.counter)
    early = {id(stmt) for stmt in walk.statements(fused.body[: len(a.body)])}
    sides = (lambda access: id(access.stmt) not in early, lambda access: id(access.stmt) in early)
    nest.require_order_free(body, [fused], title, "a0 < b0", sides)
    parallel = nest.verdict(fused, body).status != "sequential"
    nest.body = nest.replaced(a, [replace(fused, parallel=parallel)])
