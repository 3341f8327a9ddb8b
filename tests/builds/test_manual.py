"""The manual's pages on pragmas, building and limits say what is so."""

import re

from manual import DOCS, block, blocks
from support import assert_same_output, build, execute, run

from nomp.grammar import limits


def test_the_example_builds_with_the_documented_commands(tmp_path):
    (tmp_path / "program.c").write_text(block(DOCS / "pragmas.md", "c"))
    run("sh", "-ec", block(DOCS / "building.md", "sh"), cwd=tmp_path)
    outcome = execute(tmp_path / "program")
    plain = build(tmp_path / "program.c", tmp_path / "plain", compiler="cc")
    assert_same_output(run(plain).stdout, outcome.stdout)
    assert outcome.parallel == {"halves"}


def test_the_documented_message_is_the_real_one(tmp_path):
    (tmp_path / "program.c").write_text(
        "\n" * 5 + "int main(void) {\n#pragma nomp udpate(to: values[0, 4])\n}\n"
    )
    assert run("nomp-cc", "program.c", cwd=tmp_path, status=1).stderr == block(DOCS / "building.md", "text")


def test_the_fragments_of_c_compile_without_a_warning(tmp_path):
    fragments = [
        text
        for name in ("pragmas", "memory", "schedules", "shipped", "openmp")
        for text in blocks(DOCS / f"{name}.md", "c")
        if not text.startswith(("//", "#include"))
    ]
    assert fragments
    head = (
        "#include <assert.h>\n#include <stdio.h>\n"
        "void print(double *, int);\nstruct { double norm; } state;\nstruct vector { int n; double *x; };\n"
    )
    parameters = (
        "int n, int steps, int verbose, struct vector *s, double *a, double *b, double *x, double *y, "
        "double *u, double *v, double in[n][n], double out[n][n]"
    )
    functions = (f"void f{k}({parameters}) {{\n{text}}}\n" for k, text in enumerate(fragments))
    (tmp_path / "fragments.c").write_text(head + "".join(functions))
    assert run("nomp-cc", "-fnomp-openmp", "-c", "fragments.c", cwd=tmp_path).stderr == ""


def test_every_limit_is_stated():
    stated = re.findall(r"\| ([\d,]+) \|", (DOCS / "limits.md").read_text())
    assert {f"{value:,}" for name, value in vars(limits).items() if name.isupper()} <= set(stated)
