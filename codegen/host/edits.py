"""Edits of preprocessed C, and the pieces that they are made of."""

from __future__ import annotations

import re
from collections.abc import Iterator

from nomp.frontend.parameters import Root
from nomp.frontend.types import types
from nomp.grammar.c import tokens
from nomp.grammar.c.preprocess import quote
from nomp.grammar.c.source import MARKER, Source
from nomp.grammar.c.syntax import Node, extent, is_expression
from nomp.kernels import ir

# The text that takes the place of [start, end).
Edit = tuple[int, int, str]
_LOOP_PRAGMA = re.compile(
    r"#pragma\s+(?:GCC\s+(?:unroll|ivdep|novector)|clang\s+loop|(?:no)?unroll|omp\s.*\b(?:for|simd))\b"
)


def one_line(text: str) -> str:
    return " ".join(filter(None, (each.strip() for each in text.split("\n"))))


def marker(source: Source, offset: int) -> str:
    """What tells the compiler that the next line is the one that holds this offset."""
    origin = source.origin(offset)
    return f"# {origin.line} {quote(origin.file)}"


def statement_end(text: str, statement: Node) -> int:
    """An expression's extent leaves out its semicolon."""
    end = extent(statement)[1]
    if not is_expression(statement):
        return end
    return next(each.end() for each in tokens.LEXEME.finditer(text, end) if each[0] == ";")


def loop_pragmas_before(text: str, offset: int) -> Iterator[Edit]:
    """Remove the compiler's own loop pragmas, which must be followed by a plain loop."""
    start = text.rfind("\n", 0, offset) + 1
    while start > 0 and not text[start:offset].strip():
        end, start = start - 1, text.rfind("\n", 0, start - 1) + 1
        if _LOOP_PRAGMA.match(text, start, end):
            yield start, end, ""
        offset = start if _LOOP_PRAGMA.match(text, start, end) or MARKER.match(text, start, end) else end


def declared_size(root: Root) -> str:
    """C for the bytes of a declared array, or 0."""
    if root.by_value or root.is_pointee or None in types.shape(root.type):
        return "0"
    if root.probe:
        return f"sizeof({root.probe})"
    size = types.size(root.type)
    return str(size.value) if isinstance(size, ir.Const) else "0"
