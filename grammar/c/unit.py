"""A translation unit, parsed only where it is asked about.

Brackets split the text into top-level declarations. Looking a name up parses the few that mention it,
so headers cost almost nothing and need not be C that pycparser can read.
"""

from __future__ import annotations

import hashlib
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from pycparser import c_ast

from nomp.grammar import limits
from nomp.grammar.c import tokenizer, tokens
from nomp.grammar.c.cparser import Parser, Unreadable
from nomp.grammar.c.linkage import Linkage
from nomp.grammar.c.scopes import FILE_END, Declaration, Function, declarations
from nomp.grammar.c.settings import read_settings
from nomp.grammar.c.source import Source
from nomp.grammar.c.syntax import Node, extent
from nomp.grammar.c.tables import Table
from nomp.grammar.diagnostics import NompError, Span

BUILTIN_TYPES = frozenset(
    (
        *(
            "_Float16",
            "_Float32",
            "_Float32x",
            "_Float64",
            "_Float64x",
            "_Float128",
            "__float80",
            "__float128",
        ),
        *("__fp16", "__bf16", "__int128_t", "__uint128_t", "__builtin_va_list"),
    )
)
_BRACKET = re.compile(rf"^#.*|{tokens.STRING}|(?<!\w)[LuU]?{tokens.CHARACTER}|([{{}}();=])", re.MULTILINE)
_LINE = re.compile(r"^#.*", re.MULTILINE)
_WORD = re.compile(rf"(?<!\w){tokens.WORD}")
_TAGGED = re.compile(r"\b(?:struct|union|enum)\s*(?:__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)\s*)*\Z")
_OLD_STYLE = re.compile(r"\w\s*\([\w\s,]+\)\s*(?!__)[A-Za-z_]")
_MOST_PARAMETERS = 127
_WEAK = re.compile(r"__attribute(?:__)?\s*\(\([^;]*\b(?:__)?weak(?:__)?\b|gnu::weak\b")
_WEAK_PRAGMA = re.compile(r"^#[ \t]*pragma[ \t]+weak[ \t]+(\w+)", re.MULTILINE)
_PACK = re.compile(r"^#[ \t]*pragma[ \t]+pack[ \t]*\((.*)\)", re.MULTILINE)


@dataclass(slots=True, eq=False)
class _Chunk:
    """A top-level declaration. A function's body starts at `body`; for the rest that is `end`."""

    start: int
    body: int
    end: int
    is_typedef: bool = False
    declared: dict[str, Declaration] | None = None
    function: Function | None = None
    failure: Unreadable | None = None


