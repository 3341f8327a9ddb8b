"""Guess the functions that a loop may call through a pointer. Each gets a kernel, and the host chooses."""

from __future__ import annotations

from functools import lru_cache

from pycparser import c_ast

from nomp.frontend import callees, liveness
from nomp.frontend.automatic.effort import changed_name
from nomp.frontend.clauses import Callback
from nomp.frontend.region import Region
from nomp.frontend.types import types
from nomp.grammar.c.scopes import Declaration, Function
from nomp.grammar.c.syntax import Node, changed_by, descendants, extent, parameters
from nomp.grammar.c.unit import Unit
from nomp.kernels import ir
from nomp.kernels.ir import walk

_MOST_VERSIONS = 8


def possible(unit: Unit, function: Function, loop: Node) -> list[Callback]:
    """For a loop that uses one such pointer."""
    nodes = list(descendants(loop))
    found = _of_local(unit, function, nodes) or _of_stored(unit, loop, nodes)
    return found if len(found) <= _MOST_VERSIONS else []


def keeps_pointer(region: Region) -> bool:
    """Whether the kernel surely leaves a pointer in memory alone. It stores pointers as unsigned numbers."""
    holders = {root.var for root in region.roots if any(types.pointer_leaves(types.leaf(root.type)))}
    stores = filter(None, map(walk.target, walk.statements(region.kernel.body)))
    return not (region.callback and region.callback.calls) or all(
        isinstance(ref.type, ir.Scalar) and ref.type != ir.ULONG and not ref.view
        for ref in stores
        if ref.var in holders
    )


def _of_stored(unit: Unit, loop: Node, nodes: list[Node]) -> list[Callback]:
    """As `model->pressure(x)`. Only the number of arguments tells which functions it may be."""
    calls = tuple(each for each in nodes if isinstance(each, c_ast.FuncCall) and not callees.name(unit, each))
    paths = {_path(unit, each.name) for each in calls}
    if len(paths) != 1 or not (path := paths.pop()):
        return []
    (variable, members), count = path, len(calls[0].args.exprs) if calls[0].args else 0
    if variable.name in map(changed_name, nodes) or "register" in variable.node.storage:
        return []
    names = {member.lstrip("->.") for member in members} | (
        {variable.name} if variable.at_file_scope else set()
    )
    return [
        Callback(variable, each.name, members, calls)
        for each in callees.pointed_at(unit)
        if len(parameters(each.node)) == count and _has_address(each)
        if not _assigns(unit, [loop, each.node.body], names)
    ]


def _assigns(unit: Unit, roots: list[Node], names: set[str]) -> bool:
    """Whether this code, or what it calls, may change a variable or a member of one of these names."""
    roots = [*roots, *(each.node.body for each in callees.closure(unit, roots))]
    changed = (changed_by(node) for root in roots for node in descendants(root))
    places = (each.field if isinstance(each, c_ast.StructRef) else each for each in changed)
    return any(isinstance(each, c_ast.ID) and each.name in names for each in places)


def _path(unit: Unit, node: Node) -> tuple[Declaration, tuple[str, ...]] | None:
    node = node.expr if isinstance(node, c_ast.UnaryOp) and node.op == "*" else node
    members: tuple[str, ...] = ()
    while isinstance(node, c_ast.StructRef):
        node, members = node.name, (node.type + node.field.name, *members)
    variable = unit.resolve(node.name, extent(node)[0]) if isinstance(node, c_ast.ID) else None
    is_function = variable and (members or _pointee(unit, variable))
    return (variable, members) if variable and variable.is_variable and is_function else None


def _of_local(unit: Unit, function: Function, nodes: list[Node]) -> list[Callback]:
    """A variable that the loop cannot change. It may pass that on to other functions."""
    used = {unit.resolve(each.name, extent(each)[0]) for each in nodes if isinstance(each, c_ast.ID)}
    pointers = [
        (each, found) for each in used if each and each.is_variable and (found := _pointee(unit, each))
    ]
    if len(pointers) != 1:
        return []
    ((variable, declarator),) = pointers
    is_changed = variable.name in map(changed_name, nodes) or liveness.is_address_taken(function, variable)
    if not variable.is_automatic or is_changed:
        return []
    targets = [
        each.name
        for each in callees.pointed_at(unit)
        if _signature(each.node.decl.type) == _signature(declarator) and _has_address(each)
    ]
    targets += (
        each.name for each in _mathematical(unit) if _signature(each.node.type) == _signature(declarator)
    )
    return [Callback(variable, each) for each in targets]


@lru_cache(maxsize=1)
def _mathematical(unit: Unit) -> list[Declaration]:
    """The functions of <math.h> whose addresses the file's functions take."""
    found: dict[str, Declaration] = {}
    for function in callees.readable_functions(unit):
        for node in (each for each in function.nodes if isinstance(each, c_ast.ID)):
            is_named = getattr(function.parents.get(id(node)), "name", None) is node
            is_member = getattr(function.parents.get(id(node)), "field", None) is node
            declared = None if is_named or is_member else unit.resolve(node.name, extent(node)[0])
            if declared and declared.is_function and callees.header(unit, node.name).startswith("math"):
                found[node.name] = declared
    return list(found.values())


def _pointee(unit: Unit, variable: Declaration) -> Node | None:
    """The function's declarator, past pointers and typedefs."""
    declarator = variable.node.type
    declarator = declarator.type if isinstance(declarator, c_ast.PtrDecl) else declarator
    if isinstance(declarator, c_ast.FuncDecl):
        return declarator
    words = getattr(declarator.type, "names", []) if isinstance(declarator, c_ast.TypeDecl) else []
    named = unit.resolve(words[0], variable.start) if len(words) == 1 else None
    is_typedef = named and named is not variable and isinstance(named.node, c_ast.Typedef)
    return _pointee(unit, named) if named and is_typedef else None


def _signature(declarator: Node) -> list[object]:
    """As it is spelled, without names and qualifiers."""
    parts = (
        each for each in descendants(declarator) if isinstance(each, c_ast.IdentifierType | c_ast.Struct)
    )
    return [getattr(each, "names", None) or each.name for each in parts]


def _has_address(function: Function) -> bool:
    declaration = function.node.decl
    return "inline" not in declaration.funcspec or "static" in declaration.storage
