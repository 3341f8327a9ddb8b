"""Find the loops of a file's regions, and of the functions that they call, that should be kernels.

The search goes from the outside in. A nest that is parallel, or that the scheduler can make so, is one
kernel. Otherwise the host runs the loop, and the search goes on inside it. A loop with nothing parallel
inside is a kernel too, for the times when its data is on the device.
"""

from __future__ import annotations

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace

from pycparser import c_ast

from nomp.frontend import callees, clauses
from nomp.frontend.automatic import apportion, callbacks, fitness, tallies
from nomp.frontend.automatic.effort import WORTH_A_LAUNCH, Effort, counted_trips, effort
from nomp.frontend.automatic.entries import Entry
from nomp.frontend.directives.constructs import Construct
from nomp.frontend.directives.sharing import Sharing
from nomp.frontend.findings import check_annotations, parallelism, slowness, with_promises
from nomp.frontend.region import Region, Rejected, read_region
from nomp.grammar.c.scopes import Function
from nomp.grammar.c.syntax import LOOPS, Directive, Node, children, descendants, extent, is_loop
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import Diagnostic, NompError, Note, Span
from nomp.grammar.directives import syntax
from nomp.grammar.pragma import pragmas
from nomp.grammar.pragma.pragmas import Clause
from nomp.kernels import ir
from nomp.kernels.analysis.dependence import verdicts

# The host runs a loop with less work than this even on the device's data.
_LEAST_WORK = WORTH_A_LAUNCH / 20
_COPIES = ("memcpy", "memset")
_FOREIGN = re.compile(r"^#\s*pragma\s+(omp|acc)\b", re.MULTILINE)
_CLAUSE = re.compile(r"`(?:reduce|independent|private)\([^`]*`")
_HOLDS_STATEMENTS = (c_ast.Compound, c_ast.If, c_ast.Switch, c_ast.Case, c_ast.Default, c_ast.Label, *LOOPS)


@dataclass(frozen=True, slots=True)
class Found:
    """`work` is C for its parallel work. With too little, it is launched only if its data is on the device.

    One that `is_marked` has a `for` pragma, and is always launched.
    """

    function: Function
    statement: Node
    region: Region
    work: str = ""
    is_marked: bool = False

    @property
    def only_follows_data(self) -> bool:
        return not self.work and not self.is_marked


def foreign_pragma(unit: Unit, root: Node) -> Span | None:
    """One that the host compiler obeys without nomp, so that other threads may run the code."""
    for found in _FOREIGN.finditer(unit.source.text, *extent(root)):
        if f"_OPEN{'MP' if found[1] == 'omp' else 'ACC'}" in unit.source.macros:
            return unit.source.span(*found.span())
    return None


