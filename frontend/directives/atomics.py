"""The four forms of `atomic`, and GCC's functions for it. All but an update are one Exchange."""

from __future__ import annotations

import re
from dataclasses import replace

from pycparser import c_ast

from nomp.frontend.lower import expressions, memory, operators
from nomp.frontend.lower.atomic import make_atomic
from nomp.frontend.lower.context import Context
from nomp.frontend.lower.values import Address, Nothing, Number, Place, Value
from nomp.frontend.types.types import Arithmetic
from nomp.grammar.c.syntax import LOOPS, Directive, Node, descendants
from nomp.grammar.diagnostics import NompError, Span
from nomp.grammar.directives.openacc import ATOMIC_CLAUSES
from nomp.grammar.directives.syntax import Line
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, walk

_EXAMPLES = {
    "read": "`v = x;`",
    "write": "`x = value;`",
    "update": "`x += value;`, `x++;` or `x = x * value;`",
    "capture": "`v = x++;`, `v = x += value;` or `{ v = x; x += value; }`",
}
_OPERATORS = {"add": "+", "sub": "-", "and": "&", "or": "|", "xor": "^"}
_BUILT_IN = re.compile(r"__(?:sync_fetch_and|atomic_fetch)_(\w+)|__sync_(\w+)_and_fetch|__atomic_(\w+)_fetch")


def _form(line: Line) -> str:
    clause = line.first(*ATOMIC_CLAUSES)
    return clause.name if clause else "update"


def _malformed(line: Line) -> NompError:
    message = f"this statement is not one that `atomic {_form(line)}` takes"
    return NompError("atomic-form", message, line.span, f"write it as {_EXAMPLES[_form(line)]}")


def _changed(node: Node) -> Node | None:
    if isinstance(node, c_ast.UnaryOp) and node.op.endswith(("++", "--")):
        return node.expr
    return node.lvalue if isinstance(node, c_ast.Assignment) else None


def _is_copy(node: Node) -> bool:
    return isinstance(node, c_ast.Assignment) and node.op == "="


def _same(a: Node, b: Node | None) -> bool:
    def spelling(root: Node) -> list[object]:
        return [(type(n), [getattr(n, name) for name in n.attr_names], _field(n)) for n in descendants(root)]

    return b is not None and spelling(a) == spelling(b)


def _field(node: Node) -> str:
    return str(node.field.name) if isinstance(node, c_ast.StructRef) else ""


def _is_update(node: Node) -> bool:
    if not _is_copy(node):
        return _changed(node) is not None
    return any(_same(each, node.lvalue) for each in descendants(node.rvalue))


def parts(line: Line, node: Node) -> tuple[Node | None, Node | None, bool]:
    """The statement that changes `x`, the `v` that captures it, and whether `v` gets the old value."""
    form = _form(line)
    items = (node.block_items or []) if isinstance(node, c_ast.Compound) else [node]
    match form, items:
        case "update", [only] if _is_update(only):
            return only, None, False
        case "write", [only] if _is_copy(only):
            return only, None, False
        case "read", [only] if _is_copy(only) and _is_place(only.rvalue):
            return None, only.lvalue, True
        case "capture", [only] if _is_copy(only) and _is_update(only.rvalue):
            return only.rvalue, only.lvalue, only.rvalue.op.startswith("p")
        case "capture", [first, second] if _is_copy(first) and _same(first.rvalue, _changed(second)):
            return second, first.lvalue, True
        case "capture", [first, second] if _is_copy(second) and _same(second.rvalue, _changed(first)):
            return first, second.lvalue, False
    raise _malformed(line)


def _is_place(node: Node) -> bool:
    is_pointee = isinstance(node, c_ast.UnaryOp) and node.op == "*"
    return is_pointee or isinstance(node, c_ast.ID | c_ast.ArrayRef | c_ast.StructRef)


def lower(ctx: Context, line: Line, node: Node) -> None:
    change, captor, gets_old = parts(line, node)
    shared = (
        _changed(change) if change else (node.block_items[0] if hasattr(node, "block_items") else node).rvalue
    )
    ctype = expressions.type_of(ctx, shared)
    if not isinstance(ctype, Arithmetic):
        raise NompError("unsupported", "only a number can be accessed atomically", ctx.unit.span(shared))
    if ctype.const or ctx.unevaluated:
        expressions.effect(ctx, node)
        return
    with ctx.capture() as block:
        if change:
            expressions.effect(ctx, change)
        else:
            place = expressions.place(ctx, shared)
            memory.store(ctx, place, memory.load(ctx, place))
    if _form(line) == "update":
        ctx.emit(*make_atomic(ctx, tuple(block), line.span))
        return
    old, new = _exchange(ctx, block, ctype, line.span)
    if captor:
        place = expressions.place(ctx, captor)
        memory.store(ctx, place, operators.convert(ctx, old if gets_old else new, place.type))


