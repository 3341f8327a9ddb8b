"""What building, starting and compiling kernels cost, and how that grows. Ratios are limit over cost."""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import HERE, Bench, Row

_MAPPINGS = """
#include "%s/../examples/example.h"
#include <sys/resource.h>
int main(int argc, char **argv) {
  const int count = argument(argc, argv, 1, 10), launches = argument(argc, argv, 2, 100000);
  real **arrays = malloc(count * sizeof *arrays);
  for (int k = 0; k < count; k++) arrays[k] = random_array(32);
  TIMED("launches", for (int k = 0; k < launches; k++) {
    real *a = arrays[k %% 10 * (count / 10)];
    PRAGMA(nomp for) for (int i = 0; i < 32; i++) a[i] += 1;
  });
  print_checksum("first", arrays[0], 32);
}
"""


def _measure(*command: str | Path, cache: str | None = None, runs: int = 1) -> tuple[float, float, str]:
    """The least seconds, the peak megabytes, and the output."""
    environment = {**os.environ, "NOMP_BACKEND": "cpu", **({"NOMP_CACHE_DIR": cache} if cache else {})}
    best = float("inf")
    for _ in range(runs):
        start = time.perf_counter()
        done = subprocess.run(
            ["/usr/bin/time", "-f", "%M", *command],
            env=environment,
            capture_output=True,
            text=True,
            check=True,
        )
        best = min(best, time.perf_counter() - start)
    return best, int(done.stderr.split()[-1]) / 1024, done.stdout


def _program(
    folder: Path,
    name: str,
    *,
    kernels: int = 1,
    statements: int = 1,
    host_lines: int = 0,
    strided_stores: int = 0,
    constants: int = 0,
) -> Path:
    host = "".join(f"int helper{k}(int x) {{ return x * {k} + 1; }}\n" for k in range(host_lines))
    body = "".join(f"a[{strided_stores} * i + {k}] = b[i];\n" for k in range(strided_stores))
    body = body or "".join(f"a[i] = a[i] * 3 + b[(i + {k}) % 64];\n" for k in range(statements))
    if constants:
        host += f"static const unsigned table[] = {{{', '.join(map(str, range(constants)))}}};\n"
        body += "a[i] += table[i];\n"
    loops = "".join(
        f"void kernel{k}(unsigned *a, const unsigned *b) {{\n"
        f"#pragma nomp for\nfor (int i = 0; i < 64; i++) {{\n{body}}}\n}}\n"
        for k in range(kernels)
    )
    pragma = "#pragma nomp update({}: a, b)\n".format if kernels else lambda direction: ""
    calls = "".join(f"kernel{k}(a, b);\n" for k in range(kernels))
    main = (
        f"int main(void) {{\nunsigned a[64] = {{1}}, b[64] = {{2, 3}};\n{pragma('to')}{calls}{pragma('from')}"
    )
    source = folder / f"{name}.c"
    source.write_text(f'#include <stdio.h>\n{host}{loops}{main}printf("%u\\n", a[0]);\n}}\n')
    return source


def _limit(work: str, cost: float, limit: float, unit: str) -> Row:
    return Row(work, f"{limit:g} {unit}", limit / max(cost, limit / 1000), 1, f"{cost:.3g} {unit}")


def _extra_build_time(source: Path, runs: int = 3) -> float:
    plain, ours = (
        _measure(cc, source, "-o", source.with_suffix(f".{cc}"), "-lm", runs=runs)[0]
        for cc in ("cc", "nomp-cc")
    )
    return ours - plain


def _cold_run(source: Path) -> float:
    with tempfile.TemporaryDirectory() as cache:
        seconds, _, output = _measure(source.with_suffix(".nomp-cc"), cache=cache)
    if output != _measure(source.with_suffix(".cc"))[2]:
        raise SystemExit(f"wrong answer from {source.name}")
    return seconds


def starting(bench: Bench) -> Iterator[Row]:
    source = bench.folder / "sem_cg.c"
    source.write_text((HERE / "programs" / "sem_cg.c").read_text())
    yield _limit("nomp-cc over cc, 195 lines with 5 kernels", _extra_build_time(source), 0.8, "s")
    yield _limit("nomp-lint, the same file", _measure("nomp-lint", source, runs=3)[0], 0.8, "s")
    yield _limit(
        "nomp-cc over cc, no pragmas",
        _extra_build_time(_program(bench.folder, "none", kernels=0)) * 1e3,
        120,
        "ms",
    )
    simple = _program(bench.folder, "simple")
    _extra_build_time(simple, runs=1)
    yield _limit("A first run, one kernel", min(_cold_run(simple) for _ in range(3)), 2, "s")
    plain, ours = (_measure(simple.with_suffix(suffix), runs=10) for suffix in (".cc", ".nomp-cc"))
    yield _limit("A later run, over the plain program", (ours[0] - plain[0]) * 1e3, 25, "ms")
    yield _limit("Its memory, over the plain program", ours[1] - plain[1], 20, "MB")


def growth(bench: Bench) -> Iterator[Row]:
    sizes = ("host_lines", 1000), ("kernels", 10), ("strided_stores", 100), ("constants", 200_000)
    for what, small in sizes:
        sources = [_program(bench.folder, f"{what}{count}", **{what: count}) for count in (small, 10 * small)]
        few, many = (
            _measure("nomp-cc", "-c", source, "-o", source.with_suffix(".o"))[0] for source in sources
        )
        yield _limit(
            f"Building {10 * small:,} {what.replace('_', ' ')} against {small:,}", many / few, 12, "x"
        )
    for name, size in (("20 kernels", {"kernels": 20}), ("a kernel of 300 statements", {"statements": 300})):
        source = _program(bench.folder, "cold", **size)
        _extra_build_time(source, runs=1)
        yield _limit(f"A first run, {name}", _cold_run(source), 10, "s")
    source = bench.folder / "mappings.c"
    source.write_text(_MAPPINGS % HERE)
    binary = bench.nomp(source)
    few = bench.run(binary, 10, runs=3)
    many = bench.run(binary, 10000, runs=3).check(few)
    yield _limit(
        "A launch with 10,000 mappings against 10",
        many.seconds["launches"] / few.seconds["launches"],
        1.2,
        "x",
    )
    leak = _measure(binary, "10", "1000000")[1] - _measure(binary, "10", "1000")[1]
    yield _limit("Memory after a million launches, over a thousand", leak, 1, "MB")
