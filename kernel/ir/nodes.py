"""The typed form of a kernel: C without pointers, calls or side effects inside expressions.

The reader inlines functions, turns each pointer into an array and an offset, and spells out every
conversion, so the operands of an operator already have the type that C computes it in. A tree always
means what running it in order means; scheduling only reshapes it and marks loops.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from nomp.grammar.diagnostics import NOWHERE, Span
from nomp.kernels.ir.formula import Formula

# Marks a field that is no part of the key under which tuning files know a kernel.
UNKEYED = {"keyed": False}

# Types


@dataclass(frozen=True, slots=True)
class Scalar:
    """An arithmetic type. Enums and plain `char` are the integer types that the host gives them."""

    kind: Literal["bool", "signed", "unsigned", "float", "complex"]
    size: int
    is_index: bool = False

    @property
    def is_integer(self) -> bool:
        return self.kind in ("bool", "signed", "unsigned")

    @property
    def is_complex(self) -> bool:
        return self.kind == "complex"

    @property
    def part(self) -> Scalar:
        """The type of each half of a complex number. A real type is its own."""
        return Scalar("float", self.size // 2) if self.is_complex else self

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        bits = 1 if self.kind == "bool" else 8 * self.size
        return (-(1 << bits - 1), (1 << bits - 1) - 1) if self.kind == "signed" else (0, (1 << bits) - 1)


BOOL = Scalar("bool", 1)
INT = Scalar("signed", 4)
UINT = Scalar("unsigned", 4)
LONG = Scalar("signed", 8)
ULONG = Scalar("unsigned", 8)
FLOAT = Scalar("float", 4)
DOUBLE = Scalar("float", 8)
# Loop counters and bounds. A `long`, which a GPU narrows to 32 bits where a launch guard allows it.
INDEX = Scalar("signed", 8, is_index=True)


@dataclass(frozen=True, slots=True)
class Field:
    name: str
    type: Type
    offset: int


@dataclass(frozen=True, slots=True)
class Struct:
    """A struct or union in the host's layout. A pointer field is an opaque ULONG."""

    name: str
    fields: tuple[Field, ...]
    size: int
    alignment: int
    is_union: bool = False


@dataclass(frozen=True, slots=True)
class Array:
    """Row-major. Extents are LONG and do not change while the array lives; a pointer's first is None."""

    element: Scalar | Struct
    shape: tuple[Expr | None, ...]


Type = Scalar | Struct | Array


@dataclass(frozen=True, slots=True)
class Var:
    """`name` is a C identifier, unique in the kernel. `label` is what the user wrote, such as `s->x`.

    The other fields are the scheduler's. `space` is the memory that `cache` asked for, in the copy that it
    made. `is_expanded` marks an array that was a scalar, and has a dimension for each loop that it outlives.
    """

    name: str
    type: Type
    label: str = field(default="", compare=False)
    space: Literal["", "local", "private"] = field(default="", metadata=UNKEYED)
    is_expanded: bool = field(default=False, metadata=UNKEYED)

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.label or self.name

    @property
    def element(self) -> Scalar | Struct:
        return self.type.element if isinstance(self.type, Array) else self.type


# Expressions


@dataclass(frozen=True, slots=True)
class Const:
    """Integers are in range. Floats are already rounded; a long double or complex one is C text."""

    type: Scalar
    value: int | float | str


@dataclass(frozen=True, slots=True)
class Ref:
    """A scalar or struct in memory, read when it stands in an expression.

    `indices` holds one integer for each dimension of an array, or a single row-major offset.
    `members` continues into a struct: a field's name, then one index for each dimension it has.
    With a `view`, the single index counts bytes, and the bytes there are taken as that type.
    """

    var: Var
    indices: tuple[Expr, ...] = ()
    members: tuple[str | Expr, ...] = ()
    view: Scalar | Struct | None = None
    span: Span = field(default=NOWHERE, compare=False)

    @property
    def type(self) -> Scalar | Struct:
        found = self.view or self.var.element
        for member in self.members:
            if isinstance(member, str):
                assert isinstance(found, Struct)
                inner = next(each.type for each in found.fields if each.name == member)
                found = inner.element if isinstance(inner, Array) else inner
        return found


