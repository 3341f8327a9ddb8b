"""The data environment of a `target` region: what OpenMP does with each variable from outside it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from pycparser import c_ast

from nomp.frontend import callees
from nomp.frontend.directives import declared
from nomp.frontend.directives.constructs import Action, Construct, Item, map_action, private_variables
from nomp.frontend.lower import expressions
from nomp.frontend.lower.context import Context, Reported
from nomp.frontend.region import Region
from nomp.frontend.types import types
from nomp.frontend.types.types import Arithmetic, ArrayOf, CType, Pointer, Record, Refusal
from nomp.grammar.c import tokens
from nomp.grammar.c.scopes import Declaration
from nomp.grammar.c.syntax import Directive, Node, Unparsed, descendants, extent
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import Diagnostic, NompError
from nomp.grammar.directives import openmp
from nomp.grammar.directives.syntax import Line, Variable
from nomp.grammar.pragma.pragmas import Fragment
from nomp.kernels.ir import walk

_THREAD_PRIVATE = re.compile(r"^#pragma nomp omp\s+threadprivate\s*\((.*)\)", re.MULTILINE)
_SHARING = ("reduction", "in_reduction", "lastprivate", "has_device_addr")


@dataclass(frozen=True, slots=True)
class Copy:
    """A variable of which the host needs a copy to run a construct. A `fresh` one starts with no value."""

    name: str
    kind: Literal["number", "pointer", "bytes", "fresh"]


@dataclass(frozen=True, slots=True)
class HostObject:
    """C for an object's address and size, and what `nomp_hosted_begin` or `nomp_omp_declare` does with it."""

    label: str
    address: str
    size: str
    action: Action


@dataclass(slots=True)
class DataEnvironment:
    """`items` and `firstprivate` stand for `defaultmap`. `implicit` are firstprivate by the default rule.

    `copies` and `used` are for the host, should it run the region.
    """

    items: list[Item] = field(default_factory=list)
    firstprivate: list[Variable] = field(default_factory=list)
    implicit: set[Declaration] = field(default_factory=set)
    copies: list[Copy] = field(default_factory=list)
    used: list[HostObject] = field(default_factory=list)


def environment(ctx: Context, construct: Construct, directive: Directive) -> DataEnvironment:
    line, found, on_device = construct.line, DataEnvironment(), declared.of(ctx.unit).variables
    private = {each.name for each in private_variables(line)}
    fresh = {each.name for each in line.variables("private")}
    listed = [*(each.variable for each in construct.items), *line.variables(*_SHARING, "is_device_ptr")]
    returned = [each.variable for each in construct.items if each.action & Action.FROM]
    returned += line.variables(*_SHARING)
    stepped, counters = _stepped(line), _counters(directive)
    lexical = outer_variables(ctx.unit, directive, follows_calls=False)
    for variable in lexical:
        name, ctype = variable.name, type_at(ctx, variable, directive.start)
        if name in private:
            is_shared = False
        elif name in stepped or variable in on_device:
            is_shared = True
        elif any(each.name == name for each in listed):  # to name what a pointer leads to is not to name it
            is_shared = not isinstance(ctype, Pointer) or any(each.whole.text == name for each in returned)
        else:
            is_shared = _apply_default(found, line, variable, ctype, name in counters, directive)
        found.copies += [] if is_shared else [Copy(name, "fresh")] if name in fresh else _copies(name, ctype)
        found.used += _memory(variable, ctype, is_shared)
    for variable in outer_variables(ctx.unit, directive, follows_calls=True):
        if variable not in lexical:
            found.used += _memory(variable, type_at(ctx, variable, directive.start), True)
    return found


def _stepped(line: Line) -> set[str]:
    """The variables of `linear(a, b: step)`."""
    listed = (each for clause in line.every("linear") for each in clause.listed)
    return {name for each in listed for name in re.findall(tokens.WORD, (*each.labels, each.value)[0].text)}


def _counters(directive: Directive) -> set[str]:
    """Those of the loops that directives apply to, which are private whatever the default."""
    loops = [each.stmt for each in descendants(directive) if isinstance(each, Directive)]
    nested = (each for loop in loops if isinstance(loop, c_ast.For) for each in descendants(loop))
    starts = (each.init for each in nested if isinstance(each, c_ast.For))
    return {getattr(each.lvalue, "name", "") for each in starts if isinstance(each, c_ast.Assignment)}


