"""Walk a nest once, and list its memory accesses with polynomial subscripts and their iterations.

    for (i = 0; i < n; i++) { int at = 2 * i;  if (i > 0) b[at] = a[at - 1]; }

    =>  read  a[2*i - 1]   where 0 <= i < n and i - 1 >= 0
        write b[2*i]       the same

The walk carries each integer variable's polynomial along, so that `at` never shows in a subscript. A loop's
body is visited once, and stands for every iteration. So whatever the body assigns is made opaque on the way
in, and again on the way out. After an `if`, a variable that the branches leave different is a choice
between the two, or opaque.

The list has every access that can happen. It may have some that cannot: under a test on data, in a `while`
or after a `break`, the region is only an upper bound. Footprints and dependences are both read off it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import assert_never

from nomp.kernels import ir
from nomp.kernels.analysis.atoms import Counter, Piecewise, Poly, known
from nomp.kernels.analysis.ranges import NEVER, Condition, IterationSet, LoopFrame, negated
from nomp.kernels.analysis.symbolic import Evaluator, Oracle, Value, is_integer
from nomp.kernels.ir import walk
from nomp.kernels.ir.formula import Formula, Input


@dataclass(frozen=True, slots=True)
class Access:
    """`index` has a polynomial for each of the reference's subscripts, and `extents` for each dimension
    but the first. `within` is the byte offset inside the element. `stmt` is the statement that makes it.
    """

    ref: ir.Ref
    writes: bool
    stmt: ir.Stmt
    region: IterationSet
    index: tuple[Poly, ...]
    extents: tuple[Poly, ...]
    within: Poly
    needs: frozenset[Formula]

    @property
    def var(self) -> ir.Var:
        return self.ref.var

    @property
    def flat(self) -> Poly:
        """The row-major offset: in elements, or in bytes under a view."""
        total = self.index[0] if self.index else Poly.of(0)
        for extent, index in zip(self.extents, self.index[1:], strict=False):
            total = total * extent + index
        return total

    @property
    def first_byte(self) -> Poly:
        return self.flat * (1 if self.ref.view else self.var.element.size) + self.within


def _ceilings(stop: Poly) -> list[Poly]:
    """Both sides of a bound such as `min(first + size, n)`."""
    minima = (atom for atom in stop.atoms if isinstance(atom, Piecewise) and atom.op == "min")
    least = [atom for atom in minima if stop.terms.get((atom,)) == 1]
    return [stop - atom + operand for atom in least for operand in atom.operands]


class Trace(Evaluator):
    """`aliased` names variables that may change through another name."""

    def __init__(
        self, params: Iterable[ir.Param], body: ir.Block, oracle: Oracle, aliased: Iterable[ir.Var] = ()
    ) -> None:
        super().__init__(oracle, walk.written(body) | set(aliased))
        self.accesses: list[Access] = []
        self.frames: dict[ir.Var, LoopFrame] = {}
        self._after_exit = False
        for param in params:
            if param.residence in ("value", "field") and is_integer(param.var.type):
                self.variables[param.var] = Value(known(Input("value", param.var.name)))
        self._block(body)

    def inside(self, loop: ir.Loop) -> list[Access]:
        span = self.frames[loop.counter].accesses
        return self.accesses[span.start : span.stop]

    def enter(self, stmt: ir.Stmt) -> None:
        """Called before each statement, with `variables` and `region` as they are there."""

    @contextmanager
    def _within(self, region: IterationSet) -> Iterator[None]:
        outer, self.region = self.region, region
        yield
        self.region = outer

    def _under(self, condition: Condition) -> IterationSet:
        return replace(self.region, conditions=(*self.region.conditions, condition))

    def _block(self, block: ir.Block) -> None:
        with self._within(self.region):
            for stmt in block:
                self._statement(stmt)
                if self._after_exit and self.region.exact and walk.escapes((stmt,)):
                    self.region = replace(self.region, exact=False)

    def _statement(self, stmt: ir.Stmt) -> None:
        if isinstance(stmt, ir.While):
            self._loop(stmt, None, None)
            return
        self.enter(stmt)
        for expr in walk.evaluated(stmt):
            self._reads(expr, stmt)
        match stmt:
            case ir.Declare(var, value):
                if isinstance(var.type, ir.Array | ir.Struct) or not is_integer(var.type):
                    self.mutable.add(var)
                elif value is None or isinstance(value, tuple):
                    self.variables[var] = self.unknown(var.type)
                else:
                    self.variables[var] = self.modular(value)
            case ir.Assign() | ir.Update() | ir.Exchange():
                self._record(stmt.target, stmt, writes=True)
                if isinstance(stmt, ir.Assign) and stmt.target.var in self.variables and not stmt.target.view:
                    self.variables[stmt.target.var] = self.modular(stmt.value)
                else:
                    self._forget(walk.written([stmt]))
            case ir.If():
                self._branch(stmt)
            case ir.Loop():
                self._loop(stmt, *(self.settle(self.exact(end), ir.LONG) for end in (stmt.start, stmt.stop)))
            case ir.Labeled():
                self._block(stmt.body)
                self._forget(walk.written(stmt.body))
            case ir.Exit():
                self._after_exit = True
            case ir.Barrier():
                pass
            case _:
                assert_never(stmt)

    def _forget(self, changed: Iterable[ir.Var]) -> None:
        for var in changed:
            if var in self.variables:
                self.variables[var] = self.unknown(var.type)

    def _branch(self, stmt: ir.If) -> None:
        condition = self.condition(stmt.condition)
        before = {var: self.variables[var] for var in walk.written([stmt]) if var in self.variables}
        outcomes = []
        for block, taken in ((stmt.then, condition), (stmt.otherwise, negated(condition))):
            self.variables.update(before)
            with self._within(self._under(taken)):
                self._block(block)
            outcomes.append({var: self.variables[var] for var in before})
        # A need was worked out for one branch's iterations, so it does not carry past the branch.
        for var in before:
            then, otherwise = outcomes[0][var], outcomes[1][var]
            if then != otherwise:
                is_signed = isinstance(var.type, ir.Scalar) and var.type.kind == "signed"
                is_exact = is_signed and not (then.needs or otherwise.needs)
                merged = self._choice(condition, then, otherwise) if is_exact else None
                self.variables[var] = merged or self.unknown(var.type)
        # After `if (edge) continue;`, the rest of the block runs only away from the edge.
        for block, taken in ((stmt.then, condition), (stmt.otherwise, negated(condition))):
            if block and isinstance(block[-1], ir.Exit) and taken is not None:
                self.region = self._under(negated(taken))

    def _loop(self, loop: ir.Loop | ir.While, start: Value | None, stop: Value | None) -> None:
        depth = len(self.region.frames)
        needs, exact = self.region.needs, self.region.exact and not walk.escapes(loop.body)
        conditions = self.region.conditions
        if isinstance(loop, ir.Loop) and start and stop:
            needs |= start.needs | stop.needs
            # isl cannot bound a counter by `i * n`, so such a loop counts its trips instead.
            base = Poly.of(0) if start.poly.is_affine else start.poly
            counter = Counter(depth, None if base.terms else loop.counter)
            frame = self.frames[loop.counter] = LoopFrame(loop, counter, start.poly - base, stop.poly - base)
            self.variables[loop.counter] = Value(base + frame.counter)
            if base.terms:
                conditions += tuple(end - base - frame.counter - 1 for end in _ceilings(stop.poly))
        else:
            frame = LoopFrame(loop, Counter(depth))
        changed, first = walk.written(loop.body), len(self.accesses)
        inner = IterationSet((*self.region.frames, frame), conditions, needs, exact and bool(start))
        with self._within(inner):
            self._forget(changed)
            if isinstance(loop, ir.While):
                self.enter(loop)
                self._reads(loop.condition, loop)
            self._block(loop.body)
        self._forget(changed)
        frame.accesses = range(first, len(self.accesses))

    def _reads(self, expr: ir.Expr, stmt: ir.Stmt) -> None:
        guarded: list[tuple[ir.Expr, bool]] = []
        match expr:
            case ir.Select(_, test, then, otherwise):
                guarded = [(then, True), (otherwise, False)]
            case ir.Binary(_, "&&" | "||" as op, test, right):
                guarded = [(right, op == "&&")]
            case _:
                for operand in walk.operands(expr):
                    self._reads(operand, stmt)
                if isinstance(expr, ir.Ref) and (expr.indices or expr.var in self.mutable):
                    self._record(expr, stmt, writes=False)
                return
        self._reads(test, stmt)
        for operand, when in guarded:
            if any(ref.indices or ref.var in self.mutable for ref in walk.refs(operand)):
                condition = self.condition(test)
                with self._within(self._under(condition if when else negated(condition))):
                    self._reads(operand, stmt)

    def _record(self, ref: ir.Ref, stmt: ir.Stmt, *, writes: bool) -> None:
        if NEVER in self.region.conditions:
            return
        needs = set(self.region.needs)

        def polynomial(expr: ir.Expr) -> Poly:
            value = self.settle(self.offset(expr), ir.LONG)
            needs.update(value.needs)
            return value.poly

        index = tuple(map(polynomial, ref.indices))
        extents = tuple(map(polynomial, walk.extents(ref.var)[1:])) if len(index) > 1 else ()
        within, inner, remaining = Poly.of(0), ref.view or ref.var.element, list(ref.members)
        while remaining:
            name = remaining.pop(0)
            assert isinstance(inner, ir.Struct)
            member = next(each for each in inner.fields if each.name == name)
            position = Poly.of(0)
            for extent in member.type.shape if isinstance(member.type, ir.Array) else ():
                subscript = remaining.pop(0)
                assert not isinstance(subscript, str)
                position = position * (polynomial(extent) if extent else 0) + polynomial(subscript)
            inner = member.type.element if isinstance(member.type, ir.Array) else member.type
            within += position * inner.size + member.offset
        self.accesses.append(Access(ref, writes, stmt, self.region, index, extents, within, frozenset(needs)))
