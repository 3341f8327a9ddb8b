"""An OpenACC or OpenMP directive as syntax."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from lark import Tree, UnexpectedInput, UnexpectedToken

from nomp.grammar.c import tokens
from nomp.grammar.c.source import Source
from nomp.grammar.diagnostics import NompError, Span, nearest
from nomp.grammar.directives.lines import ADOPTED
from nomp.grammar.parsers import parser_for
from nomp.grammar.pragma.pragmas import Fragment, FragmentReader

_DESIGNATOR = re.compile(rf"[(*\s]*({tokens.WORD})")


@dataclass(frozen=True, slots=True)
class Extent:
    """`[start:length]`. A plain subscript after one of these has `is_single`."""

    start: Fragment | None
    length: Fragment | None
    is_single: bool = False


@dataclass(frozen=True, slots=True)
class Variable:
    """`base` and its extents, as in `s->a[0:n]`. `name` is the identifier that it starts with."""

    whole: Fragment
    base: Fragment
    name: str
    extents: tuple[Extent, ...] = ()

    @property
    def is_plain(self) -> bool:
        return self.base.text == self.name

    @property
    def is_member(self) -> bool:
        """Whether the base is a member or an element of something else."""
        return not self.is_plain and re.fullmatch(r"\w[^(+]*(\w|\])", self.base.text) is not None


@dataclass(frozen=True, slots=True)
class Argument:
    """`labels` are what stands before colons. `variable` is the value as one, if it can be read so."""

    labels: tuple[Fragment, ...]
    value: Fragment
    variable: Variable | None

    @property
    def label(self) -> str:
        return ":".join("".join(each.text.split()) for each in self.labels)


@dataclass(frozen=True, slots=True)
class Clause:
    """`arguments` is None without parentheses. `written` is the whole of its text."""

    name: str
    arguments: tuple[Argument, ...] | None
    span: Span
    written: str = ""

    @property
    def listed(self) -> tuple[Argument, ...]:
        return self.arguments or ()

    @property
    def label(self) -> str:
        return self.listed[0].label if self.listed else ""

    @property
    def text(self) -> str:
        return self.listed[0].value.text if self.listed else ""

    @property
    def variables(self) -> list[Variable]:
        return [each.variable for each in self.listed if each.variable]


@dataclass(frozen=True, slots=True)
class Line:
    """`head` has the directive's whole name, and the arguments of `wait(1)` or `routine(f)`."""

    head: Clause
    clauses: tuple[Clause, ...]

    @property
    def name(self) -> str:
        return self.head.name

    @property
    def span(self) -> Span:
        return self.head.span

    def every(self, *names: str) -> Iterator[Clause]:
        return (each for each in self.clauses if each.name in names)

    def first(self, *names: str) -> Clause | None:
        return next(self.every(*names), None)

    def variables(self, *names: str) -> list[Variable]:
        return [variable for each in self.every(*names) for variable in each.variables]


def parse_line(source: Source, start: int, names: Collection[str]) -> Line:
    """The directive whose `#` is at this offset. Its name is the longest of `names` that it starts with."""
    found = ADOPTED.match(source.text, start)
    assert found
    reader = _Reader(source, found[2], found.start(2))
    trees: list[Any] = reader.parse().children
    words = [str(tree.children[0]) for tree in trees[:8]]
    for count in reversed(range(1, len(words) + 1)):
        name = " ".join(words[:count])
        if name in names and all(len(tree.children) == 1 for tree in trees[: count - 1]):
            span = reader.between(trees[0].meta.start_pos, trees[count - 1].children[0].end_pos).span
            head = Clause(name, reader.clause(trees[count - 1]).arguments, span)
            return Line(head, tuple(map(reader.clause, trees[count:])))
    if not words:
        raise NompError("unknown-directive", "a directive is missing here", source.span(*found.span()))
    span = reader.clause(trees[0]).span
    longer = [name for name in names if name.startswith(f"{words[0]} ")]
    hint = nearest(" ".join(words[:2]), longer) if longer else nearest(words[0], names)
    raise NompError("unknown-directive", f"unknown directive `{words[0]}`", span, hint)


class _Reader(FragmentReader):
    def parse(self) -> Any:
        try:
            return parser_for("directives/directive.lark").parse(self.text)
        except UnexpectedInput as error:
            ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
            at = len(self.text.rstrip()) - 1 if ended else error.pos_in_stream or 0
            lexeme = tokens.LEXEME.match(self.text, at)
            word = lexeme[0] if lexeme else " "
            message = "this directive ends too early" if ended else f"unexpected `{word}` in this directive"
            hint = "a clause has the form `name(a, b)`, and a section `a[start:length]`"
            raise NompError(
                "directive-syntax", message, self.between(at, at + len(word)).span, hint
            ) from None

    def clause(self, tree: Any) -> Clause:
        name, *rest = tree.children
        arguments = tuple(map(self.argument, rest[1:])) if rest else None
        span = self.between(name.start_pos, name.end_pos).span
        return Clause(str(name), arguments, span, self.fragment(tree).text)

    def argument(self, tree: Any) -> Argument:
        *labels, value = tree.children
        return Argument(tuple(map(self.fragment, labels)), self.fragment(value), self.variable(value))

    def variable(self, tree: Any) -> Variable | None:
        whole, parts = self.fragment(tree), tree.children
        name = _DESIGNATOR.match(whole.text)
        first = next((k for k, part in enumerate(parts) if _is_brackets(part) and ":" in part.children), 0)
        if not name or (first and not all(map(_is_brackets, parts[first:]))):
            return None
        if not first:
            return Variable(whole, whole, name[1])
        base = self.between(tree.meta.start_pos, parts[first].meta.start_pos)
        return Variable(whole, base, name[1], tuple(map(self.extent, parts[first:])))

    def extent(self, tree: Any) -> Extent:
        sides: list[Fragment | None] = [None]
        for child in tree.children[1:-1]:
            if isinstance(child, Tree):
                sides[-1] = self.fragment(child)
            else:
                sides.append(None)
        if len(sides) > 2 or sides == [None]:
            hint = "write it as `[start:length]`, with no stride"
            raise NompError("directive-syntax", "this is not a section", self.fragment(tree).span, hint)
        return Extent(sides[0], sides[1]) if len(sides) == 2 else Extent(sides[0], None, is_single=True)


def _is_brackets(part: Any) -> bool:
    return isinstance(part, Tree) and part.data == "brackets"