def _apply_default(
    found: DataEnvironment,
    line: Line,
    variable: Declaration,
    ctype: CType | None,
    is_counter: bool,
    directive: Directive,
) -> bool:
    """For a variable in no clause. Returns whether the region shares it."""
    is_aggregate = ctype is None or isinstance(ctype, ArrayOf | Record)
    category = "aggregate" if is_aggregate else "pointer" if isinstance(ctype, Pointer) else "scalar"
    clause = openmp.default_map(line, category)
    behaviour = (clause.label or clause.text) if clause else "default"
    if not clause or behaviour == "default" or (is_counter and behaviour in ("none", "present")):
        found.implicit |= set() if is_aggregate else {variable}
        return is_aggregate
    if behaviour == "none":
        message = f"`{variable.name}` is in no clause, and `defaultmap(none)` asks for one"
        raise NompError("default-none", message, clause.span, "name it in `map` or `firstprivate`")
    text = Fragment(variable.name, directive.start, clause.span)
    if behaviour == "firstprivate":
        found.firstprivate.append(Variable(text, text, variable.name))
    elif behaviour != "tofrom":  # a kernel copies in and back whatever it shares and finds unmapped
        action = map_action(["present", "alloc"] if behaviour == "present" else [behaviour])
        action |= Action.IS_POINTER if category == "pointer" else Action.NONE
        found.items.append(Item(Variable(text, text, variable.name), action))
    return behaviour != "firstprivate" and (category != "pointer" or "from" in behaviour)


def outer_variables(unit: Unit, root: Node, follows_calls: bool) -> list[Declaration]:
    """The outer variables that a statement names, and perhaps the globals of the functions it calls."""
    found = names_reached(unit, root, follows_calls)
    return [each for each in found if each.is_variable and _is_visible(unit, each, extent(root)[0])]


def names_reached(unit: Unit, root: Node, follows_calls: bool) -> list[Declaration]:
    seen: dict[Declaration, None] = {}
    pending = [root]
    while pending:
        for node in descendants(pending.pop()):
            is_name = isinstance(node, c_ast.ID)
            for name in [node.name] if is_name else sorted(node.words) if isinstance(node, Unparsed) else ():
                used = unit.resolve(name, extent(node)[0])
                if used and used not in seen:
                    seen[used] = None
                    if follows_calls and used.is_function and (function := unit.definition(used.name)):
                        pending.append(function.node.body)
    return list(seen)


def _is_visible(unit: Unit, variable: Declaration, offset: int) -> bool:
    first = unit.file_scope(variable.name)[0] if variable.at_file_scope else variable
    return first.start < offset and unit.resolve(variable.name, offset) is variable


def type_at(ctx: Context, variable: Declaration, offset: int) -> CType | None:
    """None where only the host compiler can tell."""
    try:
        return expressions.type_of(ctx, ctx.unit.expression(variable.name, offset))
    except (NompError, Reported, Refusal):
        return None


def _copies(name: str, ctype: CType | None) -> list[Copy]:
    if isinstance(ctype, Pointer):
        return [Copy(name, "number" if ctype.target == types.FUNCTION else "pointer")]
    if ctype and types.leaf(ctype).const:
        return []
    return [Copy(name, "number" if isinstance(ctype, Arithmetic) else "bytes")]


def private_copies(ctx: Context, line: Line, offset: int) -> list[Copy]:
    """For a directive inside a region, which the host runs on one thread."""
    found = [Copy(each.name, "fresh") for each in line.variables("private")]
    for variable in private_variables(line, ("firstprivate",)):
        if named := ctx.unit.resolve(variable.name, offset):
            copies = _copies(variable.name, type_at(ctx, named, offset))
            found += [Copy(each.name, "number") if each.kind == "pointer" else each for each in copies]
    return found


def locals_named(unit: Unit, line: Line, offset: int) -> list[str]:
    words = dict.fromkeys(re.findall(tokens.WORD, " ".join(each.written for each in line.clauses)))
    found = (unit.resolve(word, offset) for word in words)
    return [each.name for each in found if each and each.is_variable and not each.at_file_scope]


def _holds_pointers(ctype: CType | None) -> bool:
    try:
        return ctype is not None and any(types.pointer_leaves(types.leaf(ctype)))
    except (NompError, Refusal):
        return False


def _memory(variable: Declaration, ctype: CType | None, is_shared: bool) -> Iterator[HostObject]:
    name = variable.name
    follows = Action.IS_POINTER if _holds_pointers(ctype) else Action.NONE
    if isinstance(ctype, Pointer) and _holds_pointers(ctype.target):
        yield HostObject(name, name, f"sizeof *{name}", Action.IS_POINTER | Action.FROM)
    if "register" in variable.node.storage or (isinstance(ctype, Pointer) and not is_shared):
        return
    is_sized = ctype is not None and None not in types.shape(ctype) and _is_complete_here(variable)
    if action := follows | (Action.FROM if is_shared and not isinstance(ctype, Pointer) else Action.NONE):
        yield HostObject(name, f"&{name}", f"sizeof {name}" if is_sized else "1", action)


