"""How often a loop runs, from its counter's start, step and bound.

    for (int i = a; i < b; i++)          =>   over [a, b), and the loop's counter is `i` itself
    for (int i = a; i <= b; i += 3)      =>   over [0, (b - a) / 3 + 1) if a <= b, with i = a + 3*trip

A counter that wraps would make the count wrong. Signed overflow is undefined; and C lets a loop with no
other way out be assumed to end, which rules out wrapping for steps that are powers of two. The remaining
cases get a guard. Where it fails, the loop runs as the `while` that was written.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, build, walk
from nomp.kernels.ir.arithmetic import TRUE, binary, cast, includes, index, scalar, unwidened
from nomp.kernels.passes import extremes
from nomp.kernels.passes.inductions import Induction, is_variable

_MOST_TRIPS = 1 << 62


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
        offset = build.constant(mine.right)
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
    return Bound(test.op, arithmetic.make_constant(kind, int(limit)))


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
    kind, compared, step, op = scalar(start), scalar(test.limit), build.constant(counter.step), test.op
    starts_low = is_nonnegative(start, counters)
    guards = []
    if op == "!=":
        if has_exits or not step or (abs(step) > 1 and not counter.cannot_wrap) or test.offset:
            return None
        op = "<" if step > 0 else ">"
        is_ordered = build.constant(start if step > 0 else test.limit) == 0 and kind.kind == "unsigned"
        if not is_ordered and not (counter.cannot_wrap and includes(compared, kind)):
            guards.append(binary(f"{op}=", cast(compared, start), test.limit))
    is_upward, is_inclusive = op[0] == "<", op.endswith("=")
    is_unit = step == 1 and op == "<" and not test.offset
    if step is not None and (not step or (step > 0) != is_upward):
        return None
    if has_exits and (step is None or (compared.size == 8 and not is_unit)):
        return None
    if not includes(compared, kind):  # a signed counter in an unsigned comparison
        if not is_upward:
            return None
        if not starts_low and compared.size < 8:
            guards.append(binary(">=", index(start), index(0)))
    if test.offset and compared.kind == "unsigned":
        if not is_upward or has_exits:
            return None
        if (build.constant(start) is None or not starts_low or (build.constant(start) or 0) >> 30) and (
            kind.size < 8 or not starts_low
        ):
            room = arithmetic.make_constant(compared, min(kind.limits[1], _MOST_TRIPS) - test.offset)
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
        low = binary("+", cast(compared, start), arithmetic.make_constant(compared, test.offset))
        entered = binary(op, low, test.limit)
        gap = binary("-", test.limit, low) if is_upward else binary("-", low, test.limit)
        gap = binary("min", gap, ir.Const(ir.ULONG, _MOST_TRIPS)) if has_exits else gap
        distance = binary("+", index(gap), index(int(is_inclusive)))
    if step == 1 and is_direct:
        found = Trips(first, stop, counts_itself=True)
    else:
        count = binary("/", binary("+", distance, binary("-", magnitude, index(1))), magnitude)
        found = Trips(index(0), count, entered=entered)
    if any(_may_be_extreme(each) for each in (start, test.limit, counter.step)):
        careful = binary("+", found.start, _careful_count(counter, start, replace(test, op=op), has_exits))
        own_step = counter.step if counter.may_descend or not is_upward else cast(ir.ULONG, counter.step)
        found = replace(found, stop=extremes.either(found.stop, careful, start, test.limit, own_step))
    wraps_forever = (
        not has_exits and step is not None and abs(step).bit_count() == 1 and abs(step) <= kind.limits[1]
    )
    ends_in_range = abs(step or 0) == 1 and not is_inclusive and includes(kind, scalar(unwidened(test.limit)))
    ends_in_range &= not test.offset and (includes(compared, kind) or kind == scalar(test.limit))
    if not (counter.cannot_wrap or wraps_forever or ends_in_range) and kind.size == 8 and is_upward:
        # With a small step, a counter that wraps would take years to come back to the limit.
        if (step or 0) >> 32:
            guards.append(
                binary("<=", test.limit, arithmetic.make_constant(compared, kind.limits[1] - (step or 0)))
            )
    elif not (counter.cannot_wrap or wraps_forever or ends_in_range):
        last = binary("+", first, binary("*", found.total, counter.step))
        least, greatest = kind.limits
        guards.append(
            binary("<=", last, index(greatest - max(test.offset, 0)))
            if is_upward
            else binary(">=", last, index(least))
        )
    return Trips(found.start, found.stop, found.counts_itself, entered, arithmetic.conjunction(guards))


def _may_be_extreme(expr: ir.Expr) -> bool:
    value = build.constant(expr)
    return scalar(unwidened(expr)).size == 8 if value is None else abs(value) > _MOST_TRIPS >> 2


def _careful_count(counter: Induction, start: ir.Expr, test: Bound, has_exits: bool) -> ir.Expr:
    """The trips, in arithmetic that cannot overflow. No loop runs more than `_MOST_TRIPS`."""
    compared, one = scalar(test.limit), ir.Const(ir.ULONG, 1)
    low = binary("+", cast(compared, start), arithmetic.make_constant(compared, test.offset))
    near, far, step = (cast(ir.ULONG, each) for each in (low, test.limit, counter.step))
    if test.op[0] == ">":
        near, far, step = far, near, arithmetic.unary("-", step)
    gap = binary("-", binary("-", far, near), ir.Const(ir.ULONG, int(not test.op.endswith("="))))
    later = binary("/", gap, binary("max", step, one))
    later = binary("min", later, ir.Const(ir.ULONG, _MOST_TRIPS)) if has_exits else later
    return arithmetic.select(binary(test.op, low, test.limit), index(binary("+", later, one)), index(0))


def loads_or_divides(expr: ir.Expr) -> bool:
    """Such a bound or step is not evaluated ahead of C's own order.

    `speculation.is_harmless` draws the line a little differently, but this one is fixed by tuning keys.
    """
    divides = (
        isinstance(each, ir.Binary) and each.op in ("/", "%") and not isinstance(each.right, ir.Const)
        for each in walk.subexpressions(expr)
    )
    return arithmetic.loads_array(expr) or any(divides)
