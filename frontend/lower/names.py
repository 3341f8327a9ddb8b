"""What an identifier means in a kernel: a local, a constant, a function, or something of the host's."""

from __future__ import annotations

from functools import partial

from pycparser import c_ast

from nomp.frontend import liveness
from nomp.frontend.lower import expressions, initializers, linked, operators
from nomp.frontend.lower.context import Context, Reported
from nomp.frontend.lower.values import Callee, Number, Place, only, whole
from nomp.frontend.parameters import Residence
from nomp.frontend.types import declarators, types
from nomp.frontend.types.types import Arithmetic, ArrayOf, Refusal
from nomp.grammar.c.scopes import Declaration
from nomp.grammar.c.syntax import Directive, Node, children, extent
from nomp.grammar.diagnostics import NompError, nearest
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, walk

_PURE = (c_ast.Constant, c_ast.BinaryOp, c_ast.TernaryOp)
_SIGNS = ("+", "-", "~", "!")


def lookup(ctx: Context, node: Node) -> Place | Number:
    found = ctx.unit.resolve(node.name, extent(node)[0])
    if not found:
        raise unknown(ctx, node)
    if isinstance(found.node, c_ast.Enumerator):
        return declarators.enumerator(ctx, found.owner, found.node)
    if id(found.node) in ctx.frame.variables:
        return ctx.frame.variables[id(found.node)]
    if not found.is_variable:
        defined = linked.definition(ctx, ctx.unit, node.name)
        return Place(types.FUNCTION, only(Callee(node.name, defined[0] if defined else ctx.unit)))
    is_global = found.at_file_scope or "extern" in found.node.storage
    if not is_global and (ctx.frame.calls or ctx.is_in_region(found.start)):
        raise Reported
    return outer_variable(ctx, found) if ctx.unit is ctx.home else _linked_global(ctx, found)


def _linked_global(ctx: Context, found: Declaration) -> Place:
    """One that another file's function names. That file may know more of its type than the kernel's does."""
    unit, standing = linked.representative(ctx, found)
    with ctx.inside(unit, standing.node):
        place = outer_variable(ctx, standing)
    if isinstance(place.type, ArrayOf) and place.type.length is None:
        return Place(declarators.declared_type(ctx, found.node, host_length), place.choices)
    return place


def unknown(ctx: Context, node: Node) -> NompError:
    hint = nearest(node.name, ctx.unit.names_near(extent(node)[0]))
    hint = hint if hint.startswith("did") else "declare it before this line"
    return NompError("unknown-name", f"`{node.name}` is not declared here", ctx.unit.span(node), hint)


def _is_visible(ctx: Context, found: Declaration) -> bool:
    """Whether its name means it where the kernel is launched."""
    if ctx.unit is not ctx.home:
        return False
    site = extent(ctx.region)[0]
    declared = ctx.unit.file_scope(found.name)[0] if found.at_file_scope else found
    return declared.start < site and ctx.unit.resolve(found.name, site) is found


def outer_variable(ctx: Context, found: Declaration) -> Place:
    outer = ctx.outer
    if found not in outer.variables:
        if not outer.has_host and not found.is_parameter:
            return _without_host(ctx, found)
        probe = found.name if _is_visible(ctx, found) else ""
        if not probe and not found.at_file_scope:
            raise Refusal(f"the kernel needs a `{found.name}` that is hidden here", "rename one of the two")
        ctype = declarators.declared_type(ctx, found.node, host_length, probe, found.is_parameter)
        residence: Residence = "value"
        if isinstance(ctype, ArrayOf):
            # The author of a `for` pragma cannot map another file's array, so a launch copies it.
            is_unnamed = ctx.unit is not ctx.home and not isinstance(ctx.region, Directive)
            residence = "constant" if (types.leaf(ctype).const or is_unnamed) and ctype.length else "mapped"
        host = f"&{found.name}" if probe else f"nomp_address_of_{found.name}()"
        host = host if ctx.unit is ctx.home else linked.address_call(ctx.unit, found.name)
        root = outer.add(found.name, ctype, residence, host, ctx.span)
        root.probe, root.declaration = probe, found
        outer.variables[found] = whole(root.var, ctype)
        if outer.has_host and isinstance(ctype, Arithmetic) and is_fixed(ctx, found, constants_only=True):
            with ctx.without_effects():
                value = operators.convert(ctx, expressions.value(ctx, found.node.init), ctype)
            if isinstance(value, Number) and isinstance(value.expr, ir.Const):
                ctx.aliases[root.var] = outer.constants[root.var] = value.expr
        if (
            residence == "constant"
            and "volatile" not in found.node.quals
            and not ctx.unit.is_weak(found.name)
        ):
            root.contents = initializers.contents(ctx, ctype, found.node.init, partial(_is_literal, ctx))
    return outer.variables[found]


