"""Make a statement atomic: an `Update` where one expresses it exactly, and else an `Exchange`."""

from __future__ import annotations

import hashlib

from nomp.frontend.lower.context import Context
from nomp.frontend.lower.restoring import with_one_target
from nomp.grammar.diagnostics import NompError, Span
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, walk
from nomp.kernels.ir.arithmetic import scalar
from nomp.kernels.passes import updates


def make_atomic(ctx: Context, block: ir.Block, span: Span) -> ir.Block:
    """Make the block's last statement atomic. What comes before it works out the operands."""
    block = with_one_target(block)
    match block[-1] if block else None:
        case ir.If(test, then, otherwise) as stmt if then and otherwise:
            return (
                *block[:-1],
                ir.If(test, make_atomic(ctx, then, span), make_atomic(ctx, otherwise, span), stmt.span),
            )
        case ir.Assign(target, value) as stmt if isinstance(target.type, ir.Scalar) and updates.reads(
            value, target
        ):
            if any(isinstance(step, str) and step.startswith("nomp_bits") for step in target.members):
                raise NompError(
                    "atomic-form", "a bit-field cannot be updated atomically", span, "use a whole integer"
                )
            ctx.atomics.add(target.var)
            if form := updates.recognise(stmt):
                _, op, operand, guard = form
                is_exact = (
                    scalar(target).is_integer or scalar(operand) == target.type or op.endswith(("min", "max"))
                )
                if guard == arithmetic.TRUE and is_exact and (converted := updates.converted_operand(form)):
                    return (*block[:-1], form.as_update(converted, stmt.span, atomic=True))
            old = ctx.variable("old", target.type)
            value = walk.rewrite(value, lambda expr: ir.Ref(old) if expr == target else expr)
            exchange = ir.Exchange(target, old, value, stmt.span, _exchange_family(ctx, stmt))
            return (*block[:-1], ir.Declare(old, None, stmt.span), exchange)
    hint = "write it as `x[k] += v;`, `x[k]++;` or `x[k] = fmax(x[k], v);`"
    raise NompError(
        "atomic-form", "`atomic` must be followed by a statement that updates one number", span, hint
    )


def _exchange_family(ctx: Context, stmt: ir.Assign) -> str:
    """What an atomic update that no `Update` expresses commutes with, if anything."""
    target, value = stmt.target, updates.unconverted(stmt.value, stmt.target)
    if (form := updates.recognise(stmt)) and updates.converted_operand(form):
        return form.op
    # Divisions commute, up to rounding, and so do shifts.
    if (
        isinstance(value, ir.Binary)
        and value.op in ("/", "<<", ">>")
        and updates.is_target(value.left, target)
    ):
        is_whole = scalar(value).is_integer == scalar(target).is_integer
        if is_whole and not updates.reads(value.right, target):
            return value.op
    # So does any function with itself.
    function = walk.rewrite(stmt.value, lambda expr: ir.Const(ir.INT, "old") if expr == target else expr)
    is_fixed = all(ref.var in ctx.outer.roots and ctx.is_stable(ref) for ref in walk.refs(function))
    return f"function {hashlib.sha256(repr(function).encode()).hexdigest()[:16]}" if is_fixed else ""
