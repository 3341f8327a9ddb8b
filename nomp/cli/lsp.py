"""`nomp lsp`: the language server, on standard input and output."""

from __future__ import annotations

import argparse

from nomp.lint.lsp.server import Session
from nomp.runtime.paths import include_dir


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-I", action="append", default=[], metavar="DIR", help="as for cc")
    parser.add_argument("-D", action="append", default=[], metavar="NAME[=VALUE]", help="as for cc")
    parser.add_argument("--stdio", action="store_true", help="the default; some editors pass it")


def run(options: argparse.Namespace) -> int:
    flags = [*(f"-I{each}" for each in options.I), *(f"-D{each}" for each in options.D)]
    Session(flags, include_dir()).server.start_io()
    return 0
