"""The loops that a directive applies to."""

from __future__ import annotations

from pycparser import c_ast

from nomp.frontend.lower import expressions
from nomp.frontend.lower.context import Context
from nomp.grammar.c.syntax import Directive, Node, Unparsed
from nomp.grammar.diagnostics import NompError
from nomp.grammar.directives.syntax import Line
from nomp.grammar.pragma.pragmas import Fragment
from nomp.kernels.ir import build


def positive_constant(ctx: Context, clause: str, fragment: Fragment) -> int:
    with ctx.without_effects():
        value = build.constant(expressions.integer(ctx, ctx.unit.expression(fragment.text, fragment.start)))
    if value is None or value < 1:
        raise NompError("clause-arguments", f"`{clause}` needs a positive constant", fragment.span)
    return value


def _without_annotations(node: Node | None) -> Node | None:
    while isinstance(node, Directive) and node.word == "for":
        node = node.stmt
    return node


def associated_loops(ctx: Context, line: Line, directive: Directive) -> list[Node]:
    """Outermost first. Code between them is allowed, as with `collapse(force: n)`."""
    collapse, tile = line.first("collapse"), line.first("tile")
    depth = positive_constant(ctx, "collapse", collapse.listed[0].value) if collapse else 1
    depth = max(depth, len(tile.listed) if tile else 1)
    loop = _without_annotations(directive.stmt)
    if isinstance(loop, Unparsed):
        raise ctx.unit.unreadable(loop.culprit, loop.position)
    if not isinstance(loop, c_ast.For):
        message = f"`{line.name}` is not followed by a `for` loop"
        raise NompError("misplaced-pragma", message, line.span, "put it directly before a `for` statement")
    loops = [loop]
    while len(loops) < depth:
        inner = [
            each
            for each in map(_without_annotations, statements_of(loops[-1]))
            if isinstance(each, c_ast.For)
        ]
        if len(inner) != 1:
            clause = collapse or tile
            assert clause
            message = f"`{clause.name}` covers {depth} nested loops, but there are only {len(loops)}"
            raise NompError("loop-nest", message, clause.span, "lower the count, or nest the loops directly")
        loops += inner
    return loops


def statements_of(loop: Node) -> list[Node]:
    items = [loop.stmt]
    while len(items) == 1 and isinstance(items[0], c_ast.Compound):
        items = [each for each in items[0].block_items or () if not isinstance(each, c_ast.EmptyStatement)]
    return items
