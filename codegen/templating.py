"""The Jinja templates for host and device code. Each lies beside the module that uses it."""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from nomp.grammar.c.preprocess import quote

_FOLDER = Path(__file__).parent


class _BytecodeCache(jinja2.FileSystemBytecodeCache):
    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):  # the install may be read-only
            super().dump_bytecode(bucket)


_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER),
    bytecode_cache=_BytecodeCache(str(_FOLDER / "__pycache__")),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters["quote"] = quote


@cache
def macros(name: str) -> Any:
    return _ENVIRONMENT.get_template(name).module
