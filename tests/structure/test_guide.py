"""The contributor's guide lists the passes as they run, and its step and its rule work as written."""

import re
import sys

import support
from manual import DOCS, blocks

from nomp.codegen import pipeline

GUIDE = DOCS / "internals.md"
STEP, RULE = blocks(GUIDE, "python")


def run_with_module(package, text, folder, *arguments):
    """Run one of nomp's commands in `folder`, as if the package had one more file."""
    (folder / "added").mkdir()
    (folder / "added/added.py").write_text(text)
    script = f"import sys, {package} as package; package.__path__.append('added'); "
    script += f"from nomp.cli.{arguments[0]} import main; sys.exit(main())"
    return support.run(sys.executable, "-c", script, *arguments[1:], cwd=folder, status=None)


def write_kernel(folder, clause, statement):
    loop = f"for (int i = 0; i < 64; i++) {statement}"
    (folder / "f.c").write_text(f"void f(int *a) {{\n#pragma nomp for {clause}\n{loop}\n}}\n")


def test_the_passes_are_listed_in_order():
    section = GUIDE.read_text().split("## The passes")[1].split("\n## ")[0]
    between = [each.__name__ for each in (*pipeline.FINISHING, *pipeline.LOWERING)]
    assert re.findall(r"^\| `(\w+)`", section, re.M) == ["Nest", "schedule", *between, "emit"]


def test_the_step_needs_only_its_file(tmp_path):
    (tmp_path / "toy.nomp").write_text("domain toy\nannotation backwards(i: loop) { reverse(i) }\n")
    write_kernel(tmp_path, "backwards(i)", "a[i] = 1;")
    explained = run_with_module("nomp.annotations.steps", STEP, tmp_path, "main", "explain", "f.c").stdout
    assert re.search(r"After reverse\(i\):\n.*\n +a\[.*63.*\] = 1", explained)


def test_the_rule_needs_only_its_file(tmp_path):
    write_kernel(tmp_path, "", "a[i] = a[i];")
    done = run_with_module("nomp.lint.rules", RULE, tmp_path, "lint", "f.c")
    assert "warning[self-assignment]" in done.stdout + done.stderr
