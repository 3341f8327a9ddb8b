"""Print a short loop of plain arithmetic with GNU C's vector types.

The vectoriser would produce the same instructions, but too late for the compiler to keep an array of
sums in registers across the loop around them.
"""

from __future__ import annotations

from collections.abc import Callable

from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import build, walk
from nomp.kernels.passes.canonical import flattened

Spell = Callable[[ir.Expr], str]


def vector_statements(loop: ir.Loop, vector_bytes: int, spell: Spell) -> str | None:
    first = loop.body[0] if loop.body else None
    type_ = first.target.type if isinstance(first, ir.Assign) else None
    start, stop = build.constant(loop.start), build.constant(loop.stop)
    if (
        type_ not in (ir.FLOAT, ir.DOUBLE)
        or not isinstance(type_, ir.Scalar)
        or start is None
        or stop is None
    ):
        return None
    width = vector_bytes // type_.size
    if (stop - start) % width or not 0 < stop - start <= 4 * width:
        return None
    for stmt in loop.body:
        if not isinstance(stmt, ir.Assign) or not _is_contiguous(stmt.target, loop, type_):
            return None
        if loop.counter not in walk.variables(stmt.value) or not _is_arithmetic(stmt.value, loop, type_):
            return None

    def text(expr: ir.Expr, lane: int) -> str:
        if loop.counter not in walk.variables(expr):
            return spell(expr)
        if isinstance(expr, ir.Binary):
            return f"({text(expr.left, lane)} {expr.op} {text(expr.right, lane)})"
        if isinstance(expr, ir.Unary):
            return f"(-{text(expr.operand, lane)})"
        element = walk.rewrite(expr, lambda part: build.index(lane) if part == ir.Ref(loop.counter) else part)
        return f"(*({'floats' if type_ == ir.FLOAT else 'doubles'} *)&{spell(element)})"

    assignments = [stmt for stmt in loop.body if isinstance(stmt, ir.Assign)]
    lanes = range(start, stop, width)
    return "\n".join(
        f"{text(stmt.target, lane)} = {text(stmt.value, lane)};" for lane in lanes for stmt in assignments
    )


def _is_contiguous(ref: ir.Ref, loop: ir.Loop, type_: ir.Scalar) -> bool:
    if ref.type != type_ or ref.members or ref.view or not ref.indices:
        return False
    stride = linear.stride(flattened(ref).indices[0], loop)
    return stride is not None and stride.constant == 1


def _is_arithmetic(expr: ir.Expr, loop: ir.Loop, type_: ir.Scalar) -> bool:
    if expr.type != type_:
        return False
    if loop.counter not in walk.variables(expr):
        return True
    if isinstance(expr, ir.Binary | ir.Unary):
        return all(_is_arithmetic(operand, loop, type_) for operand in walk.operands(expr))
    return isinstance(expr, ir.Ref) and _is_contiguous(expr, loop, type_)
