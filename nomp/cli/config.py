"""`nomp config`."""

from __future__ import annotations

import argparse
import shlex

from nomp.runtime import paths

_VALUES = {
    "install-dir": str(paths.install_dir()),
    "include-dir": str(paths.include_dir()),
    "library-dir": str(paths.library_dir()),
    "pkgconfig-dir": str(paths.library_dir() / "pkgconfig"),
    "cmake-dir": str(paths.library_dir() / "cmake" / "nomp"),
    "cflags": shlex.quote(f"-I{paths.include_dir()}"),
    "libs": shlex.join(paths.link_flags()),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in _VALUES:
        parser.add_argument(f"--{name}", dest="wanted", action="append_const", const=name)


def run(options: argparse.Namespace) -> int:
    if options.wanted:
        print(*(_VALUES[name] for name in options.wanted))
    else:
        for name, value in _VALUES.items():
            print(f"{name:<14} {value}")
    return 0
