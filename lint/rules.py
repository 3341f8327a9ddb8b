"""The rules' explanations, from rules.toml. `python -m nomp.lint.rules` prints the manual's page of them."""

from __future__ import annotations

import textwrap
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib import resources

GROUPS = {
    "pragmas": "Pragmas",
    "kernels": "Kernels",
    "data-flow": "Data flow",
    "speed": "Speed",
    "domains": "Domains",
    "directives": "OpenACC and OpenMP",
    "launch": "Found when a kernel is first run",
}
EXAMPLE_HEAD = "void f(int n, double *a, double *b, int *index)"
_INTRODUCTION = f"""# Rules

`nomp-lint --explain RULE` prints the same text. [Linting](lint.md) shows how to select and silence rules;
a group's name, such as `data-flow`, stands for all of its rules. Unless an example defines a function or a
domain, it is the body of `{EXAMPLE_HEAD}`.
"""


@dataclass(frozen=True, slots=True)
class Rule:
    """`flags` are those that the example needs."""

    name: str
    group: str
    text: str
    example: str = ""
    flags: str = ""

    @property
    def explanation(self) -> str:
        return " ".join(self.text.split())

    @property
    def summary(self) -> str:
        return self.explanation.split(". ")[0].removesuffix(".") + "."

    @property
    def is_domain(self) -> bool:
        return self.example.startswith("domain ")

    def described(self) -> str:
        example = f"\n\n{textwrap.indent(self.example.rstrip(), '    ')}" if self.example else ""
        return f"{self.name} ({self.group})\n\n{textwrap.fill(self.explanation, 100)}{example}"


@cache
def catalogue() -> dict[str, Rule]:
    groups = tomllib.loads(resources.files("nomp.lint").joinpath("rules.toml").read_text("utf-8"))
    return {name: Rule(name, group, **fields) for group in GROUPS for name, fields in groups[group].items()}


def named(word: str) -> list[str]:
    """The rules that a word on the command line stands for."""
    return [name for name, rule in catalogue().items() if word in (name, rule.group, "all")]


def manual_page() -> str:
    parts = [_INTRODUCTION]
    for group, title in GROUPS.items():
        parts.append(f"## {title} (`{group}`)\n")
        for rule in map(catalogue().__getitem__, named(group)):
            text = textwrap.fill(rule.explanation, 116, break_on_hyphens=False)
            parts.append(f"### {rule.name}\n\n{text}\n")
            if rule.example:
                parts.append(f"```{'text' if rule.is_domain else 'c'}\n{rule.example}```\n")
    return "\n".join(parts)


if __name__ == "__main__":
    print(manual_page(), end="")
