"""`#pragma nomp` lines as syntax. Positions are offsets into the preprocessed text."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, Literal

from lark import Token, Tree, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from nomp.grammar.c import tokens
from nomp.grammar.c.source import Source
from nomp.grammar.diagnostics import NompError, Span, nearest
from nomp.grammar.parsers import parser_for

DIRECTIVES = ("init", "update", "for", "region", "atomic", "sync", "finalize")
DIRECTIONS = ("to", "from", "alloc", "free")
_FORMS = {
    "init": "init(argc, argv)",
    "update": "update(to: a[0, n], b[0, n])",
    "for": 'for name("axpy") reduce("sum", "+")',
    "region": 'region reduce("sum", "+")',
}


@dataclass(frozen=True, slots=True)
class Fragment:
    """A C expression, still as text."""

    text: str
    start: int
    span: Span

    @property
    def unquoted(self) -> Fragment:
        if re.fullmatch(tokens.STRING, self.text):
            return Fragment(self.text[1:-1], self.start + 1, self.span)
        return self


@dataclass(frozen=True, slots=True)
class FragmentReader:
    """Finds the parts of a `text` that starts at offset `base` of the source."""

    source: Source
    text: str
    base: int

    def between(self, start: int, end: int) -> Fragment:
        span = self.source.span(self.base + start, self.base + end)
        return Fragment(self.text[start:end].rstrip(), self.base + start, span)

    def fragment(self, tree: Any) -> Fragment:
        return self.between(tree.meta.start_pos, tree.meta.end_pos)


@dataclass(frozen=True, slots=True)
class Section:
    """`array[first, end]`, or the whole array."""

    array: Fragment
    bounds: tuple[Fragment, Fragment] | None = None


@dataclass(frozen=True, slots=True)
class Transfer:
    direction: str
    section: Section


@dataclass(frozen=True, slots=True)
class Argument:
    value: Fragment
    keyword: str = ""


@dataclass(frozen=True, slots=True)
class Clause:
    name: str
    arguments: tuple[Argument, ...]
    span: Span


@dataclass(frozen=True, slots=True)
class Init:
    arguments: tuple[Fragment, ...]
    span: Span


@dataclass(frozen=True, slots=True)
class Update:
    transfers: tuple[Transfer, ...]
    span: Span


@dataclass(frozen=True, slots=True)
class For:
    clauses: tuple[Clause, ...]
    span: Span


@dataclass(frozen=True, slots=True)
class Region:
    clauses: tuple[Clause, ...]
    span: Span


@dataclass(frozen=True, slots=True)
class Bare:
    name: Literal["atomic", "sync", "finalize"]
    span: Span


Pragma = Init | Update | For | Region | Bare


def parse_pragma(source: Source, start: int) -> Pragma:
    """The pragma whose `#` is at this offset."""
    line = tokens.PRAGMA.match(source.text, start)
    assert line
    reader = _Reader(source, line[1], line.start(1))
    tree: Any = reader.parse("start").children[0]
    word, *parts = tree.children
    span = source.span(start, reader.base + word.end_pos)
    match tree.data:
        case "init":
            return Init(tuple(map(reader.fragment, parts)), span)
        case "update":
            lists = [transfer.children for transfer in parts]
            found = (
                Transfer(str(way), reader.section(each)) for way, *sections in lists for each in sections
            )
            return Update(tuple(found), span)
        case "kernel":
            return For(tuple(map(reader.clause, parts)), span)
        case "region":
            return Region(tuple(map(reader.clause, parts)), span)
    return Bare(word.value, span)


def parse_section(source: Source, fragment: Fragment) -> Section:
    reader = _Reader(source, fragment.text, fragment.start)
    return reader.section(reader.parse("expression"))


class _Reader(FragmentReader):
    def parse(self, rule: str) -> Tree[Token]:
        try:
            return parser_for("pragma/pragma.lark", "expression").parse(self.text, start=rule)
        except UnexpectedInput as error:
            raise self.explain(error) from None

    def section(self, tree: Any) -> Section:
        *array, last = tree.children
        if not array or not isinstance(last, Tree) or last.data != "brackets":
            return Section(self.fragment(tree))
        bounds = [self.fragment(child) for child in last.children if isinstance(child, Tree)]
        name = self.between(tree.meta.start_pos, last.meta.start_pos)
        if len(bounds) == 2:
            return Section(name, (bounds[0], bounds[1]))
        if len(bounds) == 1 and bounds[0].text.count(":") == bounds[0].text.count("?"):
            return Section(self.fragment(tree))
        hint = f"write `{name.text}[start, end]`; the element at `end` is not included"
        raise NompError("pragma-syntax", "a range has a start and an end", self.fragment(last).span, hint)

    def clause(self, tree: Any) -> Clause:
        name, *arguments = tree.children
        parts = [argument.children for argument in arguments]
        found = tuple(Argument(self.fragment(value), "".join(keyword)) for *keyword, value in parts)
        return Clause("".join(name.split()), found, self.fragment(tree).span)

    def explain(self, error: UnexpectedInput) -> NompError:
        assert isinstance(error, UnexpectedToken | UnexpectedCharacters)
        ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        expected = error.expected if isinstance(error, UnexpectedToken) else error.allowed
        at = len(self.text.rstrip()) - 1 if ended else error.pos_in_stream or 0
        lexeme = None if ended else tokens.LEXEME.match(self.text, at)
        word = lexeme[0] if lexeme else ""
        span = self.between(max(at, 0), at + max(len(word), 1)).span
        for terminal, what, choices in (
            ("SYNC", "directive", DIRECTIVES),
            ("DIRECTION", "direction", DIRECTIONS),
        ):
            if terminal in expected:
                message = f"unknown {what} `{word}`" if word.isidentifier() else f"a {what} is missing here"
                return NompError(f"unknown-{what}", message, span, nearest(word, choices))
        message = f"unexpected `{word}` in this pragma" if word else "this pragma ends too early"
        directive = [*re.findall(r"\w+", self.text[:80]), "", ""][1]
        hint = f"it has the form `#pragma nomp {_FORMS.get(directive, directive)}`"
        return NompError("pragma-syntax", message, span, hint if directive in DIRECTIVES else "")
