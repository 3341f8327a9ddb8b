"""Diagnostics as text for a terminal, with the source lines that they point at."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from nomp.grammar.diagnostics import Diagnostic, Span

_STYLES = {"error": "1;31", "warning": "1;33", "hint": "1;36", "note": "1;34", "help": "1;32", "place": "1"}
_WIDEST_LINE = 200


def source_lines(file: str) -> list[str]:
    """Empty when there is no such file, as for text that came from memory."""
    try:
        return Path(file).read_text("utf-8-sig", "replace").split("\n") if Path(file).is_file() else []
    except (OSError, ValueError):
        return []


def render(diagnostic: Diagnostic, colour: bool = False, texts: Mapping[str, str] | None = None) -> str:
    """The text has no final newline. `texts` holds the contents of files that are not on disk."""

    def paint(text: str, style: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if colour else text

    def excerpt(span: Span, mark: str, style: str) -> list[str]:
        lines = texts[span.file].split("\n") if texts and span.file in texts else source_lines(span.file)
        if not 0 < span.line <= len(lines):
            return []
        line, column = _window(lines[span.line - 1].rstrip(), span.column - 1)
        indent = "".join(each if each == "\t" else " " for each in line[:column])
        marks = mark * max(1, min(span.width, len(line) - column))
        number = f"{span.line:>3}"
        return [f"{number} | {line}", f"{' ' * len(number)} | {indent}{paint(marks, style)}"]

    span, severity = diagnostic.span, diagnostic.severity
    place = paint(f"{span}: " if span.line else f"{span.file or 'nomp'}: ", "place")
    lines = [f"{place}{paint(f'{severity}[{diagnostic.rule}]', severity)}: {diagnostic.message}"]
    lines += excerpt(span, "^", severity)
    for note in diagnostic.notes:
        where = f" ({note.span.file}:{note.span.line})" if note.span.line else ""
        lines.append(f"{paint('note', 'note')}: {note.message}{where}")
        if note.span != span:
            lines += excerpt(note.span, "-", "note")
    if diagnostic.help:
        lines.append(f"{paint('help', 'help')}: {diagnostic.help}")
    return "\n".join(lines)


def _window(line: str, column: int) -> tuple[str, int]:
    """The printable part of a long line around a column, and that column within it."""
    first = max(0, column - _WIDEST_LINE // 2) if len(line) > _WIDEST_LINE else 0
    shown = line[first : first + _WIDEST_LINE]
    return "".join(each if each.isprintable() or each == "\t" else " " for each in shown), column - first
