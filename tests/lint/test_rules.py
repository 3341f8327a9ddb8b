"""The rules' explanations: complete, current, and with examples that draw them."""

import json
import re
import sys

import pytest
from support import ROOT, run

from nomp.grammar.c.compiler import CompilerError
from nomp.lint import build_flags
from nomp.lint.checks import Selection, check_file, from_compiler
from nomp.lint.rules import EXAMPLE_HEAD, catalogue
from nomp.lint.rules.__main__ import manual_page
from nomp.runtime.paths import include_dir

WITH_EXAMPLES = [rule for rule in catalogue().values() if rule.group != "launch"]


@pytest.mark.parametrize("rule", WITH_EXAMPLES, ids=lambda rule: rule.name)
def test_each_example_draws_its_rule(rule, tmp_path):
    is_whole = rule.is_domain or re.search(r"^void \w+\(", rule.example_code, re.MULTILINE)
    file = tmp_path / ("example.nomp" if rule.is_domain else "example.c")
    file.write_text(f"{rule.example_code}\n" if is_whole else f"{EXAMPLE_HEAD} {{\n{rule.example_code}\n}}\n")
    flags = build_flags.complete(rule.flags.split(), include_dir())
    try:
        found = check_file(str(file), flags, rules=Selection(extra=[rule.name])).diagnostics
    except CompilerError as error:
        found = from_compiler(str(error), str(file))
    assert rule.name in [each.rule for each in found], found


def test_every_rule_in_the_source_is_explained():
    folders = ("grammar", "kernel", "frontend", "annotations", "codegen", "lint")
    text = "".join(file.read_text() for folder in folders for file in (ROOT / folder).rglob("*.py"))
    raised = set(re.findall(r'\b(?:NompError\(|Diagnostic\(|_report\(|_?RULE =)\s*"([a-z-]+)"', text))
    assert len(raised) > 50
    assert raised - set(catalogue()) == set()


def test_the_manual_page_is_current():
    is_current = (ROOT / "docs/rules.md").read_text() == manual_page()  # a diff would bury the advice
    assert is_current, "docs/rules.md is generated. Run: .venv/bin/python -m nomp.lint.rules > docs/rules.md"


def test_explain_prints_the_text_and_the_example():
    printed = run("nomp-lint", "--explain", "stale-host").stdout
    assert "update(from)" in printed and "    b[0] = a[0];" in printed
    assert "did you mean `stale-host`?" in run("nomp-lint", "--explain", "stale-hots", status=2).stderr


NEW_RULE = """
from nomp.grammar.diagnostics import Diagnostic
from nomp.kernels.ir import walk
from nomp.lint.rules import Rule

def check(kernel):
    for stmt in walk.statements(kernel.body):
        if walk.target(stmt) and str(walk.target(stmt).var) == "b":
            yield Diagnostic("writes-b", "`b` is written", stmt.span, severity="warning")

RULES = [Rule("writes-b", group="speed", text="A kernel writes `b`. Do not.", check=check, by_default=False)]
"""


def lint_with_rules_in(folder, *arguments):
    """`nomp-lint`, as if the folder's modules were in lint/rules."""
    start = (
        f"import nomp.lint.rules as r, nomp.cli.lint as c; r.__path__.append({str(folder)!r}); exit(c.main())"
    )
    return run(sys.executable, "-c", start, *arguments).stdout


def test_one_new_file_adds_a_rule(tmp_path):
    (tmp_path / "writes_b.py").write_text(NEW_RULE)
    file = tmp_path / "example.c"
    file.write_text(f"{EXAMPLE_HEAD} {{\n#pragma nomp for\nfor (int i = 0; i < n; i++) b[i] = a[i];\n}}\n")
    assert lint_with_rules_in(tmp_path, file) == ""
    assert "warning[writes-b]" in lint_with_rules_in(tmp_path, "--extend-select", "speed", file)
    assert "Do not." in lint_with_rules_in(tmp_path, "--explain", "writes-b")
    [report] = json.loads(lint_with_rules_in(tmp_path, "--select", "writes-b", "--format", "sarif", file))[
        "runs"
    ]
    assert report["tool"]["driver"]["rules"][0]["shortDescription"] == {"text": "A kernel writes `b`."}
