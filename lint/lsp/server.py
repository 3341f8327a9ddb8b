"""The language server. Its diagnostics are `nomp-lint`'s, for the text in the editor."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.workspace import TextDocument

from nomp.grammar.c.compiler import CompilerError
from nomp.grammar.diagnostics import Diagnostic, Span
from nomp.lint import build_flags
from nomp.lint.checks import Report, check_file, from_compiler
from nomp.lint.fixes import fix_for, split_lines
from nomp.lint.lsp import assistance

_PAUSE_SECONDS = 0.15
_SEVERITIES = {
    "error": lsp.DiagnosticSeverity.Error,
    "warning": lsp.DiagnosticSeverity.Warning,
    "hint": lsp.DiagnosticSeverity.Hint,
}


class Session:
    """`flags` apply to every file, after those of the nearest compile_commands.json."""

    def __init__(self, flags: Sequence[str], headers: Path) -> None:
        self._flags, self._headers = flags, headers
        self._reports: dict[str, tuple[str, Report]] = {}
        self._waiting: dict[str, asyncio.TimerHandle] = {}
        self.server = server = LanguageServer("nomp", metadata.version("nomp"))
        completion = lsp.CompletionOptions(trigger_characters=[" ", "(", "."])
        actions = lsp.CodeActionOptions(code_action_kinds=[lsp.CodeActionKind.QuickFix])
        # pygls sets attributes on handlers, which a bound method does not allow.
        server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)(lambda params: self._schedule(params.text_document.uri))
        server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)(lambda params: self._schedule(params.text_document.uri))
        server.feature(lsp.TEXT_DOCUMENT_DID_SAVE)(lambda params: self._saved())
        server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)(lambda params: self._closed(params.text_document.uri))
        server.feature(lsp.TEXT_DOCUMENT_COMPLETION, completion)(lambda params: self._complete(params))
        server.feature(lsp.TEXT_DOCUMENT_HOVER)(lambda params: self._hover(params))
        server.feature(lsp.TEXT_DOCUMENT_CODE_ACTION, actions)(lambda params: self._quick_fixes(params))

    def _document(self, uri: str) -> TextDocument:
        return self.server.workspace.get_text_document(uri)

    def _flags_for(self, file: Path) -> list[str]:
        places = (
            folder / name / "compile_commands.json" for folder in file.parents for name in ("", "build")
        )
        built: list[str] = []
        if database := next((each for each in places if each.is_file()), None):
            with suppress(build_flags.DatabaseError):  # the build may be writing it
                built = build_flags.read_database(database).get(file.resolve(), [])
        return build_flags.complete(["-iquote", str(file.parent), *built, *self._flags], self._headers)

    def _report(self, document: TextDocument) -> Report:
        text, file = document.source, document.path
        if document.uri not in self._reports or self._reports[document.uri][0] != text:
            try:
                report = check_file(file, self._flags_for(Path(file)), re.sub(r"\r\n?", "\n", text))
            except CompilerError as error:
                report = Report(from_compiler(str(error), file))
            self._reports[document.uri] = text, report
        return self._reports[document.uri][1]

    def _schedule(self, uri: str) -> None:
        """Wait for a pause in the typing."""
        if uri in self._waiting:
            self._waiting[uri].cancel()
        self._waiting[uri] = asyncio.get_running_loop().call_later(_PAUSE_SECONDS, self._publish, uri)

    def _saved(self) -> None:
        """It may be a header or a domain that the other files use."""
        self._reports.clear()
        for uri in list(self._waiting):
            self._schedule(uri)

    def _closed(self, uri: str) -> None:
        self._reports.pop(uri, None)
        if waiting := self._waiting.pop(uri, None):
            waiting.cancel()
        self.server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, []))

    def _publish(self, uri: str) -> None:
        document = self._document(uri)
        found = [_diagnostic(document, each) for each in self._report(document).diagnostics]
        self.server.text_document_publish_diagnostics(
            lsp.PublishDiagnosticsParams(uri, found, document.version)
        )

    def _complete(self, params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
        document = self._document(params.text_document.uri)
        return [
            lsp.CompletionItem(
                each.name,
                kind=lsp.CompletionItemKind.Keyword,
                detail=each.form,
                documentation=_markdown(each.doc),
            )
            for each in assistance.choices(document.path, _around(document, params.position)[0])
        ]

    def _hover(self, params: lsp.HoverParams) -> lsp.Hover | None:
        document = self._document(params.text_document.uri)
        before, after = _around(document, params.position)
        before += re.split(r"\W", after)[0]
        word = re.split(r"\W", before)[-1]
        parts = [each.markdown for each in assistance.choices(document.path, before) if each.name == word]
        if word in ("for", "while", "nomp") and (program := self._report(document).program):
            parts.append(assistance.loop_verdicts(program, params.position.line + 1))
        return lsp.Hover(_markdown("\n\n".join(filter(None, parts)))) if any(parts) else None

    def _quick_fixes(self, params: lsp.CodeActionParams) -> list[lsp.CodeAction]:
        document, actions = self._document(params.text_document.uri), []
        lines = split_lines(document.source)
        for each in self._report(document).diagnostics:
            is_here = params.range.start.line < each.span.line <= params.range.end.line + 1
            if is_here and each.span.file == document.path and (fix := fix_for(each, lines)):
                place = _range(document, Span(document.path, fix.line, fix.column, len(fix.old)))
                edit = lsp.WorkspaceEdit({document.uri: [lsp.TextEdit(place, fix.new)]})
                cured = [_diagnostic(document, each)]
                actions.append(
                    lsp.CodeAction(fix.title, lsp.CodeActionKind.QuickFix, cured, fix.is_safe, edit=edit)
                )
        return actions


def _markdown(text: str) -> lsp.MarkupContent:
    return lsp.MarkupContent(lsp.MarkupKind.Markdown, text)


def _around(document: TextDocument, position: lsp.Position) -> tuple[str, str]:
    """The line before and after a position. What comes before includes the lines that it continues."""
    lines = split_lines(document.source)
    if position.line >= len(lines):
        return "", ""
    column = document.position_codec.position_from_client_units(lines, position).character
    number, line = position.line, lines[position.line].rstrip("\r\n")
    before = line[:column]
    while number and lines[number - 1].rstrip().endswith("\\"):
        number -= 1
        before = f"{lines[number].rstrip()[:-1]} {before}"
    return before, line[column:]


def _range(document: TextDocument, span: Span) -> lsp.Range:
    row, lines = max(span.line - 1, 0), split_lines(document.source)
    line = lines[row] if span.file == document.path and row < len(lines) else " " * (span.column + span.width)
    ends = (
        document.position_codec.client_num_units(line[: span.column - 1 + each]) for each in (0, span.width)
    )
    return lsp.Range(*(lsp.Position(row, each) for each in ends))


def _diagnostic(document: TextDocument, found: Diagnostic) -> lsp.Diagnostic:
    """One in another file, such as a header, is shown on the first line."""
    is_here = found.span.file == document.path
    notes = [(found.span, "it is here")] * (not is_here) + [(each.span, each.message) for each in found.notes]
    related = [
        lsp.DiagnosticRelatedInformation(
            lsp.Location(Path(span.file).absolute().as_uri(), _range(document, span)), text
        )
        for span, text in notes
        if span.line
    ]
    texts = [found.message, *(each.message for each in found.notes if not each.span.line), found.help]
    return lsp.Diagnostic(
        _range(document, found.span if is_here else Span(document.path, 1)),
        "\n".join(filter(None, texts)),
        _SEVERITIES[found.severity],
        code=found.rule,
        source="nomp",
        related_information=related,
    )
