"""Turn the pragmas that the host reaches into events, and follow the file from each of its entries."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace

from pycparser import c_ast

from nomp.frontend.directives.sites import Placed
from nomp.frontend.parameters import Root
from nomp.frontend.program import Program, Site
from nomp.frontend.region import Region
from nomp.frontend.types import types
from nomp.frontend.types.types import Arithmetic, ArrayOf, Pointer, Record
from nomp.grammar.c.scopes import Declaration, Function
from nomp.grammar.c.syntax import Directive, Node, descendants, extent
from nomp.grammar.diagnostics import Diagnostic
from nomp.grammar.pragma import pragmas
from nomp.grammar.pragma.pragmas import Fragment
from nomp.kernels.ir import walk
from nomp.lint.flow import extents, numbers
from nomp.lint.flow.control import Runner
from nomp.lint.flow.extents import ByteRange
from nomp.lint.flow.findings import ArrayUse
from nomp.lint.flow.kernels import Reach, SampledFormulas, reaches
from nomp.lint.flow.ledger import Ledger, Touch
from nomp.lint.flow.machine import UNKNOWN_TYPE, UNREADABLE, Exhausted, Lvalue
from nomp.lint.flow.numbers import Grade, SampledInteger
from nomp.lint.flow.state import Block, PointsTo, State, Value, blocks_in

MOST_STEPS = 50_000


@dataclass(slots=True)
class FileAnalysis:
    """What all entries share. `active` names the functions that reach a pragma.

    `sites` and `placed` are nomp's pragmas and the other dialects', by where they start.
    """

    program: Program
    functions: list[Function]
    sites: dict[int, Site] = field(init=False)
    placed: dict[int, Placed] = field(init=False)
    active: set[str] = field(default_factory=set)
    followed: set[Function] = field(default_factory=set)
    ledger: Ledger = field(default_factory=Ledger)
    reaches: dict[int, list[Reach]] = field(default_factory=dict)
    expressions: dict[tuple[str, int], Node | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.sites = {each.directive.start: each for each in self.program.sites}
        self.placed = {each.directive.start: each for each in self.program.directives.placed}
        self.activate({each.name for each in self.functions if each.directives})

    def activate(self, fresh: set[str]) -> None:
        """These functions reach a pragma, and so do those that name them."""
        named = {
            f.name: {each.name for each in f.nodes if isinstance(each, c_ast.ID)} for f in self.functions
        }
        while fresh:
            self.active |= fresh
            fresh = {name for name, names in named.items() if names & fresh} - self.active


@dataclass(frozen=True, slots=True)
class NamedMemory:
    """The memory that a pragma names. With no `extent` it is all that is mapped there."""

    use: ArrayUse
    block: Block
    extent: ByteRange | None
    is_sure: bool


class Host(Runner):
    def __init__(self, analysis: FileAnalysis, entry: Function, steps: int) -> None:
        super().__init__(analysis.program.unit, analysis.ledger, entry, steps)
        self.analysis, self.followed = analysis, analysis.followed
        self.exits, self.assignments = [], {}

    def start(self) -> None:
        entry = self.frames[0].function
        self.declare_statics(entry)
        for parameter in entry.parameters:
            self.frames[0].variables[id(parameter.node)] = place = self.declare(
                parameter.node, is_parameter=True
            )
            self.assign(place, self.unknown(place.type), parameter.name)
        self.prepare()
        self.run(entry.node.body)

    def declare_statics(self, entry: Function) -> None:
        for found in self._static_variables():
            node, is_const = found.node, "const" in found.node.quals
            # Only `main` starts from the initial values, and only for what this file defines.
            is_initial = (entry.name == "main" or is_const) and (
                "extern" not in node.storage or bool(node.init)
            )
            self.statics[id(node)] = place = self.declare(node, is_opaque=not is_initial)
            if is_initial and node.init:
                self.initialise(place, node.init)
            elif is_initial and isinstance(place.type, Arithmetic | Pointer):
                self.assign(place, numbers.ZERO)

    def prepare(self) -> None:
        """Act on the pragmas that stand outside functions."""

    def _static_variables(self) -> list[Declaration]:
        names = set(
            re.findall(
                r"\w+", " ".join(self._line(each) for f in self.analysis.functions for each in f.directives)
            )
        )
        found: list[Declaration | None] = []
        for function in self.analysis.functions:
            names.update(each.name for each in function.uses.get(None, ()) if isinstance(each, c_ast.ID))
            found += [each for same in function.declared.values() for each in same]
        found += [self.unit.resolve(name, len(self.unit.source.text)) for name in names]
        kept = (each for each in found if each and each.is_variable and not each.is_automatic)
        return sorted(kept, key=lambda each: each.start)

    def _line(self, node: Directive) -> str:
        return self.unit.source.text[node.start : node.end]

    def has_pragmas(self, node: Node) -> bool:
        return any(
            isinstance(each, Directive) or (isinstance(each, c_ast.ID) and each.name in self.analysis.active)
            for each in descendants(node)
        )

    def directive(self, node: Directive) -> None:
        site = self.analysis.sites.get(node.start)
        if not self.state or node.word == "atomic":
            self.run(node.stmt)
        elif node.word == "region":  # nomp moves its data, and its host code sees the device's
            self.abandon(self.ledger.blocks)
            self.skip(node)
        elif not site or self.sweep:  # it has drawn an error, or is reached through a pointer
            self.skip(node, frozenset(re.findall(r"\w+", self._line(node))))
        elif site.region:
            self.launch(self.state, node, site.region, copies=False)
        elif isinstance(site.pragma, pragmas.Update):
            for transfer in site.pragma.transfers:
                bounds = transfer.section.bounds
                first, end = (self.integer(each) for each in bounds) if bounds else (None, None)
                for section in self.sections(transfer.section.array, (first, end) if bounds else None):
                    self._transfer(self.state, transfer.direction, section)
        elif node.word == "finalize":
            for block, status in list(self.state.statuses.items()):
                if status.mapped:
                    self.ledger.unmap(self.state, self.use("", site.pragma.span), block, None)

    def parsed(self, text: str, start: int) -> Node | None:
        if (text, start) not in self.analysis.expressions:
            try:
                self.analysis.expressions[text, start] = self.unit.expression(text, start)
            except UNREADABLE:
                self.analysis.expressions[text, start] = None
        return self.analysis.expressions[text, start]

    def integer(self, fragment: Fragment) -> SampledInteger | None:
        node = self.parsed(fragment.text, fragment.start)
        return self.number(node) if node else None

    def sections(
        self,
        array: Fragment,
        bounds: tuple[SampledInteger | None, SampledInteger | None] | None,
        is_pointer_itself: bool = False,
    ) -> list[NamedMemory]:
        node = self.parsed(array.text, array.start)
        place = self.place(node) if node else Lvalue(UNKNOWN_TYPE, None)
        address = self.load(place) if isinstance(place.type, Pointer) else place.address
        if place.type == UNKNOWN_TYPE or address is None:
            self.abandon(self.ledger.blocks)
            return []
        if not isinstance(place.type, ArrayOf | Record if is_pointer_itself else Pointer | ArrayOf | Record):
            if self.state:
                self.ledger.forget(self.state, blocks_in(address))
            return []
        element = place.type.target if isinstance(place.type, Pointer) else place.type
        element = place.type.element if isinstance(place.type, ArrayOf) else element
        length = None if isinstance(place.type, Pointer) else self.size(place.type)
        if bounds:
            unit = self.size(element)
            address = self.moved(address, numbers.apply("*", bounds[0], unit))
            length = numbers.apply("*", numbers.apply("-", bounds[1], bounds[0]), unit)
        use = self.use(array.text, array.span, self.width(element))
        places = self.places(address, length)
        return [
            NamedMemory(use, block, reach if bounds or length else None, len(places) == 1)
            for block, reach in places
            if not reach.is_empty
        ]

    def whole(self, state: State, section: NamedMemory) -> ByteRange:
        mapped = state.status(section.block).mapped
        unknown = replace(extents.elements(numbers.ZERO, 1), is_exact=False, is_bounded=False)
        found = section.extent or (mapped[0] if len(mapped) == 1 else unknown)
        return found if section.is_sure else unknown

    def _transfer(self, state: State, direction: str, section: NamedMemory) -> None:
        use, block, reach = section.use, section.block, self.whole(state, section)
        if direction != "free" and section.is_sure and self.ledger.check_range(state, use, block, reach):
            self.ledger.forget(state, [block])
            return
        if direction in ("from", "free") and section.is_sure:
            needed = section.extent if direction == "from" else None
            self.ledger.require(state, use, block, needed, f"`{direction}` names")
        if direction in ("to", "alloc"):
            self.ledger.map(state, use, block, reach)
        if direction in ("to", "from"):
            self.copy(state, section, to_device=direction == "to")
        if direction == "free" and section.is_sure:
            self.ledger.unmap(state, use, block, reach if len(state.status(block).mapped) > 1 else None)

    def copy(self, state: State, section: NamedMemory, *, to_device: bool) -> None:
        use, block, reach = section.use, section.block, self.whole(state, section)
        self.ledger.copy(state, use, block, reach, to_device=to_device)
        if self.loop:
            self.ledger.check_repetition(state, use, block, reach, self.loop, to_device=to_device)
        if not to_device:
            self.clobber([block], keeps_pointers=True)

    def _home(self, root: Root, node: Node) -> Lvalue:
        """Where the host keeps a parameter."""
        if root.declaration and not root.parent:
            return self.variable(root.declaration) or Lvalue(UNKNOWN_TYPE, None)
        parsed = self.parsed(f"({root.var.label})", extent(node)[0])
        self.unevaluated += 1
        place = self.place(parsed) if parsed else Lvalue(UNKNOWN_TYPE, None)
        self.unevaluated -= 1
        return place

    def _scalar(self, root: Root, node: Node) -> SampledInteger | None:
        if root.host.startswith("&(long){sizeof") and not root.declaration:
            array = root.var.label.removesuffix("_length")
            parsed = self.parsed(f"sizeof {array} / sizeof {array}[0]", extent(node)[0])
            return self.number(parsed) if parsed else None
        place = self._home(root, node)
        is_on_device = self.state and any(self.state.status(b).mapped for b in blocks_in(place.address))
        value = None if is_on_device and root.residence == "field" else self.load(place)
        return value if isinstance(value, SampledInteger) else None

    def _address(self, root: Root, node: Node) -> Value:
        place = self._home(root, node)
        address = self.load(place) if root.is_pointee and isinstance(place.type, Pointer) else place.address
        return self.unknown(Pointer(types.VOID)) if address is None and not root.by_value else address

    def launch(self, state: State, node: Node, region: Region, copies: bool) -> None:
        """With `copies`, arrays that are not mapped go to the device and back by themselves."""
        roots = {root.var.name: root for root in region.roots if root.host != "0"}  # rows have no one place
        evaluate = SampledFormulas(lambda name: self._scalar(roots[name], node))
        if id(node) not in self.analysis.reaches:
            self.analysis.reaches[id(node)] = reaches(region.kernel)
        addresses = {name: self._address(root, node) for name, root in roots.items()}
        residences = {param.var.name: param.residence for param in region.kernel.params}
        touches: dict[bool, list[Touch]] = {False: [], True: []}
        for reach in self.analysis.reaches[id(node)]:
            name = reach.var.name
            if (
                name in roots
                and not roots[name].by_value
                and (touch := self._touch(reach, addresses[name], evaluate))
            ):
                statuses = [state.status(block) for block, _ in touch.places]
                must_be_mapped = residences[name] == "mapped" and not copies
                if must_be_mapped or any(each.mapped for each in statuses):
                    touches[True].append(touch)
                elif any(each.is_foreign for each in statuses):
                    self.ledger.forget(state, (block for block, _ in touch.places))
                else:
                    touches[False].append(touch)
        for on_device, listed in touches.items():
            self.ledger.touch(state, list(dict.fromkeys(listed)), on_device=on_device, repeats=True)
        self._forget_written(state, node, region, addresses)

    def _forget_written(self, state: State, node: Node, region: Region, addresses: dict[str, Value]) -> None:
        written = {var.name for var in walk.written(region.kernel.body)}
        for root, param in zip(region.roots, region.kernel.params, strict=True):
            if root.var.name in written & addresses.keys() and param.residence != "value":
                self._changed(state, root, addresses[root.var.name], node)

    def _changed(self, state: State, root: Root, address: Value, node: Node) -> None:
        if not root.by_value:
            self.clobber(blocks_in(address), keeps_pointers=True)
            return
        place = self._home(root, node)
        self.store(place, self.moved(self.load(place), None) if isinstance(place.type, Pointer) else None)
        self.ledger.forget(state, [block for block in blocks_in(address) if state.status(block).mapped])

    def _touch(self, reach: Reach, address: Value, evaluate: SampledFormulas) -> Touch | None:
        runs, guard = evaluate(reach.runs), evaluate(reach.guard)
        if not isinstance(address, PointsTo) or (runs and runs.constant == 0):
            return None
        is_doubtful = not guard or guard.constant is None or bool(runs and not any(runs.low))
        first, last = evaluate(reach.first), evaluate(reach.last)
        width = numbers.constant(reach.width)
        length = numbers.apply("+", numbers.apply("-", last, first), width)
        if runs and length and runs.grade != Grade.CONSTANT:  # nothing is touched in a run without iterations
            lengths = tuple(each if test else 0 for test, each in zip(runs.low, length.low, strict=True))
            length = length if is_doubtful else numbers.single(lengths, length.grade)
        places = tuple(
            (block, replace(extents.strided(found, reach.stride, reach.width), is_exact=reach.is_exact))
            if found.is_bounded
            else (block, found)
            for block, found in self.places(self.moved(address, first if length else None), length)
        )
        return Touch(
            places,
            reach.writes,
            self.use(str(reach.var), reach.span, reach.var.element.size),
            is_doubtful,
            reach.is_conditional,
        )


def check_data_flow(program: Program, host: type[Host]) -> list[Diagnostic]:
    try:
        functions = list(program.unit.functions())
    except UNREADABLE:
        return []
    analysis = FileAnalysis(program, functions)
    steps = MOST_STEPS
    # Callers come before the functions that they call, which C programs define first.
    for entry in sorted(functions, key=lambda each: (each.name != "main", -extent(each.node.body)[0])):
        if entry.name in analysis.active and entry not in analysis.followed:
            machine = host(analysis, entry, steps)
            try:
                machine.start()
            except (Exhausted, RecursionError):
                break
            steps = machine.steps
    return analysis.ledger.findings.diagnostics()
