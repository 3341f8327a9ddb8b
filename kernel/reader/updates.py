"""Recognise `x = x op v` in all its spellings, for `reduce` and `atomic`."""

from __future__ import annotations

from dataclasses import dataclass, replace

from nomp.grammar.diagnostics import NompError, Note, Span
from nomp.kernels import build, ir, walk
from nomp.kernels.reader import arithmetic
from nomp.kernels.reader.arithmetic import binary, cast, scalar, unwidened
from nomp.kernels.reader.context import Context

OPERATORS = ("+", "*", "min", "max", "&", "|", "^", "&&", "||")


@dataclass(frozen=True, slots=True)
class Reduction:
    op: str
    label: str
    span: Span


def _is(expr: ir.Expr, target: ir.Ref) -> bool:
    """Whether it is the target, but for conversions that lose nothing of it."""
    while isinstance(expr, ir.Cast) and (expr.type.size >= scalar(target).size or not expr.type.is_integer):
        if expr.type == ir.BOOL or (
            not scalar(target).is_integer and not arithmetic.holds(expr.type, scalar(target))
        ):
            return False
        expr = expr.operand
    return expr == target


def _reads(expr: ir.Expr, target: ir.Ref) -> bool:
    return target in walk.refs(expr)


def _operand(expr: ir.Expr, target: ir.Ref, op: str) -> ir.Expr | None:
    """`v`, where the expression is `target op v` in some order and grouping."""
    if isinstance(expr, ir.Cast) and (expr.type == target.type or unwidened(expr) is not expr):
        return _operand(expr.operand, target, op)
    if op == "+" and isinstance(expr, ir.Call) and expr.function == "fma":
        expr = binary("+", expr.arguments[2], binary("*", *expr.arguments[:2]))
    if not isinstance(expr, ir.Binary) or expr.op not in (op, "-" if op == "+" else op):
        return None
    mine, other = expr.left, expr.right
    if _reads(other, target) and expr.op != "-":
        mine, other = other, mine
    if _reads(other, target):
        return None
    if _is(mine, target) or (op in ("&&", "||") and mine == arithmetic.truth(target)):
        return arithmetic.unary("-", other) if expr.op == "-" else other
    inner = _operand(mine, target, op)
    if inner and not scalar(inner).is_integer and expr.type.is_integer:
        return inner
    return inner and binary(expr.op, cast(expr.type, inner), other)


def _rival(call: ir.Call, target: ir.Ref) -> ir.Expr | None:
    """`v`, where the call is `fmax(target, v)` or `fmin(target, v)` in some order and grouping."""
    if call.function not in ("fmin", "fmax"):
        return None
    for mine, other in (call.arguments, call.arguments[::-1]):
        if _reads(other, target):
            continue
        if _is(mine, target):
            return other
        if isinstance(mine, ir.Call) and mine.function == call.function and (inner := _rival(mine, target)):
            return replace(call, arguments=(inner, other))
    return None


def _bare(expr: ir.Expr, target: ir.Ref) -> ir.Expr:
    return unwidened(expr.operand if isinstance(expr, ir.Cast) and expr.type == target.type else expr)


def _same(a: ir.Expr, b: ir.Expr, target: ir.Ref) -> bool:
    if arithmetic.number(a) is not None:
        return arithmetic.number(a) == arithmetic.number(b)
    return unwidened(a) == unwidened(b) or _bare(a, target) == _bare(b, target)


def _extreme(test: ir.Expr, target: ir.Ref, taken: ir.Expr) -> tuple[str, ir.Expr] | None:
    """For `if (test) target = taken`."""
    is_negated = isinstance(test, ir.Unary) and test.op == "!"
    test = test.operand if isinstance(test, ir.Unary) and is_negated else test
    if not isinstance(test, ir.Binary) or test.op not in ("<", "<=", ">", ">="):
        return None
    for value, other, op in (
        (test.left, test.right, test.op),
        (test.right, test.left, arithmetic.MIRRORED[test.op]),
    ):
        if _is(other, target) and _same(value, taken, target) and not _reads(value, target):
            return "max" if (op[0] == ">") != is_negated else "min", value
    return None


