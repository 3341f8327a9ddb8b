"""Preprocessed C as pycparser's tokens, with GNU spellings mapped to standard ones.

A token's `lineno` and `column` hold its start and end as offsets into the text. pycparser copies them
into each node's `coord`, so every node knows which bytes it came from.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pycparser import c_lexer

from nomp.grammar.c.tokens import LEXEME, PRAGMA

Token = Any

_FLOATING = re.compile(r"0[xX].*[pP]|(?!0[xX]).*[.eE]")

_OPERATORS = {fixed.literal: fixed.tok_type for fixed in c_lexer._fixed_tokens}
_ALIASES = {
    f"__{word}{tail}": word
    for word in ("const", "volatile", "restrict", "inline", "signed", "typeof", "asm")
    for tail in ("", "__")
} | {"__thread": "_Thread_local", "__complex__": "_Complex", "__auto_type": "auto"}
_KEYWORDS: dict[str, str] = {
    **{word: kind for word, kind in c_lexer._keyword_map.items() if word != "offsetof"},
    "__builtin_offsetof": "OFFSETOF",
    # These parse as the operator named; the token keeps its own spelling.
    **dict.fromkeys(("_Alignof", "__alignof", "__alignof__"), "SIZEOF"),
    **dict.fromkeys(("__real__", "__imag__", "__real", "__imag"), "NOT"),
}
_GNU_KEYWORDS = {"typeof": "TYPEOF", "asm": "ASM"}


@dataclass(frozen=True, slots=True)
class Attribute:
    """A GNU attribute that changes a type or a layout. `start` is the offset of its argument."""

    name: str
    argument: str
    start: int


_LAYOUT_ATTRIBUTE = re.compile(
    r"\b(?:__)?(packed|aligned|vector_size|ext_vector_type|mode|cleanup|scalar_storage_order|ms_struct)(?:__)?\b"
    r"\s*(?:\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\))?"
)


def keywords(*, strict: bool, c23: bool) -> dict[str, str]:
    found = _KEYWORDS | {alias: (_KEYWORDS | _GNU_KEYWORDS)[word] for alias, word in _ALIASES.items()}
    if c23:
        found |= {**c_lexer._c23_keywords, "alignof": "SIZEOF"}
    return found if strict else found | _GNU_KEYWORDS


def tokenize(
    text: str, base: int, reserved: Mapping[str, str], attributes: list[Attribute], skipped: int = 0
) -> Iterator[Token]:
    """`text` starts at offset `base`. Attributes are left out; those that matter go into `attributes`."""
    lexemes = LEXEME.finditer(text, skipped)
    for lexeme in lexemes:
        value, group = lexeme[0], lexeme.lastgroup
        if value in ("__attribute__", "__attribute") or (
            value == "[" and text.startswith("[[", lexeme.start())
        ):
            end = _skip_group(lexemes, depth=int(value == "["), otherwise=len(text))
            attributes += (
                Attribute(found[1], found[2] or "", base + max(found.start(), found.start(2)))
                for found in _LAYOUT_ATTRIBUTE.finditer(text, lexeme.start(), end)
            )
            continue
        if value == "__extension__" or (group == "line" and not PRAGMA.match(value)):
            continue
        if group == "word":
            kind, value = reserved.get(value, "ID"), _ALIASES.get(value, value)
        elif group == "operator":
            kind = _OPERATORS.get(value, "STRAY")
        elif group == "number":
            kind = "FLOAT_CONST" if _FLOATING.match(value) else "INT_CONST_DEC"
        else:
            kind = {"string": "STRING_LITERAL", "character": "CHAR_CONST", "line": "DIRECTIVE"}[str(group)]
        yield c_lexer.Token(kind, value, base + lexeme.start(), base + lexeme.end(), "")


def _skip_group(lexemes: Iterator[re.Match[str]], depth: int, otherwise: int) -> int:
    for lexeme in lexemes:
        depth += (lexeme[0] in ("(", "[")) - (lexeme[0] in (")", "]"))
        if depth <= 0 and lexeme.lastgroup != "line":
            return lexeme.end()
    return otherwise