@dataclass(frozen=True, slots=True)
class Unary:
    type: Scalar
    op: Literal["-", "~", "!"]
    operand: Expr


@dataclass(frozen=True, slots=True)
class Binary:
    """A C operator, or `min` or `max` of integers. Comparisons give INT; `&&` and `||` short-circuit."""

    type: Scalar
    op: str
    left: Expr
    right: Expr


@dataclass(frozen=True, slots=True)
class Cast:
    """`exact` promises that the value fits, as a loop counter fits its declared type."""

    type: Scalar
    operand: Expr
    exact: bool = False


@dataclass(frozen=True, slots=True)
class Select:
    """`?:`, which evaluates only the chosen side."""

    type: Scalar | Struct
    condition: Expr
    then: Expr
    otherwise: Expr


@dataclass(frozen=True, slots=True)
class Call:
    """A pure library function under its `double` name: `sqrtf(x)` is `sqrt` with a FLOAT argument."""

    type: Scalar
    function: str
    arguments: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Computed:
    """A value that the launch plan works out and passes in, such as an array's host address."""

    type: Scalar
    formula: Formula


Expr = Const | Ref | Unary | Binary | Cast | Select | Call | Computed

# Statements


@dataclass(frozen=True, slots=True)
class Declare:
    """In scope to the end of the enclosing block. Each variable is declared once.

    An array of scalars may start as a row-major tuple of constants, padded with zeros.
    The empty tuple zeroes a variable of any type.
    """

    var: Var
    value: Expr | tuple[Const, ...] | None = None
    span: Span = field(default=NOWHERE, compare=False)


@dataclass(frozen=True, slots=True)
class Assign:
    target: Ref
    value: Expr
    span: Span = field(default=NOWHERE, compare=False)


@dataclass(frozen=True, slots=True)
class Update:
    """`target = target op value`, which the user lets run in any order. `value` has the target's type.

    `op` is one of `+ * & | ^ && || min max fmin fmax`. `min` and `max` keep the target unless the value
    compares beyond it. Without `atomic`, a `reduce` clause names the target. With `takes_nan` they
    keep it only if it compares beyond the value, as `a > b ? a : b` does. `ir.combining` has the
    operators that later passes add.
    """

    target: Ref
    op: str
    value: Expr
    atomic: bool = False
    span: Span = field(default=NOWHERE, compare=False)
    takes_nan: bool = field(default=False, metadata=UNKEYED)


@dataclass(frozen=True, slots=True)
class Exchange:
    """Atomically `old = target; target = value`. `old` is declared earlier, and `value` may read it.

    Exchanges of one `family` may run in any order. One with none must keep its place.
    """

    target: Ref
    old: Var
    value: Expr
    span: Span = field(default=NOWHERE, compare=False)
    family: str = field(default="capture", metadata=UNKEYED)


@dataclass(frozen=True, slots=True)
class If:
    """`is_tile_guard` marks the test that skips the iterations a split added to fill its last tile."""

    condition: Expr
    then: Block
    otherwise: Block = ()
    span: Span = field(default=NOWHERE, compare=False)
    is_tile_guard: bool = False


@dataclass(frozen=True, slots=True)
class Axis:
    level: Literal["group", "local"]
    number: int

    def __str__(self) -> str:
        return f"{self.level}[{self.number}]"


