"""The edits that make host code watched, and that launch the kernels which a `region` has found."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from typing import Any

from pycparser import c_ast

from nomp.codegen.host import checks, copies, scopes
from nomp.codegen.host.edits import Edit, declared_size, loop_pragmas_before, marker, one_line, statement_end
from nomp.frontend import callees
from nomp.frontend.automatic.accesses import Access
from nomp.frontend.automatic.effort import WORTH_A_LAUNCH, counted_trips
from nomp.frontend.automatic.watching import Watched
from nomp.frontend.program import Program
from nomp.frontend.region import Region
from nomp.grammar.c.preprocess import quote
from nomp.grammar.c.source import Source
from nomp.grammar.c.syntax import LOOPS, descendants, extent
from nomp.kernels import ir

Site = Callable[[str, ir.Kernel], str]
# What it covers, how deep it nests among those that cover the same, and the text before and after.
_Wrapping = tuple[tuple[int, int], int, str, str]


def arguments(region: Region, templates: Any, site: Site) -> str:
    span, roots = region.kernel.span, region.roots
    text = site(f"{quote(span.file)}, {span.line}", region.kernel)
    hosts, sizes = [root.host for root in roots], list(map(declared_size, roots))
    return str(templates.arguments(text, hosts, sizes, checks.of_roots(roots)))


def openings(program: Program, templates: Any) -> Iterator[Edit]:
    """These come first in a function, so that their `cleanup` comes last."""
    text = program.unit.source.text
    for scope in (each for each in program.watched if each.opening != "region"):
        start = scopes.start_of_statements(text, scope.root)
        yield start, start, one_line(templates.opening(scope.opening, scope.is_paused, start))
    for number, (name, opening, declared) in enumerate(scopes.watched_locals(program)):
        yield opening, opening, f" {one_line(templates.local(number))}"
        yield declared, declared, f" {one_line(templates.announce_local(name, number))}"


def edits(program: Program, templates: Any, site: Site) -> Iterator[Edit]:
    source = program.unit.source
    wrappings: list[_Wrapping] = []
    loops = {extent(each.statement)[0] for each in program.search.found}
    for found in program.search.found:
        start, end = extent(found.statement)[0], statement_end(source.text, found.statement)
        callback = found.region.callback
        code = templates.found(
            arguments(found.region, templates, site),
            found.work or 0,
            0 if found.is_marked else WORTH_A_LAUNCH,
            found.region.conditions,
            callback,
            callback and target_name(source, callback.function),
        )
        wrappings.append(((start, end), 1, _apart(source, start, one_line(code)), " } }"))
    for whole in program.search.whole_loops:
        start, end = extent(whole.statement)[0], statement_end(source.text, whole.statement)
        trips = counted_trips(program.unit, whole.statement)
        code = templates.whole_loop(arguments(whole.region, templates, site), trips, whole.region.conditions)
        wrappings.append(((start, end), 1, _apart(source, start, one_line(code)), " } }"))
        loops.add(start)
    for scope in program.watched:
        wrappings += _statements(source, scope, templates)
        for number, access in enumerate(scope.accesses):
            wrappings += yield from _access(source, access, templates, f"{access.whole[0]}_{number}")
        if scope.accesses:
            loops |= {extent(each)[0] for each in scope.plain if isinstance(each, LOOPS)}
            loops |= _loops_with_edited_heads(scope)
    yield from {edit for start in loops for edit in loop_pragmas_before(source.text, start)}
    # The sort that follows is stable: at one offset, what ends there ends first, and the innermost first.
    outermost_first = sorted(wrappings, key=lambda each: (each[0][0], -each[0][1], each[1]))
    yield from ((end, end, after) for (_, end), _, _, after in reversed(outermost_first))
    yield from ((start, start, before) for (start, _), _, before, _ in outermost_first)


def target_name(source: Source, function: str) -> str:
    """A name for the function's address that no other file has."""
    return f"nomp_target_{function}_{hashlib.sha256(source.text.encode(errors='replace')).hexdigest()[:16]}"


def _loops_with_edited_heads(scope: Watched) -> set[int]:
    """A compiler's loop pragma needs a plain head."""
    loops = (each for each in descendants(scope.root) if isinstance(each, c_ast.For))
    heads = ((extent(each)[0], extent(each.stmt)[0]) for each in loops)
    return {start for start, end in heads if any(start < each.whole[0] < end for each in scope.accesses)}


def _apart(source: Source, offset: int, code: str) -> str:
    """On lines of its own, marked as a system header's, so that it draws no warnings."""
    here = marker(source, offset)
    return f"\n{here} 3\n{code}\n{here}\n"


def _statements(source: Source, scope: Watched, templates: Any) -> Iterator[_Wrapping]:
    if scope.opening == "region":
        start = extent(scope.root)[0]
        code = one_line(templates.opening("region", scope.is_paused, start))
        if isinstance(scope.function.parents[id(scope.root)], c_ast.Decl):
            yield extent(scope.root), 0, _apart(source, start, f"__extension__({{ {code}"), "; })"
        else:
            yield (
                (start, statement_end(source.text, scope.root)),
                -1,
                _apart(source, start, f"{{ {code}"),
                " }",
            )
    for statement in scope.plain:
        start = extent(statement)[0]
        text = f"{{ if (!nomp_watchers) {{ {copies.as_written(source, statement)} }} else {{"
        yield extent(statement), 2, _apart(source, start, text), " } }"


def _access(source: Source, access: Access, templates: Any, n: str) -> Any:
    """Yields the edits inside the expression, and returns its wrappings."""
    whole, detail = access.whole, access.detail
    match access.kind:
        case "load":
            return [(whole, 5, f"(*{one_line(templates.address(n))}", one_line(templates.load_end(n)))]
        case "argument":
            ending = one_line(templates.argument_end(detail, n, access.target[0], access.slot))
            return [(whole, 3, one_line(templates.argument(n)), ending)]
        case "holder":
            return [(whole, 4, one_line(templates.holder(whole[0], access.slot)), "; })")]
        case "format":
            return [(whole, 4, one_line(templates.format(detail)), ")")]
        case "call":
            return [(whole, 4, f"__extension__({{ {one_line(templates.pause(n, detail))} ", "; })")]
        case "directive":
            code = f"{{ {one_line(templates.pause(n))}{'' if detail else ' }'}"
            return [(whole, 0, _apart(source, whole[0], code), " }" if detail else "")]
    target, (start, end) = f"(*nomp_at_{n})", access.operator
    if detail in ("++", "--"):
        yield start, end, ""
        statement = detail + target if start < access.target[0] else target + detail
        return [(whole, 4, one_line(templates.address(n)), one_line(templates.store_end(statement, n)))]
    yield start, end, one_line(templates.store_value(detail, n))
    ending = one_line(templates.store_end(f"{target} {detail} nomp_value_{n}", n))
    return [(whole, 4, one_line(templates.address(n)), ending)]


def ending(program: Program, templates: Any) -> str:
    """Name the callbacks, and tell callers that cannot know which functions need no pause."""
    unit = program.unit
    functions = (each.function for each in program.watched if each.opening != "region")
    names = [
        each.name
        for each in functions
        if callees.uses(unit, each) is None
        and each.name != "main"
        and "inline" not in each.node.decl.funcspec
    ]
    targets = sorted({each.callback.function for each in program.regions if each.callback})
    text = "".join(templates.target(target_name(unit.source, each), each) for each in targets)
    return text + (str(templates.registration(names)) if names else "")
