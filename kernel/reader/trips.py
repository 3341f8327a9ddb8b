"""How often a loop runs, from its counter's start, step and bound.

A counter that wraps would make the count wrong. Signed overflow is undefined; and C lets a loop with no
other way out be assumed to end, which rules out wrapping for steps that are powers of two. The remaining
cases get a guard.
"""

from __future__ import annotations

from dataclasses import dataclass

from nomp.kernels import ir, walk
from nomp.kernels.reader import arithmetic
from nomp.kernels.reader.arithmetic import TRUE, binary, cast, holds, integer, scalar, unwidened

_MOST_TRIPS = 1 << 62


def index(value: ir.Expr | int) -> ir.Expr:
    return arithmetic.constant(ir.INDEX, value) if isinstance(value, int) else cast(ir.INDEX, value)


@dataclass(frozen=True, slots=True)
class Induction:
    """A variable that each iteration changes once, by `step`, an INDEX. `position` is that statement's."""

    var: ir.Var
    step: ir.Expr
    position: int
    cannot_wrap: bool
    may_descend: bool


@dataclass(frozen=True, slots=True)
class Bound:
    """`counter + offset op limit`, compared in the type of `limit`."""

    op: str
    limit: ir.Expr
    offset: int = 0


@dataclass(frozen=True, slots=True)
class Trips:
    """The loop runs over [start, stop) if `entered`. All this holds only if `guard` does."""

    start: ir.Expr
    stop: ir.Expr
    counts_itself: bool = False
    entered: ir.Expr = TRUE
    guard: ir.Expr = TRUE

    @property
    def total(self) -> ir.Expr:
        count = binary("max", binary("-", self.stop, self.start), index(0))
        return arithmetic.select(self.entered, count, index(0))


def is_variable(expr: ir.Expr, var: ir.Var) -> bool:
    """Whether it is the variable, perhaps converted to an integer type that is at least as wide."""
    if isinstance(expr, ir.Cast) and expr.type.is_integer and expr.type.size >= scalar(expr.operand).size:
        return expr.type != ir.BOOL and expr.operand == ir.Ref(var)
    return expr == ir.Ref(var)


def induction(stmt: ir.Stmt, position: int) -> Induction | None:
    if not isinstance(stmt, ir.Assign) or stmt.target != ir.Ref(stmt.target.var):
        return None
    var, kind = stmt.target.var, stmt.target.type
    total = stmt.value.operand if isinstance(stmt.value, ir.Cast) else stmt.value
    if not isinstance(kind, ir.Scalar) or kind.kind not in ("signed", "unsigned") or kind.size > 8:
        return None
    if not isinstance(total, ir.Binary) or total.op not in ("+", "-") or not total.type.is_integer:
        return None
    mine, step = total.left, total.right
    if total.op == "+" and is_variable(step, var):
        mine, step = step, mine
    if not is_variable(mine, var) or total.type.size > 8:
        return None
    source = step.operand if isinstance(step, ir.Cast) and scalar(step.operand).is_integer else step
    if (known := integer(step)) is not None:
        step = arithmetic.constant(ir.Scalar("signed", kind.size), known if total.op == "+" else -known)
    elif total.op == "-":
        step = arithmetic.unary("-", index(step))
    cannot_wrap = kind.kind == "signed" and total.type == kind
    return Induction(var, index(step), position, cannot_wrap, scalar(source).kind == "signed")


def bound(test: ir.Expr, var: ir.Var) -> Bound | None:
    if not isinstance(test, ir.Binary) or test.op not in ("<", "<=", ">", ">=", "!="):
        return None
    if test.op != "!=" and test.left.type == ir.DOUBLE:
        return _whole_bound(test, var)
    if not scalar(test.left).is_integer or scalar(test.left).size > 8:
        return None
    for mine, limit, op in (
        (test.left, test.right, test.op),
        (test.right, test.left, arithmetic.MIRRORED[test.op]),
    ):
        if is_variable(mine, var):
            return Bound(op, limit)
        if isinstance(mine, ir.Cast) and mine.type.size >= scalar(mine.operand).size:
            mine = mine.operand
        if not isinstance(mine, ir.Binary) or mine.op not in ("+", "-") or not is_variable(mine.left, var):
            continue
        offset = integer(mine.right)
        is_signed = mine.type.kind == scalar(limit).kind == "signed"
        if offset is not None and abs(offset) < 1 << 20 and (is_signed or (mine.op == "+" and offset > 0)):
            return Bound(op, limit, offset if mine.op == "+" else -offset)
    return None


def _whole_bound(test: ir.Binary, var: ir.Var) -> Bound | None:
    """`i < 1e6`, where the limit is a whole number that the counter can hold."""
    limit, kind = arithmetic.number(test.right), scalar(ir.Ref(var))
    if test.left != ir.Cast(ir.DOUBLE, ir.Ref(var)) or not isinstance(limit, float) or kind.size < 4:
        return None
    if not limit.is_integer() or not 0 <= limit <= min(kind.limits[1], 1 << 52):
        return None
    return Bound(test.op, arithmetic.constant(kind, int(limit)))