def _exchange(ctx: Context, block: list[ir.Stmt], ctype: Arithmetic, span: Span) -> tuple[Number, Number]:
    """Emit the block with its last store atomic. Returns the values before and after."""
    if not block or not isinstance(last := block.pop(), ir.Assign) or last.target.type != ctype.scalar:
        message = "nomp cannot access a bit-field atomically, nor choose between arrays while doing so"
        raise NompError("unsupported", message, span, "use one element of one array")
    ctx.emit(*block)
    ctx.atomics.add(last.target.var)
    old = ctx.variable("old", ctype.scalar)
    ctx.known.learn("written", old.name)
    value = _from_old(ctx, last.value, last.target, old)
    target = walk.with_subscripts(last.target, ctx.pin)
    ctx.emit(ir.Declare(old, None, last.span), ir.Exchange(target, old, value, last.span))
    ctype = replace(ctype, const=False)
    return Number(ctype, ir.Ref(old)), Number(ctype, value)


def built_in(ctx: Context, name: str, call: Node) -> Value | None:
    """As `__sync_fetch_and_add`. Only under a directive are the threads that it is meant for the kernel's."""
    found, arguments = _BUILT_IN.fullmatch(name), call.args.exprs if call.args else []
    op = found and _OPERATORS.get(found[found.lastindex or 0])
    is_directed = isinstance(ctx.region, Directive) and ctx.region.word in ("omp", "acc")
    if not found or not op or not is_directed or len(arguments) < 2:
        return None
    address, operand, *_ = expressions.in_order(ctx, arguments)
    if not isinstance(address, Address) or not isinstance(ctype := address.type.target, Arithmetic):
        return None
    if ctx.unevaluated:
        return memory.placeholder(ctx, ctype)
    place, operand = Place(ctype, address.choices), operators.convert(ctx, operand, ctype)
    with ctx.capture() as block:
        changed = operators.binary(ctx, op, memory.load(ctx, place), operand)
        memory.store(ctx, place, operators.convert(ctx, changed, ctype))
    if _is_statement(ctx, call):
        ctx.emit(*make_atomic(ctx, tuple(block), ctx.span))
        return Nothing()
    old, new = _exchange(ctx, [*block[:-1], *map(_wrapping, block[-1:])], ctype, ctx.span)
    return old if found[1] else new


def _wrapping(stmt: ir.Stmt) -> ir.Stmt:
    """These functions' signed sums wrap, where a C compiler would take it that they cannot."""
    if not isinstance(stmt, ir.Assign) or not isinstance(value := stmt.value, ir.Binary):
        return stmt
    signed = arithmetic.scalar(value)
    if not (unsigned := {ir.INT: ir.UINT, ir.LONG: ir.ULONG}.get(signed)):
        return stmt
    left, right = (arithmetic.cast(unsigned, each) for each in (value.left, value.right))
    return replace(stmt, value=arithmetic.cast(signed, arithmetic.binary(value.op, left, right)))


def _is_statement(ctx: Context, node: Node) -> bool:
    """The last statement of `({ ... })` gives its value."""
    parents = ctx.frame.function.parents
    parent = parents.get(id(node))
    if isinstance(parent, c_ast.Compound):
        return parent.block_items[-1] is not node or _is_statement(ctx, parent)
    if isinstance(parent, (c_ast.If, *LOOPS)):
        return any(getattr(parent, part, None) is node for part in ("iftrue", "iffalse", "stmt"))
    return isinstance(parent, c_ast.FuncDef | c_ast.Case | c_ast.Default | Directive)


def _from_old(ctx: Context, expr: ir.Expr, target: ir.Ref, old: ir.Var) -> ir.Expr:
    """The new value in terms of `old`, with the operands read once, beforehand."""
    if expr == target:
        return ir.Ref(old)
    if target not in walk.refs(expr):
        return ctx.pin(expr, "operand")
    if isinstance(expr, ir.Select) or (isinstance(expr, ir.Binary) and expr.op in ("&&", "||")):
        return walk.rewrite(expr, lambda each: ir.Ref(old) if each == target else each)
    return walk.with_operands(expr, lambda each: _from_old(ctx, each, target, old))
