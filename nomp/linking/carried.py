"""The domains, scripts and hand-written kernels that a source's pragmas use.

They are found from the pragmas alone, since a kernel that calls another file does not exist until the link.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from nomp.frontend.automatic.apportion import is_annotation
from nomp.frontend.types.literals import string_value
from nomp.grammar.c import tokens
from nomp.grammar.c.preprocess import read_preprocessed
from nomp.grammar.c.source import Source
from nomp.grammar.diagnostics import NompError
from nomp.grammar.directives.lines import ADOPTED
from nomp.grammar.pragma import pragmas
from nomp.kernels import ir


def files_used(source: Source) -> list[ir.File]:
    if not (uses := dict.fromkeys(_uses(source))):
        return []
    from nomp.annotations.language.bundling import with_files  # most builds never need the domain reader

    return list(dict.fromkeys(file for each in uses for file in with_files(each).files))


def paths_used(preprocessed: bytes, name: str) -> list[Path]:
    with suppress(NompError):  # the build reports it
        return [Path(each.folder, each.name) for each in files_used(read_preprocessed(preprocessed, name))]
    return []


def _uses(source: Source) -> Iterator[ir.Kernel]:
    """A kernel with no code for each annotation."""
    for line in tokens.PRAGMA.finditer(source.text):
        with suppress(NompError):  # the front end reports it
            pragma = None if ADOPTED.match(line[0]) else pragmas.parse_pragma(source, line.start())
            if isinstance(pragma, pragmas.For | pragmas.Region):
                folder = str(Path(pragma.span.file).absolute().parent)
                for clause in filter(is_annotation, pragma.clauses):
                    yield ir.Kernel("", (), (), (_with_strings(clause),), folder)


def _with_strings(clause: pragmas.Clause) -> ir.Annotation:
    given = (ir.Argument(string_value(each.value.unquoted.text), each.keyword) for each in clause.arguments)
    return ir.Annotation(clause.name, tuple(given))
