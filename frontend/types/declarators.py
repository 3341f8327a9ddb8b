"""From the syntax of a type to the type."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from pycparser import c_ast

from nomp.frontend.lower import expressions, initializers, names
from nomp.frontend.lower.context import Context
from nomp.frontend.lower.values import Number
from nomp.frontend.types import layout, twins, types
from nomp.frontend.types.types import (
    NAMED,
    Arithmetic,
    ArrayOf,
    CType,
    Opaque,
    Pointer,
    Record,
    Refusal,
    invalid,
)
from nomp.grammar.c import scopes
from nomp.grammar.c.scopes import Declaration
from nomp.grammar.c.syntax import Node, extent
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, build, walk

# Gives an array's length from its declarator, and from C that has the array's type.
Measure = Callable[[Context, Node, str], ir.Expr]
_SPECIFIERS = {
    "signed",
    "unsigned",
    "short",
    "long",
    "int",
    "char",
    "float",
    "double",
    "_Complex",
    "__int128",
}
_BUILTIN = {"bool": "_Bool", "__int128_t": "__int128", "__uint128_t": "unsigned __int128"}


def evaluated_length(ctx: Context, dim: Node, probe: str) -> ir.Expr:
    length = arithmetic.cast(ir.LONG, expressions.integer(ctx, dim))
    if all(ref.var in ctx.outer.roots for ref in walk.refs(length)) and ctx.is_stable(length):
        return length
    var = ctx.variable("length", ir.LONG, id(dim))
    ctx.emit(ir.Declare(var, length, ctx.span))
    return ir.Ref(var)


def constant_length(ctx: Context, dim: Node, probe: str) -> ir.Expr:
    length = expressions.constant(ctx, dim)
    if length < 0:
        raise invalid("this array has a negative length")
    return arithmetic.long(length)


def declared_type(
    ctx: Context, decl: Node, measure: Measure = evaluated_length, probe: str = "", is_parameter: bool = False
) -> CType:
    """The type of a declaration, with a parameter's array as a pointer and a length from the initialiser."""
    if is_parameter and isinstance(decl.type, c_ast.ArrayDecl):
        target = resolve(ctx, decl.type.type, measure, probe and f"{probe}[0]")
        return Pointer(target, restrict="restrict" in decl.type.dim_quals)
    ctype = resolve(ctx, decl, measure, probe)
    if is_parameter and (isinstance(ctype, ArrayOf) or ctype == types.FUNCTION):
        return Pointer(ctype.element if isinstance(ctype, ArrayOf) else ctype)
    return initializers.completed(ctx, ctype, decl.init) if decl.init else ctype


def resolve(ctx: Context, node: Node, measure: Measure = evaluated_length, probe: str = "") -> CType:
    inner = probe and f"{probe}[0]"
    match node:
        case c_ast.Decl() | c_ast.Typedef() | c_ast.Typename():
            for attribute in ctx.unit.attributes.get(id(node), ()):
                if attribute.name not in ("packed", "aligned"):
                    return Opaque(f"__attribute__(({attribute.name}))")
            if isinstance(getattr(node.type, "type", None), c_ast.InferredType):
                with ctx.without_effects():
                    return expressions.value(ctx, node.init).type
            ctype = resolve(ctx, node.type, measure, probe)
            return types.qualified(ctype, True) if "constexpr" in getattr(node, "storage", ()) else ctype
        case c_ast.TypeDecl():
            ctype = resolve(ctx, node.type, measure, probe)
            if "restrict" in (node.quals or ()) and isinstance(ctype, Pointer):
                ctype = replace(ctype, restrict=True)
            return types.qualified(ctype, True) if "const" in (node.quals or ()) else ctype
        case c_ast.PtrDecl():
            return Pointer(
                resolve(ctx, node.type, measure, inner), "const" in node.quals, "restrict" in node.quals
            )
        case c_ast.ArrayDecl():
            length = measure(ctx, node.dim, probe) if node.dim else None
            return ArrayOf(resolve(ctx, node.type, measure, inner), length)
        case c_ast.FuncDecl():
            return types.FUNCTION
        case c_ast.IdentifierType():
            return _named(ctx, node, measure, probe)
        case c_ast.Struct() | c_ast.Union() | c_ast.Enum():
            return _tagged(ctx, node)
        case c_ast.TypeOf():
            is_type = isinstance(node.expr, c_ast.Typename)
            ctype = (
                resolve(ctx, node.expr, measure, probe) if is_type else expressions.type_of(ctx, node.expr)
            )
            return types.qualified(ctype, False) if "unqual" in node.op else ctype
    return Opaque("_BitInt")


