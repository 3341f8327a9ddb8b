"""How much slower the programs' timed parts run under `NOMP_CHECK=1` than as plain C on one core."""

from __future__ import annotations

import os
from collections.abc import Iterator
from unittest import mock

from harness import HERE, Bench, Row


def cost(bench: Bench) -> Iterator[Row]:
    for source in sorted((HERE / "programs").glob("*.c")):
        plain = bench.run(bench.peer(f"plain-{source.stem}", "cc", "-O2", "-w", source, "-lm"), runs=3)
        with mock.patch.dict(os.environ, NOMP_CHECK="1"):
            checked = bench.run(bench.nomp(source), runs=3).check(plain, 1e-4)
        slowdown = checked.seconds[""] / plain.seconds[""]
        yield Row(f"{source.stem}, checked", "cc -O2", 1 / slowdown, None, f"{slowdown:.0f} times as long")
