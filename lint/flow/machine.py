"""The imagined host: its variables, their types, and loads and stores."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace

from pycparser import c_ast, c_parser

from nomp.frontend.lower.context import Context, Knowledge, Reported
from nomp.frontend.parameters import Outer
from nomp.frontend.types import types
from nomp.frontend.types.types import Arithmetic, ArrayOf, CType, Pointer, Record, Refusal
from nomp.grammar.c.scopes import Function
from nomp.grammar.c.syntax import Node, extent
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import NompError, Span
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic
from nomp.lint.flow import extents, numbers
from nomp.lint.flow.extents import ByteRange
from nomp.lint.flow.findings import ArrayUse
from nomp.lint.flow.ledger import Ledger, Touch
from nomp.lint.flow.numbers import Grade, SampledInteger, Unknowns
from nomp.lint.flow.state import (
    Block,
    Decision,
    KnownMembers,
    Pointee,
    PointsTo,
    State,
    Value,
    blocks_in,
    join,
    lose,
)

UNKNOWN_TYPE = types.Opaque("unknown")
UNREADABLE = (NompError, Refusal, Reported)
_MOST_CELLS = 64


class Exhausted(Exception):
    """The program is too large to follow further."""


@dataclass(frozen=True, slots=True)
class Lvalue:
    """Memory that an expression names. `array` is the expression that an element was reached through."""

    type: CType
    address: Value
    array: Node | None = None


@dataclass(slots=True)
class Activation:
    """One call. `depth` counts the decisions made before it."""

    function: Function
    calls: tuple[Span, ...] = ()
    depth: int = 0
    variables: dict[int, Lvalue] = field(default_factory=dict)
    returns: list[tuple[State, Value]] = field(default_factory=list)
    gotos: dict[str, list[State]] = field(default_factory=dict)


@dataclass(slots=True)
class Sweep:
    """The accesses of a nest of host loops, which is followed once with each counter as a range."""

    depth: int
    touches: list[Touch] = field(default_factory=list)
    forgotten: list[Block] = field(default_factory=list)


class Machine:
    """`state` is None in code that nothing reaches."""

    def __init__(self, unit: Unit, ledger: Ledger, entry: Function, steps: int) -> None:
        self.unit, self.ledger, self.steps = unit, ledger, steps
        self.state: State | None = State()
        self.frames = [Activation(entry)]
        self.statics: dict[int, Lvalue] = {}
        self.sweep: Sweep | None = None
        self.loop: Hashable = None
        self.doubts = self.unevaluated = 0
        self.is_any_iteration = False
        self.unknowns = Unknowns()
        self._known = Knowledge()
        self._lengths: dict[str, SampledInteger | None] = {}

    def step(self) -> None:
        self.steps -= 1
        if self.steps < 0:
            raise Exhausted

    def context(self, node: Node) -> Context:
        start = extent(node)[0]
        site = c_ast.EmptyStatement(c_parser.Coord("", start, start))
        outer = Outer(self._known, True, lambda variable: False)
        return Context(self.unit, self.frames[-1].function, site, self._known, outer)

    def length(self, value: Value) -> ir.Expr:
        """An array's length, in the form that types hold."""
        number = value if isinstance(value, SampledInteger) and not value.varies else None
        if number and number.constant is not None:
            return arithmetic.long(number.constant)
        name = f"length_{len(self._lengths)}"
        self._lengths[name] = number
        return ir.Ref(ir.Var(name, ir.LONG))

    def size(self, ctype: CType) -> SampledInteger | None:
        if isinstance(ctype, ArrayOf):
            length = ctype.length
            count = self._lengths.get(length.var.name) if isinstance(length, ir.Ref) else None
            count = numbers.constant(int(length.value)) if isinstance(length, ir.Const) else count
            return numbers.apply("*", count, self.size(ctype.element))
        try:
            return numbers.constant(1 if ctype == types.VOID else types.element(ctype).size)
        except UNREADABLE:
            return None

    def width(self, ctype: CType) -> int:
        """The size if it is a constant, else 0."""
        return (size.constant or 0) if (size := self.size(ctype)) else 0

    def new_block(
        self, name: str, size: SampledInteger | None, span: Span | None, is_opaque: bool = False
    ) -> PointsTo:
        block = Block(name, size, span, is_opaque)
        self.ledger.blocks.append(block)
        if self.state:
            self.state.memory[block] = {}
        return PointsTo((Pointee(block),))

    def unknown(self, ctype: CType) -> Value:
        if isinstance(ctype, Pointer):
            return self.new_block("", None, None, is_opaque=True)
        if isinstance(ctype, Arithmetic) and ctype.scalar.is_integer and not self.sweep:
            return self.unknowns.draw(Grade.ITERATION if self.is_any_iteration else Grade.SYMBOLIC)
        return None

    def use(self, name: str, span: Span, unit: int = 0) -> ArrayUse:
        frame = self.frames[-1]
        # A function may keep some of its callers' arrays away from the device by a test.
        is_guarded = bool(frame.calls and self.state and len(self.state.path) > self.frames[1].depth)
        return ArrayUse(name, span, frame.calls, unit, not self.doubts and not is_guarded)

    # Paths

    def fork(self, condition: Value) -> tuple[State | None, State | None]:
        """The states in which a condition holds and fails."""
        if not self.state:
            return None, None
        if isinstance(condition, SampledInteger) and condition.constant is not None:
            return (self.state, None) if condition.constant else (None, self.state)
        taken = (
            condition
            if isinstance(condition, SampledInteger) and not condition.varies
            else self.unknowns.coin()
        )
        refused, now = numbers.apply("==", taken, numbers.ZERO), self.ledger.tick()
        assert refused
        return self.state.copy(Decision(now, 0, taken)), self.state.copy(Decision(now, 1, refused))

    def merged(self, states: Iterable[State | None]) -> State | None:
        result = None
        for state in reversed([each for each in states if each]):
            result = join(state, result, self.unknowns.coin()) if result else state
        return result

    # Memory

    def moved(self, address: Value, distance: SampledInteger | None) -> Value:
        if not isinstance(address, PointsTo):
            return None
        offsets = [numbers.apply("+", each.offset, distance) for each in address.targets]
        pairs = zip(address.targets, offsets, strict=True)
        return PointsTo(tuple(Pointee(t.block, at or t.offset, t.is_exact and bool(at)) for t, at in pairs))

    def places(self, address: Value, length: SampledInteger | None) -> tuple[tuple[Block, ByteRange], ...]:
        found = []
        for target in address.targets if isinstance(address, PointsTo) else ():
            end = numbers.apply("+", target.offset, length)
            if end is None or length is None or not target.is_exact:
                first = numbers.single(target.offset.low, target.offset.grade)
                reach = replace(extents.elements(first, 1), is_exact=False, is_bounded=False)
            elif length.constant is not None:
                reach = extents.elements(target.offset, length.constant)
            else:
                reach = extents.between(target.offset, end)
            found.append((target.block, reach))
        return tuple(found)

    def touch(
        self, address: Value, length: SampledInteger | None, array: Node, node: Node, *, writes: bool
    ) -> None:
        """The host reads or writes memory."""
        if not self.state or self.unevaluated:
            return
        state, places = self.state, self.places(address, length)
        if not any(block in state.statuses or block.is_opaque for block, _ in places):
            return
        if self.sweep and len(state.path) > self.sweep.depth:
            places = tuple((block, replace(reach, is_exact=False)) for block, reach in places)
        touch = Touch(places, writes, self.use(self.unit.text(array), self.unit.span(node)))
        if self.sweep:
            self.sweep.touches.append(touch)
        else:
            self.ledger.touch(state, [touch], on_device=False, repeats=False)

    def load(self, place: Lvalue) -> Value:
        ctype, address = place.type, place.address
        if not self.state or not isinstance(address, PointsTo):
            return self.unknown(ctype)
        target, *others = address.targets
        cells = self.state.memory.get(target.block, {})
        if (
            others
            or not target.is_exact
            or target.offset.varies
            or (target.offset.grade and _has_pointers(cells))
        ):
            if isinstance(ctype, Pointer | Record):
                for block in blocks_in(address):
                    for value in self.state.memory.get(block, {}).values():
                        lose(value)
            return self.unknown(ctype)
        if isinstance(ctype, Record):
            start, width = target.offset.constant, self.width(ctype)
            known = [(at.constant, value) for at, value in cells.items()] if start is not None else []
            inside = ((at - (start or 0), value) for at, value in known if at is not None)
            return KnownMembers(tuple((at, value) for at, value in inside if 0 <= at < width))
        value = cells.get(target.offset)
        if value is None and not (self.sweep and target.offset in cells) and (value := self.unknown(ctype)):
            self.state.memory[target.block] = {**cells, target.offset: value}
        is_float = isinstance(ctype, Arithmetic) and not ctype.scalar.is_integer
        return None if is_float else value

    def store(self, place: Lvalue, value: Value) -> None:
        address, width = place.address, self.width(place.type)
        if not self.state or self.unevaluated:
            return
        if not isinstance(address, PointsTo):
            lose(value)
            return
        target, *others = address.targets
        start = target.offset.constant
        if others or not target.is_exact or start is None or not width:
            self.clobber(blocks_in(address), keeps_pointers=isinstance(place.type, Arithmetic))
            lose(value)
            return
        if target.block.is_opaque:
            self.clobber(each for each in self.state.memory if each.has_escaped and each is not target.block)
        old = self.state.memory.get(target.block, {})
        cells = {
            at: each for at, each in old.items() if not at.grade and not start <= at.low[0] < start + width
        }
        members = value.cells if isinstance(value, KnownMembers) else ((0, value),)
        if len(cells) < _MOST_CELLS:
            cells.update((numbers.constant(start + at), member) for at, member in members)
        else:
            lose(value)
        self.state.memory[target.block] = cells

    def clobber(self, blocks: Iterable[Block], keeps_pointers: bool = False) -> None:
        """Their contents are no longer known."""
        for block in list(blocks):
            if self.state and (cells := self.state.memory.get(block)):
                kept = {
                    at: each for at, each in cells.items() if keeps_pointers and isinstance(each, PointsTo)
                }
                for at in cells.keys() - kept.keys():
                    lose(cells[at])
                self.state.memory[block] = dict(kept)

    def reachable(self, blocks: Iterable[Block]) -> list[Block]:
        found = list(dict.fromkeys(blocks))
        seen = set(found)
        for block in found:
            for value in self.state.memory.get(block, {}).values() if self.state else ():
                fresh = [each for each in blocks_in(value) if each not in seen]
                seen.update(fresh)
                found += fresh
        return found

    def abandon(self, blocks: Iterable[Block]) -> None:
        """Code that is not followed may do anything with these, and with all that they point at."""
        found = self.reachable(blocks)
        if self.state and not self.unevaluated:
            self.ledger.forget(self.state, found)
            self.clobber(found)
            if self.sweep:
                self.sweep.forgotten += found


def _has_pointers(cells: dict[SampledInteger, Value]) -> bool:
    return any(isinstance(value, PointsTo) and not at.grade for at, value in cells.items())