@dataclass(frozen=True, slots=True)
class Loop:
    """`counter` runs up through [start, stop). All three are INDEX, and the body changes none of them.

    `name` is the C counter's name, by which clauses and recipes find the loop. `claim` is the user's
    word: `independent`, `trusted` (the same, but a provable dependence only keeps the loop in order),
    `parallel` (must be proved) or `sequential`. The other fields are the scheduler's: `parallel` records
    a proof that the iterations may run in any order. With the style `mma` or `async`, one of a GPU's
    instructions may stand in for the loop.

    A loop with C labels has `names`: the counter's, and then the labels. It answers to them all while `name`
    is one of them.
    """

    counter: Var
    start: Expr
    stop: Expr
    body: Block
    name: str
    claim: Literal["", "independent", "trusted", "parallel", "sequential"] = ""
    parallel: bool = False
    axis: Axis | None = None
    style: Literal["", "unroll", "vector", "threads", "scalar", "mma", "async"] = ""
    span: Span = field(default=NOWHERE, compare=False)
    names: tuple[str, ...] = field(default=(), metadata=UNKEYED)


@dataclass(frozen=True, slots=True)
class While:
    """Any loop that is not counted. `name` is the counter's, if it was written as a `for`.
    `names` are as in `Loop`.

    If it `is_steered`, the condition is a LONG variable, which the host may read to run the loop.
    """

    condition: Expr
    body: Block
    name: str = ""
    span: Span = field(default=NOWHERE, compare=False)
    style: Literal["", "scalar"] = field(default="", metadata=UNKEYED)
    is_steered: bool = field(default=False, metadata=UNKEYED)
    names: tuple[str, ...] = field(default=(), metadata=UNKEYED)


@dataclass(frozen=True, slots=True)
class Labeled:
    """A block that an `Exit` may leave: `break`, `continue`, `return`, `switch` and forward `goto`."""

    label: str
    body: Block
    span: Span = field(default=NOWHERE, compare=False)


@dataclass(frozen=True, slots=True)
class Exit:
    label: str
    span: Span = field(default=NOWHERE, compare=False)


@dataclass(frozen=True, slots=True)
class Barrier:
    """Only in a work item's code, after scheduling. `is_global` also orders accesses to device memory.

    With `batches`, it ends a batch of asynchronous copies, and waits until at most that many are unfinished.
    """

    is_global: bool = False
    span: Span = field(default=NOWHERE, compare=False)
    batches: int | None = field(default=None, metadata=UNKEYED)


Stmt = Declare | Assign | Update | Exchange | If | Loop | While | Labeled | Exit | Barrier
Block = tuple[Stmt, ...]

# Kernels

Dialect = Literal["nomp", "openacc", "openmp"]


@dataclass(frozen=True, slots=True)
class Source:
    """Where pointers lie in the parameter named `array`: in each `period` of its bytes, at `first`, and
    from there every `step` until `end`."""

    array: str
    period: int
    first: int
    end: int
    step: int


@dataclass(frozen=True, slots=True)
class Param:
    """Something that comes from outside the nest. The host passes one pointer for each, in order.

    `residence` says where it lives:

    - `value`: a scalar or struct, passed by its address and copied. The kernel may change its copy.
    - `field`: the same, but read from the device if its address is mapped, and zero if that is null.
    - `mapped`: an array that an `update` has mapped.
    - `constant`: an array of known shape that is only read, and is copied in if it is not mapped.
    - `result`: on the device if it is mapped, else copied in and back. For an array, `elements`
      is the range, in elements of its scalar type, as expressions over other parameters.

    `storage` is the bytes of the automatic variable that holds it, counted from the pointer. A mapping
    that reaches beyond them was made for some earlier variable. They are empty if nothing can map it.
    `is_original` says that the pointer cannot have been computed from a `restrict` one.
    `holder` is the size of the smallest array element, or target of a pointer, that it is part of, if any.
    It is 1 in a struct that has no array.

    An array with `sources` is made of the rows that those pointers lead to; see `ir.rows`. The one that
    `is_directory` says where each row is on the device. The host passes null for both.

    `contents` are the values of a small `const` array, if its initialiser is known, as `Declare` has them.
    """

    var: Var
    residence: Literal["value", "field", "mapped", "constant", "result"]
    jit: bool = False
    restrict: bool = False
    elements: tuple[Expr, Expr] | None = None
    span: Span = field(default=NOWHERE, compare=False)
    storage: tuple[int, int] | None = field(default=None, metadata=UNKEYED)
    is_original: bool = field(default=False, metadata=UNKEYED)
    holder: int = field(default=0, metadata=UNKEYED)
    sources: tuple[Source, ...] = field(default=(), metadata=UNKEYED)
    is_directory: bool = field(default=False, metadata=UNKEYED)
    contents: tuple[Const, ...] = field(default=(), metadata=UNKEYED)


