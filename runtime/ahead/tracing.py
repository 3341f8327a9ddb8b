"""Follow a program's host code, and list the launches that it is likely to make. They affect only speed.

This is lint's imagined host, but it takes one path at a time, and makes each loop's trips until they repeat.
Each of its imagined runs gives the integers that it cannot know another magnitude.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from pycparser import c_ast

from nomp.codegen.optional import only_for_speed
from nomp.frontend.parameters import Root
from nomp.frontend.region import Region
from nomp.frontend.types.types import CType
from nomp.grammar.c.scopes import Declaration, Function
from nomp.grammar.c.syntax import Directive, Node, descendants
from nomp.kernels import ir
from nomp.kernels.analysis.symbolic import is_integer
from nomp.kernels.ir.arithmetic import make_constant
from nomp.lint.flow import numbers
from nomp.lint.flow.control import Exits
from nomp.lint.flow.expressions import Typed
from nomp.lint.flow.extents import ByteRange
from nomp.lint.flow.findings import ArrayUse
from nomp.lint.flow.ledger import Ledger, Touch
from nomp.lint.flow.machine import UNREADABLE, Exhausted, Lvalue
from nomp.lint.flow.numbers import Grade, SampledInteger, Samples, Unknowns
from nomp.lint.flow.program import FileAnalysis
from nomp.lint.flow.state import Block, Pointee, PointsTo, State, Value, blocks_in
from nomp.lint.flow.structured import StructuredHost
from nomp.runtime.ahead.sources import Sources

# The sizes of the imagined runs, as powers of two: large and small for one to four dimensions.
_POWERS = (28, 24, 20, 17, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3)
_MOST_STEPS, _MOST_PATHS, _MOST_TRIPS = 150_000, 16, 16
# So that a step takes about the same time, whatever it is spent on.
_STEPS_PER_LAUNCH, _BLOCKS_PER_STEP = 10, 50
# A loop is left once it has made the same launches in so many of its trips.
REPETITIONS = 4
_CLOCKS = {"clock_gettime", "timespec_get", "gettimeofday", "clock", "omp_get_wtime", "MPI_Wtime"}
_COMPARISONS = {"strcmp", "strncmp", "strcasecmp"}
_WAITS = {"nomp_sync", "nomp_update", "acc_wait", "acc_wait_all"}


@dataclass(frozen=True, slots=True)
class Place:
    """So many bytes into an allocation, in each imagined run."""

    block: Block
    offset: Samples


@dataclass(frozen=True, slots=True)
class Traced:
    """A launch, with its arguments by name. One that `is_in_place` has arrays that are not mapped."""

    kernel: ir.Kernel
    arrays: dict[str, Place]
    integers: dict[str, Samples]
    is_in_place: bool

    @property
    def work_site(self) -> Hashable:
        return id(self.kernel), *self.arrays.values()


# None stands for whatever starts the launches that wait.
Trace = list[Traced | None]
# Which way to go: at an `if`, by its identity; at a comparison with a word, by that word; and at the start.
_Choices = dict[Hashable, bool]
_Turn = tuple[Hashable, bool]
_NO_ARGUMENTS = "no arguments"


def traces(sources: Sources) -> Iterator[Trace]:
    """From `main`, and from each function that it does not lead to. Later ones go the ways left out."""
    steps, taken = _MOST_STEPS, set[_Turn]()
    for file, entry in sources.entries():
        pending: list[tuple[_Turn | None, _Choices]] = [(None, {})]
        for _ in range(_MOST_PATHS):
            pending = [each for each in pending if each[0] not in taken]
            if not pending or steps < 0:
                break
            tracer = _Tracer(sources, file, entry, steps, pending.pop(0)[1])
            with only_for_speed(), suppress(Exhausted, RecursionError, *UNREADABLE):
                tracer.start()
            steps = tracer.steps
            taken.update(arm for arm, _ in tracer.branches)
            pending += (((key, not arm), so_far | {key: not arm}) for (key, arm), so_far in tracer.branches)
            yield tracer.trace


class _Sizes(Unknowns):
    """They differ from each other, and no tile divides them."""

    def draw(self, grade: Grade = Grade.SYMBOLIC) -> SampledInteger:
        self._count += 1
        sizes = ((1 << power) + 3 + 6 * self._count % min(1 << (power - 1), 128) for power in _POWERS)
        return numbers.single(tuple(sizes), grade)


class _Transfers(Ledger):
    """It knows what is mapped, and not which copy is current."""

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self._trace = trace

    def touch(self, state: State, touches: Sequence[Touch], *, on_device: bool, repeats: bool) -> None:
        pass

    def copy(self, state: State, use: ArrayUse, block: Block, extent: ByteRange, *, to_device: bool) -> None:
        self._trace.append(None)

    def unmap(self, state: State, use: ArrayUse, block: Block, extent: ByteRange | None) -> None:
        self._trace.append(None)
        super().unmap(state, use, block, extent)


class _Tracer(StructuredHost):
    """`branches` are the ways that it went where it had a choice, each with the choices that led there."""

    def __init__(
        self, sources: Sources, file: FileAnalysis, entry: Function, steps: int, choices: _Choices
    ) -> None:
        super().__init__(file, entry, steps)
        self.trace: Trace = []
        self.branches: list[tuple[_Turn, _Choices]] = []
        self.ledger, self.unknowns, self.followed = _Transfers(self.trace), _Sizes(), sources.followed
        self._sources, self._choices = sources, choices
        self._made: _Choices = {}
        self._has_pragmas: dict[int, bool] = {}
        self._globals: dict[Hashable, Lvalue] = {}

    # The whole program

    @contextmanager
    def _reading(self, file: FileAnalysis) -> Iterator[None]:
        before, self.analysis, self.unit = self.analysis, file, file.program.unit
        yield
        self.analysis, self.unit = before, before.program.unit

    def _definition(self, name: str) -> Function | None:
        if (own := super()._definition(name)) or not name or self._is_library(name):
            return own
        return self._sources.definition(name)

    def _enter(self, function: Function, node: Node, values: list[Value]) -> Value:
        with self._reading(self._sources.home_of(function) or self.analysis):
            return super()._enter(function, function.node.decl, values)

    def declare_statics(self, entry: Function) -> None:
        """`variable` does that, as it meets them in any file."""

    def variable(self, found: Declaration | None) -> Lvalue | None:
        if not found or not found.is_variable or found.is_automatic:
            return super().variable(found)
        key = found.name if self.unit.is_external(found) else id(found.node)
        if key not in self._globals:
            self._globals[key] = place = self.declare(found.node)
            if found.node.init:
                self.initialise(place, found.node.init)
        return self._globals[key]

    def _leave_file(self, values: list[Value], is_local: bool) -> None:
        """Unseen code may well set the numbers that it is given, but hardly moves their arrays."""
        self.clobber((block for value in values for block in blocks_in(value)), keeps_pointers=True)

    def abandon(self, blocks: object) -> None:
        """Nothing rests on a guess, so it may stand."""

    # One path

    def has_pragmas(self, node: Node) -> bool:
        found, known = self._sources.found_kernels, self._has_pragmas
        if id(node) not in known:
            known[id(node)] = super().has_pragmas(node) or any(
                id(each) in found for each in descendants(node)
            )
        return known[id(node)]

    def merged(self, states: Iterable[State | None]) -> State | None:
        live = list(filter(None, states))
        self.steps -= sum(len(each.memory) + 4 * len(each.statuses) for each in live[1:]) // _BLOCKS_PER_STEP
        return super().merged(live)

    def _choice_at(self, place: Hashable, *, likely: bool = False) -> bool:
        if place not in self._made:
            way = self._choices.get(place, likely)
            self.branches.append(((place, way), dict(self._made)))
            self._made[place] = way
        return self._made[place]

    def prepare(self) -> None:
        """With no arguments, a program takes its default sizes."""
        frame = self.frames[0]
        if frame.function.name == "main" and frame.variables and self._choice_at(_NO_ARGUMENTS):
            self.assign(next(iter(frame.variables.values())), numbers.ONE)

    def _library(self, name: str, node: Node, arguments: list[Typed], result: CType) -> Typed:
        """A word among the arguments often picks the sizes."""
        words = [
            each.value
            for each in node.args or ()
            if isinstance(each, c_ast.Constant) and each.type == "string"
        ]
        if name in _COMPARISONS and words and not self.sweep:
            return result, numbers.constant(int(not self._choice_at(words[0])))
        return super()._library(name, node, arguments, result)

    def load(self, place: Lvalue) -> Value:
        """A subscript that all the imagined runs agree on is as good as a constant."""
        match place.address:
            case PointsTo((Pointee(block, offset, True),)) if len({*offset.low, *offset.high}) == 1:
                place = replace(place, address=PointsTo((Pointee(block, numbers.constant(offset.low[0])),)))
        return super().load(place)

    def _branch(self, node: Node) -> None:
        if self.sweep or not self.has_pragmas(node):
            super()._branch(node)
            return
        test = self.number(node.cond)
        arm = bool(test and test.low[0])
        if not test or test.constant is None:
            arm = self._choice_at(id(node), likely=arm)
        self.run(node.iftrue if arm else node.iffalse)

    def _iterate(self, node: Node, exits: Exits) -> None:
        trips = Counter[Hashable]()
        while self.state and trips.total() < _MOST_TRIPS and REPETITIONS not in trips.values():
            is_tested = node.cond and (trips or not isinstance(node, c_ast.DoWhile))
            if is_tested and self.number(node.cond) == numbers.ZERO:
                break
            start = len(self.trace)
            self._body(node, exits)
            self.run(getattr(node, "next", None))
            trips[tuple(each and each.work_site for each in self.trace[start:])] += 1
        self.state = self.state or self.merged(exits.breaks)

    # Events

    def run(self, node: Node | None) -> None:
        if self.state and not self.sweep and node:
            if region := self._sources.found_kernels.get(id(node)):
                self.launch(self.state, node, region, copies=True)
                return
            if region := self._sources.whole_loops.get(id(node)):  # or else its sweeps run
                self.launch(self.state, node, region, copies=True)
        super().run(node)

    def directive(self, node: Directive) -> None:
        site, placed = self.analysis.sites.get(node.start), self.analysis.placed.get(node.start)
        if node.word == "region" or (node.word == "for" and not site):
            self.run(node.stmt)
        else:
            super().directive(node)
        is_wait = placed and placed.construct and placed.construct.kind == "control"
        self.trace += [None] * bool(is_wait or node.word in ("sync", "update", "region"))

    def call(self, node: Node) -> Typed:
        self.trace += [None] * (getattr(node.name, "name", "") in _CLOCKS | _WAITS)
        return super().call(node)

    def launch(self, state: State, node: Node, region: Region, copies: bool) -> None:
        addresses = {root.var.name: self._address(root, node) for root in region.roots if root.host != "0"}
        self.steps -= _STEPS_PER_LAUNCH
        arrays, integers = {}, {}
        for root, param in zip(region.roots, region.kernel.params, strict=True):
            if param.residence in ("mapped", "constant") and root.var.name in addresses:
                arrays[root.var.name] = self._place(addresses[root.var.name])
            elif is_integer(root.var.type) and param.residence != "result":
                integers[root.var.name] = self._integer(root, node)
        statuses = (state.status(each.block) for each in arrays.values())
        is_in_place = copies and not all(each.mapped or each.is_foreign for each in statuses)
        self.trace.append(Traced(region.kernel, arrays, integers, is_in_place))
        self._forget_written(state, node, region, addresses)

    def _integer(self, root: Root, node: Node) -> Samples:
        """The host wraps only what it knows to be constant. A launch's inputs are 64 bits and signed."""
        samples = (self._scalar(root, node) or self.unknowns.draw()).low
        if len(set(samples)) > 1:
            return samples
        assert isinstance(root.var.type, ir.Scalar)
        passed = int(make_constant(root.var.type, samples[0]).value)
        return numbers.constant(int(make_constant(ir.LONG, passed).value)).low

    def _place(self, address: Value) -> Place:
        if not isinstance(address, PointsTo):
            return Place(Block(""), numbers.ZERO.low)
        return Place(address.targets[0].block, address.targets[0].offset.low)
