"""Read a file's OpenACC and OpenMP directives in order. Each becomes a Placed, or draws diagnostics."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pycparser import c_ast, c_parser

from nomp.grammar import pragmas
from nomp.grammar.diagnostics import Diagnostic, NompError, Note
from nomp.grammar.directives import openacc, openmp
from nomp.grammar.directives.lines import ADOPTED
from nomp.grammar.directives.syntax import Line, Variable
from nomp.grammar.scopes import Declaration, Function
from nomp.grammar.syntax import Directive, Node, Unparsed, descendants, extent
from nomp.grammar.unit import Unit
from nomp.kernels import walk
from nomp.kernels.reader import clauses
from nomp.kernels.reader.context import Context, Knowledge
from nomp.kernels.reader.directives import checks, host_uses, routines, strictness
from nomp.kernels.reader.directives.constructs import Action, Construct, Item, construct_at
from nomp.kernels.reader.directives.sharing import Sharing
from nomp.kernels.reader.outer import Outer, Root
from nomp.kernels.reader.region import Region, Rejected, read_region
from nomp.kernels.reader.types import ArrayOf, Pointer

_AT_FILE_SCOPE = ("create", "copyin", "deviceptr", "device_resident", "link")
_THREAD_PRIVATE = re.compile(r"^#pragma nomp omp\s+threadprivate\s*\((.*)\)", re.MULTILINE)
_NO_FUNCTION = Function(c_parser.CParser().parse("void file_scope() {}").ext[0])


@dataclass(slots=True)
class Placed:
    """A directive where it stands. Without a `construct` it is left to the host compiler, or dropped.

    `copies` are the arrays that the kernel gets private copies of. `host_pointers` must not be mapped when
    a statement that stays on the host starts.
    """

    directive: Directive
    function: Function | None
    construct: Construct | None = None
    region: Region | None = None
    copies: list[tuple[Root, Item]] = field(default_factory=list)
    moves: bool = True
    is_dropped: bool = False
    host_pointers: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class Directives:
    """`unsupported` are the errors in valid code that nomp cannot run."""

    unit: Unit
    placed: list[Placed] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    unsupported: list[Diagnostic] = field(default_factory=list)
    _by_start: dict[int, Placed] = field(default_factory=dict)
    _declares: list[Placed] = field(default_factory=list)
    _nodes: dict[Function, dict[int, Directive]] = field(default_factory=dict)

    def read(self, start: int, in_kernel: bool) -> int:
        """Read the directive at this offset. Returns the end of the kernel that it starts, or 0."""
        line = ADOPTED.match(self.unit.source.text, start)
        assert line
        placed = Placed(Directive(start, line.end(), line[1], None), None)
        self.placed.append(placed)
        self._by_start[start] = placed
        if line[1] == "omp":
            self._read_openmp(placed, in_kernel)
            return extent(placed.directive)[1] if placed.region else 0
        self._locate(placed)
        self._read_construct(placed)
        assert placed.construct
        if placed.construct.kind != "compute" or in_kernel:
            return 0
        try:
            self._read_kernel(placed)
        except NompError as error:
            self.unsupported += error.diagnostics if isinstance(error, Rejected) else [error.diagnostic]
        return extent(placed.directive)[1]

    def _locate(self, placed: Placed) -> None:
        start = placed.directive.start
        function = self.unit.function_at(start)
        if not function or start < extent(function.node.body)[0]:
            return
        if function not in self._nodes:
            self._nodes[function] = {each.start: each for each in function.directives}
        if start not in self._nodes[function]:
            skipped = (each for each in function.nodes if isinstance(each, Unparsed))
            node = next((each for each in skipped if extent(each)[0] <= start < extent(each)[1]), None)
            raise self.unit.unreadable(*((node.culprit, node.position) if node else ("#", start)))
        placed.function, placed.directive = function, self._nodes[function][start]

    def _context(self, placed: Placed) -> Context:
        known = Knowledge()
        site = c_ast.EmptyStatement(c_parser.Coord("", placed.directive.start, placed.directive.start))
        function = placed.function or _NO_FUNCTION
        return Context(self.unit, function, site, known, Outer(known, True, lambda variable: False))

    def _around(self, placed: Placed) -> Iterator[Placed]:
        node: Node = placed.directive
        while placed.function and (node := placed.function.parents.get(id(node))):
            if isinstance(node, Directive) and node.start in self._by_start:
                yield self._by_start[node.start]

    def _read_construct(self, placed: Placed) -> None:
        construct, ctx = construct_at(self.unit.source, placed.directive), self._context(placed)
        line = construct.line
        if not placed.function and construct.kind not in ("declare", "routine"):
            message = f"`{line.name}` is outside any function"
            raise NompError("misplaced-pragma", message, line.span, "move it into the function that needs it")
        checks.check_statement(ctx, construct, placed.directive)
        checks.check_clauses(ctx, construct)
        placed.construct = construct = replace(construct, items=checks.typed_items(ctx, construct))
        for variable in construct.device_pointers:
            self._check_device_pointer(ctx, placed, variable)
        if construct.is_openmp:
            return
        around = [each.construct.line for each in self._around(placed) if each.construct]
        routine = routines.of(self.unit).get(ctx.frame.function.name)
        around = around or ([routine] if routine and construct.kind == "loop" else [])
        self.diagnostics += strictness.breaches(ctx, construct, placed.directive, around)
        if construct.kind == "routine":
            routines.check(self.unit, line, placed.directive.end)
        if construct.kind == "declare":
            self._declares.append(placed)
            wrong = next((each for each in line.clauses if each.name not in _AT_FILE_SCOPE), None)
            if wrong and not placed.function:
                message = f"outside a function, `declare` does not take `{wrong.name}`"
                raise NompError("misplaced-clause", message, wrong.span, "use `create` or `copyin`")

    def _check_device_pointer(self, ctx: Context, placed: Placed, variable: Variable) -> None:
        ctype = checks.type_of(ctx, variable)
        has_kernel = any(isinstance(each, Directive) for each in descendants(placed.directive.stmt))
        is_usable = isinstance(ctype, Pointer) or (isinstance(ctype, ArrayOf) and not has_kernel)
        if not variable.is_plain or (ctype and not is_usable):
            message = f"nomp cannot give `{variable.whole.text}` its device address here"
            hint = "copy its address into a pointer variable, and name that"
            self.unsupported.append(Diagnostic("unsupported", message, variable.whole.span, hint))

    def _read_openmp(self, placed: Placed, in_kernel: bool) -> None:
        name = openmp.name_at(self.unit.source, placed.directive.start)
        around: list[Placed] = []
        try:
            self._locate(placed)
            around = list(self._around(placed))
            if name in openmp.DATA:
                self._read_construct(placed)
            elif in_kernel:
                placed.is_dropped = not any(
                    each.construct and each.construct.may_stay_on_host for each in around
                )
            elif name in openmp.OFFLOADED and (name.startswith("target") or not any(map(_is_left, around))):
                self._read_construct(placed)
                self._read_kernel(placed)
            elif name.endswith(("for", "for simd")):
                openmp.parse(self.unit.source, placed.directive.start)
                raise self._nested(placed)
        except NompError as error:
            if name in openmp.DATA or error.diagnostic.rule == "limit":
                raise
            placed.construct = None
            self.diagnostics.append(self._stays(placed, error.diagnostic))
        starts_threads = name.startswith(("parallel", "target", "teams")) and placed.directive.stmt
        is_covered = around and around[0].host_pointers
        if starts_threads and not placed.construct and not in_kernel and not is_covered:
            placed.host_pointers = host_uses.pointers_used(self._context(placed), placed.directive)

    def _nested(self, placed: Placed) -> NompError:
        span = self.unit.source.span(placed.directive.start, placed.directive.end)
        return NompError("unsupported", "it is inside other OpenMP code that stays there", span)

    def _stays(self, placed: Placed, cause: Diagnostic) -> Diagnostic:
        span = self.unit.source.span(placed.directive.start, placed.directive.end)
        notes = (Note("the cause is here", cause.span),) if cause.span.line != span.line else ()
        message = f"this loop stays on the host: {cause.message}"
        return Diagnostic("stays-on-host", message, span, cause.help, notes, "warning")

    def _declared(self, variables: list[Variable]) -> set[Declaration]:
        found = (self.unit.resolve(each.name, each.base.start) for each in variables)
        return set(filter(None, found))

    def _read_kernel(self, placed: Placed) -> None:
        construct, directive, function = placed.construct, placed.directive, placed.function
        assert construct and function
        line = construct.line
        declares = [each for each in self._declares if each.function in (None, function)]
        visible = [each.construct for each in (placed, *self._around(placed), *declares) if each.construct]
        mapped = [item.variable for each in visible for item in each.items]
        private = line.variables("firstprivate", *([] if construct.has_loop else ["private"]))
        sharing = Sharing(construct, self._declared(private), self._declared(mapped))
        request = clauses.request(self.unit, self._annotations(function, directive))
        request.sharing = sharing
        default = next((found.text for each in visible if (found := each.line.first("default"))), "")
        if default == "none" and not construct.is_openmp:
            self._check_default_none(placed, [each.line for each in visible])
        region = read_region(self.unit, function, directive, request, line.span)
        self._refuse_thread_private(region)
        placed.copies = self._copies(construct, region, sharing, private)
        placed.region, placed.moves = region, default != "present"
        self.diagnostics += sharing.warnings

    def _check_default_none(self, placed: Placed, visible: list[Line]) -> None:
        inner = [each for each in descendants(placed.directive) if getattr(each, "word", "") == "acc"]
        lines = [*visible, *(openacc.parse(self.unit.source, each.start) for each in inner)]
        listing = [each for line in lines for each in line.clauses if openacc.lists_variables(each)]
        named = self._declared([variable for each in listing for variable in each.variables])
        try:
            checks.check_default_none(self._context(placed), placed.directive, named)
        except NompError as error:
            self.diagnostics.append(error.diagnostic)

    def _annotations(self, function: Function, directive: Directive) -> list[pragmas.Clause]:
        nodes = [function.parents[id(directive)], *descendants(directive)]
        found = [
            pragmas.parse_pragma(self.unit.source, each.start)
            for each in nodes
            if isinstance(each, Directive) and each.word == "for"
        ]
        return [clause for each in found if isinstance(each, pragmas.For) for clause in each.clauses]

    def _refuse_thread_private(self, region: Region) -> None:
        listed = re.findall(r"\w+", " ".join(_THREAD_PRIVATE.findall(self.unit.source.text)))
        for variable in region.variables:
            if variable.name in listed or "_Thread_local" in variable.node.storage:
                raise NompError(
                    "unsupported", f"each thread has its own `{variable.name}`", region.kernel.span
                )

    def _copies(
        self, construct: Construct, region: Region, sharing: Sharing, listed: list[Variable]
    ) -> list[tuple[Root, Item]]:
        found = []
        kept = construct.line.variables("firstprivate")
        written = walk.written(region.kernel.body)
        for root in sharing.copied_arrays(list(region.roots)):
            variable = next((each for each in listed if each.base.text == root.var.label), None)
            is_written = root.var in written
            if not is_written and (construct.may_stay_on_host or root.residence == "constant"):
                continue
            if not variable or construct.may_stay_on_host or (root.is_pointee and len(variable.extents) > 1):
                message = f"nomp cannot give each thread a copy of `{root.var}`"
                raise NompError("unsupported", message, root.span, "declare the array inside the loop")
            variable = variable if root.is_pointee else replace(variable, extents=())
            found.append(
                (root, Item(variable, Action.TO if variable.base in (k.base for k in kept) else Action.NONE))
            )
        return found


def _is_left(placed: Placed) -> bool:
    return placed.directive.word == "omp" and not placed.construct
