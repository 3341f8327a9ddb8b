"""Decide what becomes of each OpenMP directive: a kernel, data movement, or the host compiler's work."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace

from nomp.frontend import onlookers
from nomp.frontend.automatic import callbacks
from nomp.frontend.directives import declared, host_uses, hosting, targets
from nomp.frontend.directives.constructs import Construct, from_openmp
from nomp.frontend.directives.parallel_regions import ParallelRegions
from nomp.frontend.directives.sites import Placed, Sites
from nomp.frontend.directives.targets import HostObject
from nomp.grammar.c.scopes import Declaration
from nomp.grammar.c.syntax import Directive, descendants, extent
from nomp.grammar.diagnostics import Diagnostic, NompError, Note
from nomp.grammar.directives import openmp


def _reduces_twice(construct: Construct) -> bool:
    """Whether a plain loop reduces several parts of one array, which GCC refuses."""
    names = [variable.name for _, variable in construct.reductions]
    return construct.may_stay_on_host and len(set(names)) < len(names)


@dataclass(slots=True)
class Directives(Sites):
    """`residents` are the `declare target` globals that the file defines."""

    residents: list[HostObject] = field(default_factory=list)

    def read(self, start: int, in_kernel: bool) -> int:
        """Read the directive at this offset. Returns the end of the kernel that it starts, or 0."""
        placed = self._place(start)
        if placed.directive.word == "acc":
            return self._read_openacc(placed, in_kernel)
        self._read_openmp(placed, in_kernel)
        return extent(placed.directive)[1] if placed.region else 0

    def _read_openmp(self, placed: Placed, in_kernel: bool) -> None:
        start, said = placed.directive.start, declared.of(self.unit)
        if start in said.replacements:
            placed.for_host = said.replacements[start]
            local = [each for each, at in said.variables.items() if at == start and not each.at_file_scope]
            self._locate(placed)
            placed.residents = self._residents(placed, local)
            return
        name = openmp.name_at(self.unit.source, start)
        if name in openmp.DATA:
            self._locate(placed)
            self._read_construct(placed)
        elif openmp.is_target_region(name) and not in_kernel:
            self._read_target(placed)
        else:
            self._read_host_directive(placed, name, in_kernel)

    def _read_target(self, placed: Placed) -> None:
        self._locate(placed)
        self._read_construct(placed, from_openmp(openmp.parse_any(self.unit.source, placed.directive.start)))
        assert placed.construct
        hosting.check_variants(self.unit, placed.construct.line, placed.directive)
        found = placed.environment = targets.environment(
            self._context(placed), placed.construct, placed.directive
        )
        placed.construct = replace(placed.construct, items=placed.construct.items + found.items)
        try:
            self._read_kernel(placed)
        except NompError as error:
            if error.diagnostic.rule == "limit":
                raise
            self.diagnostics.append(self._stays(placed, error.diagnostic))
            is_outermost = not any(each.is_on_host for each in self._around(placed))
            placed.teams = hosting.teams_of(self.unit, placed.construct.line, placed.directive, is_outermost)
            placed.for_host = placed.teams.directive(placed.construct.line)
        placed.named = targets.locals_named(self.unit, placed.construct.line, placed.directive.start)
        placed.may_be_hosted = not placed.region or declared.of(self.unit).unifies_memory

    def _read_host_directive(self, placed: Placed, name: str, in_kernel: bool) -> None:
        """One that the host compiler runs, unless it is a loop that can be a kernel, or stands in one."""
        around: list[Placed] = []
        try:
            self._locate(placed)
            around = list(self._around(placed))
            if target := next((each for each in around if each.environment), None):
                self._read_in_target(placed, name, target)
            elif in_kernel:
                may_stay = any(each.construct and each.construct.may_stay_on_host for each in around)
                placed.for_host = None if may_stay else ""
            elif name in openmp.OFFLOADED and not any(each.is_on_host for each in around):
                self._read_construct(placed)
                self._read_plain_loop(placed)
            elif name in openmp.WORKSHARING and self._may_share(around):
                self._read_worksharing(placed)
            elif name.endswith(("for", "for simd")):
                openmp.parse(self.unit.source, placed.directive.start)
                raise self._nested(placed)
        except NompError as error:
            if error.diagnostic.rule == "limit":
                raise
            placed.construct = None
            self.diagnostics.append(self._stays(placed, error.diagnostic))
        starts_threads = name.startswith(("parallel", "teams")) and placed.directive.stmt
        is_covered = any(each.host_pointers or each.environment for each in around)
        if starts_threads and not placed.construct and not in_kernel and not is_covered:
            placed.host_pointers = host_uses.pointers_used(self._context(placed), placed.directive)

    def _read_plain_loop(self, placed: Placed) -> None:
        try:
            self._read_kernel(placed)
        except NompError:
            self._read_versions(placed)
            if not placed.versions:
                raise

    def _read_versions(self, placed: Placed) -> None:
        """The host runs the loop for any function that gets no kernel."""
        assert placed.function
        loop = placed.directive.stmt
        for callback in callbacks.possible(self.unit, placed.function, loop) if loop else ():
            with suppress(NompError):
                self._read_kernel(placed, callback)
                assert placed.region
                used = callback.variable, *placed.region.variables
                is_shared = not any(targets.is_thread_private(self.unit, each) for each in used)
                if is_shared and callbacks.keeps_pointer(placed.region):
                    placed.versions.append(placed.region)
        placed.region = next(iter(placed.versions), None)
        if placed.region:
            placed.host_pointers = host_uses.pointers_used(self._context(placed), placed.directive)

    def _may_share(self, around: list[Placed]) -> bool:
        """Whether an `omp for` is orphaned, or stands directly in one `parallel`."""
        names = [openmp.name_at(self.unit.source, each.directive.start) for each in around if each.is_on_host]
        return names in ([], ["parallel"])

    def _read_worksharing(self, placed: Placed) -> None:
        count = len(self.diagnostics)
        self._read_construct(placed)
        self._read_kernel(placed)
        if lost := self.diagnostics[count:]:
            del self.diagnostics[count:]
            placed.region = None
            message = "it changes a pointer that the thread uses afterwards"
            raise NompError("unsupported", message, lost[0].span)

    def _settle_scratch(self) -> None:
        """A `threadprivate` array may be each iteration's own only if all its uses are such."""
        users: dict[Declaration, list[Placed]] = {}
        for placed in self.placed:
            for variable in placed.region.variables if placed.region else ():
                if targets.is_thread_private(self.unit, variable):
                    users.setdefault(variable, []).append(placed)
        for variable, loops in users.items():
            if onlookers.is_only_used_in(self.unit, variable, [each.directive for each in loops]):
                continue
            for placed in (each for each in loops if each.region):
                span = self.unit.source.span(placed.directive.start, placed.directive.end)
                message = f"each thread has its own `{variable.name}`, which other code may read"
                self.diagnostics.append(self._stays(placed, Diagnostic("unsupported", message, span)))
                if placed.construct and not placed.construct.is_worksharing:
                    placed.host_pointers = host_uses.pointers_used(self._context(placed), placed.directive)
                placed.construct = placed.region = None

    def _settle_teams(self) -> None:
        teams = ParallelRegions(self.unit, self._by_start)
        for placed, cause in teams.settle():
            placed.construct = placed.region = None
            self.diagnostics.append(self._stays(placed, cause))
        for placed, cause in teams.threaded:
            message = f"a loop that this calls stays on the host here: {cause.message}"
            self.diagnostics.append(replace(self._stays(placed, cause), message=message))
        for placed, construct, loops in teams.alone:
            placed.alone = construct
            placed.private = targets.private_copies(
                self._context(placed), construct.line, placed.directive.start
            )
            for loop in loops:
                loop.is_in_team = True
                self._leave_in_order(loop)

    def _leave_in_order(self, loop: Placed) -> None:
        """Should the host run this kernel's loop, it does so without the directive."""
        assert loop.construct
        loop.for_host = ""
        loop.private = targets.private_copies(self._context(loop), loop.construct.line, loop.directive.start)
        for node in descendants(loop.directive):
            if hosting.is_named(self.unit, node, "scan"):
                self._by_start[node.start].for_host = ""

    def _read_in_target(self, placed: Placed, name: str, target: Placed) -> None:
        """Where the host stands in for a kernel, it runs the region on one thread."""
        assert target.construct
        if name == "atomic":  # other host threads may be running such a region too
            is_chosen = target.construct.conditions or target.construct.device
            placed.for_host = "" if target.region and not is_chosen else None
        elif not target.teams or target.teams.changes(name):
            line = openmp.parse_any(self.unit.source, placed.directive.start)
            placed.for_host = target.teams.directive(line) if target.teams else ""
            placed.named = targets.locals_named(self.unit, line, placed.directive.start)
            if not placed.for_host:
                placed.private = targets.private_copies(self._context(placed), line, placed.directive.start)

    def finish(self) -> None:
        """After the last directive."""
        self._settle_scratch()
        self._settle_teams()
        for placed in self.placed:
            construct = placed.construct
            if construct and construct.line.name in openmp.OFFLOADED and _reduces_twice(construct):
                self._leave_in_order(placed)
        said, end = declared.of(self.unit), len(self.unit.source.text)
        self.diagnostics += said.errors
        at_end = Placed(Directive(end, end, "omp", None), None)
        self.residents = self._residents(at_end, [each for each in said.variables if each.at_file_scope])

    def _residents(self, placed: Placed, variables: list[Declaration]) -> list[HostObject]:
        found = (targets.resident(self._context(placed), each, placed.directive.start) for each in variables)
        return list(filter(None, found))

    def _nested(self, placed: Placed) -> NompError:
        span = self.unit.source.span(placed.directive.start, placed.directive.end)
        return NompError("unsupported", "it is inside other OpenMP code that stays there", span)

    def _stays(self, placed: Placed, cause: Diagnostic) -> Diagnostic:
        span = self.unit.source.span(placed.directive.start, placed.directive.end)
        notes = (Note("the cause is here", cause.span),) if cause.span.line != span.line else ()
        message = f"this {'region' if placed.environment else 'loop'} stays on the host: {cause.message}"
        return Diagnostic("stays-on-host", message, span, cause.help, notes, "warning")
