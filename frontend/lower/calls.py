"""Inline calls. A function that only computes a value stays an expression."""

from __future__ import annotations

from collections import Counter

from pycparser import c_ast

from nomp.frontend.directives import atomics, routines
from nomp.frontend.lower import builtins, expressions, jumps, linked, memory, operators, output, statements
from nomp.frontend.lower.context import Context, Frame
from nomp.frontend.lower.values import Address, Aggregate, Callee, Nothing, Number, Place, Value
from nomp.frontend.types import declarators, types
from nomp.frontend.types.types import Refusal, invalid
from nomp.grammar import limits
from nomp.grammar.c.scopes import Declaration, Function
from nomp.grammar.c.syntax import Node, extent, is_expression, parameters
from nomp.grammar.c.unit import Unit
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, walk

# An argument that is used twice is written out twice only if it is this small.
_SMALL_ARGUMENT, _SMALL_RESULT = 16, 200


def call(ctx: Context, node: Node) -> Value | Place:
    arguments = node.args.exprs if node.args else []
    named_in, name = (ctx.home, guess) if (guess := ctx.guesses.get(id(node))) else _callee(ctx, node.name)
    name = routines.bound_name(named_in, name)
    if name == "acc_on_device" and len(arguments) == 1 and ctx.outer.has_host:
        return routines.on_device(ctx, expressions.integer(ctx, arguments[0]))
    if answer := routines.openmp_call(ctx, name) or atomics.built_in(ctx, name, node):
        return answer
    unit, function = linked.definition(ctx, named_in, name) or (named_in, None)
    is_own = function and not unit.source.origin(extent(function.node)[0]).is_system
    if not is_own and (found := builtins.call(ctx, name, arguments) or output.call(ctx, name, node)):
        return found
    declared = ctx.unit.resolve(name, extent(node)[0])
    if ctx.unevaluated and declared and declared.is_function:
        return memory.placeholder(ctx, declarators.resolve(ctx, declared.node.type.type))
    if not function and ctx.outer.has_host and not linked.is_library(unit, name):
        raise linked.unseen(name)
    if not function:
        what = "`assert`" if name == "__assert_fail" else f"`{name}`"
        advice = "call it outside the loop; a kernel may call <math.h> and the program's own functions"
        if name in ("malloc", "calloc", "aligned_alloc", "free"):
            advice = "for scratch space, declare an array inside the loop, as in `double scratch[n]`"
        raise Refusal(f"a kernel cannot call {what}, which exists only on the host", advice, "host-call")
    if function in (ctx.frame.function, *ctx.frame.callers):
        raise Refusal(f"`{name}` is recursive, and a kernel cannot be", "rewrite it as a loop", "recursion")
    declared_parameters = parameters(function.node)
    if any(not isinstance(each, c_ast.Decl) for each in declared_parameters):
        raise Refusal(f"a kernel cannot call `{name}`: not all its parameters have types", "declare each one")
    if len(arguments) != len(declared_parameters):
        raise invalid(f"`{name}` takes {len(declared_parameters)} arguments, not {len(arguments)}")
    with ctx.at(node, "statements", limits.BLOCK_DEPTH), ctx.capture() as block, ctx.scope():
        values = expressions.arguments(ctx, arguments)
        ctx.known.other_units |= {unit} - {ctx.home}
        with ctx.inside(unit, function.node.decl):
            result = _inline(ctx, function, node, values)
    return _finished(ctx, block, result)


def _callee(ctx: Context, node: Node) -> tuple[Unit, str]:
    """A function's name, and a file in which it has that name."""
    if isinstance(node, c_ast.ID):
        found = ctx.unit.resolve(node.name, extent(node)[0])
        if not found or found.is_function:
            return ctx.unit, str(node.name)
    address = expressions.value(ctx, node)
    if (
        isinstance(address, Address)
        and len(address.choices) == 1
        and isinstance(address.choices[0][1], Callee)
    ):
        return address.choices[0][1].unit or ctx.unit, address.choices[0][1].name
    hint = "call the function by its name, choosing with `if` or `switch`"
    raise Refusal("a kernel cannot call through a pointer whose target is not known", hint, "host-call")


