"""How a launch plan is laid out in 64-bit words: the one definition for `encoding.py` and for libnomp.

`encoding.py` writes records with `pack`. `c_header` gives libnomp the same enums, and for each record a macro
that lists its fields, which `plan.c` expands into a reader:

    "slowdown": [WordField("when"), BlobField("warning")]
    =>  #define SLOWDOWN_FIELDS WORD(when) TEXT(warning)

Fields are named as the members of the structs in `plan.h`. setup.py runs this file before nomp is installed,
so it imports only the standard library. Build libnomp again after changing it.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nomp.kernels.ir.formula import InputKind


def words(*numbers: int) -> bytes:
    return struct.pack(f"={len(numbers)}q", *numbers)


def blob(content: bytes | str) -> bytes:
    """Its size, its bytes and at least one NUL, up to a whole word."""
    data = os.fsencode(content)
    return words(len(data)) + data + bytes(8 - len(data) % 8)


def _prefixed(prefix: str, *names: str) -> dict[str, str]:
    return {name: prefix + name.upper() for name in names}


# Of the launches that are fused.
MOST_MEMBERS = 12
# Each enum maps Python's names to C's, in the order of their numbers.
OPCODES = _prefixed(
    "OP_",
    *("literal", "input", "counter", "add", "sub", "mul", "floor_div", "div", "shift_left"),
    *("bit_and", "bit_or", "bit_xor", "min", "max", "less", "equal", "select", "or_else"),
)
LAUNCH_INPUTS: dict[InputKind, str] = {"threads": "THREADS", "rounds": "ROUNDS", "traps": "TRAPS"}
PARAMETER_INPUTS: dict[InputKind, str] = {
    "value": "VALUE",
    "address": "ADDRESS",
    "mapped": "IS_MAPPED",
    "mapping_start": "MAPPING_START",
    "mapping_end": "MAPPING_END",
    "rows": "ROWS",
}
# libnomp takes those from `mapped` on to be passed by address.
RESIDENCES = {"value": "BY_VALUE", **_prefixed("", "field", "mapped", "constant", "result")}
INTEGERS = {"": "NOT_INTEGER", "signed": "SIGNED", "unsigned": "UNSIGNED"}
# libnomp takes those from `exit` on to end the program.
ACTIONS = _prefixed("DO_", "print", "spell", "flush", "exit", "abort", "assert")
# These two are keyed by the names of classes in `nomp.codegen.plan`.
SOURCES = _prefixed("FROM_", "Buffer", "Value", "Number", "Scratch", "Ticket", "Fault")
STEP_KINDS = _prefixed("STEP_", "Run", "Repeat")


def number_in(enum: Iterable[str], name: str) -> int:
    return list(enum).index(name)


@dataclass(frozen=True, slots=True)
class WordField:
    member: str

    def packed(self, value: int) -> bytes:
        return words(value)

    def in_c(self) -> str:
        return f"WORD({self.member})"


@dataclass(frozen=True, slots=True)
class ArrayField:
    """An array of fixed length."""

    member: str
    length: int

    def packed(self, values: Sequence[int]) -> bytes:
        return struct.pack(f"={self.length}q", *values)

    def in_c(self) -> str:
        return f"WORDS({self.member}, {self.length})"


@dataclass(frozen=True, slots=True)
class BlobField:
    """A blob. With a member for its `size`, it may hold NULs."""

    member: str
    size: str = ""

    def packed(self, value: bytes | str) -> bytes:
        return blob(value)

    def in_c(self) -> str:
        return f"BYTES({self.member}, {self.size})" if self.size else f"TEXT({self.member})"


@dataclass(frozen=True, slots=True)
class TableField:
    """A count, and that many rows of `width` words, which libnomp uses where they lie."""

    member: str
    count: str
    width: int = 1

    def packed(self, rows: Sequence[Sequence[int]]) -> bytes:
        return struct.pack(f"={1 + len(rows) * self.width}q", len(rows), *chain(*rows))

    def in_c(self) -> str:
        return f"TABLE({self.member}, {self.count}, {self.width})"


@dataclass(frozen=True, slots=True)
class RecordField:
    """Another record, already packed. With a member for their `count`, a list of them."""

    member: str
    record: str
    count: str = ""

    def packed(self, value: bytes | Sequence[bytes]) -> bytes:
        return value if isinstance(value, bytes) else words(len(value)) + b"".join(value)

    def in_c(self) -> str:
        if self.count:
            return f"RECORDS({self.member}, {self.count}, {self.record})"
        return f"RECORD({self.member}, {self.record})"


# The columns of tables. Each becomes a struct of words.
INSTRUCTION = ("op", "a", "b", "c")
OPERAND = ("source", "index", "size")
VISIT = ("parameter", "start", "end", "written")
POINTER_SOURCE = ("parameter", "period", "first", "end", "step")

# A step is its kind, and then the record of that name.
RECORDS: dict[str, Sequence[WordField | ArrayField | BlobField | TableField | RecordField]] = {
    "program": [WordField("steady"), TableField("code", "count", len(INSTRUCTION))],
    "use": [
        WordField("derived"),
        ArrayField("possible", 2),
        ArrayField("certain", 2),
        TableField("parts", "part_count", 2),
    ],
    "parameter": [
        BlobField("label"),
        *map(WordField, ("line", "residence", "size", "integer", "jit", "read", "written", "direct")),
        *map(WordField, ("declared", "is_array", "has_storage", "holder", "is_directory", "stores_pointers")),
        TableField("sources", "source_count", len(POINTER_SOURCE)),
        ArrayField("storage", 2),
        RecordField("touched", "use"),
        RecordField("stores", "use", "store_count"),
    ],
    "signature": [
        BlobField("name"),
        WordField("annotated"),
        WordField("is_sweep"),
        RecordField("ranges", "program"),
        RecordField("parameters", "parameter", "count"),
    ],
    "run": [
        BlobField("function"),
        WordField("auxiliary"),
        ArrayField("groups", 3),
        ArrayField("call.local", 3),
        WordField("call.local_bytes"),
        TableField("operands", "call.count", len(OPERAND)),
    ],
    "repeat": [*map(WordField, ("counter", "start", "stop", "length", "has_flag", "flag"))],
    "slowdown": [WordField("when"), BlobField("warning")],
    "message": [WordField("action"), BlobField("text"), WordField("is_error"), TableField("loops", "depth")],
    "variant": [
        RecordField("guard", "program"),
        WordField("guard_register"),
        RecordField("sizes", "program"),
        WordField("parallel"),
        WordField("accessed_bytes"),
        BlobField("advice"),
        WordField("waits_for_sum"),
        ArrayField("sweep_kinds", 2),
        WordField("posts_results"),
        RecordField("slowdowns", "slowdown", "slowdown_count"),
        WordField("counter_count"),
        TableField("scratch_sizes", "scratch_count"),
        TableField("steering", "steering_count"),
        TableField("visits", "visit_count", len(VISIT)),
        WordField("rerun_start"),
        *map(WordField, ("journal", "record_width", "record_capacity")),
        RecordField("messages", "message", "message_count"),
        RecordField("steps", "step", "step_count"),
        BlobField("code.options"),
        BlobField("code.bytes", "code.size"),
    ],
    "choice": [
        RecordField("tests", "program"),
        *map(WordField, ("guard", "misfit", "is_light", "plan")),
        BlobField("refusal"),
    ],
    "stored_plan": [BlobField("bytes", "size")],
    "built_in": [
        BlobField("signature", "signature_size"),
        *map(BlobField, ("backend", "type", "vendor", "arch")),
        *map(WordField, ("max_threads_per_block", "local_memory", "driver", "is_linked")),
        RecordField("choices", "choice", "choice_count"),
        RecordField("plans", "stored_plan", "plan_count"),
    ],
}


def pack(record: str, /, **values: Any) -> bytes:
    """Takes a value for each field. That of a member `call.local` is named `local`."""
    pieces = [field.packed(values.pop(field.member.rpartition(".")[2])) for field in RECORDS[record]]
    if values:
        raise TypeError(f"the record `{record}` has no field {', '.join(values)}")
    return b"".join(pieces)


def c_header(mapped: Mapping[str, object]) -> str:
    """The text of plan_format.h. `mapped` is the namespace of `nomp.kernels.ir.mapped`."""
    enums: Mapping[str, Iterable[str]] = {
        "op": OPCODES.values(),
        "launch_input": [*LAUNCH_INPUTS.values(), "LAUNCH_INPUTS"],
        "input": [*PARAMETER_INPUTS.values(), "INPUTS_PER_PARAMETER"],
        "mapped": [f"MAPPED_{name} = {value}" for name, value in mapped.items() if name.isupper()],
        "limit": [f"MOST_MEMBERS = {MOST_MEMBERS}"],
        "residence": RESIDENCES.values(),
        "integer": INTEGERS.values(),
        "action": ACTIONS.values(),
        "source": SOURCES.values(),
        "step_kind": STEP_KINDS.values(),
    }
    rows = {"instruction": INSTRUCTION, "operand": OPERAND, "visit": VISIT, "pointer_source": POINTER_SOURCE}
    lines = [
        "/* Generated from runtime/plan_format.py. */",
        "#pragma once",
        "#include <stdint.h>",
        *(f"enum {name} {{ {', '.join(constants)} }};" for name, constants in enums.items()),
        *(f"struct {name} {{ int64_t {', '.join(columns)}; }};" for name, columns in rows.items()),
        *(
            f"#define {name.upper()}_FIELDS {' '.join(field.in_c() for field in fields)}"
            for name, fields in RECORDS.items()
        ),
    ]
    return "\n".join(lines) + "\n"
