"""Rules of OpenACC that nomp can do without. A breach is a warning when compiling, an error in lint."""

from __future__ import annotations

from collections.abc import Iterator

from pycparser import c_ast

from nomp.frontend.directives import atomics, nests
from nomp.frontend.directives.constructs import Construct
from nomp.frontend.lower import expressions
from nomp.frontend.lower.context import Context
from nomp.grammar.c.syntax import Directive, Node, Unbraced, children, descendants
from nomp.grammar.diagnostics import Diagnostic, Note, Span
from nomp.grammar.directives.openacc import LEVELS
from nomp.grammar.directives.syntax import Clause, Line
from nomp.kernels.ir import build

RULE = "nonconforming"
_LOOPS = (c_ast.For, c_ast.While, c_ast.DoWhile)
_ATOMIC_OPERATORS = ("+", "*", "-", "/", "&", "^", "|", "<<", ">>")


def _breach(message: str, span: Span, hint: str, *notes: Note) -> Diagnostic:
    return Diagnostic(RULE, message, span, hint, notes, "warning")


def breaches(
    ctx: Context, construct: Construct, directive: Directive, around: list[Line]
) -> Iterator[Diagnostic]:
    """`around` has the enclosing directives, or else the function's `routine`."""
    line = construct.line
    for clause in line.every("reduction"):
        if clause.label == "-":
            yield _breach("OpenACC has no `-` reduction", clause.span, "use `+`")
    if construct.kind == "routine" and not line.first(*LEVELS, "seq"):
        yield _breach("`routine` needs one of `gang`, `worker`, `vector` and `seq`", line.span, "add `seq`")
    if isinstance(ctx.frame.function.parents.get(id(directive)), Unbraced) and not directive.stmt:
        yield _breach(f"`{line.name}` cannot be the body of an `if` or a loop", line.span, "add braces")
    if construct.kind == "data":
        for jump in _jumps_out(directive):
            yield _breach(
                f"this jumps out of a `{line.name}` region", ctx.unit.span(jump), "end the region first"
            )
    if construct.kind == "atomic":
        yield from _atomic_operator(ctx, line, directive)
    if construct.has_loop:
        yield from _levels(line, around)
        yield from _nest(ctx, line, nests.associated_loops(ctx, line, directive))


def _jumps_out(directive: Directive) -> Iterator[Node]:
    labels = {node.name for node in descendants(directive) if isinstance(node, c_ast.Label)}
    pending = [(directive.stmt, False, False)]
    while pending:
        node, may_break, may_continue = pending.pop()
        if (
            isinstance(node, c_ast.Return)
            or (isinstance(node, c_ast.Goto) and node.name not in labels)
            or (isinstance(node, c_ast.Break) and not may_break)
            or (isinstance(node, c_ast.Continue) and not may_continue)
        ):
            yield node
        is_loop = isinstance(node, _LOOPS)
        may_break = may_break or is_loop or isinstance(node, c_ast.Switch)
        pending += [(child, may_break, may_continue or is_loop) for child in children(node)]


def _atomic_operator(ctx: Context, line: Line, directive: Directive) -> Iterator[Diagnostic]:
    change = atomics.parts(line, directive.stmt)[0]
    is_update = not line.first("write") and not isinstance(directive.stmt, c_ast.Compound)
    if is_update and isinstance(change, c_ast.Assignment):
        op = change.op[:-1] or (change.rvalue.op if isinstance(change.rvalue, c_ast.BinaryOp) else "")
        if op not in _ATOMIC_OPERATORS:
            hint = f"use one of {' '.join(_ATOMIC_OPERATORS)}"
            yield _breach("OpenACC has no such atomic update", ctx.unit.span(change), hint)


def _depth(clause: Clause) -> tuple[int, int]:
    """Larger is further in."""
    dimension = next((each.value.text for each in clause.listed if each.label == "dim"), "1")
    return LEVELS.index(clause.name), -int(dimension) if dimension.isdecimal() else 0


def _levels(line: Line, around: list[Line]) -> Iterator[Diagnostic]:
    in_kernels = any(each.name.startswith("kernels") for each in (line, *around))
    for clause in line.every(*LEVELS):
        for outer, other in ((each, other) for each in around for other in each.every(*LEVELS, "seq")):
            if outer.name == "routine":
                is_wrong = other.name == "seq" or _depth(clause) < _depth(other)
            else:
                is_wrong = other.name != "seq" and _depth(clause) <= _depth(other)
            if is_wrong:
                message = f"a `{clause.name}` loop cannot stand in a `{other.name}` {outer.name.split()[-1]}"
                hint = "nest them in the order `gang`, `worker`, `vector`"
                yield _breach(message, clause.span, hint, Note(f"`{other.name}` is here", other.span))
        if not in_kernels and any(each.label in ("", "num", "length") for each in clause.listed):
            hint = "give it on the region, with `num_gangs`, `num_workers` or `vector_length`"
            yield _breach(f"`{clause.name}` takes a size only in a `kernels` region", clause.span, hint)


def _nest(ctx: Context, line: Line, loops: list[Node]) -> Iterator[Diagnostic]:
    clause = line.first("collapse", "tile")
    if clause and clause.label != "force" and any(len(nests.statements_of(each)) > 1 for each in loops[:-1]):
        message = f"`{clause.name}` needs tightly nested loops"
        yield _breach(message, clause.span, "move the code between them inside, or use `collapse(force: n)`")
    for size in (each.value for tile in line.every("tile") for each in tile.listed if each.value.text != "*"):
        with ctx.without_effects():
            value = build.constant(expressions.integer(ctx, ctx.unit.expression(size.text, size.start)))
        if value is None or value < 1:
            yield _breach("a tile's size is a positive constant", size.span, "give one, or `*`")