class Unit:
    def __init__(self, source: Source, linkage: Linkage | None = None) -> None:
        limits.allow_deep_recursion()
        self.source, self.linkage = source, linkage or Linkage()
        self.settings = read_settings(source)
        self.attributes: dict[int, list[tokenizer.Attribute]] = {}
        version = source.macros.get("__STDC_VERSION__", "0").rstrip("L")
        is_c23 = version.isdigit() and int(version) >= 202311
        self._keywords = tokenizer.keywords(strict="__STRICT_ANSI__" in source.macros, c23=is_c23)
        self._chunks = _split(source.text)
        self._mentions: dict[str, list[_Chunk]] = defaultdict(list)
        for chunk in self._chunks:
            words = set(_WORD.findall(_LINE.sub("", source.text[chunk.start : chunk.body])))
            chunk.is_typedef = "typedef" in words
            for word in words:
                self._mentions[word].append(chunk)
        self._typedefs: dict[str, list[_Chunk]] = {}
        self._globals: dict[str, list[Declaration]] = {}
        self._lists: dict[Table, Node] = {}
        self._kept: list[Node] = []  # nodes are known by id, so none may be freed

    def span(self, node: Node) -> Span:
        return self.source.span(*extent(node))

    def text(self, node: Node) -> str:
        start, end = extent(node)
        return " ".join(_LINE.sub("", self.source.text[start:end]).split())

    def function_at(self, offset: int) -> Function | None:
        """The function whose definition holds this offset."""
        index = bisect_right(self._chunks, offset, key=lambda chunk: chunk.start) - 1
        chunk = self._chunks[index] if index >= 0 else None
        if not chunk or chunk.body == chunk.end or offset >= chunk.end:
            return None
        if not chunk.function and not chunk.failure:
            try:
                nodes = self._parse(chunk, self._head(chunk) + self.source.text[chunk.body : chunk.end])
                if nodes and isinstance(nodes[-1], c_ast.FuncDef):
                    chunk.function = Function(nodes[-1])
            except Unreadable as failure:
                chunk.failure = failure
        if chunk.failure:
            raise self.unreadable(chunk.failure.culprit, chunk.failure.position)
        return chunk.function

    def functions(self) -> Iterator[Function]:
        """Those defined outside system headers."""
        return filter(None, map(self.function_at, self.definition_starts()))

    def definition_starts(self) -> list[int]:
        bodies = (chunk for chunk in self._chunks if chunk.body < chunk.end)
        return [chunk.start for chunk in bodies if not self.source.origin(chunk.body).is_system]

    def declaration_texts(self) -> Iterator[str]:
        """All that stands outside the bodies of functions."""
        return (self.source.text[chunk.start : chunk.body] for chunk in self._chunks)

    def definition(self, name: str) -> Function | None:
        for declaration in self.file_scope(name):
            if declaration.is_function and (found := self.function_at(declaration.start)):
                return found
        return None

    def is_external(self, declaration: Declaration) -> bool:
        """Whether a function or variable is the same as those of its name in other files."""
        if not declaration.at_file_scope and "extern" not in declaration.node.storage:
            return False
        return all(
            "static" not in getattr(each.node, "storage", ()) for each in self.file_scope(declaration.name)
        )

    def is_weak(self, name: str) -> bool:
        """Whether another file's definition may replace this one's."""
        chunks = (each for each in self._mentions.get(name, ()) if name in self._declared(each))
        return name in self._weak_by_pragma or any(_WEAK.search(self._head(each)) for each in chunks)

    @cached_property
    def _weak_by_pragma(self) -> set[str]:
        return set(_WEAK_PRAGMA.findall(self.source.text))

    @cached_property
    def digest(self) -> str:
        """Tells this unit from the program's others."""
        return hashlib.sha256(self.source.text.encode(errors="surrogateescape")).hexdigest()[:16]

    def resolve(self, name: str, offset: int) -> Declaration | None:
        """Of several declarations at file scope, the one that says most."""
        function = self.function_at(offset)
        if function and (local := function.resolve(name, offset)):
            is_extern = isinstance(local.node, c_ast.Decl) and "extern" in local.node.storage
            if not is_extern or not self.file_scope(name):
                return local
        return max(self.file_scope(name), key=_completeness, default=None)

    def file_scope(self, name: str) -> list[Declaration]:
        if name in self._keywords:  # hundreds of declarations mention `long`, and none declares it
            return []
        if name not in self._globals:
            found = []
            for chunk in self._mentions.get(name.split()[-1], ()):
                if " " in name and "{" not in self.source.text[chunk.start : chunk.body]:
                    continue
                if declaration := self._declared(chunk).get(name):
                    found.append(declaration)
                    if not isinstance(declaration.node, c_ast.Decl):
                        break
            self._globals[name] = found
        return self._globals[name]

    def names_near(self, offset: int) -> list[str]:
        """Candidates for a misspelt name."""
        function = self.function_at(offset)
        local = [name for name in function.declared if function.resolve(name, offset)] if function else []
        own = [
            word
            for word, chunks in self._mentions.items()
            if not self.source.origin(chunks[0].body).is_system
        ]
        return local + [name for name in own if self.file_scope(name)]

    def expression(self, text: str, start: int) -> Node:
        """Parse text as though it stood at this offset."""
        return self._fragment(text, start, Parser.expression)

    def initializer(self, table: Table) -> Node:
        """The list that a table stands for."""
        if table not in self._lists:
            self._lists[table] = self._fragment(table.text, table.position, Parser.initializer)
        return self._lists[table]

    def _fragment(self, text: str, start: int, parse: Callable[[Parser], Node]) -> Node:
        def is_type(name: str) -> bool:
            found = self.resolve(name, start)
            return isinstance(found.node, c_ast.Typedef) if found else name in BUILTIN_TYPES

        try:
            self._kept.append(parse(self._parser(text, start, is_type)))
        except Unreadable as failure:
            raise self.unreadable(failure.culprit, max(failure.position, start)) from None
        return self._kept[-1]

    def unreadable(self, culprit: str, position: int) -> NompError:
        span = self.source.span(position, position + max(len(culprit), 1))
        if culprit == "asm":
            return NompError("unsupported", "a kernel cannot hold `asm`", span, "write it in C")
        if culprit.startswith("#"):
            hint = "put it where a statement could stand"
            return NompError("misplaced-pragma", "this pragma is in the middle of a statement", span, hint)
        message = (
            f"cannot read this C code: unexpected `{culprit}`" if culprit else "this C code ends too early"
        )
        return NompError("c-syntax", message, span, "check the syntax here and just before")

    def packing(self, offset: int) -> int:
        """The alignment that `#pragma pack` allows at an offset, or 0 for any."""
        index = bisect_right(self._packings, offset, key=lambda change: change[0])
        return (self._packings[index - 1][1] if index else 0) or self.settings.packing

    @cached_property
    def _packings(self) -> list[tuple[int, int]]:
        changes, stack, current = [], [], 0
        for pragma in _PACK.finditer(self.source.text):
            words = re.findall(r"\w+", pragma[1])
            if "push" in words:
                stack.append(current)
            elif "pop" in words or not words:
                current = stack.pop() if stack and words else 0
            current = next((int(word) for word in words if word.isdecimal()), current)
            changes.append((pragma.start(), current))
        return changes

    def _parser(self, text: str, start: int, is_type: Callable[[str], bool]) -> Parser:
        return Parser(text, start, self._keywords, self.attributes, is_type, self.source.span)

    def _parse(self, chunk: _Chunk, text: str) -> list[Node]:
        nodes = self._parser(
            text, chunk.start, lambda name: self._is_typedef(name, chunk.start)
        ).declarations()
        self._kept.append(nodes)
        return nodes

    def _head(self, chunk: _Chunk) -> str:
        """What comes before the body, with its pragmas blanked."""
        return tokens.PRAGMA.sub(
            lambda pragma: " " * len(pragma[0]), self.source.text[chunk.start : chunk.body]
        )

    def _declared(self, chunk: _Chunk) -> dict[str, Declaration]:
        if chunk.declared is None:
            chunk.declared = {}
            try:
                nodes = self._parse(chunk, self._head(chunk) + ("{}" if chunk.body < chunk.end else ""))
            except Unreadable:
                nodes = []
            for node in nodes:
                root = node.decl if isinstance(node, c_ast.FuncDef) else node
                chunk.declared.update((each.name, each) for each in declarations(root, FILE_END))
        return chunk.declared

    def _is_typedef(self, name: str, before: int) -> bool:
        if name not in self._typedefs:
            self._typedefs[name] = [chunk for chunk in self._mentions.get(name, ()) if chunk.is_typedef]
        for chunk in self._typedefs[name]:
            if chunk.start >= before:
                break
            if found := self._declared(chunk).get(name):
                return isinstance(found.node, c_ast.Typedef)
        return name in BUILTIN_TYPES