def _inline(ctx: Context, function: Function, node: Node, values: list[Value]) -> Value:
    caller = ctx.frame
    ctx.frame = frame = Frame(function, (*caller.calls, node), (*caller.callers, caller.function))
    try:
        for parameter, value in zip(function.parameters, values, strict=False):
            _bind(ctx, parameter, value)
        ctype = types.qualified(declarators.resolve(ctx, function.node.decl.type.type), False)
        items = function.node.body.block_items or []
        last = items[-1] if items and isinstance(items[-1], c_ast.Return) else None
        if last and last.expr and sum(isinstance(each, c_ast.Return) for each in function.nodes) == 1:
            statements.sequence(ctx, items[:-1])
            statements.refuse_open_gotos(ctx)
            with ctx.at(last):
                return operators.convert(ctx, expressions.value(ctx, last.expr), ctype)
        frame.result = None if ctype == types.VOID else memory.temporary(ctx, function.name, ctype)
        frame.returns = ctx.new_jump("return")
        with jumps.landing(ctx, frame.returns):
            statements.sequence(ctx, items)
            statements.refuse_open_gotos(ctx)
        return memory.load(ctx, frame.result) if frame.result else Nothing()
    finally:
        ctx.frame = caller


def _bind(ctx: Context, parameter: Declaration, value: Value) -> None:
    ctype = declarators.declared_type(ctx, parameter.node, is_parameter=True)
    value = operators.convert(ctx, value, ctype)
    var, ctx.frame.variables[id(parameter.node)] = memory.new_local(
        ctx, parameter.name, ctype, id(parameter.node)
    )
    memory.define(ctx, var, value)
    ctx.copies.add(var)
    if (isinstance(value, Number) or (isinstance(value, Aggregate) and isinstance(value.expr, ir.Ref))) and (
        not ctx.known.assumes("written", var.name) and ctx.is_stable(value.expr)
    ):
        ctx.aliases[var] = value.expr


def statement_expression(ctx: Context, node: Node) -> Value:
    *items, last = node.block_items or [c_ast.EmptyStatement()]
    with ctx.capture() as block, ctx.scope():
        if is_expression(last):
            statements.sequence(ctx, items)
            result = expressions.value(ctx, last)
        else:
            statements.sequence(ctx, [*items, last])
            result = Nothing()
    return _finished(ctx, block, result)


def _finished(ctx: Context, block: list[ir.Stmt], result: Value) -> Value:
    if isinstance(result, Number):
        block, expr = _without_temporaries(block, result.expr)
        result = Number(result.type, expr)
    ctx.emit(*block)
    return memory.pinned(ctx, result) if walk.written(block) - walk.declared(block) else result


def _assigned(block: ir.Block, var: ir.Var) -> ir.Expr | None:
    """What a tree of `if`s does, if all it does is to set one variable."""
    match block:
        case (ir.Assign(target, value),) if target == ir.Ref(var):
            return value
        case (ir.If(condition, then, otherwise),):
            first, second = _assigned(then, var), _assigned(otherwise, var)
            return first and second and arithmetic.select(condition, first, second)
    return None


def _without_temporaries(block: list[ir.Stmt], result: ir.Expr) -> tuple[list[ir.Stmt], ir.Expr]:
    if isinstance(result, ir.Ref) and block and (chosen := _assigned((block[-1],), result.var)):
        rest = [stmt for stmt in block[:-1] if stmt != ir.Declare(result.var)]
        if len(rest) < len(block) - 1 and result.var not in walk.mentioned(tuple(rest)) | walk.variables(
            chosen
        ):
            block, result = rest, chosen
    declarations = [stmt for stmt in block if isinstance(stmt, ir.Declare)]
    if len(declarations) < len(block):
        return block, result
    kept: list[ir.Stmt] = []
    needed: set[ir.Var] = set()
    for stmt in reversed(declarations):
        uses = [ref for ref in walk.refs(result) if ref.var == stmt.var]
        if not uses and stmt.var not in needed | walk.variables(result):
            continue
        if stmt.var not in needed and _is_worth_substituting(stmt, Counter(uses), result):
            assert stmt.value and not isinstance(stmt.value, tuple)
            result = arithmetic.substituted(result, {stmt.var: stmt.value})
        else:
            kept.append(stmt)
            needed |= walk.read([stmt])
    return kept[::-1], result


def _is_worth_substituting(stmt: ir.Declare, uses: Counter[ir.Ref], result: ir.Expr) -> bool:
    value = stmt.value
    if value is None or isinstance(value, tuple) or set(uses) != {ir.Ref(stmt.var)}:
        return False
    if arithmetic.is_larger(result, _SMALL_RESULT) or arithmetic.is_larger(value, _SMALL_RESULT):
        return False
    is_cheap = not arithmetic.is_larger(value, _SMALL_ARGUMENT)
    return uses.total() == 1 or (
        is_cheap and not any(isinstance(e, ir.Call) for e in walk.subexpressions(value))
    )
