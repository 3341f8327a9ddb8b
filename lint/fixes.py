"""Edits that cure findings. A safe one only corrects how a pragma is spelt; a person picks the others."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from nomp.grammar.diagnostics import Diagnostic

_KEYWORD_RULES = ("unknown-directive", "unknown-direction", "unknown-clause", "unknown-step")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_BOM = "\ufeff"


@dataclass(frozen=True, slots=True)
class Fix:
    """Replaces `old`, which starts at this line and column, by `new`. Both count from 1."""

    title: str
    line: int
    column: int
    old: str
    new: str
    is_safe: bool = False


def split_lines(text: str) -> list[str]:
    """Lines as the C preprocessor counts them, with their ends."""
    return _LINE.findall(text)


def line_end(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :] or "\n"


def fix_for(diagnostic: Diagnostic, lines: Sequence[str]) -> Fix | None:
    span, advice = diagnostic.span, diagnostic.help
    if not 0 < span.line <= len(lines):
        return None
    line = lines[span.line - 1]
    marked = line[span.column - 1 : span.column - 1 + span.width]
    if guess := re.fullmatch(r"did you mean `([\w. ]+)`\?", advice):
        # Only a word that the message quotes: under a macro, the marked text is something else.
        words = (each for each in re.finditer(r"[\w.]+", marked) if f"`{each[0]}`" in diagnostic.message)
        if word := next(words, None):
            is_safe = diagnostic.rule in _KEYWORD_RULES
            return Fix(
                f"Write `{guess[1]}`", span.line, span.column + word.start(), word[0], guess[1], is_safe
            )
    if diagnostic.rule == "pragma-syntax" and (section := re.fullmatch(r"\[\s*0?\s*:\s*([^?:]+)\]", marked)):
        return Fix("Write the range with a comma", span.line, span.column, marked, f"[0, {section[1]}]", True)
    if diagnostic.rule == "scalar-escapes" and (clause := re.search(r"`(reduce\(.*\))`", advice)):
        for number in range(span.line, 0, -1):
            if pragma := re.match(r"\s*#\s*pragma\s+nomp\s+for\b", lines[number - 1]):
                return Fix(f"Add `{clause[1]}`", number, pragma.end() + 1, "", f" {clause[1]}")
    if diagnostic.rule in ("stale-host", "stale-device") and "between" in advice:
        return _transfer(diagnostic, lines)
    return None


def _transfer(diagnostic: Diagnostic, lines: Sequence[str]) -> Fix | None:
    """Copy before the statement that reads, where the lines show plainly where that starts."""
    pragma = re.search(r"`(#pragma nomp .*)`", diagnostic.help)
    starts = r"\s*#\s*pragma\s+nomp\s+for\b" if diagnostic.rule == "stale-device" else ""
    for number in range(diagnostic.span.line, 1, -1) if pragma else ():
        before = re.sub(r"//.*", "", lines[number - 2]).strip()
        is_statement = before.endswith((";", "{", "}")) or before.startswith("#") or not before
        if pragma and (re.match(starts, lines[number - 1]) if starts else is_statement):
            return Fix(f"Add `{pragma[1]}`", number, 1, "", pragma[1] + line_end(lines[number - 2]))
    return None


def fix_file(file: str, diagnostics: Iterable[Diagnostic]) -> int:
    """Apply the safe fixes and count them. Every other byte stays, and the file is replaced in one step."""
    path = Path(file).resolve()
    text = path.read_bytes().decode("utf-8", "surrogateescape")
    lines = split_lines(text.removeprefix(_BOM))
    found = {fix_for(each, lines) for each in diagnostics if each.span.file == file}
    safe = sorted((each for each in found if each and each.is_safe), key=lambda each: -each.column)
    for fix in safe:
        line, start = lines[fix.line - 1], fix.column - 1
        lines[fix.line - 1] = line[:start] + fix.new + line[start + len(fix.old) :]
    if safe:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".nomp-") as folder:
            fresh = Path(folder, path.name)
            fresh.write_bytes(
                (_BOM * text.startswith(_BOM) + "".join(lines)).encode("utf-8", "surrogateescape")
            )
            shutil.copymode(path, fresh)
            fresh.replace(path)
    return len(safe)