def _is_complete_here(variable: Declaration) -> bool:
    return "extern" not in variable.node.storage or getattr(variable.node.type, "dim", True) is not None


def resident(ctx: Context, variable: Declaration, offset: int) -> HostObject | None:
    """What the run time must know of a `declare target` variable, if this file defines it."""
    every = ctx.unit.file_scope(variable.name) if variable.at_file_scope else [variable]
    if all("extern" in each.node.storage and not each.node.init for each in every):
        return None
    ctype = type_at(ctx, variable, offset)
    action = Action.FROM | (Action.IS_POINTER if _holds_pointers(ctype) else Action.NONE)
    # Kernels take a pointer's value from the host, so it needs no device copy.
    if variable in declared.of(ctx.unit).entered and not isinstance(ctype, Pointer):
        action |= Action.ALLOCATES | (Action.TO if variable.node.init else Action.NONE)
    return HostObject(variable.name, f"&{variable.name}", f"sizeof {variable.name}", action)


def surprises(
    ctx: Context, directive: Directive, region: Region, found: DataEnvironment, around: list[Item]
) -> Iterator[Diagnostic]:
    """Where a kernel does not use the copy of a variable that its author may expect."""
    unit, written = ctx.unit, walk.written(region.kernel.body)
    read = walk.read(region.kernel.body)
    returned = {
        unit.resolve(each.variable.name, each.variable.base.start)
        for each in around
        if each.variable.is_plain and (each.action & Action.FROM or not each.action & Action.TO)
    }
    for root in region.roots:
        variable = root.declaration
        if variable in found.implicit & returned and isinstance(root.type, Arithmetic) and root.var in read:
            message = f"`{root.var}` is firstprivate here: the region gets the host's value, not the device's"
            hint = f"add `map({root.var})` for the device's copy, or `firstprivate({root.var})`"
            yield Diagnostic("firstprivate-scalar", message, root.span, hint, severity="warning")
        if variable and root.var in written and variable in declared.of(unit).entered:
            use = _host_use_after(ctx, directive, variable)
            if use and not _is_fetched(unit, variable.name):
                message = f"`{variable.name}` is `declare target`, so the region wrote only the device's copy"
                hint = f"put `#pragma omp target update from({variable.name})` before this"
                yield Diagnostic("stays-on-device", message, unit.span(use), hint, severity="warning")


def _is_fetched(unit: Unit, name: str) -> bool:
    pattern = rf"(?m)^#pragma nomp (?:omp target.*\b(?:update|always)|update)\b.*\b{re.escape(name)}\b"
    return re.search(pattern, unit.source.text) is not None


def _host_use_after(ctx: Context, directive: Directive, variable: Declaration) -> Node | None:
    unit, function = ctx.unit, ctx.frame.function
    regions = [extent(each) for each in function.directives if runs_on_device(unit, each)]
    for node in function.nodes:
        if isinstance(node, c_ast.ID) and node.name == variable.name:
            at = extent(node)[0]
            is_inside = any(start <= at < end for start, end in regions)
            if at > directive.start and not is_inside and unit.resolve(node.name, at) is variable:
                return node
    return None


def runs_on_device(unit: Unit, node: Node) -> bool:
    """Whether a node is a `target` region."""
    is_openmp = isinstance(node, Directive) and node.word == "omp"
    return is_openmp and openmp.is_target_region(openmp.name_at(unit.source, node.start))


def is_thread_private(unit: Unit, variable: Declaration) -> bool:
    return variable.is_variable and (
        variable.name in _thread_private(unit) or "_Thread_local" in variable.node.storage
    )


def thread_private_arrays(unit: Unit, root: Node) -> set[Declaration]:
    """Those that this code, or a function that it calls, names."""
    roots = [root, *(each.node.body for each in callees.closure(unit, [root]))]
    names = (node for each in roots for node in descendants(each) if isinstance(node, c_ast.ID))
    found = {unit.resolve(each.name, extent(each)[0]) for each in names}
    private = (each for each in found if each and is_thread_private(unit, each))
    return {each for each in private if isinstance(each.node.type, c_ast.ArrayDecl)}


@lru_cache(maxsize=1)
def _thread_private(unit: Unit) -> set[str]:
    return set(re.findall(r"\w+", " ".join(_THREAD_PRIVATE.findall(unit.source.text))))
