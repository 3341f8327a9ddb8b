"""Launch plans: all that an executor needs to run a kernel, as data.

A kernel has one `Signature`, which says how to resolve its arguments, and any number of `Variant`s.
An executor resolves the arguments, takes the first variant whose guard holds (or has one compiled for
this launch), and performs its steps in order.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from nomp.kernels.ir import Message, Source
from nomp.kernels.ir.formula import Formula

Range = tuple[Formula, Formula]
Parts = tuple[tuple[int, int], ...]


@dataclass(frozen=True, slots=True)
class Use:
    """Where some of the accesses to a parameter go. The fields mean what they do in `Parameter`."""

    derived: Formula
    possible: Range
    certain: Range
    parts: Parts = ()


@dataclass(frozen=True, slots=True)
class Parameter:
    """How to resolve one `ir.Param`. Its formulas read only `value` inputs.

    Ranges are bytes [start, end) from the pointer that the host passes, and are empty if end <= start.
    `possible` covers all that the launch may touch, provided that `derived` holds. `certain` runs from
    the first to the last byte that it is sure to touch. For a `constant` or `result`, `possible` is
    always derived, and is what gets copied.

    `size` is the bytes of a value, or of one element. `direct` marks a result that only a few plain
    loads and stores touch, so that it may be staged in pinned host memory. `declared` is the bytes
    of an array of constant length above 1, or else 0. `storage` and `holder` are as in `ir.Param`.
    For an array of structs, `touched_parts` are the runs of bytes in each element that the kernel uses.
    `stores` together cover all that it writes, and only if it `stores_pointers` can they change a pointer.

    `sources` and `is_directory` are as in `ir.Param`. With sources, the ranges are those of any one row.
    """

    name: str
    label: str
    line: int
    residence: Literal["value", "field", "mapped", "constant", "result"]
    size: int
    integer: Literal["", "signed", "unsigned"] = ""
    jit: bool = False
    read: bool = True
    written: bool = False
    direct: bool = False
    derived: Formula = 0
    possible: Range = (0, 0)
    certain: Range = (0, 0)
    is_array: bool = True
    declared: int = 0
    storage: tuple[int, int] | None = None
    holder: int = 0
    touched_parts: Parts = ()
    stores: tuple[Use, ...] = ()
    stores_pointers: bool = True
    sources: tuple[Source, ...] = ()
    is_directory: bool = False


@dataclass(frozen=True, slots=True)
class Signature:
    """A launch of a kernel that `is_sweep` may wait, to be fused with those that follow it."""

    name: str
    parameters: tuple[Parameter, ...]
    is_sweep: bool = False


@dataclass(frozen=True, slots=True)
class Buffer:
    """The device's counterpart of a parameter's host pointer, which may lie outside the mapping.

    One pointer on the CPU and CUDA. On OpenCL, two arguments: the buffer and a `long` byte offset.
    """

    name: str


@dataclass(frozen=True, slots=True)
class Value:
    """A parameter's `size` bytes. For a `result`, what the host holds at its pointer; zeros if mapped."""

    name: str


@dataclass(frozen=True, slots=True)
class Number:
    """A formula's value, as an integer of 4 or 8 bytes."""

    formula: Formula
    size: int


@dataclass(frozen=True, slots=True)
class Scratch:
    """`Variant.scratch[number]` bytes of device memory, aligned to 64, that last for one launch of the
    variant and start undefined. Passed like a `Buffer`."""

    number: int


@dataclass(frozen=True, slots=True)
class Ticket:
    """CUDA only: a pointer to an `unsigned` that is zero before the function runs, and that it leaves so."""


@dataclass(frozen=True, slots=True)
class Fault:
    """An `int` that is zero until an access leaves an array's memory, and then has the array's `fault_bit`.
    Passed like a `Buffer`."""


DIVISION_FAULT = 1 << 31


def fault_bit(position: int) -> int:
    return 1 << position % 31


Argument = Buffer | Value | Number | Scratch | Ticket | Fault


@dataclass(frozen=True, slots=True)
class Run:
    """Run a function of the variant's source, unless some group count is below 1.

    On the CPU it is `void function(void *const *arguments, const long groups[3])`, and starts its own
    threads. Each argument is the pointer itself for memory, and else points to the bytes.
    The profile shows the sizes of the last `Run` that is not `auxiliary`. `local_bytes` is CUDA's dynamic
    shared memory.
    """

    function: str
    arguments: tuple[Argument, ...]
    groups: tuple[Formula, Formula, Formula] = (1, 1, 1)
    local: tuple[int, int, int] = (1, 1, 1)
    auxiliary: bool = False
    local_bytes: int = 0


@dataclass(frozen=True, slots=True)
class Repeat:
    """A host loop: the steps see `Input("counter", counter)` run through [start, stop).

    With a `flag`, the host reads those 8 bytes before each trip, and stops if they are zero.
    """

    counter: str
    start: Formula
    stop: Formula
    steps: tuple[Step, ...]
    flag: Scratch | None = None


Step = Run | Repeat


def runs(steps: Iterable[Step]) -> Iterator[Run]:
    for step in steps:
        yield from runs(step.steps) if isinstance(step, Repeat) else [step]


@dataclass(frozen=True, slots=True)
class Slowdown:
    """A warning for the first launch in which `when` holds."""

    when: Formula
    warning: str


@dataclass(frozen=True, slots=True)
class Advice:
    """For a launch that is not parallel. If it `is_for_sum`, also for one that is but for adding up."""

    text: str = ""
    is_for_sum: bool = False


@dataclass(frozen=True, slots=True)
class Rerun:
    """Steps that test no subscript. They may replace a variant's own after a launch that left no `Fault`,
    with the same arrays and the same contents of the `steering` parameters."""

    steering: tuple[str, ...]
    steps: tuple[Step, ...]


@dataclass(frozen=True, slots=True)
class Visit:
    """The bytes of a parameter that come to the host for a run there, and go back if they are `written`."""

    name: str
    start: Formula
    end: Formula
    written: bool


@dataclass(frozen=True, slots=True)
class Journal:
    """Where a launch records its output. The first word starts as zero, and its first 4 bytes count the
    records. `capacity` of those fit after it, each of `width` 8-byte words; see `nomp.kernels.ir.output`."""

    buffer: Scratch
    width: int
    capacity: int
    messages: tuple[Message, ...]


@dataclass(frozen=True, slots=True)
class Variant:
    """`options` are flags for the device compiler, beyond those that the back end always passes.

    `parallel` holds where most of the work is spread over threads, or would be if there were more.
    With `visits`, the source is for the host, whatever the device. `accessed_bytes`, unless it is negative,
    bounds the traffic that the profile shows, and `advice` is the fix that it offers.
    Sweeps can be fused if they share one of their `sweep_kinds`, other than 0. If it `posts_results`, its
    very last act is to give each result its first element, in a single store.
    """

    guard: Formula
    source: str
    steps: tuple[Step, ...]
    parallel: Formula
    scratch: tuple[Formula, ...] = ()
    options: tuple[str, ...] = ()
    slowdowns: tuple[Slowdown, ...] = ()
    rerun: Rerun | None = None
    visits: tuple[Visit, ...] = ()
    journal: Journal | None = None
    accessed_bytes: Formula = -1
    advice: Advice = Advice()
    sweep_kinds: tuple[int, int] = (0, 0)
    posts_results: bool = False
