"""`switch` as `if`s. Cases that fall into one another form a run, and at most one run is entered."""

from __future__ import annotations

from dataclasses import dataclass, field

from pycparser import c_ast

from nomp.frontend.lower import expressions, jumps, statements
from nomp.frontend.lower.context import Context, merged
from nomp.grammar.c.syntax import Node
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, walk
from nomp.kernels.ir.arithmetic import FALSE, binary

_LONGEST_CHAIN = 32


@dataclass(slots=True)
class _Case:
    """Labels that stand together, and the statements after them. A `default` has no test of its own."""

    tests: list[ir.Expr] = field(default_factory=list)
    is_default: bool = False
    nodes: list[Node] = field(default_factory=list)
    block: ir.Block = ()


def _any(tests: list[ir.Expr]) -> ir.Expr:
    if len(tests) > 1:
        return binary("||", _any(tests[: len(tests) // 2]), _any(tests[len(tests) // 2 :]))
    return tests[0] if tests else FALSE


def _test(ctx: Context, value: ir.Expr, node: Node) -> ir.Expr:
    def compare(op: str, bound: Node) -> ir.Expr:
        return binary(
            op, value, arithmetic.make_constant(arithmetic.scalar(value), expressions.constant(ctx, bound))
        )

    if getattr(node, "op", "") == "...":
        return binary("&&", compare(">=", node.left), compare("<=", node.right))
    return compare("==", node)


def _cases(ctx: Context, value: ir.Expr, body: Node) -> list[_Case]:
    """The first holds what stands before any label."""
    cases = [_Case()]
    pending = list(reversed((body.block_items or []) if isinstance(body, c_ast.Compound) else [body]))
    while pending:
        node = pending.pop()
        if not isinstance(node, c_ast.Case | c_ast.Default):
            cases[-1].nodes.append(node)
            continue
        if cases[-1].nodes or len(cases) == 1:
            cases.append(_Case())
        cases[-1].is_default |= isinstance(node, c_ast.Default)
        cases[-1].tests += [_test(ctx, value, node.expr)] if isinstance(node, c_ast.Case) else []
        pending += reversed(node.stmts)
    return cases


def lower(ctx: Context, node: Node) -> None:
    value = ctx.pin(expressions.integer(ctx, node.cond), "selector")
    cases, leave, entry = _cases(ctx, value, node.stmt), ctx.new_jump("switch"), ctx.flow
    ctx.frame.breaks.append(leave)
    try:
        with ctx.scope():
            for case in cases:
                ctx.flow = merged(ctx.flow, entry)
                with ctx.capture() as block:
                    statements.sequence(ctx, case.nodes)
                case.block = tuple(block)
    finally:
        ctx.frame.breaks.pop()
    ctx.flow = merged(ctx.flow, *leave.flows, None if any(case.is_default for case in cases) else entry)
    shared = {var for case in cases for var in walk.mentioned(case.block) - walk.declared(case.block)}
    runs: list[list[_Case]] = [[]]
    for case in cases:
        declarations, case.block = jumps.hoisted(case.block, shared)
        ctx.emit(*declarations)
        if case is not cases[0]:
            runs[-1].append(case)
            runs += [[]] if jumps.never_ends(case.block) else []
    unlisted = arithmetic.negated(_any([test for case in cases for test in case.tests]))

    def entered(run: list[_Case]) -> ir.Expr:
        return _any([test for case in run for test in ([unlisted] if case.is_default else []) + case.tests])

    def contents(run: list[_Case]) -> ir.Block:
        earlier = (ir.If(entered(run[: k + 1]), case.block, (), ctx.span) for k, case in enumerate(run[:-1]))
        return (*earlier, *run[-1].block)

    runs = sorted(filter(None, runs), key=lambda run: any(case.is_default for case in run))
    chain: ir.Block = ()
    for run in reversed(runs):
        if len(runs) > _LONGEST_CHAIN:
            chain = (ir.If(entered(run), contents(run), (), ctx.span), *chain)
        elif any(case.is_default for case in run):
            chain = contents(run)
        else:
            chain = (ir.If(entered(run), contents(run), chain, ctx.span),)
    ctx.emit(*jumps.labeled(leave.label, chain, ctx))
