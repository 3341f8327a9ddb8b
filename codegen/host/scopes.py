"""Tell libnomp when host memory that an `update` may have mapped comes to its end.

Otherwise the mapping would capture whichever variable comes to stand at that address. An automatic variable
gets a companion whose `cleanup` tells, and `free` and `realloc` get wrappers.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from pycparser import c_ast

from nomp.frontend import liveness
from nomp.frontend.program import Program
from nomp.grammar.c import tokens
from nomp.grammar.c.scopes import Declaration, Function
from nomp.grammar.c.syntax import Node, Unparsed, descendants, extent
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import NompError
from nomp.grammar.pragma import pragmas

# A brace, and what C wants before all else in a block.
_OPENING = re.compile(
    r"\{(?:(?:\s|# \d.*)*(?:#\s*pragma\s+(?:STDC|clang\s+fp|float_control).*\n|__label__[^;]*;))*"
)


def mapped_locals(program: Program) -> Iterator[tuple[str, int, int]]:
    """The name of each such variable, with the offsets just inside its block and after its declaration."""
    updates = [site for site in program.sites if isinstance(site.pragma, pragmas.Update)]
    functions = _with_callers(program.unit, [site.function for site in updates])
    for function in functions:
        named = [each.node for site in updates if site.function is function for each in site.movements]
        reached = _reached(function, named, {each.name for each in functions})
        for variable in sorted(reached, key=lambda each: each.start):
            is_local = variable.is_variable and not variable.is_parameter and variable.is_automatic
            if not is_local or not _may_be_mapped(program.unit, function, variable, named):
                continue
            if block := _block_to_end(function, variable):
                declared = _end_of_declaration(program.unit.source.text, variable.start)
                yield variable.name, _start_of_statements(program.unit.source.text, block), declared


def releases(program: Program) -> Iterator[int]:
    """The offset of each call of the C library's `free` or `realloc`."""
    unit = program.unit
    if not any(isinstance(site.pragma, pragmas.Update) for site in program.sites):
        return
    for call in re.finditer(r"\b(?:free|realloc)(?=\s*\()", unit.source.text):
        function = None if unit.source.origin(call.start()).is_system else _function_at(unit, call.start())
        uses = function.uses.get(None, ()) if function else ()
        declarations = unit.file_scope(call[0])
        is_library = declarations and all(unit.source.origin(each.start).is_system for each in declarations)
        if is_library and any(isinstance(use, c_ast.ID) and extent(use)[0] == call.start() for use in uses):
            yield call.start()


def _function_at(unit: Unit, offset: int) -> Function | None:
    try:
        return unit.function_at(offset)
    except NompError:
        return None  # C that only the host compiler can read


def _reached(function: Function, named: list[Node], updaters: set[str]) -> set[Declaration]:
    """The variables that go into an `update`, or into a call that leads to one, directly or by assignment."""

    def mentioned(*roots: Node) -> set[Declaration]:
        names = (each for root in roots for each in descendants(root) if isinstance(each, c_ast.ID))
        return {found for each in names if (found := function.resolve(each.name, extent(each)[0]))}

    sources: dict[Declaration, list[Node]] = defaultdict(list)
    for variable in (each for listed in function.declared.values() for each in listed):
        sources[variable] += filter(None, [getattr(variable.node, "init", None)])
    pending = list(mentioned(*named))
    for node in function.nodes:
        if isinstance(node, c_ast.FuncCall) and node.args and getattr(node.name, "name", "") in updaters:
            pending += mentioned(node.args)
        elif isinstance(node, c_ast.Assignment) and node.op == "=":
            for variable in mentioned(_owner(node.lvalue)):
                sources[variable] += [node.rvalue] if _may_be_address(node.rvalue) else []
    found: set[Declaration] = set()
    while pending:
        if (variable := pending.pop()) not in found:
            found.add(variable)
            pending += mentioned(*sources[variable])
    return found


def _may_be_address(node: Node) -> bool:
    if isinstance(node, c_ast.BinaryOp):
        return node.op in ("+", "-") and (_may_be_address(node.left) or _may_be_address(node.right))
    return not isinstance(node, c_ast.Constant)


def _owner(node: Node) -> Node:
    while isinstance(node, c_ast.ArrayRef) or (isinstance(node, c_ast.StructRef) and node.type == "."):
        node = node.name
    return node


def _with_callers(unit: Unit, functions: list[Function]) -> list[Function]:
    found = list(dict.fromkeys(functions))
    if not found:
        return []
    calls: dict[str, list[int]] = {}
    for call in re.finditer(r"\b(\w+)\s*\(", unit.source.text):
        calls.setdefault(call[1], []).append(call.start())
    seen = set(found)
    for function in found:
        for offset in calls.get(function.name, ()):
            caller = _function_at(unit, offset)
            if caller and caller not in seen:
                seen.add(caller)
                found.append(caller)
    return found


def _is_array(unit: Unit, declarator: Node) -> bool:
    inner = declarator.type.type if isinstance(declarator.type, c_ast.TypeDecl) else None
    named = isinstance(inner, c_ast.IdentifierType) and unit.resolve(inner.names[0], extent(inner)[0])
    if named and isinstance(named.node, c_ast.Typedef) and named.node is not declarator:
        return _is_array(unit, named.node)
    return isinstance(declarator.type, c_ast.ArrayDecl)


def _may_be_mapped(unit: Unit, function: Function, variable: Declaration, named: list[Node]) -> bool:
    if "register" in variable.node.storage or isinstance(variable.node.type, c_ast.PtrDecl):
        return False
    if variable.name in {getattr(_owner(each), "name", "") for each in named} or _is_array(
        unit, variable.node
    ):
        return True
    members = (function.parents.get(id(use)) for use in function.uses.get(variable, ()))
    is_struct = any(isinstance(each, c_ast.StructRef) and each.type == "." for each in members)
    return is_struct or liveness.is_address_taken(function, variable)


def _block_to_end(function: Function, variable: Declaration) -> Node | None:
    """No jump may enter the companion's scope, and a directive's statement must stay as it is."""
    block = function.parents.get(id(variable.node))
    if type(block) is not c_ast.Compound:
        return None
    if block is function.node.body and function.name == "main":
        return None
    if any(extent(each)[0] <= variable.start < extent(each)[1] for each in function.directives):
        return None
    inside = {id(node): node for node in descendants(block)}
    labels = {node.name for node in inside.values() if isinstance(node, c_ast.Label)}
    is_entered = labels and any(
        isinstance(node, Unparsed)
        or (isinstance(node, c_ast.Goto) and node.name in labels and id(node) not in inside)
        for node in function.nodes
    )
    switches = (descendants(node) for node in inside.values() if isinstance(node, c_ast.Switch))
    own = {id(node) for nodes in switches for node in nodes}
    has_case = any(
        isinstance(node, c_ast.Case | c_ast.Default) for key, node in inside.items() if key not in own
    )
    return None if is_entered or has_case else block


def _start_of_statements(text: str, block: Node) -> int:
    opening = _OPENING.match(text, extent(block)[0])
    assert opening
    return opening.end()


def _end_of_declaration(text: str, start: int) -> int:
    depth = 0
    for lexeme in tokens.LEXEME.finditer(text, start):
        depth += (lexeme[0] == "{") - (lexeme[0] == "}")
        if lexeme[0] == ";" and not depth:
            return lexeme.end()
    return len(text)