def _named(ctx: Context, node: Node, measure: Measure, probe: str) -> CType:
    words = list(node.names)
    real = [word for word in words if word != "_Complex"]
    if set(words) <= _SPECIFIERS:
        longs = "long " * words.count("long")
        if {"float", "double"} & set(words) or not real:
            name = "float" if "float" in words else f"{longs}double"
        elif words == ["char"]:
            return ctx.char
        elif "char" in words:
            name = "unsigned char" if "unsigned" in words else "signed char"
        else:
            size = next((word for word in ("short", "__int128") if word in words), longs.strip() or "int")
            name = "unsigned " * ("unsigned" in words) + size
    else:
        found = ctx.unit.resolve(real[0], extent(node)[0]) if len(words) == 1 else None
        if found and isinstance(found.node, c_ast.Typedef):
            return _typedef(ctx, found, measure, probe)
        name = _BUILTIN.get(real[0], " ".join(real))
    name += " _Complex" * ("_Complex" in words)
    return NAMED.get(name) or Opaque(name)


def _typedef(ctx: Context, found: Declaration, measure: Measure, probe: str) -> CType:
    if id(found.node) in ctx.frame.typedefs:
        return ctx.frame.typedefs[id(found.node)]
    if not found.at_file_scope and measure is evaluated_length:
        # Declared before the kernel, so the lengths are the host's.
        measure, probe = names.host_length, f"(*({found.name} *)0)"
    with ctx.at(ctx.node):
        ctype = resolve(ctx, found.node, constant_length if found.at_file_scope else measure, probe)
    if found.at_file_scope and ctx.unit is ctx.home and isinstance(ctype, Record):
        ctype.definition.spelling = ctype.definition.spelling or found.name
    return ctype


def _tagged(ctx: Context, node: Node) -> CType:
    label, found = scopes.tag(node), None
    if node.name:
        found = ctx.unit.resolve(label, extent(node)[0])
        if not found:
            return Opaque(label)
        node = found.node
    if isinstance(node, c_ast.Enum):
        return _enum_type(ctx, node)
    # A function's head is parsed twice, so a definition is known by where it stands.
    key = ctx.unit, extent(node)[0]
    if key not in ctx.known.definitions:
        unit = ctx.unit

        def lay_out() -> types.Layout:
            with ctx.inside(unit, node):
                return layout.lay_out(ctx, node)

        definition = types.Definition(label if node.name else label.split()[0], lay_out)
        definition.is_foreign = unit is not ctx.home
        definition.spelling = label if found and found.at_file_scope and unit is ctx.home else ""
        ctx.known.definitions[key] = twins.shared(ctx, node, definition)
    return Record(ctx.known.definitions[key])


def _enum_type(ctx: Context, node: Node) -> CType:
    if node.underlying_type:
        return resolve(ctx, node.underlying_type)
    values = [build.constant(enumerator(ctx, node, each).expr) or 0 for each in node.values.enumerators]
    is_packed = any(each.name == "packed" for each in ctx.unit.attributes.get(id(node), ()))
    is_packed |= ctx.unit.settings.short_enums
    signed = ["signed char", "short", "int", "long"][0 if is_packed else 2 :]
    return _smallest(
        signed if min(values) < 0 else [f"unsigned {name.split()[-1]}" for name in signed], values
    )


def _smallest(spellings: list[str], values: list[int]) -> Arithmetic:
    for ctype in (NAMED[name] for name in spellings):
        if ctype.scalar.limits[0] <= min(values) and max(values) <= ctype.scalar.limits[1]:
            return ctype
    raise Refusal("this enum's values fit no integer type")


def enumerator(ctx: Context, enum: Node, wanted: Node) -> Number:
    known, following = ctx.known.enumerators, 0
    for each in () if id(wanted) in known else enum.values.enumerators:
        if id(each) not in known:
            value = expressions.constant(ctx, each.value) if each.value else following
            ctype = _smallest(["int", "unsigned int", "long", "unsigned long"], [value])
            known[id(each)] = Number(ctype, ir.Const(ctype.scalar, value))
        following = (build.constant(known[id(each)].expr) or 0) + 1
        if each is wanted:
            break
    return known[id(wanted)]
