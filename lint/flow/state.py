"""What is known at one point of the host program, and how two paths to a point combine.

The combination gives the program the benefit of the doubt: a transfer on either path counts as made, and
an array mapped on either counts as mapped. So flags and repeated conditions never cause a false report.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from nomp.grammar.diagnostics import Span
from nomp.lint.flow import extents, numbers
from nomp.lint.flow.extents import ByteRange
from nomp.lint.flow.numbers import SampledInteger


@dataclass(eq=False, slots=True)
class Block:
    """A variable or an allocation. Unseen code made an opaque one, and can reach an escaped one."""

    name: str
    size: SampledInteger | None = None
    span: Span | None = None
    is_opaque: bool = False
    has_escaped: bool = False


@dataclass(frozen=True, slots=True)
class Pointee:
    """Unless `is_exact`, an unknown amount has been added to the offset."""

    block: Block
    offset: SampledInteger = numbers.ZERO
    is_exact: bool = True


@dataclass(frozen=True, slots=True)
class PointsTo:
    """One of these places."""

    targets: tuple[Pointee, ...]


@dataclass(frozen=True, slots=True)
class KnownMembers:
    """A struct's known members, by offset."""

    cells: tuple[tuple[int, Value], ...]


@dataclass(frozen=True, slots=True)
class FunctionPointer:
    name: str


Value = SampledInteger | PointsTo | KnownMembers | FunctionPointer | None
Cells = dict[SampledInteger, Value]


@dataclass(frozen=True, slots=True)
class Decision:
    """A branch that could go either way. `taken` says in which of the imagined runs it goes this one."""

    time: int
    arm: int
    taken: SampledInteger = field(compare=False)


Path = tuple[Decision, ...]


class Defect(Enum):
    HOST_IS_BEHIND = auto()
    HOST_GOT_GARBAGE = auto()
    DEVICE_IS_BEHIND = auto()
    DEVICE_WAS_OVERWRITTEN = auto()
    DEVICE_IS_UNWRITTEN = auto()


@dataclass(frozen=True, slots=True)
class Fact:
    """Reading these bytes on one side would be a mistake, because of what happened at `cause`.

    It `is_remnant` once part of it has been put right.
    """

    defect: Defect
    extent: ByteRange
    cause: Span
    time: int
    path: Path
    is_remnant: bool = False


@dataclass(frozen=True, slots=True)
class Status:
    """A block's device copy. If `is_foreign`, code that is not followed may have mapped it.

    `holders` is OpenACC's reference count. The last three say when each thing last may have happened.
    """

    is_foreign: bool = False
    mapped: tuple[ByteRange, ...] = ()
    facts: tuple[Fact, ...] = ()
    unmapped_at: Span | None = None
    deallocated_at: Span | None = None
    holders: int = 0
    host_write: int = 0
    host_use: int = 0
    device_write: int = 0


@dataclass(slots=True)
class State:
    """The inner dictionaries of `memory` are shared between states, and never changed."""

    memory: dict[Block, Cells] = field(default_factory=dict)
    statuses: dict[Block, Status] = field(default_factory=dict)
    path: Path = ()

    def status(self, block: Block) -> Status:
        return self.statuses.get(block) or Status(is_foreign=block.is_opaque)

    def copy(self, *decisions: Decision) -> State:
        return State(dict(self.memory), dict(self.statuses), self.path + decisions)


def blocks_in(value: Value) -> Iterator[Block]:
    if isinstance(value, PointsTo):
        yield from (target.block for target in value.targets)
    elif isinstance(value, KnownMembers):
        for _, member in value.cells:
            yield from blocks_in(member)


def lose(value: Value) -> None:
    """The analysis no longer knows where this value is kept."""
    for block in blocks_in(value):
        block.has_escaped = True


def either(condition: SampledInteger, a: Value, b: Value) -> Value:
    if a == b:
        return a
    if isinstance(a, SampledInteger) and isinstance(b, SampledInteger):
        return numbers.select(condition, a, b)
    if isinstance(a, PointsTo) and isinstance(b, PointsTo):
        return PointsTo(tuple(dict.fromkeys(a.targets + b.targets)))
    if isinstance(a, KnownMembers) and isinstance(b, KnownMembers):
        others = dict(b.cells)
        return KnownMembers(tuple((at, either(condition, each, others.get(at))) for at, each in a.cells))
    for pointer, other in ((a, b), (b, a)):
        if isinstance(pointer, PointsTo) and other == numbers.ZERO:
            return pointer
        lose(pointer)
    return None


def are_compatible(a: Path, b: Path) -> bool:
    """Whether reaching one point implies nothing against having passed the other."""
    return all(x == y for x, y in zip(a, b, strict=False))


def fork_of(a: State, b: State) -> tuple[int, Decision | None]:
    """How many decisions two paths share, and the first that is `a`'s alone."""
    shared = next((k for k, (x, y) in enumerate(zip(a.path, b.path, strict=False)) if x != y), None)
    return (min(len(a.path), len(b.path)), None) if shared is None else (shared, a.path[shared])


def join(a: State | None, b: State | None, coin: SampledInteger) -> State | None:
    """None is a point that nothing reaches. `coin` picks between values where no decision does."""
    if a is None or b is None:
        return a or b
    shared, decision = fork_of(a, b)
    condition, since = (decision.taken, decision.time) if decision else (coin, 1 << 62)
    joined = State({**b.memory, **a.memory}, {}, a.path[:shared])
    for block in a.memory.keys() & b.memory.keys():
        ours, theirs = a.memory[block], b.memory[block]
        if ours is not theirs:
            joined.memory[block] = {
                at: either(condition, ours.get(at), theirs.get(at)) for at in ours | theirs
            }
    for block in a.statuses | b.statuses:
        joined.statuses[block] = _join_statuses(a.status(block), b.status(block), since)
    return joined


def _join_statuses(a: Status, b: Status, since: int) -> Status:
    if a is b:
        return a
    facts = [each for each in (*a.facts, *b.facts) if each.time > since]
    for ours in a.facts:
        for theirs in b.facts:
            if ours.time == theirs.time <= since and ours.defect == theirs.defect:
                shared = extents.common(ours.extent, theirs.extent)
                facts += [] if shared.is_empty else [replace(ours, extent=shared)]
    return Status(
        a.is_foreign or b.is_foreign or bool(a.holders and b.holders and a.holders != b.holders),
        tuple(dict.fromkeys(a.mapped + b.mapped)),
        tuple(dict.fromkeys(facts)),
        a.unmapped_at or b.unmapped_at,
        a.deallocated_at and b.deallocated_at,
        max(a.holders, b.holders),
        max(a.host_write, b.host_write),
        max(a.host_use, b.host_use),
        max(a.device_write, b.device_write),
    )
