"""`nomp-lint`: report what `nomp-cc` would, without building."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from nomp.grammar.compiler import CompilerError
from nomp.grammar.directives.lines import DIALECT_MACROS, OPENACC_MACRO
from nomp.grammar.render import render
from nomp.lint.analysis import analyse_file
from nomp.runtime.paths import include_dir

_PASSED_ON = {"-I": "DIR", "-D": "NAME[=VALUE]", "-U": "NAME", "-isystem": "DIR", "-include": "FILE"}


def main() -> int:
    parser = argparse.ArgumentParser(prog="nomp-lint", description="Check the nomp pragmas in C files.")
    for flag, value in _PASSED_ON.items():
        parser.add_argument(flag, action="append", default=[], metavar=value, help="as for cc")
    parser.add_argument("-std", metavar="STANDARD", help="as for cc")
    parser.add_argument(
        "-fopenacc", action="store_true", help="define _OPENACC, and report what nomp-cc would"
    )
    parser.add_argument("-fnomp-openmp", action="store_true", help="also check OpenMP loops")
    parser.add_argument("files", nargs="+", metavar="FILE")
    options = parser.parse_intermixed_args()
    for file in options.files:
        if not Path(file).is_file():
            parser.error(f"there is no file {file}")
    flags = [word for flag in _PASSED_ON for value in vars(options)[flag[1:]] for word in (flag, value)]
    flags += ["-isystem", str(include_dir()), *([f"-std={options.std}"] if options.std else [])]
    flags += DIALECT_MACROS["-fopenacc"] if options.fopenacc else [f"-D{OPENACC_MACRO}=check"]
    flags += DIALECT_MACROS["-fnomp-openmp"] if options.fnomp_openmp else []
    failed = False
    for file in options.files:
        try:
            analysis = analyse_file(file, flags)
            reports = [render(each, sys.stdout.isatty()) for each in analysis.diagnostics]
            failed |= analysis.has_errors
        except CompilerError as error:
            reports, failed = [str(error)], True
        sys.stdout.buffer.write("".join(f"{report}\n" for report in reports).encode(errors="replace"))
    return int(failed)
