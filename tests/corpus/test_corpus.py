"""Whole programs: each prints what plain C does, and its `// parallel:` kernels run in parallel."""

import re
from pathlib import Path

import pytest
import support

CASES = sorted(Path(__file__).with_name("cases").glob("*.c"))
PROGRAMS = sorted((support.ROOT / "benchmarks" / "programs").glob("*.c"))


def marked(source, key):
    return " ".join(re.findall(rf"// {key}: (.*)", source.read_text())).split()


@pytest.mark.parametrize("source", CASES + PROGRAMS, ids=lambda source: source.stem)
def test_program(source, backend, tmp_path):
    stored = source.with_suffix(".small.out")
    if stored.exists():
        outcome = support.execute(support.build(source, tmp_path / "program"), backend)
        assert outcome.stdout == stored.read_text()
    else:
        tolerance = float(next(iter(marked(source, "tolerance")), 1e-6))
        outcome = support.check_against_cc(source, tmp_path, backend, tolerance=tolerance)
    assert outcome.profile["backend"] == backend
    assert outcome.parallel >= set(marked(source, "parallel"))
