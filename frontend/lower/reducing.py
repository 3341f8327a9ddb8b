"""Turn the assignments to a reduced variable into `Update`s, and refuse any other use of it."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass, replace

from nomp.frontend.lower.restoring import with_choices_restored, without_repeats
from nomp.grammar.diagnostics import NompError, Note, Span
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, combining, walk
from nomp.kernels.passes import updates


@dataclass(frozen=True, slots=True)
class Reduction:
    """`others` are the operators of the clauses that name other parts of the same array."""

    op: str
    label: str
    span: Span
    others: Set[str] = frozenset()

    def takes(self, op: str) -> bool:
        return _family(op) in (self.op, *self.others)


def hull(ranges: list[tuple[ir.Expr, ir.Expr]]) -> tuple[ir.Expr, ir.Expr]:
    """The least range of elements that holds them all."""
    (first, last), *rest = dict.fromkeys(ranges)
    for start, end in rest:
        first, last = arithmetic.binary("min", first, start), arithmetic.binary("max", last, end)
    return first, last


def _family(op: str) -> str:
    """The operator as a `reduce` clause names it."""
    return op[-3:] if op.endswith(("min", "max")) else op


def _as_flag(stmt: ir.Stmt, op: str) -> updates.UpdateForm | None:
    """`found = 1` is `found = found || 1`."""
    if not isinstance(stmt, ir.Assign):
        return None
    absorbing = {"||": 1, "&&": 0, "&": 0} | (
        {"|": 1, "max": 1, "min": 0} if stmt.target.type == ir.BOOL else {}
    )
    is_flag = op in absorbing and arithmetic.number(stmt.value) == absorbing[op]
    return updates.UpdateForm(stmt.target, op, stmt.value) if is_flag else None


def _adds_nothing(stmt: ir.Assign, op: str) -> bool:
    """`x *= 1` and `x = x && 1` arrive with their constants folded away."""
    if not isinstance(stmt.target.type, ir.Scalar):
        return False
    is_truth = op in ("&&", "||") and updates.unconverted(stmt.value, stmt.target) == arithmetic.truth(
        stmt.target
    )
    return is_truth or updates.is_target(stmt.value, stmt.target)


def reduce(block: ir.Block, var: ir.Var, reduction: Reduction, is_local: bool) -> ir.Block:
    """Rewrite the variable's updates. A local may be used in other ways too."""

    def visit(stmt: ir.Stmt, in_loop: bool) -> ir.Stmt:
        if isinstance(stmt, ir.Update) and stmt.target.var == var:
            if not reduction.takes(stmt.op):
                raise mismatch(reduction, stmt.span, f"it is updated with `{stmt.op}` here")
            return replace(stmt, atomic=False)
        if isinstance(stmt, ir.Assign) and stmt.target.var == var and _adds_nothing(stmt, reduction.op):
            nothing = combining.identity(reduction.op, stmt.target.type)
            return ir.Update(stmt.target, reduction.op, nothing, False, stmt.span)
        inner = stmt.then[0] if isinstance(stmt, ir.If) and stmt.then else stmt
        if isinstance(inner, ir.Assign) and inner.target.var == var and (in_loop or not is_local):
            if found := rewritten(stmt):
                return found
            if split := updates.split_choice(stmt):
                return visit(split, in_loop)
        repeats = in_loop or isinstance(stmt, ir.Loop | ir.While)
        return walk.with_blocks(stmt, lambda body: visit_all(body, repeats))

    def visit_all(body: ir.Block, in_loop: bool) -> ir.Block:
        is_home = any(isinstance(stmt, ir.Declare) and stmt.var == var for stmt in body)
        body = body if is_local else with_choices_restored(without_repeats(body, var), var)
        return tuple(visit(stmt, in_loop and not is_home) for stmt in body)

    def rewritten(stmt: ir.Stmt) -> ir.Stmt | None:
        flags = (_as_flag(stmt, op) for op in (reduction.op, *sorted(reduction.others)))
        if not (form := updates.recognise(stmt) or next(filter(None, flags), None)):
            return None
        if not reduction.takes(form.op):
            if is_local:
                return None
            raise mismatch(reduction, stmt.span, f"it is updated with `{form.op.removeprefix('nan_')}` here")
        if not (value := updates.converted_operand(form)):
            raise NompError(
                "reduce-narrows",
                f"this update narrows its value into `{reduction.label}`, so its order would matter",
                stmt.span,
                f"give `{reduction.label}` a wider type, or cast the value to its type first",
            )
        return form.as_update(value, stmt.span)

    block = visit_all(block, False)
    for stmt in () if is_local else walk.statements(block):
        use = next((ref for ref in walk.refs(*walk.evaluated(stmt)) if ref.var == var), None)
        written = walk.target(stmt)
        if written and written.var == var and not isinstance(stmt, ir.Update):
            raise mismatch(reduction, stmt.span, "it is assigned in another way here")
        if use:
            raise NompError(
                "reduce-other-use",
                f"`{reduction.label}` is being reduced, so the loop can do nothing with it but update it",
                use.span if use.span.line else stmt.span,
                "use the result after the loop, or drop the `reduce` clause to run in order",
                [Note("it is reduced by this clause", reduction.span)],
            )
    return block


def mismatch(reduction: Reduction, where: Span, what: str) -> NompError:
    label, op = reduction.label, reduction.op
    example = f"{label} = f{op}({label}, v)" if op in ("min", "max") else f"{label} = {label} {op} v"
    return NompError(
        "reduce-mismatch",
        f"`{label}` is reduced with `{op}`, but the loop does not update it that way",
        reduction.span,
        f"name the operator that the loop uses, or update it as `{example}`",
        [Note(what, where)] if what else [],
    )
