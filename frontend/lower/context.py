"""The state of lowering one kernel.

Lowering is optimistic. It assumes, say, that a pointer is never reassigned, and when it later finds that
it is, it notes the fact and starts again. Facts only accumulate, so a few passes settle them.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from nomp.frontend.directives.marks import Marks
from nomp.frontend.lower.values import Number, Place, Target
from nomp.frontend.types import types
from nomp.frontend.types.types import CType, Refusal
from nomp.grammar import limits
from nomp.grammar.c.scopes import Declaration, Function
from nomp.grammar.c.settings import Settings
from nomp.grammar.c.syntax import Node, extent
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import Diagnostic, NompError, Span
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, walk

if TYPE_CHECKING:
    from nomp.frontend.lower.pointers import Cell
    from nomp.frontend.parameters import Outer

# For each pointer that is reassigned, the tags of what it may point into here. None where no code arrives.
Flow = dict[Hashable, frozenset[int]] | None
INITIAL = frozenset({0})
_SMALL = 12


class Reported(Exception):
    """This code depends on a declaration that has already drawn an error."""


def merged(*flows: Flow) -> Flow:
    live = [flow for flow in flows if flow is not None]
    keys = {key for flow in live for key in flow}
    return (
        {key: frozenset().union(*(flow.get(key, INITIAL) for flow in live)) for key in keys} if live else None
    )


class Knowledge:
    """What lasts from one pass to the next.

    `other_units` are the files whose functions are inlined. `linked` are the globals that those use, each
    with the file whose declaration stands for it.
    """

    def __init__(self) -> None:
        self.is_stale = self.has_stale_flows = False
        self.loop_flows: dict[Hashable, Flow] = {}
        self.tags: dict[Target, int] = {}
        self.bases: dict[int, Target] = {}
        self.definitions: dict[tuple[Unit, int], types.Definition] = {}
        self.other_units: set[Unit] = set()
        self.linked: dict[Declaration, Unit] = {}
        self.enumerators: dict[int, Number] = {}
        self._facts: set[Hashable] = set()
        self._assumed: set[Hashable] = set()
        self._names: dict[Hashable, str] = {}
        self._taken: set[str] = set()
        self._serials: Counter[str] = Counter()

    def begin_pass(self) -> None:
        if self.has_stale_flows:
            self.loop_flows.clear()
        self.is_stale, self.has_stale_flows, self._assumed = False, False, set()

    def assumes(self, *fact: Hashable) -> bool:
        """Whether the fact is known so far. If it is learned later, this pass is repeated."""
        self._assumed.add(fact)
        return fact in self._facts

    def learn(self, *fact: Hashable) -> None:
        self.is_stale |= fact in self._assumed and fact not in self._facts
        self._facts.add(fact)

    def name(self, hint: str, key: Hashable = None) -> str:
        """A unique identifier, the same for a key in every pass."""
        if key is None or key not in self._names:
            name = stem = re.sub(r"[^A-Za-z0-9_]+", "_", hint.strip("(*&])")[:60]) or "value"
            while name in self._taken or name[0].isdigit():
                self._serials[stem] += 1
                name = f"{'v' * stem[0].isdigit()}{stem}_{self._serials[stem]}"
            self._taken.add(name)
            self._names[key] = name
        return self._names[key]


@dataclass(slots=True)
class Jump:
    """Where a `break`, `continue`, `return` or `goto` lands."""

    label: str
    flows: list[Flow] = field(default_factory=list)
    node: Node | None = None


@dataclass(slots=True)
class Frame:
    """The kernel's own statement, or one inlined call. `calls` holds the call nodes that lead here."""

    function: Function
    calls: tuple[Node, ...] = ()
    callers: tuple[Function, ...] = ()
    variables: dict[int, Place] = field(default_factory=dict)
    typedefs: dict[int, CType] = field(default_factory=dict)
    gotos: dict[str, Jump] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)
    breaks: list[Jump] = field(default_factory=list)
    continues: list[Jump] = field(default_factory=list)
    returns: Jump | None = None
    result: Place | None = None


