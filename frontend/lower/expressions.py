"""Lower C expressions. Side effects are emitted as statements, and what is returned is pure."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from pycparser import c_ast

from nomp.frontend.lower import calls, initializers, memory, names, operators, pointers
from nomp.frontend.lower.context import Context, merged
from nomp.frontend.lower.values import NULL, Address, Aggregate, Nothing, Number, Place, Value, only
from nomp.frontend.types import declarators, literals, types
from nomp.frontend.types.types import ArrayOf, CType, Pointer, Record, Refusal, invalid
from nomp.grammar.c.syntax import Node, Unparsed
from nomp.grammar.diagnostics import nearest
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, build, walk

_STEPS = {"++": "+", "--": "-", "p++": "+", "p--": "-"}


def value(ctx: Context, node: Node) -> Value:
    with ctx.at(node):
        found = _evaluate(ctx, node)
        return memory.load(ctx, found) if isinstance(found, Place) else found


def evaluate(ctx: Context, node: Node) -> Value | Place:
    with ctx.at(node):
        return _evaluate(ctx, node)


def effect(ctx: Context, node: Node) -> None:
    """Lower an expression whose value is not used."""
    with ctx.at(node):
        if isinstance(node, c_ast.ExprList):
            for each in node.exprs:
                effect(ctx, each)
        elif isinstance(node, c_ast.Assignment) or (isinstance(node, c_ast.UnaryOp) and node.op in _STEPS):
            _assignment(ctx, node, is_used=False)
        else:
            _evaluate(ctx, node)


def place(ctx: Context, node: Node) -> Place:
    if isinstance(node, c_ast.UnaryOp) and node.op.startswith(("__real", "__imag")):
        number = place(ctx, node.expr)
        if isinstance(number.type, types.Arithmetic) and number.type.scalar.is_complex:
            halves = Place(ArrayOf(types.real_part(number.type), None), number.choices)
            return halves.element(arithmetic.long("imag" in node.op))
    found = evaluate(ctx, node)
    if not isinstance(found, Place):
        raise invalid("a variable, an element or a member is needed here")
    return found


def condition(ctx: Context, node: Node) -> ir.Expr:
    with ctx.at(node):
        return operators.truth(ctx, value(ctx, node))


def integer(ctx: Context, node: Node) -> ir.Expr:
    with ctx.at(node):
        return operators.number(value(ctx, node), integer=True).expr


def constant(ctx: Context, node: Node) -> int:
    with ctx.at(node), ctx.without_effects():
        found = build.constant(integer(ctx, node))
        if found is None:
            raise Refusal("this must be an integer constant")
        return found


def type_of(ctx: Context, node: Node) -> CType:
    with ctx.without_effects():
        return evaluate(ctx, node).type


def _evaluate(ctx: Context, node: Node) -> Value | Place:
    match node:
        case c_ast.ID(name=name) if name in ctx.marks.placeholders and not ctx.frame.calls:
            return ctx.marks.placeholders[name]
        case c_ast.ID(name="__func__" | "__FUNCTION__"):
            return _string(ctx, c_ast.Constant("string", f'"{ctx.frame.function.name}"', node.coord), node)
        case c_ast.ID():
            return names.lookup(ctx, node)
        case c_ast.Constant():
            return _literal(ctx, node)
        case c_ast.ArrayRef():
            return _subscript(ctx, node)
        case c_ast.BinaryOp():
            if node.op in ("&&", "||"):
                return _logical(ctx, node)
            return operators.binary(ctx, node.op, *in_order(ctx, [node.left, node.right]))
        case c_ast.StructRef():
            return _member(ctx, node)
        case c_ast.UnaryOp():
            return _unary(ctx, node)
        case c_ast.Assignment():
            return _assignment(ctx, node, is_used=True)
        case c_ast.TernaryOp():
            return _conditional(ctx, node)
        case c_ast.Cast():
            ctype = declarators.resolve(ctx, node.to_type)
            return operators.convert(ctx, value(ctx, node.expr), ctype)
        case c_ast.FuncCall():
            return calls.call(ctx, node)
        case c_ast.ExprList():
            for each in node.exprs[:-1]:
                effect(ctx, each)
            return value(ctx, node.exprs[-1])
        case c_ast.CompoundLiteral():
            ctype = initializers.completed(ctx, declarators.resolve(ctx, node.type), node.init)
            return initializers.define(ctx, "literal", ctype, node.init, node)[1]
        case c_ast.Compound():
            return calls.statement_expression(ctx, node)
        case c_ast.GenericSelection():
            return evaluate(ctx, _generic_choice(ctx, node))
        case Unparsed():
            raise ctx.unit.unreadable(node.culprit, node.position)
    raise invalid("an expression is needed here")


def in_order(ctx: Context, nodes: list[Node]) -> list[Value]:
    """Evaluate from left to right, keeping each value safe from the effects of those after it."""
    values: list[Value] = []
    for node in nodes:
        with ctx.capture() as effects:
            following = value(ctx, node)
        if effects and walk.written(effects) - walk.declared(effects):
            values = [memory.pinned(ctx, each) for each in values]
        ctx.emit(*effects)
        values.append(following)
    return values


def arguments(ctx: Context, nodes: list[Node]) -> list[Value]:
    """C leaves the order open. Follow the host compiler, so that results agree even so."""
    macros = ctx.unit.source.macros
    order = -1 if "__x86_64__" in macros and "__clang__" not in macros else 1
    return in_order(ctx, nodes[::order])[::order]


def _literal(ctx: Context, node: Node) -> Value | Place:
    if node.value.startswith("L") and ctx.unit.settings.short_wchar:
        raise Refusal("a kernel cannot use wide literals under `-fshort-wchar`", "write them with `u`")
    if node.type == "string":
        return _string(ctx, node, node)
    if node.type == "char":
        return Number(*literals.character(node.value, ctx.char, ctx.wchar))
    if node.value == "nullptr":
        return Address(Pointer(types.VOID), only(NULL))
    if node.value in ("true", "false"):
        return Number(types.NAMED["_Bool"], ir.Const(ir.BOOL, int(node.value == "true")))
    return Number(*literals.number(node.value))


def _string(ctx: Context, literal: Node, owner: Node) -> Place:
    kind, units = literals.string(literal.value, ctx.char, ctx.wchar)
    return initializers.table(ctx, "text", ArrayOf(kind, arithmetic.long(len(units))), literal, owner)


def _dereference(ctx: Context, address: Value, index: ir.Expr) -> Place:
    if not isinstance(address, Address):
        raise invalid("this is neither an array nor a pointer")
    return Place(address.type.target, pointers.advanced(ctx, address, index).choices)


def _subscript(ctx: Context, node: Node) -> Place:
    array, index = in_order(ctx, [node.name, node.subscript])
    if isinstance(index, Address):
        array, index = index, array
    return _dereference(ctx, array, operators.number(index, integer=True).expr)


def _member(ctx: Context, node: Node) -> Place:
    if node.type == "->":
        found: Value | Place = _dereference(ctx, value(ctx, node.name), arithmetic.ZERO)
    else:
        found = evaluate(ctx, node.name)
    return member(memory.materialised(ctx, found) if isinstance(found, Aggregate) else found, node.field.name)


def member(owner: Value | Place, name: str) -> Place:
    if not isinstance(owner, Place) or not isinstance(owner.type, Record):
        types.element(owner.type)
        raise invalid(f"`{name}` is asked of something that is not a struct")
    definition = owner.type.definition
    if not (path := definition.path_to(name)):
        hint = nearest(name, (each.name for each in definition.layout.members if each.name))
        raise Refusal(f"this {definition.label} has no member `{name}`", hint, "unknown-name")
    for step in path:
        owner = owner.member(step)
    return owner


def _unary(ctx: Context, node: Node) -> Value | Place:
    if node.op in _STEPS:
        return _assignment(ctx, node, is_used=True)
    if node.op == "*":
        return _dereference(ctx, value(ctx, node.expr), arithmetic.ZERO)
    if node.op == "&":
        found = place(ctx, node.expr)
        if found.bits:
            raise invalid("a bit-field has no address")
        return Address(Pointer(found.type), found.choices)
    if node.op == "sizeof" or "lignof" in node.op:
        is_type = isinstance(node.expr, c_ast.Typename)
        ctype = declarators.resolve(ctx, node.expr) if is_type else type_of(ctx, node.expr)
        size = types.size(ctype) if node.op == "sizeof" else arithmetic.long(types.alignment(ctype))
        return Number(types.SIZE, arithmetic.cast(ir.ULONG, size))
    return operators.unary(ctx, node.op, value(ctx, node.expr))


def _assignment(ctx: Context, node: Node, is_used: bool) -> Value:
    is_step = isinstance(node, c_ast.UnaryOp)
    op, left = (_STEPS[node.op], node.expr) if is_step else (node.op[:-1], node.lvalue)
    target = place(ctx, left)
    if isinstance(target.type, ArrayOf | types.Opaque) or target.type.const:
        types.element(target.type)
        raise invalid(f"`{ctx.unit.text(left)[:60]}` cannot be assigned to")
    with ctx.capture() as effects:
        new = Number(types.INT, arithmetic.TRUE) if is_step else value(ctx, node.rvalue)
    is_variable = isinstance(left, c_ast.ID)
    if (is_used and not is_variable) or (effects and walk.written(effects) - walk.declared(effects)):
        target = Place(target.type, pointers.pinned(ctx, target.choices), target.bits)
    ctx.emit(*effects)
    result = None
    if op:
        with ctx.at(left):
            old = memory.load(ctx, target)
        if is_used and node.op.startswith("p"):
            result = memory.pinned(ctx, old)
        new = operators.binary(ctx, op, old, new)
    new = operators.convert(ctx, new, target.type)
    with ctx.at(left):
        memory.store(ctx, target, new)
        return result or (memory.load(ctx, target) if is_used else Nothing())


@contextmanager
def _maybe(ctx: Context) -> Iterator[list[ir.Stmt]]:
    """Capture code that may or may not run."""
    before = ctx.flow
    with ctx.capture() as block:
        yield block
    ctx.flow = merged(before, ctx.flow)


def _logical(ctx: Context, node: Node) -> Number:
    left = condition(ctx, node.left)
    if isinstance(left, ir.Const):
        return Number(
            types.INT, condition(ctx, node.right) if bool(left.value) == (node.op == "&&") else left
        )
    with _maybe(ctx) as effects:
        right = condition(ctx, node.right)
    if not effects:
        return Number(types.INT, arithmetic.binary(node.op, left, right))
    result = ir.Ref(ctx.variable("test", ir.INT, id(node)))
    ctx.known.learn("written", result.var.name)
    needed = arithmetic.binary("!=" if node.op == "&&" else "==", result, arithmetic.FALSE)
    then = (*effects, ir.Assign(result, right, ctx.span))
    ctx.emit(ir.Declare(result.var, left, ctx.span), ir.If(needed, then, (), ctx.span))
    return Number(types.INT, result)


def _conditional(ctx: Context, node: Node) -> Value:
    tested = value(ctx, node.cond)
    tested = tested if node.iftrue else memory.pinned(ctx, tested)
    test = operators.truth(ctx, tested)

    def side(taken: bool) -> Value:
        inner = node.iftrue if taken else node.iffalse
        return value(ctx, inner) if inner else tested

    if isinstance(test, ir.Const):
        with ctx.without_effects():
            skipped = side(not test.value)
        chosen = side(bool(test.value))
        return operators.convert(ctx, chosen, operators.conditional_type(chosen, skipped))
    before, sides = ctx.flow, []
    for taken in (True, False):
        ctx.flow = before
        with ctx.capture() as effects:
            sides.append((side(taken), effects, ctx.flow))
    ctype = operators.conditional_type(sides[0][0], sides[1][0])
    then, otherwise = (operators.convert(ctx, found, ctype) for found, _, _ in sides)
    if not sides[0][1] and not sides[1][1]:
        return operators.select(test, then, otherwise)
    ctx.flow = before
    result = None if ctype == types.VOID else memory.temporary(ctx, "chosen", ctype)
    flows = []
    for found, (_, effects, ctx.flow) in zip((then, otherwise), sides, strict=True):
        with ctx.capture() as stores:
            if result:
                memory.store(ctx, result, found)
        effects += stores
        flows.append(ctx.flow)
    ctx.flow = merged(*flows)
    ctx.emit(ir.If(test, tuple(sides[0][1]), tuple(sides[1][1]), ctx.span))
    return memory.load(ctx, result) if result else Nothing()


def _generic_choice(ctx: Context, node: Node) -> Node:
    with ctx.without_effects():
        ctype = value(ctx, node.expr).type
    for each in sorted(node.associations, key=lambda each: each.type is None):
        listed = each.type and declarators.resolve(ctx, each.type)
        if not listed or (types.compatible(ctype, listed) and not types.leaf(listed).const):
            return each.expr
    raise invalid("no association of this `_Generic` matches")
