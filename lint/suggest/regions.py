"""Propose `region` pragmas around the hot, outermost loops of plain C, as a patch."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator
from pathlib import Path

from nomp.frontend.automatic.entries import way_into
from nomp.grammar.c import tokens
from nomp.grammar.c.scopes import Function
from nomp.grammar.c.syntax import Directive, Node, children, is_loop
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import NompError
from nomp.lint.fixes import line_end, split_lines
from nomp.lint.suggest.work import Work

# A loop is hot if it has this share of the hottest one's parallel work.
_HOT = 0.01
_PRAGMA_LINE = re.compile(r"\s*#\s*pragma\b")


def suggest(units: list[Unit]) -> tuple[bytes, list[str]]:
    """The patch, and a remark on each outermost loop."""
    taken = [
        each
        for each in units
        if any(" omp " not in line[0] for line in tokens.PRAGMA.finditer(each.source.text))
    ]
    if taken:
        return b"", [
            f"{each.source.file}: suggestions need files without nomp or OpenACC pragmas" for each in taken
        ]
    try:
        planner = _Planner(units)
    except NompError as error:
        return b"", [str(error)]
    patches = (_patch(file, lines, planner.offers) for file, lines in planner.lines.items())
    return b"".join(patches), planner.remarks


class _Planner:
    def __init__(self, units: list[Unit]) -> None:
        self._work = Work(units)
        self.lines = {
            each.source.file: split_lines(
                Path(each.source.file).read_bytes().decode("utf-8", "surrogateescape")
            )
            for each in units
        }
        self.offers: dict[tuple[str, int], str] = {}  # the clauses, by file and line
        self.remarks: list[str] = []
        self._seen: set[tuple[Function, bool]] = set()
        starts = self._work.starts()
        loops = [found for each in starts for found in self._outermost(each, each.node.body)]
        hottest = max((self._work.parallel(*each) for each in loops), default=0)
        for function, loop in loops:
            self._decide(function, loop, self._work.parallel(function, loop) / (hottest or 1))

    def _place(self, function: Function, node: Node) -> tuple[str, int] | None:
        """The line before which a pragma would apply to just this statement."""
        unit = self._work.unit(function)
        span = unit.span(node)
        if span.file != unit.source.file or way_into(function, node):
            return None
        lines, line = self.lines[span.file], span.line
        if isinstance(node, Directive):
            while line > 1 and lines[line - 2].rstrip().endswith("\\"):
                line -= 1
        head = lines[line - 1]
        is_first = re.match(r"\s*(?:for|while|do)\b", head) and not head[: span.column - 1].strip()
        if not (_PRAGMA_LINE.match(head) if isinstance(node, Directive) else is_first):
            return None
        while line > 1 and _PRAGMA_LINE.match(lines[line - 2]):
            line -= 1
        return span.file, line

    def _below(self, function: Function, node: Node, is_in_region: bool) -> Iterator[tuple[Function, Node]]:
        yield from ((function, each) for each in children(node))
        for callee in self._work.callees(function, node):
            if (callee, is_in_region) not in self._seen:
                self._seen.add((callee, is_in_region))
                yield callee, callee.node.body

    def _outermost(self, function: Function, node: Node) -> Iterator[tuple[Function, Node]]:
        """The loops and OpenMP regions that no other is around, and that a pragma can be put before."""
        if is_loop(node) or (isinstance(node, Directive) and node.stmt):
            if self._place(function, node):
                yield function, node
                return
            self._remark(
                function, node, "left as it is: it shares a line with other code, or comes from a macro"
            )
        for each in self._below(function, node, False):
            yield from self._outermost(*each)

    def _decide(self, function: Function, loop: Node, share: float) -> None:
        if share >= _HOT:
            self._offer(function, loop)
            self._remark(function, loop, "made a region")
            self._add_clauses(function, loop)
        else:
            cold = "other loops do far more work"
            reason = (
                cold if share else self._work.judgement(function, loop).reason or "it has no parallel loop"
            )
            self._remark(function, loop, f"left as it is: {reason}")

    def _add_clauses(self, function: Function, node: Node) -> None:
        """A loop that needs clauses gets a region of its own."""
        judgement = self._work.judgement(function, node)
        if judgement.clauses:
            self._offer(function, node)
        for each in () if judgement.is_kernel else self._below(function, node, True):
            self._add_clauses(*each)

    def _offer(self, function: Function, node: Node) -> None:
        if place := self._place(function, node):
            self.offers[place] = self._work.judgement(function, node).clauses

    def _remark(self, function: Function, node: Node, text: str) -> None:
        self.remarks.append(f"{self._work.unit(function).span(node)}: {text}")


def _patch(file: str, lines: list[str], offers: dict[tuple[str, int], str]) -> bytes:
    patched = []
    for number, line in enumerate(lines, 1):
        if (file, number) in offers:
            patched.append(f"#pragma nomp region{offers[file, number]}{line_end(line)}")
        patched.append(line)
    end_of_name = "\t" * (" " in file)  # `patch` takes a name with spaces up to a tab
    rows = difflib.unified_diff(lines, patched, file + end_of_name, file + end_of_name)
    marked = (row if row.endswith("\n") else f"{row}\n\\ No newline at end of file\n" for row in rows)
    return "".join(marked).encode("utf-8", "surrogateescape")
