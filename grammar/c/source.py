"""Preprocessed text, and the way back from an offset in it to a place in the user's file.

Line markers give the line. The preprocessor squeezes white space and expands macros, so the column comes
from matching the tokens of the two lines; a token that a macro produced points at the macro's use.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import islice

from nomp.grammar.c import tokens
from nomp.grammar.diagnostics import Span
from nomp.grammar.render import source_lines

MARKER = re.compile(rf"^# (\d+) ({tokens.STRING})(.*)", re.MULTILINE)
_PIECE = re.compile(
    rf"(/\*.*?(?:\*/|\Z)|//.*|\\$)|{tokens.STRING}|{tokens.CHARACTER}|{tokens.NUMBER}|{tokens.WORD}"
    rf"|{tokens.OPERATOR}",
    re.MULTILINE | re.DOTALL,
)
# Tokens further along a line than this get no column. Such a line is embedded data.
_MOST_TOKENS = 20_000
_MOST_TOKEN_PAIRS = 250_000


@dataclass(frozen=True, slots=True)
class Origin:
    file: str
    line: int
    is_system: bool = False


def unquote(literal: str) -> str:
    """The file name in a line marker."""
    escaped = literal[1:-1].encode("utf-8", "surrogateescape")
    return escaped.decode("unicode_escape").encode("latin-1", "replace").decode("utf-8", "surrogateescape")


class Source:
    """`macros` holds the last definition of each macro; `texts` the user's files that are not on disk."""

    def __init__(
        self, text: str, file: str, macros: Mapping[str, str], texts: Mapping[str, str] | None = None
    ):
        self.text, self.file, self.macros = text, file, macros
        self._starts = [0, *(newline.end() for newline in re.finditer("\n", text))]
        self._markers = list(MARKER.finditer(text))
        self._marker_rows = [self._row(marker.start()) for marker in self._markers]
        self._originals = {name: content.split("\n") for name, content in (texts or {}).items()}
        self._places: dict[int, tuple[list[int], list[Span]]] = {}

    def origin(self, offset: int) -> Origin:
        return self._row_origin(self._row(offset))

    def user_files(self) -> set[str]:
        return {unquote(marker[2]) for marker in self._markers if "3" not in marker[3]}

    def lines(self, file: str) -> list[str]:
        """A file as the user wrote it."""
        if file not in self._originals:
            self._originals[file] = source_lines(file)
        return self._originals[file]

    def span(self, start: int, end: int) -> Span:
        first, last = self._token_span(start), self._token_span(max(start, end - 1))
        if (first.file, first.line) != (last.file, last.line):
            return first
        width = max(first.width, last.column + last.width - first.column)
        return Span(first.file, first.line, first.column, width)

    def _row(self, offset: int) -> int:
        return bisect_right(self._starts, offset) - 1

    def _row_text(self, row: int) -> str:
        end = self._starts[row + 1] - 1 if row + 1 < len(self._starts) else len(self.text)
        return self.text[self._starts[row] : end]

    def _row_origin(self, row: int) -> Origin:
        index = bisect_right(self._marker_rows, row) - 1
        if index < 0:
            return Origin(self.file, row + 1)
        marker = self._markers[index]
        return Origin(
            unquote(marker[2]), int(marker[1]) + row - self._marker_rows[index] - 1, "3" in marker[3]
        )

    def _token_span(self, offset: int) -> Span:
        row = self._row(offset)
        if row not in self._places:
            self._align(row)
        offsets, spans = self._places[row]
        return spans[max(bisect_right(offsets, offset) - 1, 0)]

    def _rows_of_line(self, row: int, origin: Origin) -> list[int]:
        """gcc breaks a line into several around the expansion of a system macro."""
        rows = [row]
        for step in (-1, 1):
            other = row + step
            while 0 <= other < len(self._starts):
                if not MARKER.match(self._row_text(other)):
                    there = self._row_origin(other)
                    if (there.file, there.line) != (origin.file, origin.line):
                        break
                    rows.append(other)
                other += step
        return sorted(rows)

    def _align(self, row: int) -> None:
        origin = self._row_origin(row)
        rows = self._rows_of_line(row, origin)
        pieces = (
            (self._starts[r] + p.start(), p[0]) for r in rows for p in _PIECE.finditer(self._row_text(r))
        )
        ours = list(islice(pieces, _MOST_TOKENS))
        theirs = list(islice(self._original_tokens(origin), _MOST_TOKENS))
        spans = [Span(origin.file, origin.line)] * (len(ours) + 1)
        for first, last, start, stop, same in _matches(
            [word for _, word in ours], [word for _, word in theirs]
        ):
            if same:
                spans[first:last] = [span for span, _ in theirs[start:stop]]
            elif theirs:
                spans[first:last] = [theirs[start if start < stop else max(start - 1, 0)][0]] * (last - first)
        self._places.update(
            dict.fromkeys(rows, ([offset for offset, _ in (*ours, *islice(pieces, 1))], spans))
        )

    def _original_tokens(self, origin: Origin) -> Iterator[tuple[Span, str]]:
        lines = self.lines(origin.file)
        if not 0 < origin.line <= len(lines):
            return
        last = origin.line
        while (
            lines[origin.line - 1].lstrip()[:1] == "#" and last < len(lines) and lines[last - 1][-1:] == "\\"
        ):
            last += 1
        yield from (
            (Span(origin.file, number, piece.start() + 1, len(piece[0])), piece[0])
            for number in range(origin.line, last + 1)
            for piece in _PIECE.finditer(lines[number - 1])
            if not piece[1]
        )


def _matches(ours: list[str], theirs: list[str]) -> list[tuple[int, int, int, int, bool]]:
    """Corresponding runs of two token lists, and whether each pair of runs is the same."""
    if ours == theirs or len(ours) * len(theirs) > _MOST_TOKEN_PAIRS:
        return [(0, len(ours), 0, len(theirs), ours == theirs)]
    runs = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
    return [(first, last, start, stop, tag == "equal") for tag, first, last, start, stop in runs]