class Context:
    """`home` is the kernel's file, and `unit` that of the code in hand, which a call may change."""

    def __init__(self, unit: Unit, function: Function, region: Node, known: Knowledge, outer: Outer) -> None:
        self.unit, self.region, self.known, self.outer = unit, region, known, outer
        self.home = unit
        self.frame = Frame(function)
        self.block: list[ir.Stmt] = []
        self.prologue: list[ir.Stmt] = []
        self.tables: dict[int, tuple[Place, ir.Var, ir.Block]] = {}
        self.statics: dict[int, ir.Var] = {}
        self.errors: list[Diagnostic] = []
        self.flow: Flow = {}
        self.cells: dict[Hashable, Cell] = {}
        self.aliases = dict(outer.constants)
        self.live: dict[ir.Var, None] = {}
        self.copies: set[ir.Var] = set()
        self.counters: set[ir.Var] = set()
        self.atomics: set[ir.Var] = set()
        self.guesses: dict[int, str] = {}  # the function that each of these calls through a pointer runs
        self.marks = Marks()
        self.node = region
        self.unevaluated = 0
        self.in_static_data = False
        self._seen: Counter[Hashable] = Counter()
        self._depths: Counter[str] = Counter()
        self._statements = self._operations = 0

    @property
    def settings(self) -> Settings:
        """Those of the kernel as a whole."""
        return self.home.settings.shared_with(each.settings for each in self.known.other_units)

    @property
    def char(self) -> types.Arithmetic:
        like = "unsigned char" if "__CHAR_UNSIGNED__" in self.unit.source.macros else "signed char"
        return types.Arithmetic("char", types.NAMED[like].scalar)

    @property
    def wchar(self) -> types.Arithmetic:
        words = self.unit.source.macros.get("__WCHAR_TYPE__", "int").split()
        return types.NAMED["unsigned " * ("unsigned" in words) + ("short" if "short" in words else "int")]

    @property
    def span(self) -> Span:
        return self.unit.span(self.node)

    def is_in_region(self, offset: int) -> bool:
        start, end = extent(self.region)
        return self.unit is self.home and start <= offset < end

    @contextmanager
    def inside(self, unit: Unit, node: Node) -> Iterator[None]:
        """Read code that may be another file's. `node` stands in that file."""
        saved = self.unit, self.node
        if unit is not self.unit:
            self.unit, self.node = unit, node
        try:
            yield
        finally:
            self.unit, self.node = saved

    def key(self, *parts: Hashable) -> Hashable:
        """Identifies this visit to something, in the same way in every pass."""
        key = (parts, tuple(map(id, self.frame.calls)), bool(self.unevaluated))
        self._seen[key] += 1
        return key, self._seen[key]

    def variable(self, hint: str, kind: ir.Type, *key: Hashable) -> ir.Var:
        var = ir.Var(self.known.name(hint, self.key(hint, *key)), kind, hint)
        self.live[var] = None
        return var

    def emit(self, *statements: ir.Stmt) -> None:
        self.block += statements

    @contextmanager
    def capture(self) -> Iterator[list[ir.Stmt]]:
        saved, self.block = self.block, []
        try:
            yield self.block
        finally:
            self.block = saved

    @contextmanager
    def scope(self) -> Iterator[None]:
        count = len(self.live)
        try:
            yield
        finally:
            while len(self.live) > count:
                self.live.popitem()

    @contextmanager
    def without_effects(self) -> Iterator[None]:
        """For the operand of `sizeof` and the like."""
        flow = merged(self.flow)
        self.unevaluated += 1
        try:
            with self.capture(), self.scope():
                yield
        finally:
            self.unevaluated -= 1
            self.flow = flow

    @contextmanager
    def at(
        self, node: Node, nesting: str = "expressions", deepest: int = limits.EXPRESSION_DEPTH
    ) -> Iterator[None]:
        """Count the node against the limits, and give its place to any refusal."""
        saved, self.node = self.node, node
        self._depths[nesting] += 1
        self._operations += 1
        self._statements += nesting == "statements"
        try:
            if self._depths[nesting] > deepest:
                raise limits.exceeded(f"these {nesting} nest deeper than", deepest, self.span)
            if self._statements > limits.STATEMENTS:
                what = "with its calls inlined, this kernel has more statements than"
                raise limits.exceeded(what, limits.STATEMENTS, self.home.span(self.region))
            if self._operations > limits.OPERATIONS:
                raise self.too_large()
            yield
        except Refusal as refusal:
            raise NompError(refusal.rule, refusal.message, self.span, refusal.help) from None
        finally:
            self.node = saved
            self._depths[nesting] -= 1

    def too_large(self) -> NompError:
        what = "with its calls inlined, this kernel has more operations than"
        return limits.exceeded(what, limits.OPERATIONS, self.home.span(self.region))

    def is_stable(self, expr: ir.Expr) -> bool:
        """Whether a small expression has the same value wherever its variables are in scope."""
        if arithmetic.is_larger(expr, _SMALL):
            return False
        return not any(ref.indices or self.known.assumes("written", ref.var.name) for ref in walk.refs(expr))

    def pin(self, expr: ir.Expr, hint: str = "value") -> ir.Expr:
        """The value that an expression has now."""
        if self.is_stable(expr):
            return expr
        var = self.variable(hint, expr.type, "pinned")
        self.copies.add(var)
        self.emit(ir.Declare(var, expr, self.span))
        return ir.Ref(var)

    def jump(self, target: Jump) -> None:
        target.flows.append(self.flow)
        target.node = target.node or self.node
        self.emit(ir.Exit(target.label, self.span))
        self.flow = None

    def new_jump(self, hint: str) -> Jump:
        return Jump(self.known.name(hint, self.key(hint, "label")))
