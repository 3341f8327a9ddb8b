"""The Jinja templates for host and device code. Each lies beside the module that uses it."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from nomp.grammar.c.preprocess import quote

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters["quote"] = quote


@cache
def macros(name: str) -> Any:
    return _ENVIRONMENT.get_template(name).module