@dataclass(frozen=True, slots=True)
class Argument:
    """A name or string is a `str`, quoted or not. `keyword` is empty for a positional argument."""

    value: int | float | bool | str
    keyword: str = ""
    span: Span = field(default=NOWHERE, compare=False)


@dataclass(frozen=True, slots=True)
class Annotation:
    """A scheduling clause: `transform`, `annotate`, or a domain's, as `sweep` or `stencil.sweep`."""

    name: str
    arguments: tuple[Argument, ...]
    span: Span = field(default=NOWHERE, compare=False)


@dataclass(frozen=True, slots=True)
class Semantics:
    """What the host's flags and pragmas say of arithmetic.

    `wraps` is for signed overflow, and `contracts` allows fused multiply-add. With `tests_exceptions`, the
    program looks at the floating-point exception flags. `reassociates` lets sums run in any order.
    """

    wraps: bool = False
    contracts: bool = True
    tests_exceptions: bool = False
    reassociates: bool = False


@dataclass(frozen=True, slots=True)
class Carried:
    """What a clause of the loop at `span` says of a variable that passes from one iteration to the next.

    It is a `scan`, or only its `last` value matters, or it is a `declared` reduction. Then `initializer` sets
    `out`, with `other` as the variable itself, and `combiner` takes `other` into `out`. They use no other.
    With a `length`, they apply to each of an array's first elements.
    """

    name: str
    kind: Literal["scan", "last", "declared"]
    span: Span
    out: Var | None = None
    other: Var | None = None
    initializer: Block = ()
    combiner: Block = ()
    length: int = 0


@dataclass(frozen=True, slots=True)
class Message:
    """What the host does for one kind of record; see `ir.output`. `loops` numbers the loops around it.

    `text` has a character for each byte. It is the format to `print`, whose strings were `spell`ed before,
    one character to a record. For `assert` it is the condition, file and function, with NULs between.
    """

    action: Literal["print", "spell", "flush", "exit", "abort", "assert"]
    text: str = ""
    is_error: bool = False
    loops: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class File:
    """A copy of a domain, a script or a hand-written kernel, which the build found as `name` in `folder`.

    `text` has a character for each byte.
    """

    folder: str
    name: str
    text: str

    @property
    def contents(self) -> bytes:
        return self.text.encode("latin-1")


@dataclass(frozen=True, slots=True)
class Kernel:
    """`directory` is the absolute folder of the source file, where domains and scripts are looked for.

    `key` is what tuning files know it by, where that is the digest of an earlier form. `files` stand in for
    those that a run cannot find. If it `is_optional`, other kernels of the program can do its work.
    """

    name: str
    params: tuple[Param, ...]
    body: Block
    annotations: tuple[Annotation, ...] = ()
    directory: str = ""
    span: Span = field(default=NOWHERE, compare=False)
    semantics: Semantics = field(default=Semantics(), metadata=UNKEYED)
    dialect: Dialect = field(default="nomp", metadata=UNKEYED)
    carried: tuple[Carried, ...] = field(default=(), metadata=UNKEYED)
    messages: tuple[Message, ...] = field(default=(), metadata=UNKEYED)
    key: str = field(default="", metadata=UNKEYED)
    files: tuple[File, ...] = field(default=(), metadata=UNKEYED)
    is_optional: bool = field(default=False, metadata=UNKEYED)

    @property
    def has_rows(self) -> bool:
        return any(each.sources for each in self.params)

    @property
    def has_script(self) -> bool:
        return any(each.name in ("transform", "annotate") for each in self.annotations)
