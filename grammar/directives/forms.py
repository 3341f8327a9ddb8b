"""The arguments that a clause may have."""

from __future__ import annotations

import re
from dataclasses import dataclass

from nomp.grammar.diagnostics import NompError, nearest
from nomp.grammar.directives.syntax import Clause

MANY = 1 << 30


@dataclass(frozen=True, slots=True)
class Form:
    """`labels` is a pattern for what may precede the first argument, or every one with `labels_each`.

    The values are variables if `has_variables`, one of `words` if there are any, and else expressions.
    """

    example: str
    least: int = 1
    most: int = 1
    labels: str = ""
    labels_each: bool = False
    has_variables: bool = False
    words: tuple[str, ...] = ()

    def check(self, clause: Clause) -> None:
        name, count = clause.name, len(clause.listed)
        hint = f"write it as `{name}({self.example})`" if self.most else f"write just `{name}`"
        if not self.least <= count <= self.most or clause.arguments == ():
            problem = "has too many arguments" if count > self.most else "needs an argument"
            problem = problem if self.most else "takes no arguments"
            raise NompError("clause-arguments", f"`{name}` {problem}", clause.span, hint)
        for position, each in enumerate(clause.listed):
            if not re.fullmatch(self.labels if self.labels_each or not position else "", each.label):
                problem = f"does not take `{each.label}:`" if each.labels else "needs an operator"
                span = each.labels[0].span if each.labels else clause.span
                raise NompError("clause-arguments", f"`{name}` {problem}", span, hint)
            text, span = each.value.text, each.value.span
            if self.has_variables and not each.variable:
                raise NompError("clause-arguments", f"`{text}` is not a variable or a section", span, hint)
            if self.words and text not in self.words:
                message = f"`{name}` does not take `{text}`"
                raise NompError("clause-arguments", message, span, nearest(text, self.words))


def variables(labels: str = "") -> Form:
    return Form("a[0:n], x", 1, MANY, labels, has_variables=True)


BARE = Form("", 0, 0)
CONDITION = Form("condition")
NUMBER = Form("n")
REDUCTION = Form("+: sum", 1, MANY, r"[-+*&|^]|&&|\|\||min|max", has_variables=True)
