"""Source positions, and the messages that every command reports."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "hint"]


@dataclass(frozen=True, slots=True)
class Span:
    """A place in a user's file. Lines and columns count from 1."""

    file: str = ""
    line: int = 0
    column: int = 1
    width: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


NOWHERE = Span()


@dataclass(frozen=True, slots=True)
class Note:
    message: str
    span: Span = NOWHERE


@dataclass(frozen=True, slots=True)
class Diagnostic:
    rule: str
    message: str
    span: Span
    help: str = ""
    notes: tuple[Note, ...] = ()
    severity: Severity = "error"


class NompError(Exception):
    """The user's input is at fault. Commands print the diagnostic, never a traceback."""

    def __init__(
        self, rule: str, message: str, span: Span, help: str = "", notes: Iterable[Note] = ()
    ) -> None:
        super().__init__(f"{span}: {message}" if span.line else message)
        self.diagnostic = Diagnostic(rule, message, span, help, tuple(notes))


def nearest(word: str, choices: Iterable[str]) -> str:
    """A `help` text that names the closest valid spelling, or else lists the choices."""
    known = sorted(set(choices))
    if close := difflib.get_close_matches(word, known, n=1):
        return f"did you mean `{close[0]}`?"
    return "expected one of " + ", ".join(f"`{name}`" for name in known[:20]) if known else ""
