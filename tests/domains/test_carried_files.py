"""A program runs without the domains, scripts and hand-written kernels that it was built with."""

import shutil

import pytest
import support

PROGRAM = """\
#include <stdio.h>
int main(void) {
  int a[64], sum = 0;
#pragma nomp update(alloc: a)
#pragma nomp for name("steps") wide(i)
  for (int i = 0; i < 64; i++) a[i] = i;
#pragma nomp for name("script") transform("plans", "spread")
  for (int i = 0; i < 64; i++) a[i] *= 3;
#pragma nomp for name("python") scripted(i, "team_plans.wide")
  for (int i = 0; i < 64; i++) a[i] += 1;
#pragma nomp for name("hand") by_hand(i)
  for (int i = 0; i < 64; i++) a[i] += 2;
#pragma nomp update(from: a)
  for (int i = 0; i < 64; i++) sum += a[i] * i;
  printf("%d\\n", sum);
}
"""
TEAM = """\
domain team
use grid  # ours, which hides the shipped one
annotation wide(i: loop) { spread(i, 8) }
annotation scripted(i: loop, module: string) { python(module, "spread") }
annotation by_hand(i: loop) { handwritten(i, "device/add.cl", "add", "a", threads=32) }
"""
GRID = (
    "domain grid recipe spread(i: loop, n: int) { split(i, n) -> o, p; map(o, group[0]); map(p, local[0]) }"
)
SCRIPT = """\
import loopy as lp
{imports}
def spread(knl, context):
    return lp.split_iname(knl, "i", WIDTH, outer_tag="g.0", inner_tag="l.0")
"""
FILES = {
    "source/main.c": PROGRAM,
    "source/plans.py": SCRIPT.format(imports="from widths import WIDTH"),
    "source/widths.py": "WIDTH = 4",
    "domains/team.nomp": TEAM,
    "domains/grid.nomp": GRID,
    "domains/team_plans/__init__.py": "",
    "domains/team_plans/wide.py": SCRIPT.format(imports="from .sizes import WIDTH"),
    "domains/team_plans/sizes.py": "WIDTH = 16",
    "domains/device/add.cl": "kernel void add(global int *a) { a[get_global_id(0)] += 2; }",
}


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    folder = tmp_path_factory.mktemp("carried")
    for name, text in FILES.items():
        (path := folder / "my project" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    settings = {"NOMP_DOMAIN_PATH": folder / "my project/domains"}
    support.run("nomp-cc", folder / "my project/source/main.c", "-o", folder / "main", env=settings)
    shutil.rmtree(folder / "my project")
    return folder / "main"


def test_the_copies_serve_until_a_file_is_present(binary, tmp_path):
    def launch(**settings):
        outcome = support.execute(binary, "opencl", env=settings, cwd=tmp_path)
        assert outcome.stdout == f"{sum((3 * i + 3) * i for i in range(64))}\n"
        return outcome.profile["compiled"], [each["local"][0] for each in outcome.kernels.values()]

    assert launch() == (4, [8, 4, 16, 32])
    assert launch()[0] == 0
    (tmp_path / "widths.py").write_text("WIDTH = 2")
    (tmp_path / "grid.nomp").write_text(GRID.replace("split(i, n)", "split(i, 8 * n)"))
    assert launch(NOMP_DOMAIN_PATH=tmp_path)[1] == [64, 2, 16, 32]


def test_make_knows_the_files_and_a_library_keeps_them_for_the_link(tmp_path):
    (old := tmp_path / "my #1 library").mkdir()
    (old / "team.nomp").write_text("domain team use grid annotation wide(i: loop) { spread(i, 8) }")
    (old / "grid.nomp").write_text(GRID)
    (old / "twice.c").write_text("int twice(int x) { return 2 * x; }")
    (old / "main.c").write_text(
        "int twice(int);\nint main(void) {\nint a[64];\n#pragma nomp update(alloc: a)\n"
        "#pragma nomp for wide(i)\nfor (int i = 0; i < 64; i++) a[i] = twice(i);\n"
        "#pragma nomp update(from: a)\nreturn a[63] != 126;\n}"
    )
    (old / "Makefile").write_text("all: main.o twice.o\n-include main.d\n")
    support.run("make", "CC=nomp-cc", "CFLAGS=-MMD -MP", cwd=old)
    support.run("make", "-q", "main.o", cwd=old)
    support.run("make", "-q", "main.o", "-W", old / "grid.nomp", cwd=old, status=1)
    rules = support.run("nomp-cc", "-MM", "-MP", "main.c", "twice.c", cwd=old).stdout
    assert rules == (old / "main.d").read_text() + (old / "twice.d").read_text() and "grid.nomp" in rules
    support.run("nomp-cc", "-M", "-MT", "all", "-MF", "all.d", "main.c", cwd=old)
    assert (old / "all.d").read_text().startswith("all: main.c") and "team.nomp" in (
        old / "all.d"
    ).read_text()

    new = old.rename(tmp_path / "renamed")
    support.run("make", "-q", "main.o", cwd=new, status=1)  # and not 2, for a file that it cannot make
    support.run("nomp-cc", new / "main.o", new / "twice.o", cwd=tmp_path)
    assert support.execute(tmp_path / "a.out", "cpu").profile["compiled"] == 1
