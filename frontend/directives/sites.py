"""Read a file's OpenACC and OpenMP directives in order. Each becomes a Placed, or draws diagnostics."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pycparser import c_ast, c_parser

from nomp.frontend import clauses
from nomp.frontend.automatic import effort
from nomp.frontend.directives import (
    checks,
    declared,
    fixed_elements,
    hosting,
    routines,
    strictness,
    targets,
    trust,
)
from nomp.frontend.directives.constructs import Action, Construct, Item, construct_at
from nomp.frontend.directives.hosting import Teams
from nomp.frontend.directives.sharing import Sharing
from nomp.frontend.directives.targets import Copy, DataEnvironment, HostObject
from nomp.frontend.lower.context import Context, Knowledge
from nomp.frontend.parameters import Outer, Root
from nomp.frontend.region import Region, Rejected, read_region
from nomp.frontend.types.types import ArrayOf, Pointer
from nomp.grammar.c.scopes import Declaration, Function
from nomp.grammar.c.syntax import Directive, Node, Unparsed, descendants, extent
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import Diagnostic, NompError
from nomp.grammar.directives import openacc
from nomp.grammar.directives.lines import ADOPTED
from nomp.grammar.directives.syntax import Line, Variable
from nomp.grammar.pragma import pragmas
from nomp.kernels.ir import walk

_AT_FILE_SCOPE = ("create", "copyin", "deviceptr", "device_resident", "link")
_NO_FUNCTION = Function(c_parser.CParser().parse("void file_scope() {}").ext[0])


@dataclass(slots=True)
class Placed:
    """A directive where it stands. Without a `construct` it is left to the host compiler.

    `copies` are the arrays that the kernel gets private copies of. `host_pointers` must not be mapped when
    a statement that stays on the host starts. `for_host` is what the host compiler gets, if not the line as
    written, `private` the variables that it must then copy, and `named` those in the clauses that it loses.

    A `target` region has an `environment`, and either a kernel or the `teams` in which the host runs it.
    With `may_be_hosted`, the host runs it on the device's data if no kernel does. `residents` are the
    statics that a `declare target` names.

    A `parallel` region has `alone` if one thread runs it, and launches its loops. An `omp for` in its
    text `is_in_team`. `work` is C for the size of a plain loop that the host may take back from a GPU.

    A `parallel for` that calls through a pointer has `versions`, of which `region` is the first.
    """

    directive: Directive
    function: Function | None
    construct: Construct | None = None
    region: Region | None = None
    copies: list[tuple[Root, Item]] = field(default_factory=list)
    moves: bool = True
    host_pointers: dict[str, str] = field(default_factory=dict)
    for_host: str | None = None
    private: list[Copy] = field(default_factory=list)
    named: list[str] = field(default_factory=list)
    environment: DataEnvironment | None = None
    teams: Teams | None = None
    may_be_hosted: bool = False
    residents: list[HostObject] = field(default_factory=list)
    alone: Construct | None = None
    is_in_team: bool = False
    work: str = ""
    versions: list[Region] = field(default_factory=list)

    @property
    def is_on_host(self) -> bool:
        """Whether it is OpenMP that the host compiler runs."""
        return self.directive.word == "omp" and (not self.construct or self.teams is not None)


@dataclass(slots=True)
class Sites:
    """`unsupported` are the errors in valid code that nomp cannot run."""

    unit: Unit
    placed: list[Placed] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    unsupported: list[Diagnostic] = field(default_factory=list)
    _by_start: dict[int, Placed] = field(default_factory=dict)
    _declares: list[Placed] = field(default_factory=list)
    _nodes: dict[Function, dict[int, Directive]] = field(default_factory=dict)

    def _place(self, start: int) -> Placed:
        line = ADOPTED.match(self.unit.source.text, start)
        assert line
        placed = Placed(Directive(start, line.end(), line[1], None), None)
        self.placed.append(placed)
        self._by_start[start] = placed
        return placed

    def _read_openacc(self, placed: Placed, in_kernel: bool) -> int:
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

    def _read_construct(self, placed: Placed, construct: Construct | None = None) -> None:
        construct, ctx = construct or construct_at(self.unit.source, placed.directive), self._context(placed)
        line = construct.line
        if not placed.function and construct.kind not in ("declare", "routine"):
            message = f"`{line.name}` is outside any function"
            raise NompError("misplaced-pragma", message, line.span, "move it into the function that needs it")
        checks.check_statement(ctx, construct, placed.directive)
        if not construct.is_target:  # the host may run what a kernel cannot
            checks.check_clauses(ctx, construct)
        pointers = [each for each in construct.device_pointers if self._needs_address(placed, line, each)]
        items = checks.typed_items(ctx, construct)
        placed.construct = construct = replace(construct, items=items, device_pointers=pointers)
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

    def _needs_address(self, placed: Placed, line: Line, variable: Variable) -> bool:
        """A `target` region finds the device's copy by itself, so only other uses need `use_device_addr`."""
        if variable not in line.variables("use_device_addr"):
            return True
        nodes = list(descendants(placed.directive))
        regions = [extent(each) for each in nodes if targets.runs_on_device(self.unit, each)]
        uses = [
            extent(each)[0] for each in nodes if isinstance(each, c_ast.ID) and each.name == variable.name
        ]
        return not all(any(start <= use < end for start, end in regions) for use in uses)

    def _check_device_pointer(self, ctx: Context, placed: Placed, variable: Variable) -> None:
        ctype = checks.type_of(ctx, variable)
        has_kernel = any(isinstance(each, Directive) for each in descendants(placed.directive.stmt))
        is_usable = isinstance(ctype, Pointer) or (isinstance(ctype, ArrayOf) and not has_kernel)
        if not variable.is_plain or (ctype and not is_usable):
            message = f"nomp cannot give `{variable.whole.text}` its device address here"
            hint = "copy its address into a pointer variable, and name that"
            self.unsupported.append(Diagnostic("unsupported", message, variable.whole.span, hint))

    def _declared(self, variables: list[Variable]) -> set[Declaration]:
        found = (self.unit.resolve(each.name, each.base.start) for each in variables)
        return set(filter(None, found))

    def _read_kernel(self, placed: Placed, callback: clauses.Callback | None = None) -> None:
        construct, directive, function = placed.construct, placed.directive, placed.function
        assert construct and function
        line = construct.line
        declares = [each for each in self._declares if each.function in (None, function)]
        visible = [each.construct for each in (placed, *self._around(placed), *declares) if each.construct]
        mapped = [item.variable for each in visible for item in each.items]
        found = placed.environment or DataEnvironment()
        private = construct.region_private + found.firstprivate
        sharing = Sharing(construct, self._declared(private), self._declared(mapped), found.implicit)
        if construct.may_stay_on_host:  # `Directives.finish` checks that no other code reads them
            sharing.private |= targets.thread_private_arrays(self.unit, directive)
        if construct.is_target:
            hosting.check_offloadable(self._context(placed), construct, directive)
            sharing.mapped |= declared.of(self.unit).variables.keys()
        request = clauses.request(self.unit, self._annotations(function, directive))
        request.sharing, request.callback = sharing, callback
        default = next((clause.text for each in visible if (clause := each.line.first("default"))), "")
        if default == "none" and not construct.is_openmp:
            self._check_default_none(placed, [each.line for each in visible])
        region = read_region(self.unit, function, directive, request, line.span)
        self._refuse_thread_private(region, sharing)
        if construct.is_target:
            hosting.check_pointers(self.unit, construct, region)
        elif construct.is_openmp and not region.kernel.annotations:  # a clause may name the array
            region = fixed_elements.with_sizes_as_numbers(self.unit, region)
        if sharing.doubted:
            trust.require_parallel(region.kernel, sharing.doubted)
        placed.copies = self._copies(construct, region, sharing, private)
        if construct.is_target:
            around = [item for each in visible[1:] for item in each.items]
            self.diagnostics += targets.surprises(self._context(placed), directive, region, found, around)
        placed.region, placed.moves = region, default != "present"
        if construct.may_stay_on_host and not region.kernel.annotations:
            placed.work = effort.of_counted_loop(self.unit, directive.stmt)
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

    def _refuse_thread_private(self, region: Region, sharing: Sharing) -> None:
        """Unless it was scratch space, of which each iteration now has its own."""
        passed = {root.whole.declaration for root in region.roots}
        for variable in region.variables:
            is_gone = variable in sharing.private and variable not in passed
            if targets.is_thread_private(self.unit, variable) and not is_gone:
                raise NompError(
                    "unsupported", f"each thread has its own `{variable.name}`", region.kernel.span
                )

    def _copies(
        self, construct: Construct, region: Region, sharing: Sharing, listed: list[Variable]
    ) -> list[tuple[Root, Item]]:
        found = []
        kept = [each for each in listed if each not in construct.line.variables("private")]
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
