"""The rules' explanations: complete, current, and with examples that draw them."""

import re

import pytest
from support import ROOT, run

from nomp.grammar.compiler import CompilerError
from nomp.lint import build_flags
from nomp.lint.checks import Selection, check_file, from_compiler
from nomp.lint.rules import EXAMPLE_HEAD, catalogue, manual_page
from nomp.runtime.paths import include_dir

WITH_EXAMPLES = [rule for rule in catalogue().values() if rule.group != "launch"]


@pytest.mark.parametrize("rule", WITH_EXAMPLES, ids=lambda rule: rule.name)
def test_each_example_draws_its_rule(rule, tmp_path):
    is_whole = rule.is_domain or re.search(r"^void \w+\(", rule.example, re.MULTILINE)
    file = tmp_path / ("example.nomp" if rule.is_domain else "example.c")
    file.write_text(rule.example if is_whole else f"{EXAMPLE_HEAD} {{\n{rule.example}}}\n")
    flags = build_flags.complete(rule.flags.split(), include_dir())
    try:
        found = check_file(str(file), flags, rules=Selection(extra=[rule.name])).diagnostics
    except CompilerError as error:
        found = from_compiler(str(error), str(file))
    assert rule.name in [each.rule for each in found], found


def test_every_rule_in_the_source_is_explained():
    folders = ("grammar", "kernel", "annotations", "codegen", "lint")
    text = "".join(file.read_text() for folder in folders for file in (ROOT / folder).rglob("*.py"))
    raised = set(re.findall(r'\b(?:NompError\(|Diagnostic\(|_report\(|_?RULE =)\s*"([a-z-]+)"', text))
    assert len(raised) > 50
    assert raised - set(catalogue()) == set()


def test_the_manual_page_is_current():
    assert (ROOT / "docs/rules.md").read_text() == manual_page(), (
        "run: python -m nomp.lint.rules > docs/rules.md"
    )


def test_explain_prints_the_text_and_the_example():
    printed = run("nomp-lint", "--explain", "stale-host").stdout
    assert "update(from)" in printed and "    b[0] = a[0];" in printed
    assert "did you mean `stale-host`?" in run("nomp-lint", "--explain", "stale-hots", status=2).stderr