def _as_update(stmt: ir.Stmt) -> tuple[ir.Ref, str, ir.Expr, ir.Expr] | None:
    """The target, the operator, the operand in the type that C computes with, and a guard."""
    match stmt:
        case ir.If(test, (ir.Assign(target, taken),), ()) if isinstance(target.type, ir.Scalar):
            tests = arithmetic.conjuncts(test)
            for each in tests:
                guard = arithmetic.conjunction([other for other in tests if other is not each])
                if (found := _extreme(each, target, taken)) and not _reads(guard, target):
                    return target, *found, guard
        case ir.Assign(target, value) if isinstance(target.type, ir.Scalar):
            value = _bare(value, target)
            if isinstance(value, ir.Call) and (operand := _rival(value, target)):
                op = value.function[1:] if scalar(target).is_integer else value.function
                return target, op, operand, arithmetic.TRUE
            if isinstance(value, ir.Select):
                for test, taken, kept in (
                    (value.condition, value.then, value.otherwise),
                    (arithmetic.negated(value.condition), value.otherwise, value.then),
                ):
                    if _is(kept, target) and (form := _as_update(ir.If(test, (ir.Assign(target, taken),)))):
                        return form
            for op in OPERATORS:
                if operand := _operand(value, target, op):
                    return target, op, operand, arithmetic.TRUE
    return None


def _converted(target: ir.Ref, op: str, operand: ir.Expr) -> ir.Expr | None:
    """The operand in the target's type, unless converting it first would change the result."""
    kind, own = scalar(target), unwidened(operand)
    if op.endswith(("min", "max")):
        number = arithmetic.number(own)
        fits = number is not None and arithmetic.number(cast(kind, own)) == number
        keeps_order = arithmetic.holds(scalar(operand), kind) or not scalar(operand).is_integer
        is_converted = scalar(operand) == kind and not kind.is_integer
        return (
            cast(kind, own)
            if is_converted or (keeps_order and (fits or arithmetic.holds(kind, scalar(own))))
            else None
        )
    if kind == ir.BOOL and op not in ("&&", "||", "|", "*"):
        if op == "&" and scalar(operand).is_integer:
            return cast(kind, binary("&", operand, cast(scalar(operand), arithmetic.TRUE)))
        return cast(kind, own) if op == "^" and (own.type == ir.BOOL or arithmetic.is_truth(own)) else None
    narrows = (kind.is_integer and not scalar(operand).is_integer) or (
        scalar(operand).kind == "complex" and kind.kind != "complex"
    )
    return None if narrows else cast(kind, operand)


def atomic(ctx: Context, block: ir.Block, span: Span) -> ir.Block:
    """Make the block's last statement atomic. What comes before it works out the operands."""
    match block[-1] if block else None:
        case ir.If(test, then, otherwise) as stmt if then and otherwise:
            return (
                *block[:-1],
                ir.If(test, atomic(ctx, then, span), atomic(ctx, otherwise, span), stmt.span),
            )
        case ir.Assign(target, value) as stmt if isinstance(target.type, ir.Scalar) and _reads(value, target):
            if any(isinstance(step, str) and step.startswith("nomp_bits") for step in target.members):
                raise NompError(
                    "atomic-form", "a bit-field cannot be updated atomically", span, "use a whole integer"
                )
            ctx.atomics.add(target.var)
            if form := _as_update(stmt):
                _, op, operand, guard = form
                is_exact = scalar(target).is_integer or scalar(operand) == target.type or op[0] in "fm"
                if guard == arithmetic.TRUE and is_exact and (converted := _converted(target, op, operand)):
                    return (*block[:-1], ir.Update(target, op, converted, True, stmt.span))
            old = ctx.variable("old", target.type)
            value = walk.rewrite(value, lambda expr: ir.Ref(old) if expr == target else expr)
            return (*block[:-1], ir.Declare(old, None, stmt.span), ir.Exchange(target, old, value, stmt.span))
    hint = "write it as `x[k] += v;`, `x[k]++;` or `x[k] = fmax(x[k], v);`"
    raise NompError(
        "atomic-form", "`atomic` must be followed by a statement that updates one number", span, hint
    )


