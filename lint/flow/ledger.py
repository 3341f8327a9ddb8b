"""The data-flow rules. Every dialect comes here as the same events: touch, map, copy and unmap."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from nomp.grammar.diagnostics import Span
from nomp.lint.flow import extents, numbers
from nomp.lint.flow.extents import ByteRange
from nomp.lint.flow.findings import ArrayUse, Findings
from nomp.lint.flow.numbers import Grade
from nomp.lint.flow.state import Block, Defect, Fact, State, Status, are_compatible

_ON_HOST = (Defect.HOST_IS_BEHIND, Defect.HOST_GOT_GARBAGE)
_ON_DEVICE = (Defect.DEVICE_IS_BEHIND, Defect.DEVICE_WAS_OVERWRITTEN, Defect.DEVICE_IS_UNWRITTEN)
_MOST_FACTS = 24


@dataclass(frozen=True, slots=True)
class Touch:
    """A read or a write of one of `places`. One that `is_doubtful` may not happen at all."""

    places: tuple[tuple[Block, ByteRange], ...]
    writes: bool
    use: ArrayUse
    is_doubtful: bool = False
    is_conditional: bool = False


class Ledger:
    def __init__(self) -> None:
        self.findings = Findings()
        self.blocks: list[Block] = []
        self._time = self._unknown_write = 0
        self._last_copies: dict[Hashable, tuple[Block, ByteRange, int]] = {}

    def tick(self) -> int:
        self._time += 1
        return self._time

    def touch(self, state: State, touches: Sequence[Touch], *, on_device: bool, repeats: bool) -> None:
        """With `repeats` they are a loop's, where a write can supply an earlier read's next iteration."""
        supplies: dict[Block, dict[ByteRange, None]] = {}
        for touch in touches if repeats else ():
            for block, extent in touch.places if touch.writes else ():
                supplies.setdefault(block, {})[extent] = None
        for touch in touches:
            if on_device:
                self._check_mapping(state, touch)
            if touch.writes:
                self._write(state, touch, on_device)
            else:
                self._read(state, touch, on_device, supplies)

    def _read(
        self, state: State, touch: Touch, on_device: bool, supplies: dict[Block, dict[ByteRange, None]]
    ) -> None:
        found = []
        for block, extent in touch.places:
            if not on_device:
                self._note_use(state, block)
            written = supplies.get(block, {})
            if written and touch.is_conditional and not extent.is_exact:
                return  # as in `first ? 0 : sum[i]`
            cuts = [each for each in written if each != extent and not extents.interleave(each, extent)]
            found.append(self._defect(state, block, extent, cuts, _ON_DEVICE if on_device else _ON_HOST))
        if found and all(found) and not touch.is_doubtful:
            assert found[0]
            block, extent = touch.places[0]
            is_untouched = (
                found[0].defect == Defect.DEVICE_IS_UNWRITTEN and not state.status(block).device_write
            )
            is_certain = (
                is_untouched and extent.is_exact and extent.grade <= Grade.SYMBOLIC and len(found) == 1
            )
            use = replace(
                touch.use, is_certain=touch.use.is_certain and is_certain and not touch.is_conditional
            )
            self.findings.stale(use, block, found[0])

    def _defect(
        self,
        state: State,
        block: Block,
        extent: ByteRange,
        cuts: list[ByteRange],
        defects: tuple[Defect, ...],
    ) -> Fact | None:
        status = state.status(block)
        facts = [
            each for each in status.facts if each.defect in defects and are_compatible(each.path, state.path)
        ]
        if not facts:
            return None
        if block.size and extent.is_bounded:
            extent = extents.common(extent, extents.between(numbers.ZERO, block.size))
        if defects is _ON_DEVICE and status.mapped and extents.hull(status.mapped).is_bounded:
            extent = extents.common(extent, extents.hull(status.mapped))
        parts = extents.without_all(extent, cuts)
        return next((fact for fact in reversed(facts) for part in parts if _reaches(part, fact)), None)

    def _note_use(self, state: State, block: Block) -> None:
        if block in state.statuses:
            state.statuses[block] = replace(state.status(block), host_use=self.tick())
        if block.is_opaque:
            self._unknown_write = self.tick()

    def _write(self, state: State, touch: Touch, on_device: bool) -> None:
        cured, defect = (
            (_ON_DEVICE, Defect.HOST_IS_BEHIND) if on_device else (_ON_HOST, Defect.DEVICE_IS_BEHIND)
        )
        for block, extent in touch.places:
            self._cure(state, block, extent, cured)
            self._through_unknown(state, block, cured)
            status, now = state.status(block), self.tick()
            state.statuses[block] = (
                replace(status, device_write=now)
                if on_device
                else replace(status, host_write=now, host_use=now)
            )
            if len(touch.places) == 1 and not touch.is_doubtful and (status.mapped or status.is_foreign):
                self._add(state, block, defect, extent, touch.use.span)

    def _through_unknown(self, state: State, block: Block, cured: tuple[Defect, ...]) -> None:
        """An opaque block may be any that has escaped."""
        if block.is_opaque:
            self._unknown_write = self.tick()
            for other, status in list(state.statuses.items()):
                if other.has_escaped and other is not block:
                    self._keep(state, other, (each for each in status.facts if each.defect not in cured))

    def _keep(self, state: State, block: Block, facts: Iterable[Fact]) -> None:
        state.statuses[block] = replace(state.status(block), facts=tuple(facts)[-_MOST_FACTS:])

    def _add(self, state: State, block: Block, defect: Defect, extent: ByteRange, cause: Span) -> None:
        others = (
            each for each in state.status(block).facts if (each.defect, each.extent) != (defect, extent)
        )
        self._keep(state, block, (*others, Fact(defect, extent, cause, self.tick(), state.path)))

    def _cure(self, state: State, block: Block, extent: ByteRange, defects: tuple[Defect, ...]) -> None:
        kept: list[Fact] = []
        for fact in state.status(block).facts:
            if fact.defect in defects and not (extent.stride and extents.interleave(extent, fact.extent)):
                rests = extents.without(fact.extent, extent)
                kept += [
                    fact if rest is fact.extent else replace(fact, extent=rest, is_remnant=True)
                    for rest in rests
                ]
            else:
                kept.append(fact)
        self._keep(state, block, kept)

    def _check_mapping(self, state: State, touch: Touch) -> None:
        use = replace(touch.use, is_certain=False) if touch.is_doubtful else touch.use
        statuses = [state.status(block) for block, _ in touch.places]
        if statuses and not any(each.is_foreign or each.mapped for each in statuses):
            self.findings.unmapped(use, touch.places[0][0], statuses[0], "the kernel uses")
        elif len(touch.places) == 1 and not touch.is_doubtful:
            block, extent = touch.places[0]
            if extent.is_exact and not self._check_size(use, block, extent, "out-of-bounds"):
                self._check_within_mapping(state, use, block, extent, "the kernel uses")

    def _check_size(self, use: ArrayUse, block: Block, extent: ByteRange, rule: str) -> bool:
        if not block.size or not extent.is_definite or block.is_opaque:
            return False
        whole = extents.between(numbers.ZERO, block.size)
        outside = _surely_outside(extent, [whole])
        if outside:
            self.findings.outside_block(_graded(use, extent, whole), block, extent, rule)
        return outside

    def _check_within_mapping(
        self, state: State, use: ArrayUse, block: Block, extent: ByteRange, verb: str
    ) -> None:
        status = state.status(block)
        if not status.is_foreign and _surely_outside(extent, status.mapped):
            mapped = extents.hull(status.mapped)
            self.findings.outside_mapping(_graded(use, extent, mapped), block, extent, mapped, verb)

    def check_range(self, state: State, use: ArrayUse, block: Block, extent: ByteRange) -> bool:
        """Whether a range that is about to be mapped or copied is faulty."""
        if where := state.status(block).deallocated_at:
            self.findings.deallocated(use, block, where)
            return True
        return self._check_size(use, block, extent, "range-past-end")

    def is_mapped(self, state: State, block: Block, extent: ByteRange) -> bool:
        return any(extents.covers(each, extent) for each in state.status(block).mapped)

    def require(self, state: State, use: ArrayUse, block: Block, extent: ByteRange | None, verb: str) -> None:
        status = state.status(block)
        if not status.is_foreign and not status.mapped:
            self.findings.unmapped(use, block, status, verb)
        elif extent:
            self._check_within_mapping(state, use, block, extent, verb)

    def map(self, state: State, use: ArrayUse, block: Block, extent: ByteRange) -> None:
        status = state.status(block)
        if block.is_opaque:
            self.forget(state, [other for other in self.blocks if other.has_escaped and other is not block])
        if not status.is_foreign:
            fresh = extents.without_all(extent, status.mapped) if extent.is_bounded else []
            for part in fresh:
                self._cure(state, block, part, _ON_DEVICE)
                self._add(state, block, Defect.DEVICE_IS_UNWRITTEN, part, use.span)
        known = extent if extent.is_definite else replace(extent, is_bounded=False)
        mapped = tuple(dict.fromkeys((*status.mapped, known)))
        mapped = (extents.hull(mapped),) if len(mapped) > _MOST_FACTS else mapped
        state.statuses[block] = replace(state.status(block), mapped=mapped, unmapped_at=None)

    def copy(self, state: State, use: ArrayUse, block: Block, extent: ByteRange, *, to_device: bool) -> None:
        """Whatever was wrong with the source is then wrong with the destination."""
        source, becomes, cured = (
            (Defect.HOST_IS_BEHIND, Defect.DEVICE_WAS_OVERWRITTEN, _ON_DEVICE)
            if to_device
            else (Defect.DEVICE_IS_UNWRITTEN, Defect.HOST_GOT_GARBAGE, _ON_HOST)
        )
        carried = [
            extents.common(fact.extent, extent)
            for fact in state.status(block).facts
            if fact.defect == source and are_compatible(fact.path, state.path)
            if fact.extent.is_exact and extent.is_exact and extent.is_definite
            if extents.overlaps(extent, fact.extent)
        ]
        self._cure(state, block, extent, (*cured, Defect.DEVICE_IS_BEHIND))
        self._through_unknown(state, block, cured)
        if to_device:
            self._note_use(state, block)
        for part in carried:
            self._add(state, block, becomes, part, use.span)

    def check_repetition(
        self, state: State, use: ArrayUse, block: Block, extent: ByteRange, loop: Hashable, *, to_device: bool
    ) -> None:
        """`loop` identifies one run of the innermost loop around a copy."""
        key, status = (loop, use.span, use.calls), state.status(block)
        if key in self._last_copies:
            before, same, then = self._last_copies[key]
            is_same = before is block and same == extent and extent.is_definite and self._unknown_write < then
            is_unchanged = max(status.host_write, status.device_write) < then
            is_unused = not to_device and status.host_use < then
            reason = "nothing changes it" if is_unchanged else "the host does not use it" if is_unused else ""
            self.findings.repeated(use, reason if is_same else "", to_device=to_device)
        self._last_copies[key] = block, extent, self.tick()

    def unmap(self, state: State, use: ArrayUse, block: Block, extent: ByteRange | None) -> None:
        """Without an extent, every mapping of the block goes."""
        status = state.status(block)
        # Freeing any part of a mapping drops the whole of it.
        kept = [
            each
            for each in status.mapped
            if extent and not (each.is_definite and extents.overlaps(extent, each))
        ]
        facts = tuple(each for each in status.facts if each.defect in _ON_HOST)
        now = self.tick()
        state.statuses[block] = replace(
            status,
            mapped=tuple(kept),
            facts=facts,
            unmapped_at=use.span,
            holders=0,
            device_write=now,
            host_use=now,
        )

    def zero(self, state: State, block: Block) -> None:
        facts = state.status(block).facts
        self._keep(state, block, (each for each in facts if each.defect != Defect.DEVICE_IS_UNWRITTEN))

    def deallocate(self, state: State, block: Block, span: Span) -> None:
        state.statuses[block] = replace(state.status(block), deallocated_at=span)

    def overlook(self, state: State, blocks: Iterable[Block]) -> None:
        """The host may have read or written any part of these."""
        now = self.tick()
        for block in blocks:
            facts = tuple(each for each in state.status(block).facts if each.defect in _ON_DEVICE)
            state.statuses[block] = replace(state.status(block), facts=facts, host_write=now, host_use=now)

    def forget(self, state: State, blocks: Iterable[Block]) -> None:
        """Code that is not followed may have mapped, moved or changed these."""
        now = self.tick()
        for block in blocks:
            state.statuses[block] = Status(True, host_write=now, host_use=now, device_write=now)


def _reaches(read: ByteRange, fact: Fact) -> bool:
    if fact.is_remnant and not read.is_bounded:
        return False
    # An unknown index may be small enough to stay within the part that was put right.
    if fact.is_remnant and read.grade and read.low[0] < read.high[0] <= fact.extent.low[0]:
        return False
    if fact.defect == Defect.HOST_GOT_GARBAGE and not read.is_exact:
        return False
    if read.is_bounded and not read.is_exact and not extents.covers(fact.extent, read):
        return False
    if fact.defect == Defect.DEVICE_IS_BEHIND and not fact.extent.is_exact:
        return extents.covers(read, fact.extent) and not extents.interleave(read, fact.extent)
    return extents.overlaps(read, fact.extent)


def _surely_outside(extent: ByteRange, allowed: Sequence[ByteRange]) -> bool:
    if not extent.is_definite or not all(each.is_definite for each in allowed):
        return False
    if any(extents.covers(each, extent) for each in allowed):
        return False
    rest = extents.without_all(replace(extent, is_exact=True), allowed)
    if extent.stride:  # a gap between mappings may be one that the stride skips
        rest = [each for each in rest if each.low == extent.low or each.high == extent.high]
    return not extent.is_empty and bool(rest)


def _graded(use: ArrayUse, a: ByteRange, b: ByteRange) -> ArrayUse:
    return use if max(a.grade, b.grade) <= Grade.SYMBOLIC else replace(use, is_certain=False)
