"""Roll up a sum whose terms were written out by hand in one expression. Each addition stays as it is.

for k < n / 4: s += a[4*k] * b[4*k] + ... + a[4*k + 3] * b[4*k + 3];
=>  for k < n / 4: { terms = -0;  for term < 4: terms += a[4*k + term] * b[4*k + term];  s += terms; }

for k < n / 2: s = s + a[2*k] * b[2*k] + a[2*k + 1] * b[2*k + 1];   =>   for k < n / 2 * 2: s += a[k] * b[k]
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from nomp.annotations.nest import Nest
from nomp.annotations.normal.plain_loops import plain_loops, with_shorter_step
from nomp.annotations.normal.substitution import with_operands_in_place
from nomp.annotations.steps.definition import Example, LoopName, step
from nomp.annotations.steps.tiling import simplified
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import build, walk

_MOST_TERMS = 16


@step(
    Example(
        "for (int i = 0; i < 64; i++) for (int k = 0; k < 64; k += 2) "
        "a[i] += c[i][k] * b[k] + c[i][k + 1] * b[k + 1];",
        "roll(i)",
    )
)
def roll_step(nest: Nest, loop: LoopName) -> None:
    """Turn floating-point sums that were unrolled by hand, inside this loop, back into loops.

    Terms that one expression adds up before they join the sum get a short loop of their own, so every
    addition keeps its operands. Tiles then hold each operand once, and tensor cores take four terms at once.
    """
    for each in nest.loops(loop):
        roll(nest, each)


def roll(nest: Nest, root: ir.Loop) -> bool:
    """Whether the nest has changed."""
    changing = nest.changing()

    def respelt(stmt: ir.Stmt) -> ir.Block:
        if not isinstance(stmt, ir.Loop) or stmt.parallel or stmt.axis or stmt.style:
            return (stmt,)
        body = walk.transform(
            simplified(with_operands_in_place(stmt.body, changing)), partial(_one_term_each, nest)
        )
        (rolled,) = plain_loops(nest, (plain := replace(stmt, body=body),))
        if rolled != plain:
            return (rolled,)
        grouped = _with_inner_loop(nest, plain) if len(body) == 1 else None
        return (replace(stmt, body=grouped or stmt.body),)

    body = walk.transform(root.body, respelt)
    if body != root.body:
        nest.body = nest.canonical(nest.replaced(root, [replace(root, body=body)]))
    return body != root.body


def _is_sum(expr: ir.Expr) -> bool:
    return isinstance(expr, ir.Binary) and expr.op in ("+", "-") and expr.type in (ir.FLOAT, ir.DOUBLE)


def _one_term_each(nest: Nest, stmt: ir.Stmt) -> ir.Block:
    """`s = s + x + y` as `s = s + x; s = s + y`."""
    if not isinstance(stmt, ir.Assign) or stmt.target.view or nest.may_overlap(stmt.target.var):
        return (stmt,)
    if stmt.target.var in walk.variables(*walk.operands(stmt.target)):
        return (stmt,)
    steps, rest = list[ir.Stmt](), stmt.value
    while isinstance(rest, ir.Binary) and _is_sum(rest) and stmt.target.var not in walk.variables(rest.right):
        steps.insert(0, replace(stmt, value=replace(rest, left=stmt.target)))
        rest = rest.left
    return tuple(steps) if steps and rest == stmt.target else (stmt,)


def _terms(expr: ir.Expr) -> list[ir.Expr]:
    return [*_terms(expr.left), expr.right] if isinstance(expr, ir.Binary) and expr.op == "+" else [expr]


def _with_inner_loop(nest: Nest, loop: ir.Loop) -> ir.Block | None:
    (stmt,) = loop.body
    if not (isinstance(stmt, ir.Assign) and isinstance(value := stmt.value, ir.Binary) and _is_sum(value)):
        return None
    first, *terms = _terms(value.right)
    count, counter = len(terms) + 1, linear.expand(ir.Ref(loop.counter))
    if value.left != stmt.target or not 1 < count <= _MOST_TERMS:
        return None
    total, term = ir.Ref(nest.names.var("terms", value.type)), nest.names.var("term")
    pattern = walk.rewrite(first, partial(with_shorter_step, loop, count))

    def adding(each: ir.Expr) -> ir.Stmt:
        return ir.Assign(total, ir.Binary(value.type, "+", total, each), stmt.span)

    def at(place: linear.IndexPoly | int) -> ir.Block:
        moved = {loop.counter: linear.rebuild(counter * count + place)}
        return simplified(walk.substitute((adding(pattern),), moved))

    if any(at(place) != (adding(each),) for place, each in enumerate([first, *terms])):
        return None
    name = nest.new_loop_name(f"{loop.name}_term")
    return (
        ir.Declare(total.var, ir.Const(value.type, -0.0)),  # which added to anything gives just that
        ir.Loop(
            term,
            build.index(0),
            build.index(count),
            at(linear.expand(ir.Ref(term))),
            name,
            style="unroll",
            span=loop.span,
        ),
        replace(stmt, value=replace(value, right=total)),
    )
