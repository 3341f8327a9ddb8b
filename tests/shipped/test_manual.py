"""The README, the tutorial and the pages on schedules, tuning and the shipped domains say what is so."""

import re

import pytest
import support
from manual import DOCS, block, follow

from nomp.annotations import tuning

README = support.ROOT / "README.md"
DOMAINS = sorted((support.ROOT / "domains").glob("*.nomp"))


def stem(path):
    return path.stem


@pytest.mark.parametrize("domain", DOMAINS, ids=stem)
def test_a_domains_section_lists_its_annotations(domain):
    section = (DOCS / "shipped.md").read_text().split(f"\n## {domain.stem}\n")[1].split("\n## ")[0]
    assert re.findall(r"^\| `(\w+)\(", section, re.M) == re.findall(
        r"^annotation (\w+)", domain.read_text(), re.M
    )


def test_the_commands_for_a_shipped_domain_run():
    assert "__global__" in support.run("sh", "-ec", block(DOCS / "shipped.md", "sh"), cwd=support.ROOT).stdout


def test_explain_runs_as_shown():
    page = DOCS / "schedules.md"
    assert "After reduce(k):" in support.run("sh", "-ec", block(page, "sh"), cwd=support.ROOT).stdout


@pytest.mark.parametrize(
    "page", [README, *(DOCS / f"{name}.md" for name in ("tutorial", "slow", "schedules", "memory"))], ids=stem
)
def test_a_pages_commands_print_what_it_shows(page, tmp_path):
    assert follow(page, tmp_path)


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


def test_the_readme_lists_every_page():
    linked = set(re.findall(r"\]\((docs/\S+?\.md)\)", README.read_text()))
    assert linked == {str(page.relative_to(support.ROOT)) for page in DOCS.rglob("*.md")}


def prose(page):
    return re.sub(r"^ *```.*?```", "", page.read_text(), flags=re.DOTALL | re.M)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_between_pages_resolves():
    links = [
        (page, (page.parent / path) if path else page, anchor)
        for page in [README, *DOCS.rglob("*.md")]
        for path, anchor in re.findall(r"\]\((?!https:)([\w./-]*)#?([\w-]*)\)", prose(page))
    ]
    assert links
    assert not [
        f"{page.name} -> {target.name}#{anchor}"
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
