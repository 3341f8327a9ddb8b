"""The rules for a directive that need its surroundings: declarations, types and enclosing directives."""

from __future__ import annotations

from dataclasses import replace

from pycparser import c_ast

from nomp.frontend.directives import atomics, nests
from nomp.frontend.directives.constructs import Action, Construct, Item
from nomp.frontend.lower import expressions, names
from nomp.frontend.lower.context import Context, Reported
from nomp.frontend.types import types
from nomp.frontend.types.types import Arithmetic, ArrayOf, CType, Pointer
from nomp.grammar.c.scopes import Declaration
from nomp.grammar.c.syntax import Directive, Node, Unparsed, descendants, extent
from nomp.grammar.diagnostics import NompError
from nomp.grammar.directives.openacc import LEVELS
from nomp.grammar.directives.syntax import Clause, Variable
from nomp.grammar.pragma.pragmas import Fragment

_SIZES = ("num_gangs", "num_workers", "vector_length", "tile", *LEVELS)
_EXPRESSIONS = ("if", "async", "wait", "device_num", "default_async", *_SIZES)
_NEEDS_POINTER = ("deviceptr", "attach", "detach")
_NAMES_VARIABLES = ("private", "firstprivate", "reduction", "use_device", "link", *_NEEDS_POINTER)
_LVALUES = (c_ast.ID, c_ast.ArrayRef, c_ast.StructRef)


def parsed(ctx: Context, fragment: Fragment) -> Node:
    """An expression that the host evaluates, whose names are all declared."""
    root = ctx.unit.expression(fragment.text, fragment.start)
    nodes = list(descendants(root))
    called = {id(node.name) for node in nodes if isinstance(node, c_ast.FuncCall)}
    for node in nodes:
        if isinstance(node, Unparsed):
            raise ctx.unit.unreadable(node.culprit, node.position)
        if isinstance(node, c_ast.ID) and id(node) not in called and "__builtin" not in fragment.text:
            found = ctx.unit.resolve(node.name, fragment.start)
            if not found:
                raise names.unknown(ctx, node)
    return root


def type_of(ctx: Context, variable: Variable) -> CType | None:
    """The type of the base, or None where only the host compiler can tell."""
    node, text, span = parsed(ctx, variable.base), variable.base.text, variable.whole.span
    found = ctx.unit.resolve(variable.name, variable.base.start)
    is_place = isinstance(node, _LVALUES) or (isinstance(node, c_ast.UnaryOp) and node.op == "*")
    if not found or not found.is_variable or not (is_place or variable.extents):
        raise NompError("clause-arguments", f"`{text}` is not a variable", span, "name one, or a section")
    for each in variable.extents:
        for bound in filter(None, (each.start, each.length)):
            parsed(ctx, bound)
    try:
        ctype = expressions.type_of(ctx, node)
    except Reported:
        return None
    except NompError as error:
        if error.diagnostic.rule in ("invalid-c", "limit") or "no member" in error.diagnostic.message:
            raise
        return None
    inner = ctype
    for each in variable.extents:
        if not isinstance(inner, ArrayOf | Pointer):
            message = f"`{variable.whole.text}` has more subscripts than `{text}` has dimensions"
            raise NompError("bad-section", message, span, "name a scalar or a struct without brackets")
        if not each.length and not each.is_single and not (isinstance(inner, ArrayOf) and inner.length):
            message = f"this section of `{text}` needs a length, since its size is not known"
            raise NompError("bad-section", message, span, f"write it as `{text}[0:n]`")
        inner = inner.element if isinstance(inner, ArrayOf) else inner.target
    return ctype


def typed_items(ctx: Context, construct: Construct) -> list[Item]:
    found = []
    for item in construct.items:
        is_pointer = isinstance(type_of(ctx, item.variable), Pointer) and not item.variable.extents
        found.append(replace(item, action=item.action | Action.IS_POINTER) if is_pointer else item)
    return found


def check_clauses(ctx: Context, construct: Construct) -> None:
    line = construct.line
    heads = [line.head] if line.name == "wait" else []
    conditions = line.every("self") if construct.kind == "compute" else ()
    for clause in (*heads, *conditions, *line.every(*_EXPRESSIONS)):
        for argument in clause.listed:
            if argument.value.text != "*" or not (clause.name == "tile" or argument.label == "static"):
                _check_expression(ctx, clause, argument.value)
            if argument.label == "dim" and nests.positive_constant(ctx, "dim", argument.value) > 3:
                raise NompError("clause-arguments", "`dim` is 1, 2 or 3", argument.value.span)
    for clause in (*([line.head] if line.name == "cache" else []), *line.every(*_NAMES_VARIABLES)):
        for variable in clause.variables:
            if ctype := type_of(ctx, variable):
                _check_type(clause, variable, ctype)


def _check_expression(ctx: Context, clause: Clause, fragment: Fragment) -> None:
    node = parsed(ctx, fragment)
    try:
        ctype = expressions.type_of(ctx, node)
    except (NompError, Reported):
        return
    if clause.name not in ("if", "self") and not (isinstance(ctype, Arithmetic) and ctype.scalar.is_integer):
        raise NompError("clause-arguments", f"`{clause.name}` takes an integer", fragment.span)


def _check_type(clause: Clause, variable: Variable, ctype: CType) -> None:
    element = types.leaf(ctype.target if isinstance(ctype, Pointer) and variable.extents else ctype)
    problem = ""
    if clause.name in _NEEDS_POINTER and (not isinstance(ctype, Pointer) or variable.extents):
        problem = "a pointer"
    elif clause.name == "reduction" and isinstance(element, Pointer) and not variable.extents:
        problem = "numbers; give a pointer a section"
    elif clause.name == "reduction" and isinstance(element, Arithmetic):
        if clause.label in ("&", "|", "^") and not element.scalar.is_integer:
            problem = f"integers with `{clause.label}`"
        elif clause.label in ("min", "max") and element.scalar.kind == "complex":
            problem = f"real numbers with `{clause.label}`"
    if problem:
        message = f"`{variable.whole.text}` has the wrong type: `{clause.name}` takes {problem}"
        raise NompError("clause-arguments", message, variable.whole.span)


def check_statement(ctx: Context, construct: Construct, directive: Directive) -> None:
    line = construct.line
    if construct.kind in ("compute", "loop", "data", "atomic") and not directive.stmt:
        message = f"`{line.name}` is not followed by a statement"
        raise NompError("misplaced-pragma", message, line.span, "put it before a loop or a block in braces")
    if construct.kind == "atomic":
        atomics.parts(line, directive.stmt)
    if construct.has_loop and not construct.is_target:
        nests.associated_loops(ctx, line, directive)


def check_default_none(ctx: Context, directive: Directive, named: set[Declaration]) -> None:
    """`named` are the variables in any clause that the region can see, or in one inside it."""
    nodes = list(descendants(directive))
    starts = [node.init for node in nodes if isinstance(node, c_ast.For)]
    stepped = {ctx.unit.text(each.lvalue) for each in starts if isinstance(each, c_ast.Assignment)}
    for node in nodes:
        found = ctx.unit.resolve(node.name, extent(node)[0]) if isinstance(node, c_ast.ID) else None
        is_outer = (
            found and found.is_variable and not extent(directive)[0] <= found.start < extent(directive)[1]
        )
        if is_outer and found not in named and node.name not in stepped:
            message = f"`{node.name}` is in no clause, and `default(none)` asks for one"
            hint = f"name it in a data clause, or add `firstprivate({node.name})`"
            raise NompError("default-none", message, ctx.unit.span(node), hint)
