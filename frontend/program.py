"""Read every pragma of a file: each becomes a Site, or draws diagnostics."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pycparser import c_ast

from nomp.frontend import clauses
from nomp.frontend.automatic.entries import Entry, entries
from nomp.frontend.automatic.search import Search
from nomp.frontend.automatic.watching import Watched, Watching
from nomp.frontend.directives.openmp_sites import Directives
from nomp.frontend.lower import expressions, names
from nomp.frontend.lower.context import Context, Knowledge
from nomp.frontend.parameters import Outer
from nomp.frontend.region import Region, Rejected, read_region
from nomp.frontend.types import types
from nomp.frontend.types.types import CType
from nomp.grammar import limits
from nomp.grammar.c import tokens
from nomp.grammar.c.scopes import Function
from nomp.grammar.c.syntax import Directive, Node, Unparsed, descendants, extent
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import Diagnostic, NompError
from nomp.grammar.directives.lines import ADOPTED, is_annotated
from nomp.grammar.pragma import pragmas
from nomp.grammar.pragma.pragmas import Fragment, Pragma


@dataclass(frozen=True, slots=True)
class Movement:
    """One array of an `update`. `type` is None where only the host compiler can tell."""

    transfer: pragmas.Transfer
    node: Node
    type: CType | None


@dataclass(frozen=True, slots=True)
class Site:
    function: Function
    directive: Directive
    pragma: Pragma
    region: Region | None = None
    movements: tuple[Movement, ...] = ()


@dataclass(slots=True)
class Program:
    """`refused` holds the `for` pragmas that drew an error, whose clause names can still be checked.

    `entries` are the `region` pragmas, `search` has their kernels, and `watched` is the host code between.
    """

    unit: Unit
    directives: Directives
    search: Search
    entries: list[Entry] = field(default_factory=list)
    watched: list[Watched] = field(default_factory=list)
    refused: list[pragmas.For] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)

    @property
    def regions(self) -> list[Region]:
        """The kernels of every dialect."""
        directed = (one for each in self.directives.placed for one in (each.region, *each.versions[1:]))
        asked = [*(each.region for each in self.sites), *directed]
        return [
            *filter(None, asked),
            *(each.region for each in (*self.search.found, *self.search.whole_loops)),
        ]

    @property
    def offloaded(self) -> list[Region]:
        """Without the kernels that only follow their data to the device, or stand for several others."""
        found = (*self.search.found, *self.search.whole_loops)
        followers = {id(each.region) for each in found if each.only_follows_data}
        return [each for each in self.regions if id(each) not in followers]

    @property
    def is_plain_c(self) -> bool:
        return not (self.sites or self.directives.placed or self.watched)


def read_program(unit: Unit) -> Program:
    program = Program(unit, Directives(unit), Search(unit))
    in_regions = _read_pragmas(program)
    program.directives.finish()
    if not any(each.rule == "limit" for each in program.diagnostics):
        start = extent(program.entries[0].root)[0] if program.entries else 0
        with _reporting(program, start):
            _read_regions(program, in_regions)
    return program


@contextmanager
def _reporting(program: Program, offset: int) -> Iterator[None]:
    try:
        yield
    except Rejected as error:
        program.diagnostics += error.diagnostics
    except NompError as error:
        program.diagnostics.append(error.diagnostic)
    except RecursionError:
        span = program.unit.source.span(offset, program.unit.source.text.find("\n", offset))
        program.diagnostics.append(
            limits.exceeded("this nests deeper than", limits.BLOCK_DEPTH, span).diagnostic
        )


def _read_pragmas(program: Program) -> list[Site]:
    """Returns the `for` pragmas in the text of a region, which are left unread."""
    unit, in_regions = program.unit, []
    directives: dict[Function, dict[int, Directive]] = {}
    kernel_end = region_end = 0
    for line in tokens.PRAGMA.finditer(unit.source.text):
        if program.diagnostics and program.diagnostics[-1].rule == "limit":
            break
        with _reporting(program, line.start()):
            if ADOPTED.match(line[0]):
                kernel_end = max(kernel_end, program.directives.read(line.start(), line.start() < kernel_end))
                continue
            pragma = pragmas.parse_pragma(unit.source, line.start())
            function = unit.function_at(line.start())
            if not function or line.start() < extent(function.node.body)[0]:
                message = "this pragma is outside any function"
                raise NompError(
                    "misplaced-pragma", message, pragma.span, "move it into the function that needs it"
                )
            if function not in directives:
                directives[function] = {each.start: each for each in function.directives}
            directive = directives[function].get(line.start())
            if line.start() < kernel_end or is_annotated(unit.source.text, line.start()):
                program.sites += [Site(function, directive, pragma)] if directive else []
                continue
            if not directive:
                raise _not_a_statement(unit, function, line.start())
            kernel_end = extent(directive)[1] if directive.word == "for" else 0
            if isinstance(pragma, pragmas.Region):
                program.entries += entries(unit, function, directive, pragma)
                region_end = max(region_end, extent(directive)[1])
            if isinstance(pragma, pragmas.For) and line.start() < region_end:
                in_regions.append(Site(function, directive, pragma))
            else:
                _add_site(program, Site(function, directive, pragma))
    return in_regions


def _add_site(program: Program, unread: Site) -> None:
    try:
        program.sites.append(_site(program.unit, unread.function, unread.directive, unread.pragma))
    except NompError:
        program.refused += [unread.pragma] if isinstance(unread.pragma, pragmas.For) else []
        raise


def _read_regions(program: Program, in_regions: list[Site]) -> None:
    program.search.run(program.entries)
    for site in in_regions:
        if site.directive.start in program.search.marked:
            program.sites.append(site)
            continue
        with _reporting(program, site.directive.start):
            _add_site(program, site)
    watching = Watching(program.unit, program.entries, program.search, program.directives.placed)
    program.watched = list(watching.scopes())
    program.diagnostics += [*program.search.diagnostics, *watching.diagnostics]


def _not_a_statement(unit: Unit, function: Function, offset: int) -> NompError:
    for node in function.nodes:
        if isinstance(node, Unparsed) and extent(node)[0] <= offset < extent(node)[1]:
            return unit.unreadable(node.culprit, node.position)
    return unit.unreadable("#", offset)


def _site(unit: Unit, function: Function, directive: Directive, pragma: Pragma) -> Site:
    parent = function.parents[id(directive)]
    siblings = parent.block_items if isinstance(parent, c_ast.Compound) and not directive.stmt else []
    following = siblings[siblings.index(directive) + 1 :][:1] if siblings else []
    if following and isinstance(following[0], Unparsed) and following[0].culprit == "else":
        raise unit.unreadable("#", directive.start)
    match pragma:
        case pragmas.For():
            loop = directive.stmt
            if isinstance(loop, Unparsed):
                raise unit.unreadable(loop.culprit, loop.position)
            if not isinstance(loop, c_ast.For):
                hint = "put it directly before a `for` statement; a `while` can be written as one"
                raise NompError(
                    "misplaced-pragma", "this pragma is not followed by a `for` loop", pragma.span, hint
                )
            region = read_region(unit, function, loop, clauses.request(unit, pragma.clauses), pragma.span)
            return Site(function, directive, pragma, region)
        case pragmas.Update():
            movements, errors = [], []
            for transfer in pragma.transfers:
                try:
                    movements.append(_movement(unit, function, directive, transfer))
                except NompError as error:
                    errors.append(error.diagnostic)
            if errors:
                raise Rejected(errors)
            return Site(function, directive, pragma, None, tuple(movements))
        case pragmas.Init():
            for argument in pragma.arguments:
                _declared(_context(unit, function, directive), argument)
        case pragmas.Bare("atomic") if _is_outside_kernels(function, directive):
            hint = "use it inside a `#pragma nomp for` loop, or in a function that one calls"
            raise NompError("misplaced-pragma", "`atomic` is outside any kernel", pragma.span, hint)
    return Site(function, directive, pragma)


def _is_outside_kernels(function: Function, directive: Directive) -> bool:
    regions = (extent(each) for each in function.directives if each.word == "region")
    if any(start <= directive.start < end for start, end in regions):
        return False
    return function.name == "main" or any(each.word == "for" for each in function.directives)


def _context(unit: Unit, function: Function, directive: Directive) -> Context:
    known = Knowledge()
    return Context(unit, function, directive, known, Outer(known, True, lambda variable: False))


def _declared(ctx: Context, fragment: Fragment) -> Node:
    """Parse an expression that the host evaluates, and check the names in it."""
    root = ctx.unit.expression(fragment.text, fragment.start)
    nodes = list(descendants(root))
    calls = [node for node in nodes if isinstance(node, c_ast.FuncCall) and isinstance(node.name, c_ast.ID)]
    exempt = {
        id(each) for call in calls if call.name.name.startswith("__builtin") for each in descendants(call)
    }
    for node in nodes:
        if isinstance(node, Unparsed):
            raise ctx.unit.unreadable(node.culprit, node.position)
        if isinstance(node, c_ast.ID) and id(node) not in exempt:
            found = ctx.unit.resolve(node.name, fragment.start)
            if not found and not any(
                isinstance(use, Unparsed) and node.name in use.words
                for use in ctx.frame.function.uses.get(None, ())
            ):
                raise names.unknown(ctx, node)
    return root


def _movement(unit: Unit, function: Function, directive: Directive, transfer: pragmas.Transfer) -> Movement:
    ctx, section = _context(unit, function, directive), transfer.section
    node = _declared(ctx, section.array)
    for bound in section.bounds or ():
        _declared(ctx, bound)
    try:
        ctype = expressions.type_of(ctx, node)
    except NompError as error:
        if error.diagnostic.rule in ("invalid-c", "limit") or "no member" in error.diagnostic.message:
            raise
        return Movement(transfer, node, None)
    name = section.array.text
    if isinstance(ctype, types.Arithmetic) or (isinstance(ctype, types.Record) and section.bounds):
        is_element = isinstance(node, c_ast.ArrayRef)
        hint = (
            "give a range, as in `a[0, n]`"
            if is_element
            else "scalars and structs reach a kernel by themselves"
        )
        raise NompError("update-target", f"`{name}` is not an array or a pointer", section.array.span, hint)
    return Movement(transfer, node, ctype)