@dataclass(slots=True)
class Search:
    """`searched` are the functions whose loops may be kernels, each with the clauses that hold there.

    `left` says why each other loop stays on the host. `diagnostics` has only what the user can act on.
    `marked` are the offsets of the `for` pragmas that were read as part of a region. `whole_loops` hold
    some of the kernels that were `found`, and may run in their place.
    """

    unit: Unit
    found: list[Found] = field(default_factory=list)
    whole_loops: list[Found] = field(default_factory=list)
    searched: dict[Function, list[Clause]] = field(default_factory=dict)
    left: list[Diagnostic] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    marked: set[int] = field(default_factory=set)
    _provisional: list[tuple[int, int]] = field(default_factory=list)  # loops that the link step reads again
    _steered: list[tuple[Node, Diagnostic]] = field(default_factory=list)
    _time_loops: list[Found] = field(default_factory=list)
    _pending: list[Function] = field(default_factory=list)
    _callers: dict[Function, list[list[Clause]]] = field(default_factory=dict)
    _used: set[tuple[str, ...]] = field(default_factory=set)
    _misfits: dict[tuple[str, ...], Diagnostic] = field(default_factory=dict)
    _names: Counter[str] = field(default_factory=Counter)

    def run(self, entries: list[Entry]) -> None:
        for entry in entries:
            clauses.request(self.unit, entry.pragma.clauses)  # for its errors
        linkage = self.unit.linkage
        entered = callees.entered(self.unit, linkage.in_region)
        for function in callees.closure(self.unit, [each.node.body for each in entered]) | set(entered):
            self._callers[function] = [[]]
        for entry in entries:
            for function in callees.closure(self.unit, [entry.root]):
                self._callers.setdefault(function, []).append(apportion.items(entry.pragma.clauses))
        self._pending += entered
        for entry in entries:
            if not foreign_pragma(self.unit, entry.root):
                self._visit(entry.function, entry.root, apportion.items(entry.pragma.clauses), True)
        for function in self._pending:
            if function not in self.searched and not foreign_pragma(self.unit, function.node.body):
                self.searched[function] = self._common_clauses(function)
                self._visit(function, function.node.body, self.searched[function], False)
        self._take_whole_loops()
        self._warn_of_fruitless_loops()
        for entry in entries:
            self._check(entry)

    def _take_whole_loops(self) -> None:
        """An annotation is for the kernel that it was given to."""
        for each in self._time_loops:
            nodes = set(map(id, self._reach(each.statement)))
            inner = [found.region.kernel for found in self.found if id(found.statement) in nodes]
            if inner and not any(kernel.annotations for kernel in inner):
                from nomp.frontend.automatic.whole_loops import as_whole_loop  # it imports the scheduler

                if kernel := as_whole_loop(each.region.kernel, inner):
                    self.whole_loops.append(replace(each, region=replace(each.region, kernel=kernel)))

    def _reach(self, root: Node) -> list[Node]:
        """The nodes of this code and of the file's functions that it calls."""
        roots = [root, *(each.node.body for each in callees.closure(self.unit, [root]))]
        return [node for each in roots for node in descendants(each)]

    def _has_kernels(self, nodes: list[Node]) -> bool:
        """Or may have, in other files."""
        kernels = {id(each.statement) for each in self.found if not each.only_follows_data}
        return any(
            id(each) in kernels or isinstance(each, Directive) or callees.leaves_file(self.unit, each)
            for each in nodes
        )

    def _warn_of_fruitless_loops(self) -> None:
        """A time loop belongs on the host, but it should have something parallel, or reported, inside."""
        covered: set[Span] = set()
        for loop, reason in self._steered:
            nodes = self._reach(loop)
            spans = {self._span(each) for each in nodes if is_loop(each)}
            is_reported = reason.span in covered or any(each.span in spans for each in self.diagnostics)
            if not is_reported and not self._has_kernels(nodes):
                self.diagnostics.append(reason)
                covered |= spans

    def take(self, function: Function, loop: Node, given: list[Clause]) -> Found | None:
        """The kernel that a region with these clauses would make of the whole loop."""
        return self.found[-1] if self._took_loop(function, loop, given) else None

    def _common_clauses(self, function: Function) -> list[Clause]:
        """A function has one set of kernels, whichever region calls it."""
        first, *others = self._callers.get(function, [[]])
        shared = [set(map(apportion.identity, each)) for each in others]
        return [clause for clause in first if all(apportion.identity(clause) in each for each in shared)]

    def _check(self, entry: Entry) -> None:
        for clause in apportion.items(entry.pragma.clauses):
            if (key := apportion.identity(clause)) not in self._used:
                message = f"this `{clause.name}` fits no loop that the region runs in parallel"
                hint = "remove it, or give it to one loop with `#pragma nomp for`"
                unused = Diagnostic("unused-clause", message, clause.span, hint, severity="warning")
                self.diagnostics.append(self._misfits.get(key, unused))
        if not self._has_kernels(self._reach(entry.root)):
            hint = "`nomp explain --brief` says why each loop stays on the host"
            message = "this region has no loop that nomp can run in parallel"
            self.diagnostics.append(
                Diagnostic("empty-region", message, entry.pragma.span, hint, (), "warning")
            )

    def _visit(self, function: Function, node: Node, given: list[Clause], is_lexical: bool) -> None:
        if isinstance(node, Directive):
            if node.word == "for" and is_lexical and not isinstance(node.stmt, Directive):
                self._marked(function, node, given)
            elif node.word == "atomic":
                self._pending += callees.called(self.unit, node)
            return
        if is_loop(node) and self._took_loop(function, node, given):
            return
        is_copy = isinstance(node, c_ast.FuncCall) and callees.name(self.unit, node) in _COPIES
        if is_copy and self._took_copy(function, node):
            return
        if not isinstance(node, _HOLDS_STATEMENTS):
            self._pending += callees.called(self.unit, node)
            return
        heads = [getattr(node, part, None) for part in ("init", "cond", "next", "expr")]
        for child in children(node):
            if any(child is head for head in heads):
                self._pending += callees.called(self.unit, child)
            else:
                self._visit(function, child, given, is_lexical)

    def _span(self, statement: Node) -> Span:
        start = extent(statement)[0]
        word = re.compile(r"\w+|.").match(self.unit.source.text, start)
        return self.unit.source.span(start, word.end() if word else start)

    def _read(
        self,
        function: Function,
        statement: Node,
        given: list[Clause],
        span: Span,
        callback: clauses.Callback | None = None,
        *,
        is_marked: bool = False,
    ) -> Region:
        request = replace(clauses.request(self.unit, given), callback=callback)
        construct = Construct(
            syntax.Line(syntax.Clause("kernels", None, span), ()), "compute", shares_scalars=True
        )
        request.sharing = Sharing(construct, set(), set(), conditions=None if is_marked else [])
        region = read_region(self.unit, function, statement, request, span)
        if lost := request.sharing.warnings:
            message = "the host uses a pointer that the loop changes"
            raise NompError("unsupported", message, lost[0].span, "give the loop a pointer of its own")
        kernel = tallies.with_atomic_tallies(replace(region.kernel, dialect="nomp"))
        return replace(region, kernel=kernel, conditions=tuple(request.sharing.conditions or ()))

    def _fitting(self, given: list[Clause], loop: Node) -> list[Clause]:
        plain = (each for each in given if each.name != "name" and not apportion.is_annotation(each))
        return list(filter(None, (apportion.for_loop(self.unit, each, loop) for each in plain)))

    def _marked(self, function: Function, directive: Directive, given: list[Clause]) -> None:
        """A loop with a `for` pragma is a kernel, or an error."""
        pragma, loop = pragmas.parse_pragma(self.unit.source, directive.start), directive.stmt
        if not isinstance(pragma, pragmas.For) or not isinstance(loop, c_ast.For):
            return
        self.marked.add(directive.start)
        own = set(map(apportion.identity, apportion.items(pragma.clauses)))
        inherited = self._fitting(given, loop)
        self._used |= set(map(apportion.identity, inherited))
        try:
            added = [each for each in inherited if apportion.identity(each) not in own]
            region = self._read(function, loop, [*added, *pragma.clauses], pragma.span, is_marked=True)
            self.diagnostics += [*check_annotations(region.kernel), *parallelism(region.kernel)]
        except NompError as error:
            self.diagnostics += error.diagnostics if isinstance(error, Rejected) else [error.diagnostic]
            return
        self.found.append(Found(function, loop, region, is_marked=True))

    def _took_copy(self, function: Function, call: Node) -> bool:
        if callees.called(self.unit, call):
            return False
        try:
            self.found.append(Found(function, call, self._read(function, call, [], self._span(call))))
        except NompError:
            return False
        return True

    def _took_loop(self, function: Function, loop: Node, given: list[Clause]) -> bool:
        work = effort(self.unit, loop)
        if work.known is not None and work.known < _LEAST_WORK:
            return False
        nodes = self._reach(loop)
        if any(isinstance(each, Directive) and each.word != "atomic" for each in nodes):
            return False
        fitting = self._fitting(given, loop)
        try:
            fitness.refuse_host_work(self.unit, nodes)
            fitness.refuse_open_ended(self.unit, loop)
            regions = self._versions(function, loop, fitting)
            for region in regions:
                fitness.refuse_printing(region.kernel)
            taken = [self._took_kernel(function, loop, each, given, work) for each in regions]
            return all(taken)
        except NompError as error:
            cause = error.diagnostic
            if cause.rule == "unseen-function" and not self.unit.linkage.locate:
                self._provisional.append(extent(loop))
                cause = replace(cause, rule="unused-clause", severity="warning")
            if cause.rule.startswith(
                ("reduce", "private", "jit", "false", "not-", "unused", "unknown-loop", "uncounted")
            ):
                self._misfits |= dict.fromkeys(map(apportion.identity, fitting), cause)
                if fitting and self._took_without_clauses(function, loop, work):
                    return True
            is_expected = cause.rule in (fitness.EXPECTED, "unseen-function") or fitness.allocates(
                self.unit, nodes
            )
            self._leave(loop, cause, not is_expected and not any(map(is_loop, nodes[1:])))
            return False

    def _versions(self, function: Function, loop: Node, given: list[Clause]) -> list[Region]:
        """One for each function that the loop is likely to call through a pointer, or else just one."""
        found = []
        for callback in callbacks.possible(self.unit, function, loop):
            with suppress(NompError):
                region = self._read(function, loop, given, self._span(loop), callback)
                found += [region] if callbacks.keeps_pointer(region) else []
        self._pending += callees.called(self.unit, loop) if found else ()  # the host runs any other
        return found or [self._read(function, loop, given, self._span(loop))]

    def _took_without_clauses(self, function: Function, loop: Node, work: Effort) -> bool:
        """A clause may name what is a sum in one loop, and a mere temporary in this one."""
        with suppress(NompError):
            region = self._read(function, loop, [], self._span(loop))
            judged = verdicts.outer_verdicts(region.kernel)[1]
            if judged and judged[0].status != "sequential":
                return self._took_kernel(function, loop, region, [], work)
        return False

    def _took_kernel(
        self, function: Function, loop: Node, region: Region, given: list[Clause], work: Effort
    ) -> bool:
        work = effort(self.unit, loop, region.callback.function) if region.callback else work
        body, judged = verdicts.outer_verdicts(self._vouched(function, loop, region, given))
        in_order = [each.status == "sequential" for each in judged]
        if not judged:
            return False
        is_steered = in_order[0] and fitness.is_better_steered_by_host(self.unit, loop, region, body, judged)
        slow = [] if is_steered else slowness(region.kernel, body, judged)
        if error := next((each for each in slow if each.severity == "error"), None):
            raise Rejected([error])
        if is_steered or (slow and in_order[0] and not all(in_order)):
            self._leave(loop, verdicts.reason_for(judged[0], region.kernel), is_remarkable=False)
            if counted_trips(self.unit, loop) and not region.callback:
                self._time_loops.append(Found(function, loop, region))
            self._steered += (
                [(loop, self.left[-1])] if work.known is None or work.known > WORTH_A_LAUNCH else []
            )
            return False
        self._used |= set(map(apportion.identity, self._fitting(given, loop)))
        if slow and all(in_order):
            reason = verdicts.reason_for(verdicts.most_promising(judged), region.kernel)
            self._leave(loop, reason, is_remarkable=work.known is None or work.known > WORTH_A_LAUNCH)
            self.found += (
                [] if all(root.by_value for root in region.roots) else [Found(function, loop, region)]
            )
            return True
        self.diagnostics += slow
        region = self._named(self._annotated(function, loop, region, given), given)
        self.found.append(Found(function, loop, region, work.text))
        return True

    def _vouched(self, function: Function, loop: Node, region: Region, given: list[Clause]) -> ir.Kernel:
        """The nest, with what the region's annotations promise of its loops."""
        annotations = list(filter(apportion.is_annotation, given))
        if annotations:
            with suppress(NompError):
                given = [*self._fitting(given, loop), *annotations]
                kernel = self._read(function, loop, given, self._span(loop), region.callback).kernel
                return vouched if (vouched := with_promises(kernel)) != kernel else region.kernel
        return region.kernel

    def _annotated(self, function: Function, loop: Node, region: Region, given: list[Clause]) -> Region:
        """A nest gets the region's annotations if it has the loops and arrays that they name."""
        annotations = list(filter(apportion.is_annotation, given))
        if not annotations:
            return region
        keys = list(map(apportion.identity, annotations))
        try:
            asked = [*self._fitting(given, loop), *annotations]
            found = self._read(function, loop, asked, self._span(loop), region.callback)
            findings = check_annotations(found.kernel)
        except NompError as error:
            findings = [error.diagnostic]
        if errors := [each for each in findings if each.severity == "error"]:
            self._misfits |= dict.fromkeys(keys, errors[0])
            return region
        self._used.update(keys)
        self.diagnostics += findings
        return found

    def _named(self, region: Region, given: list[Clause]) -> Region:
        naming = [each for each in given if each.name == "name"]
        if not naming:
            return region
        self._used |= set(map(apportion.identity, naming))
        name = clauses.request(self.unit, naming).name
        self._names[name] += 1
        name += f"_{self._names[name]}" if self._names[name] > 1 else ""
        return replace(region, kernel=replace(region.kernel, name=name))

    def _leave(self, loop: Node, cause: Diagnostic, is_remarkable: bool) -> None:
        span = self._span(loop)
        notes = (Note("the cause is here", cause.span),) if cause.span.line != span.line else cause.notes
        message = f"this loop stays on the host: {cause.message}"
        hint = _CLAUSE.sub(r"\g<0>, in a `#pragma nomp region` before this loop", cause.help, count=1)
        self.left.append(Diagnostic("stays-on-host", message, span, hint, notes, "warning"))
        is_final = not any(start <= extent(loop)[0] < end for start, end in self._provisional)
        self.diagnostics += (
            self.left[-1:] if is_remarkable and is_final and isinstance(loop, c_ast.For) else []
        )
