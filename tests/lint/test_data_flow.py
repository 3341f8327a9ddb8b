"""The data-flow rules, on programs whose expected findings stand beside their lines."""

import re
from pathlib import Path

import pytest
from support import ROOT

from nomp.lint import build_flags
from nomp.lint.checks import Selection, check_file
from nomp.runtime.paths import include_dir

PROGRAMS = Path(__file__).parent / "programs"
CORPUS = sorted([*(ROOT / "tests/corpus/cases").glob("*.c"), *(ROOT / "benchmarks/programs").glob("*.c")])
TRANSFER = re.compile(r"\s*#\s*pragma nomp update\((to|from).*[^\\]$")


def findings(file, text=None, *flags):
    flags = build_flags.complete(flags, include_dir())
    found = check_file(str(file), flags, text, Selection(ignored=["sequential-kernel"])).diagnostics
    return {(each.span.line, each.severity, each.rule) for each in found}


@pytest.mark.parametrize("name", ["correct.c", "mistaken.c", "openacc.c"])
def test_exactly_the_marked_lines_draw_findings(name):
    lines = enumerate((PROGRAMS / name).read_text().splitlines(), 1)
    marks = ((number, re.search(r"// (error|warning): (\S+)", line)) for number, line in lines)
    assert findings(PROGRAMS / name) == {(number, *mark.groups()) for number, mark in marks if mark}


def test_the_correct_programs_are_followed_to_their_ends():
    """Silence means nothing where the analysis has given up."""
    mistake = "\ndouble unmapped[2];\n#pragma nomp update(from: unmapped)\n}\n"
    text, count = re.subn(
        r"(?<!return [as];)(?<!return 0;)\n}\n", mistake, (PROGRAMS / "correct.c").read_text()
    )
    found = findings(PROGRAMS / "correct.c", text)
    assert count > 30
    assert [rule for _, _, rule in found] == ["never-mapped"] * count


@pytest.mark.parametrize("file", CORPUS, ids=lambda file: file.stem)
def test_the_corpus_is_clean_and_misses_each_deleted_transfer(file):
    lines = file.read_text().split("\n")
    marked = {(number, "warning", "stale-host") for number, line in enumerate(lines, 1) if "expect-" in line}
    assert findings(file) == marked
    assert findings(file, None, "-DPEER_ACC") == marked
    for number in (number for number, line in enumerate(lines) if TRANSFER.match(line)):
        assert findings(file, "\n".join([*lines[:number], "", *lines[number + 1 :]])) - marked, lines[number]


def test_calls_that_multiply_without_end_are_cut_short(tmp_path):
    calls = "".join(
        f"static void f{k}(double *a) {{ f{k - 1}(a); f{k - 1}(a); f{k - 1}(a); }}\n" for k in range(1, 20)
    )
    main = "int main(void) {\ndouble a[4];\n#pragma nomp update(to: a[0, 5])\nf19(a);\n}\n"
    text = f"static void f0(double *a) {{\n#pragma nomp sync\n}}\n{calls}{main}"
    assert findings(tmp_path / "deep.c", text) == {(25, "error", "range-past-end")}
