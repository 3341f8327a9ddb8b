"""Delete each `update(to ...)` and `update(from ...)` of correct programs in turn.

Of the deletions that change what a program prints, count those that lint or `NOMP_CHECK=1` reports.
"""

from __future__ import annotations

import argparse
import collections
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import HERE

_UPDATE = re.compile(
    rb"^[ \t]*#[ \t]*pragma[ \t]+nomp[ \t]+update[ \t]*\([ \t]*(?:to|from)\b(?:\\\r?\n|.)*|"
    rb'_Pragma\("nomp update\( *(?:to|from)\b[^"]*"\)',
    re.MULTILINE,
)
_FINDING = re.compile(r":(\d+):\d+: (?:error|warning)\[([\w-]+)\]")
_REPORTED = re.compile(r"\.c:\d+: error")
_TARGET = 0.95


def _run(*command: str | Path, check: bool = False) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "NOMP_BACKEND": "cpu", "NOMP_CHECK": str(int(check))}
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, errors="replace", timeout=300
    )


def _lint(source: Path) -> set[tuple[str, str]]:
    done = _run("nomp-lint", source)
    return set(_FINDING.findall(done.stdout + done.stderr))


def _built(source: Path) -> Path:
    _run("nomp-cc", "-O1", "-w", source, "-o", source.with_suffix(""), "-lm").check_returncode()
    return source.with_suffix("")


def _deletions(original: Path) -> Iterator[tuple[str, bool, bool]]:
    """The place of each deletion that matters, and whether lint and the checks report it."""
    text = original.read_bytes()
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, original.name)
        source.write_bytes(text)
        known, correct = _lint(source), _run(_built(source), check=True)
        if correct.returncode:
            raise SystemExit(f"{original} fails the checks as it is:\n{correct.stderr}")
        for update in _UPDATE.finditer(text):
            # Blanks keep every kernel in its place, and so in the cache.
            source.write_bytes(
                text[: update.start()] + re.sub(rb"[^\r\n]", b" ", update[0]) + text[update.end() :]
            )
            checked = _run(_built(source), check=True)
            if checked.stdout != correct.stdout:
                line = text.count(b"\n", 0, update.start()) + 1
                at_run_time = bool(checked.returncode and _REPORTED.search(checked.stderr))
                yield f"{original.name}:{line}", bool(_lint(source) - known), at_run_time


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    folders = HERE / "programs", HERE.parent / "tests" / "corpus" / "cases"
    sources = options.sources or [path for folder in folders for path in sorted(folder.glob("*.c"))]
    counts: collections.Counter[str] = collections.Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        for found in pool.map(lambda source: list(_deletions(source)), sources):
            for place, by_lint, by_run in found:
                counts.update(all=1, lint=int(by_lint), checks=int(by_run), either=int(by_lint or by_run))
                if not (by_lint or by_run):
                    print(f"missed: {place}", flush=True)
    print(f"{counts['all']} deletions change the output")
    for name in ("lint", "checks", "either"):
        print(f"{name}: {counts[name]} ({counts[name] / counts['all']:.1%})")
    raise SystemExit(counts["either"] < _TARGET * counts["all"])


if __name__ == "__main__":
    main()