def _without_host(ctx: Context, found: Declaration) -> Place:
    ctype = declarators.declared_type(ctx, found.node, declarators.constant_length)
    if not types.leaf(ctype).const or not found.node.init:
        raise Refusal(
            f"`{found.name}` is not a parameter of the function", "pass it as one, or make it const"
        )
    return initializers.table(ctx, found.name, ctype, found.node.init, found.node)


def is_fixed(ctx: Context, found: Declaration, constants_only: bool) -> bool:
    """Whether a scalar keeps its first value, and with `constants_only`, whether that is plain arithmetic."""
    node = found.node
    if "volatile" in node.quals or not isinstance(node.type, c_ast.TypeDecl):
        return False
    is_const = "const" in node.quals or "constexpr" in node.storage
    if constants_only:
        with ctx.at(ctx.node):
            return is_const and bool(node.init) and _is_plain(ctx, node.init, constants_only, found.start)
    function = ctx.unit.function_at(found.start)
    if is_const or not function or not found.is_automatic:
        return is_const and _is_visible(ctx, found)
    return _is_visible(ctx, found) and not liveness.may_change(function, found)


def _is_plain(ctx: Context, root: Node, constants_only: bool, before: int) -> bool:
    """Whether an expression is arithmetic on values that never change."""
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, c_ast.ID):
            found = ctx.unit.resolve(node.name, extent(node)[0])
            if not found or found.start >= before or found.is_function:
                return False
            if found.is_variable and not _is_fixed_cached(ctx, found, constants_only):
                return False
        elif isinstance(node, c_ast.Cast):
            pending.append(node.expr)
        elif isinstance(node, c_ast.UnaryOp) and node.op == "sizeof":
            continue
        elif isinstance(node, _PURE) or (isinstance(node, c_ast.UnaryOp) and node.op in _SIGNS):
            pending += children(node)
        else:
            return False
    return True


def _is_literal(ctx: Context, node: Node) -> bool:
    """Whether it is arithmetic on literals and enumerators, which adds no parameter to the kernel."""
    if isinstance(node, c_ast.ID):
        found = ctx.unit.resolve(node.name, extent(node)[0])
        return found is not None and isinstance(found.node, c_ast.Enumerator)
    if isinstance(node, c_ast.Cast):
        return _is_literal(ctx, node.expr)
    is_operator = isinstance(node, _PURE) or (isinstance(node, c_ast.UnaryOp) and node.op in _SIGNS)
    with ctx.at(node):
        return is_operator and all(_is_literal(ctx, each) for each in children(node))


def _is_fixed_cached(ctx: Context, found: Declaration, constants_only: bool) -> bool:
    if (found, constants_only) not in ctx.outer.fixed:
        ctx.outer.fixed[found, constants_only] = is_fixed(ctx, found, constants_only)
    return ctx.outer.fixed[found, constants_only]


def host_length(ctx: Context, dim: Node, probe: str) -> ir.Expr:
    """The length that a host array was given when it was declared, whatever its variables hold now."""
    length = None
    if (
        not ctx.outer.has_host
        or not ctx.unit.function_at(extent(dim)[0])
        or _is_plain(ctx, dim, False, 1 << 62)
    ):
        with ctx.without_effects():
            length = arithmetic.cast(ir.LONG, expressions.integer(ctx, dim))
    if length and all(ref.var in ctx.outer.roots and not ref.indices for ref in walk.refs(length)):
        return length
    if not probe or not ctx.outer.has_host:
        raise Refusal("the kernel cannot tell this array's length", "give the length as a plain variable")
    host = f"&(long){{sizeof {probe}[0] ? (long)(sizeof {probe} / sizeof {probe}[0]) : 0L}}"
    return ir.Ref(ctx.outer.add(f"{probe}_length", types.LONG, "value", host, ctx.span).var)
