"""The parts of C's library that a device lacks, as source. A kernel gets only those that it calls."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from nomp.codegen.templating import macros

_CALLED = re.compile(r"\b\w+_(?:float|double)(?=\()")


@cache
def _definitions() -> dict[str, str]:
    texts = [macros("targets/complex.j2").definitions(part) for part in ("float", "double")]
    texts.append(macros("targets/bessel.j2").definitions())
    pieces = (piece.strip() for text in texts for piece in str(text).split("\n\n"))
    return {_CALLED.findall(piece)[0]: piece for piece in pieces}


def definitions_for(name: str) -> Iterator[str]:
    """The function's definition, after those of the functions that it calls."""
    text = _definitions()[name]
    for called in dict.fromkeys(_CALLED.findall(text)[1:]):
        yield from definitions_for(called)
    yield text
