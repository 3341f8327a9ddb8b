"""The manual's pages on schedules, tuning and the shipped domains say what is so."""

import re

import pytest
import support

from nomp.annotations import tuning
from nomp.annotations.steps.catalogue import STEPS

DOCS = support.ROOT / "docs"
DOMAINS = sorted((support.ROOT / "domains").glob("*.nomp"))


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("domain", DOMAINS, ids=lambda path: path.stem)
def test_a_domains_page_lists_its_annotations_and_its_commands_run(domain):
    page = DOCS / "shipped" / f"{domain.stem}.md"
    assert re.findall(r"^\| `(\w+)\(", page.read_text(), re.M) == re.findall(
        r"^annotation (\w+)", domain.read_text(), re.M
    )
    assert "__global__" in support.run("sh", "-ec", block(page, "sh"), cwd=support.ROOT).stdout


def test_every_step_is_listed_and_explain_runs():
    page = DOCS / "schedules.md"
    assert set(STEPS) <= set(re.findall(r"^\| `(\w+)\(", page.read_text(), re.M))
    assert "After reduce(k):" in support.run("sh", "-ec", block(page, "sh"), cwd=support.ROOT).stdout


def test_the_tuning_commands_run_and_the_sample_file_opens(tmp_path):
    page = DOCS / "tuning.md"
    (tmp_path / "examples").symlink_to(support.ROOT / "examples")
    commands = block(page, "sh").replace("--budget 20", "--budget 2")
    assert (
        "x the default"
        in support.run("sh", "-ec", commands, cwd=tmp_path, env={"NOMP_BACKEND": "cpu"}).stdout
    )
    (tmp_path / "sample.json").write_text(block(page, "json"))
    assert [entry.name for entry in tuning.read(tmp_path / "sample.json")] == ["gemm"]


def test_the_readme_lists_every_page_and_its_example_runs(tmp_path):
    readme = support.ROOT / "README.md"
    linked = set(re.findall(r"\]\((docs/\S+\.md)\)", readme.read_text()))
    assert linked == {str(page.relative_to(support.ROOT)) for page in DOCS.rglob("*.md")}
    main = 'int main(void) { double x[] = {1, 2}, y[] = {4, 5}; axpy(2, 3, x, y); printf("%g", y[1]); }'
    assert support.check_against_cc(f"#include <stdio.h>\n{block(readme, 'c')}{main}", tmp_path).parallel
