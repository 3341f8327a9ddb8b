"""Whether any code but one kernel can see what an array holds."""

from __future__ import annotations

import re

from pycparser import c_ast

from nomp.frontend import liveness
from nomp.grammar.c.scopes import Declaration, Function
from nomp.grammar.c.syntax import Directive, Node, Unparsed, extent
from nomp.grammar.c.unit import Unit

# The arguments whose product is the size.
_ALLOCATORS = {"malloc": slice(0, 1), "calloc": slice(0, 2), "aligned_alloc": slice(1, 2)}
_THREAD_PRIVATE = re.compile(r"#pragma nomp omp\s+threadprivate\b")


def may_look(unit: Unit, variable: Declaration, region: Node, is_pointer: bool, has_own_memory: bool) -> bool:
    """Of a pointer, the array is what it points at.

    With `has_own_memory` the kernel is a `#pragma nomp for`. Another such kernel would need an `update`
    to get at the contents, so it does not count.
    """
    uses = all_uses(unit, variable)
    if uses is None or variable.is_parameter:
        return True
    for function, use in uses:
        if _is_within(use, region) or (has_own_memory and _is_in_plain_kernel(function, use)):
            continue
        if not _is_blind(function, use, is_pointer) and not _serves_only(unit, function, [region], set()):
            return True
    functions = {function for function, _ in uses}
    return any(liveness.is_named_in(unit, each, variable.name) for f in functions for each in f.directives)


def is_only_used_in(unit: Unit, variable: Declaration, kernels: list[Node]) -> bool:
    uses = all_uses(unit, variable)
    return uses is not None and all(
        _is_within(use, *kernels) or _serves_only(unit, function, kernels, set()) for function, use in uses
    )


def allocated_bytes(unit: Unit, function: Function, pointer: Declaration) -> list[Node]:
    """The factors of the size, if an automatic pointer only ever gets its value from one allocation."""
    if not pointer.is_automatic or pointer.is_parameter or liveness.is_address_taken(function, pointer):
        return []
    values = [pointer.node.init] if pointer.node.init else []
    for use in function.uses.get(pointer, ()):
        parent = function.parents.get(id(use))
        if isinstance(parent, c_ast.Assignment) and parent.lvalue is use:
            is_alone = isinstance(function.parents.get(id(parent)), c_ast.Compound)
            values.append(parent.rvalue if parent.op == "=" and is_alone else parent)
        elif isinstance(parent, c_ast.UnaryOp) and parent.op.endswith(("++", "--")):
            return []
    call = values[0] if len(values) == 1 else None
    while isinstance(call, c_ast.Cast):
        call = call.expr
    name = _callee(call)
    return call.args.exprs[_ALLOCATORS[name]] if call and name in _ALLOCATORS and call.args else []


def _callee(node: Node | None) -> str:
    return getattr(node.name, "name", "") if isinstance(node, c_ast.FuncCall) else ""


def _is_within(node: Node, *regions: Node) -> bool:
    return any(start <= extent(node)[0] < end for start, end in map(extent, regions))


def all_uses(unit: Unit, declared: Declaration) -> list[tuple[Function, Node]] | None:
    """None if it can be reached from another file, or from outside any function."""
    if not declared.at_file_scope:
        function = unit.function_at(declared.start)
        if not function or "extern" in declared.node.storage:
            return None
        return [(function, use) for use in function.uses.get(declared, ())]
    own = unit.file_scope(declared.name)
    if not any("static" in each.node.storage for each in own):
        return None
    words = re.compile(rf"(?<![\w.]){re.escape(declared.name)}(?!\w)").finditer(
        unit.source.text, own[0].start
    )
    offsets = {each.start() for each in words} - {each.start for each in own}
    text = unit.source.text
    offsets = {each for each in offsets if not _THREAD_PRIVATE.match(text, text.rfind("\n", 0, each) + 1)}
    functions = {unit.function_at(offset) for offset in offsets}
    if None in functions:
        return None
    return [
        (function, node)
        for function in filter(None, functions)
        for node in function.nodes
        if (isinstance(node, Unparsed) and declared.name in node.words)
        or (isinstance(node, c_ast.ID) and unit.resolve(node.name, extent(node)[0]) in own)
    ]


def _serves_only(unit: Unit, function: Function, kernels: list[Node], seen: set[Function]) -> bool:
    """Whether the function runs only as a part of these."""
    if function in seen or any(_is_within(each, function.node.body) for each in kernels):
        return False
    calls = all_uses(unit, unit.file_scope(function.name)[0])
    return bool(calls) and all(
        _is_within(use, *kernels) or _serves_only(unit, caller, kernels, seen | {function})
        for caller, use in calls or ()
    )


def _is_in_plain_kernel(function: Function, use: Node) -> bool:
    around = [each for each in function.directives if _is_within(use, each)]
    return bool(around) and all(isinstance(each, Directive) and each.word == "for" for each in around)


def _is_blind(function: Function, use: Node, is_pointer: bool) -> bool:
    """Whether the use neither reads the array nor hands on its address."""
    node, parent = use, function.parents.get(id(use))
    while isinstance(parent, c_ast.ArrayRef | c_ast.StructRef) and parent.name is node:
        node, parent = parent, function.parents.get(id(parent))
    if isinstance(parent, c_ast.UnaryOp) and parent.op == "*":
        node, parent = parent, function.parents.get(id(parent))
    if isinstance(use, Unparsed):
        return False
    if isinstance(parent, c_ast.Assignment):
        return parent.op == "=" and parent.lvalue is node
    if isinstance(parent, c_ast.UnaryOp) and parent.op == "sizeof":
        return True
    if node is not use:
        return False
    if isinstance(parent, c_ast.ExprList):
        call = function.parents.get(id(parent))
        is_alone = isinstance(function.parents.get(id(call)), c_ast.Compound)
        return _callee(call) == "free" or (_callee(call) == "memset" and is_alone)
    is_test = isinstance(parent, c_ast.If) or getattr(parent, "op", "") in ("!", "==", "!=", "&&", "||")
    return is_pointer and is_test
