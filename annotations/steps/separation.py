"""Give the iterations with a long inner loop a loop of their own, which can be scheduled differently.

    for i: B(i)   =>   for i: if (trips(i) <= T) B(i);  for i: if (trips(i) > T) B(i)

That changes the order of iterations, so the loop must be parallel.
"""

from __future__ import annotations

from dataclasses import replace

from nomp.annotations.nest import Nest
from nomp.annotations.steps.definition import Example, LoopName, step
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import build, walk


@step(
    Example(
        "for (int i = 0; i < n; i++) for (int k = 0; k < len[i]; k++) a[i] += b[k];",
        "separate(i, k, 100) -> long_i, long_k",
    )
)
def separate_step(nest: Nest, loop: LoopName, inner: LoopName, longest: int) -> tuple[LoopName, LoopName]:
    """Move the iterations in which `inner` has over `longest` trips to a second copy of the nest.

    Yields that copy's two loops, which later steps can schedule differently. The loop must be parallel.
    """
    nest.require_parallel(loop)
    nest.loops(inner)
    names = {name: nest.new_loop_name(f"{name}_long") for name in (loop, inner)}

    def renamed(stmt: ir.Stmt) -> list[ir.Stmt]:
        return [replace(stmt, name=names.get(stmt.name, stmt.name)) if isinstance(stmt, ir.Loop) else stmt]

    def separated(each: ir.Loop) -> ir.Block:
        short, long = (
            replace(each, body=_only(nest, each, each.body, inner, op, longest)) for op in ("<=", ">")
        )
        return short, *walk.transform(nest.names.copy((long,)), renamed)

    nest.update(separated, loop)
    return names[loop], names[inner]


def _only(nest: Nest, loop: ir.Loop, body: ir.Block, inner: str, op: str, longest: int) -> ir.Block:
    if len(body) == 1 and isinstance(guard := body[0], ir.If) and not guard.otherwise:
        return (replace(guard, then=_only(nest, loop, guard.then, inner, op, longest)),)
    found = next((stmt for stmt in body if isinstance(stmt, ir.Loop) and stmt.name == inner), None)
    test: ir.Block = (
        (ir.If(build.binary(op, linear.rebuild(linear.extent(found)), longest), ()),) if found else ()
    )
    changing = nest.changing()
    for stmt in reversed(body):
        if (
            isinstance(stmt, ir.Declare)
            and not isinstance(stmt.value, tuple | None)
            and stmt.var not in changing
        ):
            test = walk.substitute(test, {stmt.var: stmt.value})
    if not test or walk.read(test) & (changing | walk.declared(body)) or loop.axis:
        message = (
            f"the trips of loop `{inner}` are not known at the top of loop `{loop.name}`, or that is mapped"
        )
        raise NompError(
            "bad-step", message, loop.span, "name a loop directly inside it, before mapping either"
        )
    assert isinstance(test[0], ir.If)
    return (replace(test[0], then=body),)
