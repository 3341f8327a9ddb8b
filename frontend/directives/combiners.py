"""OpenMP's `declare reduction`: find the declaration that a clause means, and lower its two expressions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from nomp.frontend.lower import expressions, memory
from nomp.frontend.lower.context import Context
from nomp.frontend.lower.values import Place
from nomp.frontend.types import declarators, types
from nomp.frontend.types.types import CType
from nomp.grammar.c import tokens
from nomp.grammar.c.syntax import Node, extent
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import NompError, Span
from nomp.grammar.directives.syntax import Variable
from nomp.kernels import ir
from nomp.kernels.ir import walk

_DECLARATION = re.compile(r"^#pragma nomp omp\s+declare\s+reduction\s*(?=\()(.*)", re.MULTILINE)
_BRACED = re.compile(r"\s*omp_priv\s*=\s*(?=\{)")
# Each run of iterations has a copy of the array.
_MOST_ARRAY_BYTES = 1 << 14
# Text, and its offset in the source.
Piece = tuple[str, int]


@dataclass(frozen=True, slots=True)
class _Declaration:
    name: str
    types: list[Piece]
    combiner: Piece
    initializer: Piece | None


def lowered(ctx: Context, name: str, variable: Variable, loop: Span, length: int) -> ir.Carried:
    """`length` counts the elements of an array that is reduced from its start, if that is a constant."""
    ctype = expressions.type_of(ctx, ctx.unit.expression(variable.base.text, variable.base.start))
    if length:
        ctype = types.leaf(ctype.target if isinstance(ctype, types.Pointer) else ctype)
    is_value = isinstance(ctype, types.Arithmetic | types.Record)
    if not variable.is_plain or not is_value or length * types.element(ctype).size > _MOST_ARRAY_BYTES:
        message = "nomp offloads a declared reduction only of a number, a struct or a short array of them"
        hint = f"give an array a constant range from 0, of at most {_MOST_ARRAY_BYTES} bytes"
        raise NompError("unsupported", message, variable.whole.span, hint)
    matching = (
        each
        for each in reversed(list(_visible(ctx, variable.base.start)))
        if each.name == name and any(types.compatible(_type(ctx, piece), ctype) for piece in each.types)
    )
    if not (found := next(matching, None)):
        message = f"no `declare reduction({name}: ...)` has the type of `{variable.name}`"
        raise NompError("unsupported", message, variable.whole.span, "declare one before this line")
    with ctx.capture(), ctx.scope():
        (out, mine), (other, theirs) = (memory.new_local(ctx, each, ctype) for each in ("omp_out", "omp_in"))
        for var in (out, other):
            ctx.known.learn("written", var.name)
        combiner = _block(ctx, _parsed(ctx.unit, *found.combiner), omp_out=mine, omp_in=theirs)
        zero = ir.Var(ctx.known.name("zero"), out.type)
        initializer: ir.Block = (ir.Declare(zero, ()), ir.Assign(ir.Ref(out), ir.Ref(zero)))
        if found.initializer:
            initializer += _block(ctx, _parsed(ctx.unit, *found.initializer), omp_priv=mine, omp_orig=theirs)
    both = (*initializer, *combiner)
    if walk.mentioned(both) - walk.declared(both) - {out, other} or any(types.pointer_leaves(ctype)):
        message = f"the reduction `{name}` uses pointers, or variables other than its own"
        raise NompError("unsupported", message, variable.whole.span, "combine plain numbers")
    return ir.Carried(variable.name, "declared", loop, out, other, initializer, combiner, length)


def _block(ctx: Context, node: Node, **places: Place) -> ir.Block:
    ctx.marks.placeholders = places
    try:
        with ctx.capture() as block:
            expressions.effect(ctx, node)
    finally:
        ctx.marks.placeholders = {}
    return tuple(block)


@lru_cache(maxsize=64)
def _parsed(unit: Unit, text: str, start: int) -> Node:
    """Lowering knows a call by its node, so each of its passes must get the same one."""
    if found := _BRACED.match(text):  # no expression until it is made a compound literal
        head = "omp_priv = (__typeof__(omp_priv))"
        text, start = head + text[found.end() :], start + found.end() - len(head)
    return unit.expression(text, start)


def _type(ctx: Context, piece: Piece) -> CType:
    text, start = piece
    return declarators.resolve(ctx, ctx.unit.expression(f"sizeof({text})", start - len("sizeof(")).expr)


def _visible(ctx: Context, offset: int) -> Iterator[_Declaration]:
    """Those in scope, in the order of the source. The host compiler reports any that is malformed."""
    for line in _DECLARATION.finditer(ctx.unit.source.text, 0, offset):
        function = ctx.unit.function_at(line.start())
        own = [each for each in function.directives if each.start == line.start()] if function else []
        if function and own and extent(function.parents[id(own[0])])[1] <= offset:
            continue
        groups = list(_parenthesised(line[1], line.start(1)))
        parts = _split(*groups[0], ":", most=2) if groups else []
        if len(parts) == 3:
            initializer = groups[1] if len(groups) > 1 else None
            yield _Declaration(parts[0][0].strip(), _split(*parts[1], ","), parts[2], initializer)


def _with_depths(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """Each token, and how many brackets are open around it."""
    depth = 0
    for token in tokens.LEXEME.finditer(text):
        depth -= token[0] in (")", "]", "}")
        yield token, depth
        depth += token[0] in ("(", "[", "{")


def _parenthesised(text: str, start: int) -> Iterator[Piece]:
    outermost = [token for token, depth in _with_depths(text) if not depth and token[0] in ("(", ")")]
    for opening, closing in zip(outermost[::2], outermost[1::2], strict=False):
        yield text[opening.end() : closing.start()], start + opening.end()


def _split(text: str, start: int, separator: str, most: int | None = None) -> list[Piece]:
    cuts = [token.start() for token, depth in _with_depths(text) if not depth and token[0] == separator][
        :most
    ]
    return [(text[a + 1 : b], start + a + 1) for a, b in zip([-1, *cuts], [*cuts, len(text)], strict=True)]
