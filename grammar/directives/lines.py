"""Which lines are directives of another dialect.

A dialect is switched on by a macro, and its lines are then respelt `#pragma nomp acc ...`, so that macro
expansion and the C parser treat them as nomp's own.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

# Its value is `run`, or `check` to validate directives that another compiler will run.
OPENACC_MACRO = "_NOMP_OPENACC"
# Its value is `run`, or `region` to take only the loops that run in one.
OPENMP_MACRO = "_NOMP_OPENMP"
# The link step defines this for a file that another's region calls.
ENTERED_MACRO = "_NOMP_ENTERED"
DIALECT_MACROS = {
    "-fopenacc": ["-D_OPENACC=202211", f"-D{OPENACC_MACRO}=run"],
    "-fnomp-openmp": ["-fopenmp", f"-D{OPENMP_MACRO}=run"],
}

REGION = re.compile(r"^#[ \t]*pragma[ \t]+nomp[ \t]+region\b", re.MULTILINE)
_TARGET = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+omp[ \t]+target\b", re.MULTILINE)
ADOPTED = re.compile(r"^#pragma nomp (acc|omp)\b(.*)", re.MULTILINE)
_TAKES_STATEMENT = re.compile(
    r"#pragma nomp (?:acc\s+(?:parallel|kernels|serial|data|host_data|loop|atomic)\b"
    r"|omp\s+(?!target\s+(?:update|enter|exit)|ordered\s+(?:depend|doacross))"
    r"(?:parallel|target|teams|distribute|for|loop|simd|atomic|critical|single|master|masked|sections?|scope"
    r"|ordered|task|taskloop|taskgroup|tile|unroll)\b)"
)
_ANNOTATION = r"#pragma nomp (?!(?:acc|omp|init|update|for|region|atomic|sync|finalize)\b)(?=\w)"
_GAP = r"\n(?:(?:# \d.*|[ \t]*)\n)*"
_ANNOTATED = re.compile(
    rf"#pragma nomp for\b.*{_GAP}#pragma nomp (?:acc|omp) +(?:parallel|kernels|serial|target)\b"
)


def with_openmp_in_regions(text: str, macros: Mapping[str, str]) -> dict[str, str]:
    """Under plain `-fopenmp`, a region takes OpenMP's loops, unless the file offloads by other means."""
    may_take = "_OPENMP" in macros and OPENMP_MACRO not in macros
    takes = may_take and (ENTERED_MACRO in macros or REGION.search(text)) and not _TARGET.search(text)
    return {**macros, OPENMP_MACRO: "region"} if takes else dict(macros)


def adopt(text: str, macros: Mapping[str, str]) -> str:
    for word, macro in (("acc", OPENACC_MACRO), ("omp", OPENMP_MACRO)):
        if macro in macros:
            text = re.sub(rf"(?m)^[ \t]*#[ \t]*pragma[ \t]+{word}\b", f"#pragma nomp {word}", text)
    if OPENACC_MACRO in macros:  # next to a directive, annotations need no `for`
        text = re.sub(rf"(?m)^{_ANNOTATION}(?=.*{_GAP}#pragma nomp acc)", r"\g<0>for ", text)
        text = re.sub(rf"(?m)^#pragma nomp acc.*\bloop\b.*{_GAP}{_ANNOTATION}", r"\g<0>for ", text)
    return text


def is_annotated(text: str, start: int) -> bool:
    """Whether the pragma at this offset is a `for` that only adds clauses to the directive after it."""
    return _ANNOTATED.match(text, start) is not None


def takes_statement(line: str) -> bool:
    return _TAKES_STATEMENT.match(line) is not None
