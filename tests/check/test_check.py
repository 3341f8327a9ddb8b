import re
from pathlib import Path

import pytest
import support
from manual import DOCS, follow

HERE = Path(__file__).parent
CHECKED = {"NOMP_CHECK": 1}

FINDINGS = {
    "stale": ("stale-on-device", "reads `from[17]`"),
    "merged": ("stale-on-device", "reads `from[77]`"),
    "field": ("stale-on-device", "reads `s->factor`"),
    "unset": ("uninitialised", "reads `from[40]`"),
    "lost": ("result-not-copied-back", "writes `to[0]`"),
    "overwritten": ("host-change-overwritten", "element 5 of `b`"),
    "outside": ("out-of-bounds", "`b[100]`, but only [0, 100) is mapped"),
    "race": ("race", "iteration 60 reads `b[92]`, which iteration 7 writes"),
    "script": ("race", "writes `b[92]`"),
}


@pytest.fixture(scope="module")
def mistakes(tmp_path_factory):
    return support.build(HERE / "mistakes.c", tmp_path_factory.mktemp("check") / "mistakes")


def line_of(name):
    lines = (HERE / "mistakes.c").read_text().splitlines()
    (number,) = (k for k, line in enumerate(lines, 1) if re.search(rf"\S // .*\b{name}\b", line))
    return number


@pytest.mark.parametrize("name", FINDINGS)
def test_a_finding_names_the_array_the_index_and_the_line(mistakes, backend, name):
    rule, detail = FINDINGS[name]
    done = support.run(mistakes, name, env={**CHECKED, "NOMP_BACKEND": backend}, status=1)
    first = done.stderr.splitlines()[0]
    assert f"mistakes.c:{line_of(name)}: error[{rule}]: " in first
    assert detail in first


def test_the_same_binary_is_silent_without_a_mistake_or_without_the_checks(mistakes, backend):
    for name, check in (("none", 1), ("stale", 0)):
        done = support.run(mistakes, name, env={"NOMP_CHECK": check, "NOMP_BACKEND": backend})
        assert (done.stdout, done.stderr) == ("99\n", "")


def test_correct_code_that_looks_wrong_has_no_finding(tmp_path, backend):
    assert "error" not in support.check_against_cc(HERE / "correct.c", tmp_path, backend, env=CHECKED).stderr


def test_an_array_that_the_host_has_freed_is_not_read(tmp_path):
    source = tmp_path / "freed.c"
    source.write_text("""#include <stdio.h>
#include <sys/mman.h>
int main(void) {
  int n = 1 << 16, sum = 0, *a = mmap(0, 4 * n, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  a[5] = 7;
#pragma nomp update(to: a[0, n])
  for (int run = 0; run < 2; run++) {
    if (run) munmap(a, 4 * n);
#pragma nomp for reduce("sum", "+")
    for (int i = 0; i < n; i++) sum += a[i];
  }
  printf("%d\\n", sum);
}""")
    assert support.run(support.build(source, tmp_path / "freed", "-w"), env=CHECKED).stdout == "14\n"


def test_the_manuals_example_prints_what_it_shows(tmp_path):
    assert follow(DOCS / "checking.md", tmp_path)