def _split_choice(stmt: ir.Stmt) -> ir.Stmt | None:
    """`s = c ? s + v : s` as an `if`."""
    if not isinstance(stmt, ir.Assign) or not isinstance(stmt.target.type, ir.Scalar):
        return None
    target, value = stmt.target, _bare(stmt.value, stmt.target)
    if not isinstance(value, ir.Select) or _reads(value.condition, target):
        return None
    then, otherwise = (
        () if _is(side, target) else (replace(stmt, value=cast(scalar(target), side)),)
        for side in (value.then, value.otherwise)
    )
    return ir.If(value.condition, then, otherwise, stmt.span)


def _as_flag(stmt: ir.Stmt, op: str) -> tuple[ir.Ref, str, ir.Expr, ir.Expr] | None:
    """`found = 1` is `found = found || 1`."""
    if not isinstance(stmt, ir.Assign):
        return None
    absorbing = {"||": 1, "&&": 0, "&": 0} | (
        {"|": 1, "max": 1, "min": 0} if stmt.target.type == ir.BOOL else {}
    )
    is_flag = op in absorbing and arithmetic.number(stmt.value) == absorbing[op]
    return (stmt.target, op, stmt.value, arithmetic.TRUE) if is_flag else None


def _adds_nothing(stmt: ir.Assign, op: str) -> bool:
    """`x *= 1` and `x = x && 1` arrive with their constants folded away."""
    if not isinstance(stmt.target.type, ir.Scalar):
        return False
    is_truth = op in ("&&", "||") and _bare(stmt.value, stmt.target) == arithmetic.truth(stmt.target)
    return is_truth or _is(stmt.value, stmt.target)


def reduce(block: ir.Block, var: ir.Var, reduction: Reduction, is_local: bool) -> ir.Block:
    """Rewrite the variable's updates. A local may be used in other ways too."""

    def visit(stmt: ir.Stmt, in_loop: bool) -> ir.Stmt:
        if isinstance(stmt, ir.Update) and stmt.target.var == var:
            if stmt.op.removeprefix("f") != reduction.op:
                raise mismatch(reduction, stmt.span, f"it is updated with `{stmt.op}` here")
            return replace(stmt, atomic=False)
        if isinstance(stmt, ir.Assign) and stmt.target.var == var and _adds_nothing(stmt, reduction.op):
            nothing = build.identity(reduction.op, stmt.target.type)
            return ir.Update(stmt.target, reduction.op, nothing, False, stmt.span)
        inner = stmt.then[0] if isinstance(stmt, ir.If) and stmt.then else stmt
        if isinstance(inner, ir.Assign) and inner.target.var == var and (in_loop or not is_local):
            if found := rewritten(stmt):
                return found
            if split := _split_choice(stmt):
                return visit(split, in_loop)
        repeats = in_loop or isinstance(stmt, ir.Loop | ir.While)
        return walk.with_blocks(stmt, lambda body: visit_all(body, repeats))

    def visit_all(body: ir.Block, in_loop: bool) -> ir.Block:
        is_home = any(isinstance(stmt, ir.Declare) and stmt.var == var for stmt in body)
        return tuple(visit(stmt, in_loop and not is_home) for stmt in body)

    def rewritten(stmt: ir.Stmt) -> ir.Stmt | None:
        if not (form := _as_update(stmt) or _as_flag(stmt, reduction.op)):
            return None
        target, op, operand, guard = form
        if op.removeprefix("f") != reduction.op:
            if is_local:
                return None
            raise mismatch(reduction, stmt.span, f"it is updated with `{op}` here")
        if not (value := _converted(target, op, operand)):
            raise NompError(
                "reduce-narrows",
                f"this update narrows its value into `{reduction.label}`, so its order would matter",
                stmt.span,
                f"give `{reduction.label}` a wider type, or cast the value to its type first",
            )
        update = ir.Update(target, op, value, False, stmt.span)
        return update if guard == arithmetic.TRUE else ir.If(guard, (update,), (), stmt.span)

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
