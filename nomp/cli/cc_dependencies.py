"""Add the domains and scripts that a source uses to the rule that the preprocessor writes for Make."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from nomp.cli.cc_arguments import CommandLine, Word
from nomp.grammar.c.compiler import run_preprocessor

_END_OF_RULE = re.compile(rb"(?<!\\)\n|\Z")


def with_prerequisites(rule: bytes, files: Iterable[Path], line: CommandLine) -> bytes:
    names = [re.sub(rb"[ \t#]", rb"\\\g<0>", bytes(each)).replace(b"$", b"$$") for each in files]
    added = b"".join(b" \\\n " + name for name in names)
    text = _END_OF_RULE.sub(lambda end: added + end[0], rule, count=1)
    return text + b"".join(name + b":\n" for name in names if line.has("-MP"))


def add_prerequisites(line: CommandLine, source: Word, files: list[Path]) -> None:
    """Under `-MD` or `-MMD`."""
    name = CommandLine(line.dependency_flags(source.name)).last("-MF")
    if name and files and (rules := Path(name)).is_file():
        rules.write_bytes(with_prerequisites(rules.read_bytes(), files, line))


def write_rules(line: CommandLine, own: list[str], files: Mapping[Word, list[Path]]) -> None:
    """Under `-M` or `-MM`. One source at a time, so that each rule is known."""
    asked = (item for item in line.items if item.name.startswith("-M") and not item.name.startswith("-MF"))
    flags = [*own, *line.preprocessor_flags(), *(word for item in asked for word in item.words)]
    text = b""
    for source in (item for item in line.items if item.is_input):
        done = run_preprocessor([*flags, "-x", source.language, source.name])
        sys.stderr.buffer.write(done.stderr)
        text += with_prerequisites(done.stdout, files.get(source, ()), line)
    if (output := line.last("-MF") or line.last("-o")) and output != "-":
        Path(output).write_bytes(text)
    else:
        sys.stdout.buffer.write(text)
