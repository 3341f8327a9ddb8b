"""The host compiler. `nomp-cc` imports this for every file, so it imports next to nothing."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path

_LONGEST_COMMAND = 100_000
_PRAGMA = re.compile(rb"^#[ \t]*pragma[ \t]+nomp\b", re.MULTILINE)
_ANY_DIALECT = re.compile(rb"^[ \t]*#[ \t]*pragma[ \t]+(?:nomp|acc|omp)\b", re.MULTILINE)
# Carries the flags that change what C means to the reader, as the dialects' macros do.
FLAGS_MACRO = "_NOMP_FLAGS"
MEANINGFUL_FLAG = re.compile(
    r"-[fm](?:no-)?(?:wrapv|strict-overflow|fp-contract|fp-model|fma|rounding-math|short-enums|short-wchar"
    r"|pack-struct|sso-struct|(?:ms|signed|unsigned)-bitfields|fast-math|associative-math"
    r"|unsafe-math-optimizations)(?:=[\w-]+)?|-Ofast"
)


class CompilerError(Exception):
    """The host compiler could not run, or has refused its input. The text is ready to print."""


def host_compiler() -> list[str]:
    if command := os.environ.get("NOMP_CC", "").strip():
        import shlex

        return [command] if os.access(command, os.X_OK) else shlex.split(command)
    return ["cc"]


def flags_value(arguments: list[str]) -> str:
    return '"' + " ".join(filter(MEANINGFUL_FLAG.fullmatch, [*host_compiler(), *arguments])) + '"'


def run_preprocessor(arguments: list[str], text: bytes | None = None) -> subprocess.CompletedProcess[bytes]:
    command = [*host_compiler(), "-E", *arguments]
    command += [f"-D{FLAGS_MACRO}={flags_value(arguments)}"] if "-dD" in arguments else []
    try:
        done = subprocess.run(command, input=text, capture_output=True, close_fds=False)
    except OSError as error:
        raise cannot_run(command[0], error) from None
    if done.returncode:
        raise CompilerError(done.stderr.decode(errors="replace").rstrip() or f"{command[0]} -E failed")
    return done


def run_compiler(
    command: list[str], arguments: list[str], folder: Path, capture: bool = False
) -> subprocess.CompletedProcess[bytes]:
    """Long arguments go through a file in `folder`. Death by a signal gives the shell's status."""
    if sum(map(len, arguments)) > _LONGEST_COMMAND:
        escaped = (re.sub(r"""[\s\\'"]""", r"\\\g<0>", word) or '""' for word in arguments)
        (folder / "arguments").write_bytes(os.fsencode("\n".join(escaped)))
        arguments = [f"@{folder / 'arguments'}"]
    try:
        done = subprocess.run([*command, *arguments], capture_output=capture, close_fds=False)
    except OSError as error:
        raise cannot_run(command[0], error) from None
    done.returncode = done.returncode if done.returncode >= 0 else 128 - done.returncode
    return done


def cannot_run(program: str, error: OSError) -> CompilerError:
    return CompilerError(
        f"nomp: error: cannot run the C compiler `{program}`: {error.strerror}\n"
        "help: install one, or name it in NOMP_CC"
    )


def has_pragmas(preprocessed: bytes, with_directives: bool = False) -> bool:
    return (_ANY_DIALECT if with_directives else _PRAGMA).search(preprocessed) is not None
