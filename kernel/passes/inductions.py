"""Give a running index its value from the loop's counter, so that no iteration waits for the one before.

    for i: { b[k] = a[i]; k += 2; k += m; }   =>   for i: b[k + (2 + m)*i] = a[i];  k += (2 + m)*n

`induction` recognises a step, and `Induction.after` is the closed form. They are used twice. The front end
closes what is stepped once, as it finds the counted loops, and that result is stored and keys the tuning
file. `close_inductions` takes the rest: several steps, the total of an inner loop, and a struct's field.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial, reduce

from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, build, walk
from nomp.kernels.ir.arithmetic import binary, cast, index, scalar
from nomp.kernels.ir.build import Names
from nomp.kernels.ir.speculation import is_harmless


@dataclass(frozen=True, slots=True)
class Induction:
    """The statement at `position` in a loop's body changes `var` by `step`, an INDEX."""

    var: ir.Var
    step: ir.Expr
    position: int
    cannot_wrap: bool
    may_descend: bool

    def after(self, trips: ir.Expr, start: ir.Expr, in_range: bool = False) -> ir.Expr:
        """The variable's value. `in_range` vouches that it has not wrapped."""
        kind, step = scalar(start), build.constant(self.step)
        if in_range or self.cannot_wrap:
            op, size = ("-", index(-step)) if step and step < 0 else ("+", self.step)
            return cast(kind, binary(op, index(start), binary("*", trips, size)), exact=True)
        word = ir.ULONG if kind.size == 8 else ir.UINT
        moved = binary("*", cast(word, trips), cast(word, self.step))
        return cast(kind, binary("+", cast(word, start), moved))


def is_variable(expr: ir.Expr, var: ir.Var) -> bool:
    """Whether it is the variable, perhaps converted to an integer type that is at least as wide."""
    if isinstance(expr, ir.Cast) and expr.type.is_integer and expr.type.size >= scalar(expr.operand).size:
        return expr.type != ir.BOOL and expr.operand == ir.Ref(var)
    return expr == ir.Ref(var)


def induction(stmt: ir.Stmt, position: int, wraps: bool) -> Induction | None:
    """With `wraps`, signed overflow is defined."""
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
    is_inner_total = isinstance(stmt.value, ir.Cast) and stmt.value.exact
    if (known := build.constant(step)) is not None:
        width = total.type.size if is_inner_total else kind.size
        step = arithmetic.make_constant(ir.Scalar("signed", width), known if total.op == "+" else -known)
    elif total.op == "-":
        step = arithmetic.unary("-", index(step))
    cannot_wrap = kind.kind == "signed" and (total.type == kind or is_inner_total) and not wraps
    return Induction(var, index(step), position, cannot_wrap, scalar(source).kind == "signed")


def close_inductions(body: ir.Block, names: Names, wraps: bool) -> ir.Block:
    return walk.transform(body, lambda stmt: _closed(stmt, names, wraps))


def _closed(loop: ir.Stmt, names: Names, wraps: bool) -> list[ir.Stmt]:
    if not isinstance(loop, ir.Loop):
        return [loop]
    found = [each for k, stmt in enumerate(loop.body) if (each := induction(stmt, k, wraps))]
    if not found or any(walk.escapes((stmt,)) for stmt in loop.body):
        return [loop]
    varying = walk.written(loop.body) | walk.declared((loop,))
    if any(ref.indices or ref.var in varying for ref in walk.refs(loop.start, loop.stop)):
        return [loop]
    body, last = loop.body, list[ir.Stmt]()
    for var in dict.fromkeys(each.var for each in found):
        parts = [each for each in found if each.var == var]
        steps = [part.step for part in parts]
        if (
            len(parts) != sum(var in walk.written([stmt]) for stmt in loop.body)
            or var in walk.declared(loop.body)
            or walk.variables(*steps) & varying
            or not is_harmless(*steps)
        ):
            continue
        whole, own = _together(parts), names.like(var)
        trip = build.binary("-", loop.counter, loop.start)
        body = (ir.Declare(own, whole.after(trip, ir.Ref(var))), *walk.rename(body, {var: own}))
        trips = build.binary("max", build.binary("-", loop.stop, loop.start), 0)
        last.append(ir.Assign(ir.Ref(var), whole.after(trips, ir.Ref(var))))
    return [replace(loop, body=body), *last]


def _together(parts: list[Induction]) -> Induction:
    """One step for an iteration's several. Those that may wrap are summed where wrapping is defined."""
    cannot_wrap = all(part.cannot_wrap for part in parts)
    steps = (cast(ir.INDEX if cannot_wrap else ir.ULONG, part.step) for part in parts)
    return replace(parts[0], step=index(reduce(partial(binary, "+"), steps)), cannot_wrap=cannot_wrap)
