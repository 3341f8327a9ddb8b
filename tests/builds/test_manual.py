"""The manual's pages on pragmas, building and limits say what is so."""

import re

from support import ROOT, assert_same_output, build, execute, run

from nomp.grammar import limits


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def test_the_example_builds_with_the_documented_commands(tmp_path):
    (tmp_path / "program.c").write_text(block("pragmas.md", "c"))
    run("sh", "-ec", block("building.md", "sh"), cwd=tmp_path)
    outcome = execute(tmp_path / "program")
    plain = build(tmp_path / "program.c", tmp_path / "plain", compiler="cc")
    assert_same_output(run(plain).stdout, outcome.stdout)
    assert outcome.parallel == {"halves"}


def test_the_documented_message_is_the_real_one(tmp_path):
    (tmp_path / "program.c").write_text(
        "\n" * 5 + "int main(void) {\n#pragma nomp udpate(to: values[0, 4])\n}\n"
    )
    assert run("nomp-cc", "program.c", cwd=tmp_path, status=1).stderr == block("building.md", "text")


def test_every_limit_is_stated():
    stated = re.findall(r"\| ([\d,]+) \|", (ROOT / "docs/limits.md").read_text())
    assert {f"{value:,}" for name, value in vars(limits).items() if name.isupper()} <= set(stated)
