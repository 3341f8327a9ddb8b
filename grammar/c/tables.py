"""Long initialisers, which are measured as text and parsed only if a kernel needs their values.

Embedded data has millions of constants, and the parser spends tens of microseconds on each.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property

from pycparser import c_ast

from nomp.grammar.c import tokens
from nomp.grammar.c.syntax import Node, Unparsed

_SHORTEST = 4096
# A quote after a digit separates digits, unless that is the 8 of a prefix.
_QUOTED = re.compile(rf"{tokens.STRING}|'(?:(?<![\da-fA-F]')|(?<=u8'))(?:[^'\\\n]|\\.)*'")
_BRACE = re.compile(rf"{_QUOTED.pattern}|#.*|\{{|\}}")
_QUOTED_OR_MARKER = re.compile(rf"{_QUOTED.pattern}|# \d.*")
_NAME = re.compile(rf"(?<![\w.$]){tokens.WORD}")
_DECLARATION = re.compile(r"(?:struct|union|enum)[\s\w]*\{|__attribute")
_INNERMOST = re.compile(r"\{[^{}()]*\}"), re.compile(r"\([^{}()]*\)")
_INDEX = re.compile(r"\s*\[(?:\s*\w+\s*\.\.\.)?\s*(0[xX][\da-fA-F]+|[1-9]\d{0,18}|0)[uUlL]*\s*\]\s*(=?)")
# In an outline, these stand for a list in braces and for a string.
_BRACED, _STRING = "@", '"'


@dataclass(frozen=True, slots=True)
class Outline:
    """The items between the outermost braces, and how many positions they reach.

    `are_elements` says that each has braces or a designator, so a position is an element of any type.
    `sample` is a literal like them all, if they are all strings or all arithmetic on literals.
    """

    count: int
    are_elements: bool
    sample: Node | None = None


class Table(Unparsed):
    """`text` is the initialiser. `plain` has its strings and characters blanked, and no line markers."""

    def __init__(self, text: str, start: int) -> None:
        self.text = text
        self.plain = _QUOTED_OR_MARKER.sub(lambda found: {'"': _STRING, "'": "0"}.get(found[0][0], ""), text)
        # A name after a dot is a member's, unless the dot ends an ellipsis.
        super().__init__(frozenset(_NAME.findall(self.plain.replace("...", " "))), "{", start)

    @cached_property
    def outline(self) -> Outline | None:
        """None if the designators take more than a glance."""
        items, shorter = "", self.plain[1:-1]
        while shorter != items:
            items, shorter = shorter, _INNERMOST[1].sub("0", _INNERMOST[0].sub(_BRACED, shorter))
        items = items.rstrip().removesuffix(",")
        count = items.count(",") + 1
        are_braced = items.count(_BRACED) == count and not re.search(rf"0\s*{_BRACED}", items)
        if "[" in items:
            return _designated(items.split(","), are_braced)
        if not items.strip(f"{_STRING}, \t\n"):
            return Outline(count, False, c_ast.Constant("string", '""'))
        are_numbers = _BRACED not in items and _STRING not in items and not self.words
        return Outline(count, are_braced, c_ast.Constant("int", "0") if are_numbers else None)


def _designated(items: list[str], are_braced: bool) -> Outline | None:
    position, reached, is_inside, are_designated = 0, 0, False, True
    for item in items:
        if index := _INDEX.match(item):
            position, is_inside = int(index[1], 0), not index[2]
        elif is_inside or item.lstrip().startswith("["):
            return None
        else:
            are_designated = False
        position += 1
        reached = max(reached, position)
    return Outline(reached, are_braced or are_designated)


def table_at(text: str, start: int, base: int) -> Table | None:
    """The initialiser whose brace is at `start` in text that begins at offset `base`, if it is long.

    One that declares anything, or holds a statement or a pragma, is left to the parser.
    """
    depth = 0
    for found in _BRACE.finditer(text, start):
        depth += (found[0] == "{") - (found[0] == "}")
        if not depth:
            if found.end() - start < _SHORTEST:
                return None
            table = Table(text[start : found.end()], base + start)
            is_data = not re.search("[;#]", table.plain) and not _DECLARATION.search(table.plain)
            return table if is_data else None
    return None
