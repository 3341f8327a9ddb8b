"""Make the parser for a Lark grammar."""

from __future__ import annotations

from functools import cache
from pathlib import Path

from lark import Lark


@cache
def parser_for(grammar: str, *starts: str) -> Lark:
    """Building its tables takes a tenth of a second, so Lark keeps them beside Python's bytecode."""
    path = Path(__file__).parent / grammar
    tables = path.parent / "__pycache__" / f"{path.name}.tables"
    return Lark.open(
        str(path), parser="lalr", start=["start", *starts], propagate_positions=True, cache=str(tables)
    )
