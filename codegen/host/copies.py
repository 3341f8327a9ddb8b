"""A second copy of a statement, for the host to run exactly as it was written."""

from __future__ import annotations

import re

from nomp.grammar.c.source import Source
from nomp.grammar.c.syntax import Node, extent

_USER_MARKER = re.compile(r'^(# \d+ "(?:[^"\\]|\\.)*"(?: [12])?)$', re.MULTILINE)


class Lines(str):
    """Code whose line breaks matter."""


def as_written(source: Source, statement: Node) -> Lines:
    """It must follow a system header's marker, and stays marked so: the other copy draws the warnings."""
    start, end = extent(statement)
    text = re.sub(r"(?m)^#pragma nomp omp\b", "#pragma omp", source.text[start:end])
    text = re.sub(r"(?m)^#pragma nomp atomic\b.*", "", text)
    return Lines(_USER_MARKER.sub(r"\1 3", text))
