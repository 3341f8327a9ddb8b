"""Take a nest apart into statements, and find which of their instances must keep their order.

    for i: { double s = 0; for k: s += a[i][k]; y[i] = s; }

    S0 [i]      s[i] = 0                S0 [i] -> S1 [i, k]        S0 [i] -> S2 [i]
    S1 [i, k]   s[i] += a[i][k]         S1 [i, k] -> S1 [i, k']    for k < k'
    S2 [i]      y[i] = s[i]             S1 [i, k] -> S2 [i]

Any order of the instances that keeps these pairs gives the same result, bit for bit. A loop or an `if` is
taken apart only if isl can describe exactly when its body runs. Anything else, such as a `while` or a loop
with loaded bounds, stays whole inside one statement. Its accesses may then cover too much, which adds
dependences and never loses one. A local variable that several statements share has elements of its own
for each time that it is declared.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import islpy as isl

from nomp.kernels import ir
from nomp.kernels.analysis.atoms import Counter, Poly
from nomp.kernels.analysis.dependence.query import Memory, isl_budget, role_of
from nomp.kernels.analysis.polyhedral import elements, sets
from nomp.kernels.analysis.polyhedral.sets import Universe
from nomp.kernels.analysis.ranges import IterationSet
from nomp.kernels.analysis.sizes import capacity
from nomp.kernels.analysis.trace import Access, Trace
from nomp.kernels.ir import formula, walk
from nomp.kernels.ir.formula import Formula
from nomp.kernels.launch import Launch

_MOST_STATEMENTS = 32
_MOST_ACCESSES = 400
_DEEPEST = 8
# Launch values and counters this small can be skewed and tiled without overflow.
_LARGEST_VALUE = 1 << 40
_LARGEST_COUNTER = 1 << 50


class Unsuited(Exception):
    """The nest has no model, or no code can be made from it. The message says why.

    Launches that answer the `conditions` otherwise deserve another look.
    """

    def __init__(self, message: str, conditions: Sequence[Formula] = ()) -> None:
        super().__init__(message)
        self.conditions = conditions


@contextmanager
def analysing(launch: Launch, isl_operations: int) -> Iterator[None]:
    """What an analysis has asked of the launch restricts the variant only if it succeeds."""
    asked, is_finished = len(launch.guards), False
    try:
        with isl_budget(isl_operations):
            yield
            is_finished = True
        if not is_finished:
            raise Unsuited("its dependences are too intricate")
    except Unsuited:
        del launch.guards[asked:]
        raise


@dataclass(frozen=True, slots=True)
class Use:
    """An access, with the subscripts that name its element."""

    access: Access
    subscripts: tuple[Poly, ...]


@dataclass(eq=False, slots=True)
class Statement:
    """`body` runs once for each point of `domain`, which has the counters of `loops`."""

    body: ir.Block
    loops: tuple[ir.Loop, ...]
    counters: tuple[Counter, ...]
    region: IterationSet
    domain: isl.Set
    accesses: list[Access]
    uses: list[Use] = field(default_factory=list)

    def shared_loops(self, other: Statement) -> int:
        pairs = zip(self.counters, other.counters, strict=False)
        return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] is pair[1], pairs))


class _Places(Trace):
    """For each statement in source order, its iterations and where its accesses start."""

    def __init__(self, params: Iterable[ir.Param], body: ir.Block, launch: Launch) -> None:
        self.places: list[tuple[IterationSet, int]] = []
        super().__init__(params, body, launch.branch_on)
        self.places.append((self.region, len(self.accesses)))

    def enter(self, stmt: ir.Stmt) -> None:
        region = self.region
        if isinstance(stmt, ir.While):  # which is entered from within
            region = IterationSet(region.frames[:-1], region.conditions)
        self.places.append((region, len(self.accesses)))


class Model:
    """Of the loop in `body` that has this counter. `is_small` picks out loops that are better left whole.

    `locals` has the shared local variables, each with the number of loops around its declaration.
    """

    def __init__(
        self,
        params: tuple[ir.Param, ...],
        body: ir.Block,
        root: ir.Loop,
        launch: Launch,
        memory: Memory,
        is_small: Callable[[ir.Loop], bool],
    ) -> None:
        self._memory, self._is_small = memory, is_small
        body = walk.transform(body, lambda stmt: [_unfolded(stmt) if _is_loop(stmt, root) else stmt])
        self._trace = _Places(params, body, launch)
        at, unfolded = next(each for each in enumerate(walk.statements(body)) if _is_loop(each[1], root))
        self.root = root
        self.universe = Universe(self._trace.places[at][0], launch)
        self.statements: list[Statement] = []
        self.locals: dict[ir.Var, int] = {}
        if not self._is_control(unfolded, at, ()):
            raise Unsuited("its bounds are not affine")
        self._block((unfolded,), at, ())
        self._drop_idle_statements()
        self._name_elements()
        self._require_moderate()
        self.dependences = self._dependences()

    def row(self, statement: Statement, value: Poly) -> isl.Map | None:
        """A value as a function of the statement's instances, if counters and launch values give it."""
        if not all(Poly.of(atom).is_known or atom in statement.counters for atom in value.atoms):
            return None
        found, exact = self.universe.relation(IterationSet(), statement.counters, [value])
        return found if exact else None

    def touched(self, statement: Statement, use: Use) -> isl.Map:
        """From the statement's instances to the elements that the access may touch."""
        own = map(Poly.of, statement.counters[: self.locals.get(use.access.var, 0)])
        return self.universe.relation(use.access.region, statement.counters, [*own, *use.subscripts])[0]

    def before(self, first: Statement, second: Statement) -> isl.Map:
        """The pairs of instances that the source runs in this order."""
        shared = first.shared_loops(second)
        a, b = (sets.function(len(each.loops), *(f"i{k}" for k in range(shared))) for each in (first, second))
        is_earlier = self.statements.index(first) < self.statements.index(second)
        return a.lex_le_map(b) if is_earlier else a.lex_lt_map(b)

    def _counters(self, loops: Iterable[ir.Loop]) -> tuple[Counter, ...]:
        return tuple(self._trace.frames[loop.counter].counter for loop in loops)

    def _is_control(self, stmt: ir.Stmt, at: int, loops: tuple[ir.Loop, ...]) -> bool:
        if not isinstance(stmt, ir.Loop | ir.If) or not walk.blocks(stmt)[0] or walk.escapes((stmt,)):
            return False
        if isinstance(stmt, ir.Loop):
            loops += (stmt,)
            if self._is_small(stmt) or self._counters(loops)[-1].var is None or len(loops) > _DEEPEST:
                return False
        found, exact = self.universe.relation(self._trace.places[at + 1][0], self._counters(loops))
        if isinstance(stmt, ir.Loop) or not exact:
            return exact
        if stmt.otherwise:
            region = self._trace.places[at + 1 + _length(stmt.then)][0]
            exact = self.universe.relation(region, self._counters(loops))[1]
        is_convex = not stmt.otherwise and found.coalesce().n_basic_map() <= 1
        return exact and (is_convex or not all(map(self._is_small, walk.loops([stmt]))))

    def _block(self, block: ir.Block, at: int, loops: tuple[ir.Loop, ...]) -> None:
        starts = list(itertools.accumulate((_length((stmt,)) for stmt in block), initial=at))
        controls = [self._is_control(stmt, start, loops) for stmt, start in zip(block, starts, strict=False)]
        for first, beyond in self._pieces(block, controls, len(loops)):
            stmt, start = block[first], starts[first]
            if not controls[first]:
                self._add(block[first:beyond], start, starts[beyond], loops)
            elif isinstance(stmt, ir.Loop):
                self._block(stmt.body, start + 1, (*loops, stmt))
            elif isinstance(stmt, ir.If):
                self._block(stmt.then, start + 1, loops)
                self._block(stmt.otherwise, start + 1 + _length(stmt.then), loops)

    def _pieces(self, block: ir.Block, controls: list[bool], depth: int) -> Iterator[tuple[int, int]]:
        """Runs of the block. A variable stays in one, unless control that is taken apart cuts it."""
        last_use = {var: k for k, stmt in enumerate(block) for var in walk.mentioned((stmt,))}
        first = beyond = 0
        for position, stmt in enumerate(block):
            beyond = max(beyond, position + 1)
            if isinstance(stmt, ir.Declare):
                end = last_use.get(stmt.var, position) + 1
                if not any(controls[position:end]):
                    beyond = max(beyond, end)
                elif (
                    isinstance(stmt.var.element, ir.Scalar)
                    and stmt.value is None
                    and capacity(stmt.var) is not None
                ):
                    self.locals[stmt.var] = depth
                else:
                    raise Unsuited(f"its loops share the local variable `{stmt.var}`")
            if beyond == position + 1:
                yield first, beyond
                first = beyond

    def _add(self, body: ir.Block, at: int, beyond: int, loops: tuple[ir.Loop, ...]) -> None:
        body = tuple(each for each in body if not (isinstance(each, ir.Declare) and each.var in self.locals))
        if not body:
            return
        (region, first), (_, last) = self._trace.places[at], self._trace.places[beyond]
        own, counters = walk.declared(body), self._counters(loops)
        if walk.in_extents(own) & {*self.locals, *(loop.counter for loop in loops)}:
            raise Unsuited("it has a local array whose size varies")
        domain = self.universe.relation(region, counters)[0].domain().coalesce()
        accesses = [access for access in self._trace.accesses[first:last] if access.var not in own]
        if not self.universe.is_empty(domain):
            self.statements.append(Statement(body, loops, counters, region, domain, accesses))
            self.universe.assume(domain)
        if len(self.statements) > _MOST_STATEMENTS:
            raise Unsuited(f"it has over {_MOST_STATEMENTS} statements")

    def _drop_idle_statements(self) -> None:
        """A scalar such as a tile's end may have served only the bounds, which the domains now hold."""
        every = tuple(stmt for each in self.statements for stmt in each.body)
        for stmt in walk.statements(every):
            is_plain = not isinstance(stmt, ir.Update | ir.Exchange)
            special = {ref.var for ref in walk.own_references(stmt) if ref.view}
            if (special if is_plain else special | walk.written([stmt])) & self.locals.keys():
                raise Unsuited("it reduces into a local variable, or reads one as another type")
        unread = self.locals.keys() - walk.read(every)
        kept = [
            each for each in self.statements if walk.written(each.body) - walk.declared(each.body) - unread
        ]
        if len(kept) < len(self.statements):
            self.statements = kept
            self._drop_idle_statements()

    def _name_elements(self) -> None:
        by_variable: dict[ir.Var, list[tuple[Statement, Access]]] = defaultdict(list)
        for statement in self.statements:
            for access in statement.accesses:
                by_variable[access.var].append((statement, access))
        if sum(map(len, by_variable.values())) > _MOST_ACCESSES:
            raise Unsuited(f"it has over {_MOST_ACCESSES} accesses")
        for var, found in by_variable.items():
            accesses = [access for _, access in found]
            is_scalar = isinstance(var.type, ir.Scalar)
            rows = [()] * len(found) if is_scalar else elements.subscripts(self.universe, accesses)
            for (statement, access), row in zip(found, rows, strict=True):
                statement.uses.append(Use(access, row))

    def _require_moderate(self) -> None:
        universe = self.universe
        known = {name: Poly({term: 1}) for term, name in universe.symbols.fixed.items()}
        known = {name: value for name, value in known.items() if value.is_known}
        tests = (formula.within(each.formula(), -_LARGEST_VALUE, _LARGEST_VALUE) for each in known.values())
        limits = " and ".join(f"-{_LARGEST_VALUE} <= {name} <= {_LARGEST_VALUE}" for name in known)
        moderate = isl.Set(f"[{', '.join(known)}] -> {{ : {limits} }}")
        for statement in self.statements:
            names = [f"i{k}" for k in range(len(statement.loops))]
            limits = " and ".join(f"-{_LARGEST_COUNTER} <= {name} <= {_LARGEST_COUNTER}" for name in names)
            box = isl.Set(f"{{ [{', '.join(names)}] : {limits} }}")
            if not statement.domain.intersect_params(moderate).is_subset(box):
                raise Unsuited("its counters may be huge")
        if not universe.launch.branch_on(formula.every(tests)):
            raise Unsuited("its counters may be huge")

    def _dependences(self) -> dict[tuple[Statement, Statement], isl.Map]:
        changed = {use.access.var for each in self.statements for use in each.uses if use.access.writes}
        touched: dict[ir.Var, list[tuple[Statement, str, isl.Map]]] = defaultdict(list)
        for statement in self.statements:
            groups: dict[tuple[ir.Var, str], list[isl.Map]] = defaultdict(list)
            for use in statement.uses:
                if use.access.var in changed:
                    key = use.access.var, role_of(use.access, self._memory)
                    groups[key].append(self.touched(statement, use))
            for (var, role), maps in groups.items():
                touched[var].append((statement, role, sets.union(maps)))
        conflicts: dict[tuple[Statement, Statement], list[isl.Map]] = defaultdict(list)
        for found in touched.values():
            for (first, role, a), (second, other_role, b) in itertools.product(found, repeat=2):
                if role != other_role or role == "write":
                    conflicts[first, second].append(sets.agreeing(a, b))
        ordered = {
            pair: sets.union(maps).intersect(self.before(*pair)).intersect_params(self.universe.context)
            for pair, maps in conflicts.items()
        }
        return {pair: found.coalesce() for pair, found in ordered.items() if not found.is_empty()}


def _is_loop(stmt: ir.Stmt, loop: ir.Loop) -> bool:
    return isinstance(stmt, ir.Loop) and stmt.counter == loop.counter


def _length(block: ir.Block) -> int:
    return sum(1 for _ in walk.statements(block))


def _unfolded(root: ir.Stmt) -> ir.Stmt:
    """With each scalar declared apart from its first value, which makes that a write in the trace."""

    def apart(stmt: ir.Stmt) -> ir.Block:
        if not isinstance(stmt, ir.Declare) or isinstance(stmt.value, tuple | None):
            return (stmt,)
        return ir.Declare(stmt.var, None, stmt.span), ir.Assign(ir.Ref(stmt.var), stmt.value, stmt.span)

    return walk.with_blocks(root, lambda block: walk.transform(block, apart))
