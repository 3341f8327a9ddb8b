"""Findings for other programs to read: plain JSON, and SARIF 2.1.0."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from urllib.parse import quote

from nomp.grammar.diagnostics import Diagnostic, Span
from nomp.lint.rules import catalogue

_LEVELS = {"error": "error", "warning": "warning", "hint": "note"}


def as_json(diagnostics: Sequence[Diagnostic]) -> object:
    return [
        {
            **asdict(each.span),
            "severity": each.severity,
            "rule": each.rule,
            "message": each.message,
            "help": each.help,
            "notes": [{**asdict(note.span), "message": note.message} for note in each.notes],
        }
        for each in diagnostics
    ]


def as_sarif(diagnostics: Sequence[Diagnostic]) -> object:
    used = {each.rule for each in diagnostics}
    rules = [
        {
            "id": rule.name,
            "shortDescription": {"text": rule.summary},
            "fullDescription": {"text": rule.explanation},
        }
        for rule in catalogue().values()
        if rule.name in used
    ]
    driver = {"name": "nomp-lint", "version": metadata.version("nomp"), "rules": rules}
    run = {
        "tool": {"driver": driver},
        "columnKind": "unicodeCodePoints",
        "results": list(map(_result, diagnostics)),
    }
    return {"version": "2.1.0", "runs": [run]}


def _result(diagnostic: Diagnostic) -> object:
    unplaced = [note.message for note in diagnostic.notes if not note.span.line]
    text = "\n".join(filter(None, [diagnostic.message, *unplaced, diagnostic.help]))
    return {
        "ruleId": diagnostic.rule,
        "level": _LEVELS[diagnostic.severity],
        "message": {"text": text},
        "locations": [_location(diagnostic.span)],
        "relatedLocations": [
            {"id": number, "message": {"text": note.message}, **_location(note.span)}
            for number, note in enumerate(diagnostic.notes)
            if note.span.line
        ],
    }


def _location(span: Span) -> dict[str, object]:
    path = Path(span.file)
    uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
    region = {"startLine": span.line, "startColumn": span.column, "endColumn": span.column + span.width}
    return {
        "physicalLocation": {"artifactLocation": {"uri": uri}, **({"region": region} if span.line else {})}
    }