def _completeness(declaration: Declaration) -> tuple[bool, bool]:
    node = declaration.node
    return getattr(node, "init", None) is not None, getattr(getattr(node, "type", 0), "dim", None) is not None


def _split(text: str) -> list[_Chunk]:
    chunks: list[_Chunk] = []
    start, depth, body, initialised = 0, 0, None, False
    for found in _BRACKET.finditer(text):
        mark = found[1]
        if mark == "{" and not depth and not initialised:
            head = _LINE.sub("", text[start : found.start()]).rstrip()
            if not head:  # an old-style definition, whose parameters were taken for declarations
                for back, chunk in enumerate(reversed(chunks[-_MOST_PARAMETERS:]), 1):
                    if _OLD_STYLE.search(_LINE.sub("", text[chunk.start : chunk.body])):
                        start, body = chunk.start, found.start()
                        del chunks[-back:]
                        break
            elif head[-1] in ")]" and not _TAGGED.search(head):
                body = found.start()
        initialised |= mark == "=" and not depth
        depth = max(0, depth + (mark in ("(", "{")) - (mark in (")", "}")))
        if not depth and (mark == ";" or (mark == "}" and body is not None)):
            chunks.append(_Chunk(start, found.end() if body is None else body, found.end()))
            start, body, initialised = found.end(), None, False
    if body is not None:
        chunks.append(_Chunk(start, body, len(text)))
    return chunks
