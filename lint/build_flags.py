"""The preprocessor flags that a file is built with, from a `compile_commands.json`."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from nomp.grammar.c.compiler import MEANINGFUL_FLAG
from nomp.grammar.directives.lines import DIALECT_MACROS, OPENACC_MACRO

_TAKE_FOLDERS = ("-isystem", "-iquote", "-idirafter", "-I")
_TAKE_FILES = ("-include", "-imacros")
_TAKE_VALUES = (*_TAKE_FOLDERS, *_TAKE_FILES, "-D", "-U")
_ALONE = ("-std=", "-ansi", "-fopenmp", "-pthread", "-funsigned-char", "-fsigned-char", *DIALECT_MACROS)


class DatabaseError(Exception):
    """The text is ready to print."""


def read_database(where: Path) -> dict[Path, list[str]]:
    """The flags of each C file. `where` is the database or its folder."""
    path = where / "compile_commands.json" if where.is_dir() else where
    found: dict[Path, list[str]] = {}
    try:
        for entry in json.loads(path.read_bytes()):
            folder = path.absolute().parent / entry["directory"]
            words = entry["arguments"] if "arguments" in entry else shlex.split(entry["command"])
            if entry["file"].endswith(".c"):
                found.setdefault(
                    (folder / entry["file"]).resolve(), list(_for_preprocessor(words[1:], folder))
                )
    except OSError as error:
        raise DatabaseError(f"cannot read {path}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise DatabaseError(f"{path}:{error.lineno}:{error.colno}: this is not JSON: {error.msg}") from None
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError):
        message = "each entry needs `directory`, `file`, and `arguments` or `command`"
        raise DatabaseError(f"{path} is not a compilation database: {message}") from None
    return found


def _for_preprocessor(words: Iterable[str], folder: Path) -> Iterator[str]:
    """Only flags that change the text: a database must not make the linter write files or load plug-ins."""
    pending = iter(words)
    for word in pending:
        if flag := next((each for each in _TAKE_VALUES if word.startswith(each)), None):
            value = word.removeprefix(flag) or next(pending, "")
            is_path = flag in _TAKE_FOLDERS or (flag in _TAKE_FILES and (folder / value).exists())
            yield from (flag, str(folder / value) if is_path else value)
        elif word in _ALONE or word.startswith("-std=") or MEANINGFUL_FLAG.fullmatch(word):
            yield word


def complete(flags: Iterable[str], headers: Path) -> list[str]:
    """Add nomp's headers, and respell its dialect flags. OpenACC is checked even without its flag."""
    listed = list(flags)
    found = [each for flag in listed for each in DIALECT_MACROS.get(flag, [flag])]
    return [
        *found,
        "-isystem",
        str(headers),
        *([] if "-fopenacc" in listed else [f"-D{OPENACC_MACRO}=check"]),
    ]
