"""The clauses of `#pragma nomp for`, sorted into what they ask of the kernel."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from pycparser import c_ast

from nomp.frontend.lower import expressions, operators
from nomp.frontend.lower.context import Context
from nomp.frontend.types import literals
from nomp.grammar.c.scopes import Declaration
from nomp.grammar.c.syntax import Node
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import NompError, Span, nearest
from nomp.grammar.pragma import pragmas
from nomp.grammar.pragma.pragmas import Clause, Fragment, Section
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, walk
from nomp.kernels.passes import updates

if TYPE_CHECKING:
    from nomp.frontend.directives.sharing import Sharing

NAMES = ("name", "reduce", "private", "jit", "independent", "parallel", "transform", "annotate")
FORMS = {
    "name": 'name("axpy")',
    "reduce": 'reduce("sum", "+")',
    "private": "private(scratch)",
    "jit": 'jit("n")',
    "independent": 'independent("i")',
    "parallel": 'parallel("i")',
}
_COUNTS = {"name": (1,), "reduce": (2,)}
# Each of their arguments stands alone.
LISTS = FORMS.keys() - _COUNTS.keys()
Claim = Literal["independent", "parallel", "sequential"]


@dataclass(frozen=True, slots=True)
class Reduce:
    section: Section
    op: str
    span: Span


@dataclass(frozen=True, slots=True)
class Callback:
    """The host's `variable` is taken to point at this function of the file.

    With `calls`, it is a global, or leads to the pointer by the `members`, such as `->eos` and `.pressure`.
    """

    variable: Declaration
    function: str
    members: tuple[str, ...] = ()
    calls: tuple[Node, ...] = ()


@dataclass(slots=True)
class Request:
    name: str = ""
    reductions: list[Reduce] = field(default_factory=list)
    jit: list[Fragment] = field(default_factory=list)
    claims: list[tuple[Claim, Fragment]] = field(default_factory=list)
    annotations: list[Clause] = field(default_factory=list)
    private: list[Section] = field(default_factory=list)
    sharing: Sharing | None = None  # for OpenACC and OpenMP, whose rules for scalars differ
    callback: Callback | None = None


def request(unit: Unit, clauses: Iterable[Clause]) -> Request:
    found = Request()
    for clause in clauses:
        values = [argument.value.unquoted for argument in clause.arguments]
        if clause.name not in FORMS:
            found.annotations.append(clause)
            continue
        counts = _COUNTS.get(clause.name, range(1, 100))
        is_named = any(argument.keyword for argument in clause.arguments)
        if len(values) not in counts or is_named or not all(value.text.strip() for value in values):
            hint = f"write it as `{FORMS[clause.name]}`"
            raise NompError("clause-arguments", f"`{clause.name}` has the wrong arguments", clause.span, hint)
        if clause.name == "name":
            found.name = literals.string_value(re.sub(r'(?<!\\)"\s*"', "", values[0].text))
        elif clause.name == "jit":
            found.jit += values
        elif clause.name == "private":
            found.private += [pragmas.parse_section(unit.source, each) for each in values]
        elif clause.name == "reduce":
            op = values[1].text.strip()
            if op not in updates.OPERATORS:
                hint = nearest(op, updates.OPERATORS)
                raise NompError("clause-arguments", f"`reduce` has no operator `{op}`", values[1].span, hint)
            found.reductions.append(Reduce(pragmas.parse_section(unit.source, values[0]), op, clause.span))
        else:
            found.claims += [
                ("parallel" if clause.name == "parallel" else "independent", each) for each in values
            ]
    return found


def annotation(ctx: Context, clause: Clause) -> ir.Annotation:
    found = (
        ir.Argument(_argument(ctx, each.value), each.keyword, each.value.span) for each in clause.arguments
    )
    return ir.Annotation(clause.name, tuple(found), clause.span)


def _argument(ctx: Context, fragment: Fragment) -> int | float | bool | str:
    text = fragment.text
    if fragment.unquoted is not fragment:
        return literals.string_value(fragment.unquoted.text)
    if text in ("true", "false"):
        return text == "true"
    if re.fullmatch(r"[^\W\d]\w*(\.\w+)*", text):
        found = ctx.unit.resolve(text, fragment.start)
        if not found or not isinstance(found.node, c_ast.Enumerator):
            return text
    node = ctx.unit.expression(text, fragment.start)
    if isinstance(node, c_ast.Constant) and node.type == "string":
        return literals.string_value(node.value[1:-1].replace('" "', ""))
    if isinstance(node, c_ast.StructRef):
        return "".join(text.split())
    with ctx.at(node), ctx.without_effects():
        value = arithmetic.number(operators.number(expressions.value(ctx, node)).expr)
    if value is None:
        hint = "give a name, a string, or a number that is known when compiling"
        raise NompError("clause-arguments", f"`{text}` is not a constant", fragment.span, hint)
    return value


def with_claims(block: ir.Block, claims: list[tuple[Claim, Fragment]]) -> ir.Block:
    """Where a loop has both claims, `independent` stands: it makes the loop parallel."""
    counted = {name for loop in walk.loops(block) for name in walk.names_of(loop)}
    uncounted = (stmt for stmt in walk.statements(block) if isinstance(stmt, ir.While))
    others = {name for loop in uncounted for name in walk.names_of(loop)}
    wanted: dict[str, Claim] = {}
    for claim, fragment in claims:
        name = fragment.text.strip()
        if name in others and (name not in counted or claim == "parallel"):
            hint = "give it a fixed step, and a counter and bound that its body does not change"
            message = (
                f"loop `{name}` cannot run in parallel: its iterations cannot be counted before it starts"
            )
            raise NompError("uncounted-loop", message, fragment.span, hint)
        if name not in counted:
            raise NompError(
                "unknown-loop", f"this nest has no loop `{name}`", fragment.span, nearest(name, counted)
            )
        wanted[name] = "independent" if wanted.get(name) == "independent" else claim

    def claimed(stmt: ir.Stmt) -> list[ir.Stmt]:
        found = [wanted[name] for name in walk.names_of(stmt) if name in wanted]
        if not found or not isinstance(stmt, ir.Loop):
            return [stmt]
        return [replace(stmt, claim="independent" if "independent" in found else found[0])]

    return walk.transform(block, claimed) if wanted else block
