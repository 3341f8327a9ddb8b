"""`python -m nomp.lint.rules` prints the manual's page of the rules, docs/rules.md."""

import textwrap

from nomp.lint.rules import EXAMPLE_HEAD, GROUPS, catalogue, named

_INTRODUCTION = f"""# Rules

`nomp-lint --explain RULE` prints the same text. [Linting](lint.md) shows how to select and silence rules;
a group's name, such as `data-flow`, stands for all of its rules. Unless an example defines a function or a
domain, it is the body of `{EXAMPLE_HEAD}`.
"""


def manual_page() -> str:
    parts = [_INTRODUCTION]
    for group, title in GROUPS.items():
        parts.append(f"## {title} (`{group}`)\n")
        for rule in map(catalogue().__getitem__, named(group)):
            text = textwrap.fill(rule.explanation, 116, break_on_hyphens=False)
            parts.append(f"### {rule.name}\n\n{text}\n")
            if rule.example:
                parts.append(f"```{'text' if rule.is_domain else 'c'}\n{rule.example_code}\n```\n")
    return "\n".join(parts)


if __name__ == "__main__":
    print(manual_page(), end="")
