"""Whether a block writes each element of an array before it reads it, so that the old contents cannot matter.

    for k < 8: near[k] = ...;  use(near[7 - k])             filled
    n = 0; for j: if (...) near[n++] = j;  for k < n: ...   filled, as far as it is read
    for k < 8: use(near[k]), near[k] = ...                  not filled

The block is followed forwards with one isl set: the elements that may still be unwritten, for each value of
the integers in scope. A store takes an element out, and a read must miss the set. Whatever is not affine is
a symbol of its own, which is forgotten when one of its variables changes. The set only ever errs on the
large side, and no launch is needed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce

import islpy as isl

from nomp.kernels import ir
from nomp.kernels.analysis.dependence.query import isl_budget
from nomp.kernels.analysis.linear import IndexPoly, Subexpression
from nomp.kernels.ir import arithmetic, walk
from nomp.kernels.ir.build import Names
from nomp.kernels.passes.canonical import flattened
from nomp.kernels.passes.extremes import with_plain_bounds
from nomp.kernels.passes.inductions import close_inductions

_ISL_OPERATIONS = 1_000_000
Monomial = tuple[Subexpression, ...]


def is_filled(array: ir.Var, block: ir.Block, *, wraps: bool) -> bool:
    """With `wraps`, signed overflow is defined."""
    block = with_plain_bounds(close_inductions(block, Names((), block), wraps))
    with isl_budget(_ISL_OPERATIONS):
        walker = _Walker(array, block, wraps)
        walker.block(block, walker.everything)
        return not walker.reads_old
    return False


def _is_integer(expr: ir.Expr | ir.Var) -> bool:
    return isinstance(expr.type, ir.Scalar) and expr.type.is_integer


def _without_padding(element: ir.Scalar | ir.Struct) -> list[tuple[int, int]]:
    """The ranges of bytes that belong to members."""
    fields = element.fields if isinstance(element, ir.Struct) else ()
    found = [
        (each.offset + start, each.offset + end)
        for each in fields
        for start, end in (
            [(0, element.size - each.offset)]
            if isinstance(each.type, ir.Array)
            else _without_padding(each.type)
        )
    ]
    return found or [(0, element.size)]


def _steering(array: ir.Var, block: ir.Block) -> set[ir.Var]:
    """The variables that decide which elements are touched. Following others would only cost time."""
    found = {loop.counter for loop in walk.loops(block)} | walk.in_extents([array])
    found |= walk.variables(*(ref for ref in walk.references(block) if ref.var == array))
    holding = (loop for loop in walk.loops(block) if array in walk.mentioned(loop.body))
    found |= walk.variables(*(end for loop in holding for end in (loop.start, loop.stop)))
    while True:
        count = len(found)
        for stmt in walk.statements(block):
            var = stmt.var if isinstance(stmt, ir.Declare) else walk.assigned_whole(stmt)
            if var in found and var and _is_integer(var):
                found |= walk.read([stmt])
        if len(found) == count:
            return found


class _Walker:
    """An element is its subscripts `e0, e1 ...`, and one of its bytes, `b`."""

    def __init__(self, array: ir.Var, block: ir.Block, wraps: bool) -> None:
        self.array, self.wraps = array, wraps
        self.reads_old = False
        self._is_trial = False
        self._names: dict[ir.Expr, str] = {}
        self._at_label: dict[str, list[isl.Set]] = defaultdict(list)
        self._steering = _steering(array, block)
        self._changing = walk.written(block) | walk.declared(block)
        refs = [ref for ref in walk.references(block) if ref.var == array and not ref.view]
        extents = walk.extents(array)
        self._is_flat = len(extents) == 1 or any(len(ref.indices) != len(extents) for ref in refs)
        terms = (term for ref in refs if self._is_flat for term in self._offset(ref).terms)
        strides = (self._stride(term) for term in terms)
        self._strides: list[Monomial] = [*dict.fromkeys(each for each in strides if each), ()]
        extents = (reduce(arithmetic.times, extents),) if self._is_flat else extents
        self._rank = len(self._strides) if self._is_flat else len(extents)
        inside = [f"0 <= e{k} < {self._text(each)}" for k, each in enumerate(extents)]
        held = " or ".join(f"{start} <= b < {end}" for start, end in _without_padding(array.element))
        self.everything = self._set(f"({held})", *inside * (len(self._strides) == 1))

    # Expressions

    def _expanded(self, expr: ir.Expr) -> IndexPoly:
        """An unsigned 64-bit value counts as the signed one with the same bits."""
        match expr:
            case ir.Const(kind, int(value)):
                return IndexPoly.of(value - (1 << 64) if kind.size == 8 and value >> 63 > 0 else value)
            case ir.Cast(kind, operand, exact) if _is_integer(operand):
                if exact or kind.size == 8 or arithmetic.includes(kind, arithmetic.scalar(operand)):
                    return self._expanded(operand)
            case ir.Binary(kind, "+" | "-" | "*" as op, left, right):
                if kind.size == 8 or (kind.kind == "signed" and not self.wraps):
                    a, b = self._expanded(left), self._expanded(right)
                    return a + b if op == "+" else a - b if op == "-" else a * b
        return IndexPoly.of(Subexpression(expr))

    def _offset(self, ref: ir.Ref) -> IndexPoly:
        return self._expanded(flattened(ref).indices[0])

    def _stride(self, term: Monomial) -> Monomial:
        """The `n` of `j * n`."""
        fixed = tuple(atom for atom in term if not walk.variables(atom.expr) & self._changing)
        return fixed if len(fixed) == len(term) - 1 else ()

    def _symbol(self, expr: ir.Expr) -> str:
        return self._names.setdefault(expr, f"p{len(self._names)}")

    def _sum(self, terms: Iterable[tuple[Monomial, int]]) -> str:
        parts = ["0"]
        for atoms, factor in terms:
            product = reduce(arithmetic.times, (atom.expr for atom in atoms)) if atoms else None
            parts.append(f"{factor} * {self._symbol(product)}" if product else str(factor))
        return " + ".join(parts)

    def _text(self, expr: ir.Expr) -> str:
        return self._sum(self._expanded(expr).terms.items())

    def _subscripts(self, ref: ir.Ref) -> list[str]:
        """`a[j * n + k]` has the subscripts `j` and `k`. Equal subscripts are one element for any `n`."""
        if not self._is_flat:
            return [self._text(index) for index in ref.indices]
        rows: dict[Monomial, list[tuple[Monomial, int]]] = {stride: [] for stride in self._strides}
        for term, factor in self._offset(ref).terms.items():
            stride = term if term in rows else self._stride(term)
            rows[stride].append((tuple(atom for atom in term if atom not in stride), factor))
        return [self._sum(terms) for terms in rows.values()]

    def _test(self, condition: ir.Expr, holds: bool) -> str:
        """Something that follows from the condition's value."""
        match condition:
            case ir.Binary(_, "&&" | "||" as op, left, right):
                word = "and" if (op == "&&") == holds else "or"
                return f"({self._test(left, holds)} {word} {self._test(right, holds)})"
            case ir.Binary(_, op, left, right) if op in arithmetic.COMPARISONS:
                is_plain = arithmetic.includes(ir.LONG, arithmetic.scalar(left))
                if is_plain and walk.variables(condition) & self._changing <= self._steering:
                    if not holds:
                        return self._test(arithmetic.negated(condition), True)
                    return f"{self._text(left)} {op.replace('==', '=')} {self._text(right)}"
        return "0 = 0"

    # Sets

    def _set(self, *constraints: str) -> isl.Set:
        element = ", ".join([*(f"e{k}" for k in range(self._rank)), "b"])
        symbols = ", ".join(["new", *self._names.values()])
        found = isl.Set(f"[{symbols}] -> {{ [{element}] : {' and '.join(constraints)} }}")
        return found.drop_unused_params()

    def _touched(self, ref: ir.Ref) -> isl.Set:
        if ref.view:
            return self._set("0 = 0")
        first, size, inner = 0, self.array.element.size, self.array.element
        for name in ref.members:
            if not isinstance(name, str) or not isinstance(inner, ir.Struct):
                break
            field = next(each for each in inner.fields if each.name == name)
            if isinstance(field.type, ir.Array):
                break
            first, size, inner = first + field.offset, field.type.size, field.type
        places = (f"e{k} = {text}" for k, text in enumerate(self._subscripts(ref)))
        return self._set(f"{first} <= b < {first + size}", *places)

    @staticmethod
    def _without(state: isl.Set, *symbols: str) -> isl.Set:
        for symbol in symbols:
            if (position := state.find_dim_by_name(isl.dim_type.param, symbol)) >= 0:
                state = state.project_out(isl.dim_type.param, position, 1)
        return state.coalesce()

    def _forgetting(self, state: isl.Set, changed: set[ir.Var], keep: ir.Expr | None = None) -> isl.Set:
        stale = (
            name for expr, name in self._names.items() if expr != keep and walk.variables(expr) & changed
        )
        return self._without(state, *stale)

    def _renewed(self, state: isl.Set, var: ir.Var) -> isl.Set:
        """The variable takes the value of the symbol `new`."""
        state = self._forgetting(state, {var}) & self._set(f"{self._symbol(ir.Ref(var))} = new")
        return self._without(state, "new")

    # Statements

    def block(self, block: ir.Block, unwritten: isl.Set) -> isl.Set:
        for stmt in block:
            unwritten = self._statement(stmt, unwritten)
        return unwritten

    def _trial(self, block: ir.Block, unwritten: isl.Set) -> isl.Set:
        """What the block leaves of a state that is only supposed."""
        saved = self._is_trial, self._at_label
        self._is_trial, self._at_label = True, defaultdict(list)
        unwritten = self.block(block, unwritten)
        self._is_trial, self._at_label = saved
        return unwritten

    def _read(self, stmt: ir.Stmt, unwritten: isl.Set) -> None:
        refs = walk.refs(*walk.evaluated(stmt)) if isinstance(stmt, ir.Assign) else walk.own_references(stmt)
        for ref in () if self._is_trial or self.reads_old else refs:
            self.reads_old |= ref.var == self.array and not unwritten.is_disjoint(self._touched(ref))

    def _statement(self, stmt: ir.Stmt, unwritten: isl.Set) -> isl.Set:
        if isinstance(stmt, ir.While):
            head = self._at_any_trip(stmt, unwritten)
            self._read(stmt, head)
            self.block(stmt.body, head & self._set(self._test(stmt.condition, True)))
            return head
        self._read(stmt, unwritten)
        match stmt:
            case ir.Loop():
                return self._loop(stmt, unwritten)
            case ir.If(condition, then, otherwise):
                first = self.block(then, unwritten & self._set(self._test(condition, True)))
                second = self.block(otherwise, unwritten & self._set(self._test(condition, False)))
                return (first | second).coalesce()
            case ir.Labeled(label, body):
                return reduce(isl.Set.union, [self.block(body, unwritten), *self._at_label.pop(label, [])])
            case ir.Exit(label):
                self._at_label[label].append(unwritten)
                return self._set("0 = 1")
            case ir.Assign(target) if target.var == self.array:
                if not target.view and all(isinstance(each, str) for each in target.members):
                    unwritten -= self._touched(target)
            case ir.Assign(ir.Ref(var, (), (), None), value) | ir.Declare(var, value):
                is_followed = var in self._steering and _is_integer(var)
                if is_followed and value is not None and not isinstance(value, tuple):
                    return self._renewed(unwritten & self._set(f"new = {self._text(value)}"), var)
        return self._forgetting(unwritten, walk.written([stmt]) | walk.declared([stmt]))

    def _at_any_trip(self, loop: ir.Loop | ir.While, unwritten: isl.Set) -> isl.Set:
        """Tries, for each running count, that all the elements below it have been written."""
        changed = walk.written(loop.body) | walk.declared([loop])
        head = self._forgetting(unwritten, changed)
        counts = (walk.written(loop.body) - walk.declared(loop.body)) & self._steering
        for count in sorted(filter(_is_integer, counts), key=str) if self.array in changed else ():
            below = self._set(f"e0 < {self._symbol(ir.Ref(count))}")
            if unwritten.is_disjoint(below) and self._trial(loop.body, head - below).is_disjoint(below):
                head -= below
        return head

    def _loop(self, loop: ir.Loop, unwritten: isl.Set) -> isl.Set:
        counter, start, stop = ir.Ref(loop.counter), self._text(loop.start), self._text(loop.stop)
        trip, changed = self._symbol(counter), walk.written(loop.body) | walk.declared([loop])
        trips = self._set(f"{start} <= {trip} < {stop}")
        head = after = self._at_any_trip(loop, unwritten)
        if self.array in changed:
            left = self._forgetting(self._trial(loop.body, self.everything & trips), changed, keep=counter)
            written = (self.everything & trips) - left
            head -= self._renewed(written & self._set(f"{trip} < new"), loop.counter)
            after -= self._without(written, trip)
        self.block(loop.body, head & trips)
        return after.coalesce()