def is_nonnegative(expr: ir.Expr, counters: set[ir.Var]) -> bool:
    """Whether it is surely in [0, 2^63). `counters` are those known to be."""
    kind = scalar(expr)
    if not kind.is_integer:
        return False
    if kind.kind != "signed" and kind.size < 8:
        return True
    match expr:
        case ir.Const(_, int(value)):
            return 0 <= value < _MOST_TRIPS
        case ir.Cast(_, operand, exact):
            return (exact or kind.size == 8 or unwidened(expr) is not expr) and is_nonnegative(
                operand, counters
            )
        case ir.Binary(_, "+", left, right):
            return is_nonnegative(left, counters) and is_nonnegative(right, counters)
    return isinstance(expr, ir.Ref) and expr.var in counters


def trips(
    counter: Induction, start: ir.Expr, test: Bound, has_exits: bool, counters: set[ir.Var]
) -> Trips | None:
    """None where the loop cannot be counted."""
    kind, compared, step, op = scalar(start), scalar(test.limit), integer(counter.step), test.op
    starts_low = is_nonnegative(start, counters)
    guards = []
    if op == "!=":
        if has_exits or not step or (abs(step) > 1 and not counter.cannot_wrap) or test.offset:
            return None
        op = "<" if step > 0 else ">"
        is_ordered = integer(start if step > 0 else test.limit) == 0 and kind.kind == "unsigned"
        if not is_ordered and not (counter.cannot_wrap and holds(compared, kind)):
            guards.append(binary(f"{op}=", cast(compared, start), test.limit))
    is_upward, is_inclusive = op[0] == "<", op.endswith("=")
    is_unit = step == 1 and op == "<" and not test.offset
    if step is not None and (not step or (step > 0) != is_upward):
        return None
    if has_exits and (step is None or (compared.size == 8 and not is_unit)):
        return None
    if not holds(compared, kind):  # a signed counter in an unsigned comparison
        if not is_upward:
            return None
        if not starts_low and compared.size < 8:
            guards.append(binary(">=", index(start), index(0)))
    if test.offset and compared.kind == "unsigned":
        if not is_upward or has_exits:
            return None
        if (integer(start) is None or not starts_low or (integer(start) or 0) >> 30) and (
            kind.size < 8 or not starts_low
        ):
            room = arithmetic.constant(compared, min(kind.limits[1], _MOST_TRIPS) - test.offset)
            guards.append(binary("<=", cast(compared, start), room))
    magnitude = counter.step if is_upward else arithmetic.unary("-", counter.step)
    if step is None:
        if not counter.cannot_wrap and (counter.may_descend or kind.size < 8):
            guards.append(binary(">", magnitude, index(0)))
        magnitude = binary("max", magnitude, index(1))
    first = index(start)
    stop = binary("+", index(test.limit), index(is_inclusive * (1 if is_upward else -1) - test.offset))
    entered: ir.Expr = TRUE
    distance = binary("-", stop, first) if is_upward else binary("-", first, stop)
    is_direct = compared != ir.ULONG or (is_upward and starts_low and not has_exits)
    if not is_direct:
        low = binary("+", cast(compared, start), arithmetic.constant(compared, test.offset))
        entered = binary(op, low, test.limit)
        gap = binary("-", test.limit, low) if is_upward else binary("-", low, test.limit)
        gap = binary("min", gap, ir.Const(ir.ULONG, _MOST_TRIPS)) if has_exits else gap
        distance = binary("+", index(gap), index(int(is_inclusive)))
    if step == 1 and is_direct:
        found = Trips(first, stop, counts_itself=True)
    else:
        count = binary("/", binary("+", distance, binary("-", magnitude, index(1))), magnitude)
        found = Trips(index(0), count, entered=entered)
    wraps_forever = (
        not has_exits and step is not None and abs(step).bit_count() == 1 and abs(step) <= kind.limits[1]
    )
    ends_in_range = abs(step or 0) == 1 and not is_inclusive and holds(kind, scalar(unwidened(test.limit)))
    ends_in_range &= not test.offset and (holds(compared, kind) or kind == scalar(test.limit))
    if not (counter.cannot_wrap or wraps_forever or ends_in_range or (kind.size == 8 and is_upward)):
        last = binary("+", first, binary("*", found.total, counter.step))
        least, greatest = kind.limits
        guards.append(
            binary("<=", last, index(greatest - max(test.offset, 0)))
            if is_upward
            else binary(">=", last, index(least))
        )
    return Trips(found.start, found.stop, found.counts_itself, entered, arithmetic.conjunction(guards))


def can_fault(expr: ir.Expr) -> bool:
    """Whether evaluating it where C would not is unsafe."""
    divides = (
        isinstance(each, ir.Binary) and each.op in ("/", "%") and not isinstance(each.right, ir.Const)
        for each in walk.subexpressions(expr)
    )
    return arithmetic.loads_array(expr) or any(divides)
