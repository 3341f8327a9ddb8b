"""The files of a program that is being linked, each read once its host code is to be followed."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

from nomp.frontend.program import Program
from nomp.frontend.region import Region
from nomp.frontend.whole_program import File
from nomp.grammar.c.compiler import has_pragmas
from nomp.grammar.c.scopes import Function
from nomp.lint.flow.machine import UNREADABLE
from nomp.lint.flow.program import FileAnalysis


class Sources:
    """`read` gives a file as it was translated, and `definer` the file that defines a symbol.

    `found_kernels` and `whole_loops` are the kernels of regions, by the identity of their statements.
    """

    def __init__(
        self,
        files: Collection[File],
        read: Callable[[File], Program | None],
        definer: Callable[[str], File | None],
    ) -> None:
        self._read, self._definer = read, definer
        self._analyses: dict[File, FileAnalysis | None] = {}
        self._homes: dict[Function, FileAnalysis] = {}
        self.found_kernels: dict[int, Region] = {}
        self.whole_loops: dict[int, Region] = {}
        self.followed: set[Function] = set()
        outputs = {each: each.output() for each in files}
        active: set[str] = set()
        pending = [each for each, output in outputs.items() if has_pragmas(output, True)]
        while pending:
            analyses = list(filter(None, map(self._analysis, pending)))
            for each in analyses:
                each.activate(active - each.active)
            fresh = {name for each in analyses for name in each.active} - active - {"main"}
            active |= fresh
            pending = [each for each in files if any(_mentions(outputs[each], name) for name in fresh)]

    def _analysis(self, file: File) -> FileAnalysis | None:
        if file not in self._analyses:
            self._analyses[file] = None
            with suppress(*UNREADABLE):
                if program := self._read(file):
                    self._analyses[file] = analysis = FileAnalysis(program, list(program.unit.functions()))
                    analysis.activate({each.function.name for each in program.search.found})
                    self._homes |= dict.fromkeys(analysis.functions, analysis)
                    self.found_kernels |= {id(each.statement): each.region for each in program.search.found}
                    self.whole_loops |= {
                        id(each.statement): each.region for each in program.search.whole_loops
                    }
        return self._analyses[file]

    def entries(self) -> Iterator[tuple[FileAnalysis, Function]]:
        """`main` comes first. C programs define a function before its callers, so those come next."""
        for function in sorted(self._homes, key=lambda each: each.name == "main")[::-1]:
            if function.name in self._homes[function].active and function not in self.followed:
                yield self._homes[function], function

    def definition(self, symbol: str) -> Function | None:
        analysis = self._analysis(file) if (file := self._definer(symbol)) else None
        return analysis.program.unit.definition(symbol) if analysis else None

    def home_of(self, function: Function) -> FileAnalysis | None:
        return self._homes.get(function)


def _mentions(output: bytes, name: str) -> bool:
    """As a whole word, since a short name is part of some other in nearly every file."""
    word = re.escape(name.encode())
    # The search is fast only if the pattern starts with a literal.
    return re.search(rb"%s(?<!\w%s)\b" % (word, word), output) is not None
