"""The wording of the data-flow rules."""

from __future__ import annotations

from dataclasses import dataclass

from nomp.grammar.diagnostics import Diagnostic, Note, Span
from nomp.lint.flow.extents import ByteRange
from nomp.lint.flow.numbers import Grade, Samples
from nomp.lint.flow.state import Block, Defect, Fact, Status

_SPELLINGS = {
    "nomp": ("#pragma nomp update(to: {})", "#pragma nomp update(from: {})"),
    "acc": ("#pragma acc update device({}[start:length])", "#pragma acc update self({}[start:length])"),
    "omp": (
        "#pragma omp target update to({}[start:length])",
        "#pragma omp target update from({}[start:length])",
    ),
}
# The rule, the message, what happened at the cause, and whether the cure is a copy to the device.
_STALE = {
    Defect.HOST_IS_BEHIND: (
        "stale-host",
        "the host reads {}, whose newest values may still be on the device",
        "a kernel writes it here",
        False,
    ),
    Defect.HOST_GOT_GARBAGE: (
        "uninitialised-read",
        "the host reads elements of {} that may never have been written on the device",
        "this copies them over the host's values",
        True,
    ),
    Defect.DEVICE_IS_BEHIND: (
        "stale-device",
        "the kernel reads {}, whose newest values may still be on the host",
        "the host writes it here",
        True,
    ),
    Defect.DEVICE_WAS_OVERWRITTEN: (
        "stale-device",
        "the kernel reads {}, where an earlier kernel's results may have been lost",
        "this copies the host's older values over them",
        False,
    ),
    Defect.DEVICE_IS_UNWRITTEN: (
        "uninitialised-read",
        "the kernel reads {}, which {} written on the device",
        "this allocates it without copying",
        True,
    ),
}


@dataclass(frozen=True, slots=True)
class ArrayUse:
    """Where an array is used, under which name. `unit` is the size of its elements, if that is known."""

    name: str
    span: Span
    calls: tuple[Span, ...] = ()
    unit: int = 0
    is_certain: bool = True


class Findings:
    def __init__(self) -> None:
        self.dialect = "nomp"
        self._found: dict[tuple[str, str, int, str], Diagnostic] = {}
        self._repeats: dict[Span, Diagnostic | None] = {}

    def diagnostics(self) -> list[Diagnostic]:
        return [*self._found.values(), *filter(None, self._repeats.values())]

    def _report(self, rule: str, use: ArrayUse, message: str, advice: str, *notes: Note) -> None:
        notes += tuple(Note("reached through this call", each) for each in reversed(use.calls[-3:]))
        found = Diagnostic(rule, message, use.span, advice, notes, "error" if use.is_certain else "warning")
        self._found.setdefault((rule, use.span.file, use.span.line, use.name), found)

    def stale(self, use: ArrayUse, block: Block, fact: Fact) -> None:
        rule, message, cause, to_device = _STALE[fact.defect]
        pragma = _SPELLINGS[self.dialect][not to_device].format(use.name)
        is_copied_over = fact.defect in (Defect.HOST_GOT_GARBAGE, Defect.DEVICE_WAS_OVERWRITTEN)
        advice = f"add `{pragma}` before {'that copy' if is_copied_over else 'this'}, or write it first"
        if fact.defect in (Defect.HOST_IS_BEHIND, Defect.DEVICE_IS_BEHIND):
            advice = f"add `{pragma}` between the two"
        message = message.format(_named(use, block), "is never" if use.is_certain else "may never have been")
        self._report(rule, use, message, advice, Note(cause, fact.cause))

    def unmapped(self, use: ArrayUse, block: Block, status: Status, verb: str) -> None:
        name = _named(use, block)
        if status.unmapped_at:
            is_ = "is already" if use.is_certain else "may already be"
            message = f"{verb} {name}, whose device copy {is_} freed"
            note = Note("it is freed here", status.unmapped_at)
            self._report("use-after-free", use, message, "free it after its last use, or map it again", note)
        else:
            advice = (
                f"add `#pragma nomp update(to: {use.name}[0, n])` first, or `alloc` if it is only written"
            )
            advice = advice if self.dialect == "nomp" else "name it in a data clause first"
            message = (
                f"{verb} {name}, which {'is never' if use.is_certain else 'may not be'} mapped to the device"
            )
            self._report("never-mapped", use, message, advice)

    def deallocated(self, use: ArrayUse, block: Block, where: Span) -> None:
        message = f"{_named(use, block)} is transferred after its host memory is freed"
        advice = "call `free` after the last transfer"
        self._report("use-after-free", use, message, advice, Note("it is freed here", where))

    def outside_block(self, use: ArrayUse, block: Block, extent: ByteRange, rule: str) -> None:
        assert block.size
        subject = "this range" if rule == "range-past-end" else "this access"
        side = "before the start" if min(extent.low[1:]) < 0 else "past the end"
        message = f"{subject} {'reaches' if use.is_certain else 'may reach'} {side} of {_named(use, block)}"
        length = _count(block.size.low, block.size.grade, use.unit)
        if length is not None and (touched := _bounds(extent, use.unit)):
            message += f": it covers elements {touched} of {length}"
        notes = [Note(f"`{block.name or use.name}` gets its size here", block.span)] if block.span else []
        advice = (
            "a range `[start, end]` stops before `end`"
            if rule == "range-past-end"
            else "check the loop's bounds"
        )
        self._report(rule, use, message, advice, *notes)

    def outside_mapping(
        self, use: ArrayUse, block: Block, extent: ByteRange, mapped: ByteRange, verb: str
    ) -> None:
        are_not = "are not" if use.is_certain else "may not be"
        message = f"{verb} elements of {_named(use, block)} that {are_not} mapped"
        if (touched := _bounds(extent, use.unit)) and (held := _bounds(mapped, use.unit)):
            message += f": it needs {touched}, and the mapping spans {held}"
        self._report("outside-mapping", use, message, "map the whole range that is used")

    def repeated(self, use: ArrayUse, reason: str, *, to_device: bool) -> None:
        """Without a reason, the copy is needed this time, which settles the matter."""
        message = f"`{use.name}` is copied {'to' if to_device else 'from'} the device in every iteration"
        advice = f"move the transfer {'before' if to_device else 'after'} the loop"
        found = Diagnostic(
            "redundant-transfer", f"{message}, though {reason}", use.span, advice, (), "warning"
        )
        if not reason or use.span not in self._repeats:
            self._repeats[use.span] = found if reason else None


def _named(use: ArrayUse, block: Block) -> str:
    return f"`{use.name}`" + (f" (here `{block.name}`)" if block.name not in ("", use.name) else "")


def _count(samples: Samples, grade: Grade, unit: int) -> int | None:
    return samples[0] // unit if grade == Grade.CONSTANT and unit else None


def _bounds(extent: ByteRange, unit: int) -> str:
    low = _count(extent.low, extent.grade, unit)
    return "" if low is None else f"[{low}, {-(-extent.high[0] // unit)})"
