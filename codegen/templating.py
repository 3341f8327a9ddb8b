"""The Jinja templates for device code."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@cache
def macros(name: str) -> Any:
    return _ENVIRONMENT.get_template(name).module
