"""Check that the values which loopy's transforms move are still right where they are used.

`add_prefetch` and `precompute` read an array earlier than the program did, `assignment_to_subst` reads it
later, and `buffer_array` writes it later. loopy checks none of this.

    for d: t[d] = f(x[d]);  ...;  y[i] = t[i + 1]     =>     ...;  probe = x[i + 1];  y[i] = t[i + 1]

Each use of such a temporary gets a probe, which reads what the temporary's element was computed from. The
temporary is stale if a store reaches a probe after the temporary was filled, which is a flow dependence.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence

from nomp.annotations.loopy.statements import NoCForm
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.dependence.query import ANY_ORDER, Memory, Selector, first_live, hazards
from nomp.kernels.analysis.trace import Trace
from nomp.kernels.ir import build, walk
from nomp.kernels.launch import Launch


class Copies:
    """`temporaries` stand in for expressions, or for parts of arrays."""

    def __init__(
        self, params: Sequence[ir.Param], body: ir.Block, temporaries: Collection[ir.Var], launch: Launch
    ) -> None:
        self.params = tuple(params)
        self.body = body
        self.launch = launch
        self.names = build.Names(params, body)
        self.stores: dict[ir.Var, list[ir.Stmt]] = {var: [] for var in temporaries}
        for stmt in walk.statements(body):
            if (var := _defined(stmt)) in self.stores:
                assert var
                self.stores[var].append(stmt)
        self.changing = walk.written(body) | _declared_with_value(body)

    def check_fresh(self, temporary: ir.Var) -> None:
        """Refuse if what the temporary was computed from changes between then and a use."""
        life, sources = self._life(temporary), self._sources(temporary)
        for store in self.stores[temporary]:
            _check_own_slots(life, store, _target(store), sources)
        if not (changed := sources & (walk.written(life) | _declared_with_value(life))):
            return
        probed, probes = self._with_probes(life, temporary)
        for var in sorted(changed, key=str):
            if probes is None or self._reaches(life, probed, var, probes):
                raise NoCForm(
                    f"`{temporary}` would be stale: the kernel changes `{var}` between computing "
                    f"`{temporary}` from it and using `{temporary}`"
                )

    def check_buffer(self, buffer: ir.Var, array: ir.Var) -> None:
        """Refuse if the array itself is used where the buffer holds its newer values."""
        life = self._life(buffer)
        if exits := walk.escapes(life):
            raise NoCForm(f"the exit at line {exits[0].span.line} would skip storing `{buffer}` to `{array}`")
        copies = [stmt for stmt in walk.statements(life) if _is_copy(stmt, {buffer, array})]
        stores = [stmt for stmt in copies if _defined(stmt) == array]
        for copy in copies:
            refs = {ref.var: ref for ref in (_target(copy), _value(copy)) if isinstance(ref, ir.Ref)}
            _check_own_slots(life, copy, refs[buffer], walk.variables(*refs[array].indices))
        once = self._once(life)
        trace = Trace(self.params, _replaced(self.body, life, (once,)), self.launch.branch_on)
        own = set(map(id, copies))
        sides = _made_by(stores, array), lambda access: access.var == array and id(access.stmt) not in own
        if self._conflict(trace, once, "a0 = b0", sides):
            raise NoCForm(f"the kernel uses an element of `{array}` while `{buffer}` holds it")
        for loop in walk.loops(life):
            if self._conflict(trace, loop, ANY_ORDER, (_made_by(stores, array),) * 2):
                raise NoCForm(f"two elements of `{buffer}` may stand for the same element of `{array}`")

    def probed_body(self) -> ir.Block:
        """The body, with the reads that it would make if no temporary were stored."""
        body = self.body
        for temporary in self.stores:
            body = self._with_probes(body, temporary)[0] if self._sources(temporary) & self.changing else body
        return body

    def check_inlinable(self, temporary: ir.Var) -> None:
        """Refuse unless each use sees the value that its own iteration would compute."""
        if len(self.stores[temporary]) != 1:
            raise NoCForm(f"`{temporary}` is assigned more than once, so it is no substitution rule")
        (store,) = self.stores[temporary]
        life = self._life(temporary)
        around = {loop.counter for loop in walk.loops(life) if _contains(loop, store)}
        if (self._sources(temporary) & around) - walk.variables(*_target(store).indices):
            raise NoCForm(f"`{temporary}` keeps its value from one iteration to the next")
        self.check_fresh(temporary)

    def _life(self, temporary: ir.Var) -> ir.Block:
        """The statements of the temporary's own block, from its first store to its last use."""
        blocks = (self.body, *(inner for stmt in walk.statements(self.body) for inner in walk.blocks(stmt)))
        for block in blocks:
            if any(isinstance(stmt, ir.Declare) and stmt.var == temporary for stmt in block):
                using = [
                    position
                    for position, stmt in enumerate(block)
                    if temporary in walk.mentioned((stmt,)) or _defined(stmt) == temporary
                ]
                return block[using[0] : using[-1] + 1] if using else ()
        return ()

    def _sources(self, temporary: ir.Var, seen: frozenset[ir.Var] = frozenset()) -> set[ir.Var]:
        found: set[ir.Var] = set()
        for var in walk.variables(*map(_value, self.stores[temporary])) - seen - {temporary}:
            found |= self._sources(var, seen | {temporary}) if var in self.stores else {var}
        return found

    def _meaning(self, use: ir.Ref, depth: int = 0) -> ir.Expr | None:
        """The expression that this element of a temporary holds, if its subscripts can be traced back."""
        if len(stores := self.stores[use.var]) != 1 or depth > len(self.stores):
            return None
        target, value = _target(stores[0]), _value(stores[0])
        filling = {loop.counter for loop in walk.loops(self._life(use.var)) if _contains(loop, stores[0])}
        if len(target.indices) != len(use.indices):
            return None
        solved: dict[ir.Var, ir.Expr] = {}
        for stored, used in zip(target.indices, use.indices, strict=True):
            gap = linear.expand(used) - linear.expand(stored)
            for counter in sorted(walk.variables(stored) & filling - solved.keys(), key=str):
                atom = linear.Subexpression(ir.Ref(counter))
                if linear.expand(stored).terms.get((atom,)) == 1:
                    solved[counter] = linear.rebuild(gap + atom)
                    break

        def at_use(expr: ir.Expr) -> ir.Expr:
            if isinstance(expr, ir.Ref):
                return solved.get(expr.var) or walk.with_subscripts(expr, _simplified)
            return expr

        value = walk.rewrite(value, at_use)
        if walk.variables(value) & filling - walk.variables(*use.indices):
            return None
        inner = {ref: self._meaning(ref, depth + 1) for ref in walk.refs(value) if ref.var in self.stores}
        if None in inner.values():
            return None
        return walk.rewrite(
            value, lambda expr: (inner.get(expr) if isinstance(expr, ir.Ref) else None) or expr
        )

    def _with_probes(self, block: ir.Block, temporary: ir.Var) -> tuple[ir.Block, set[ir.Var] | None]:
        """Also gives the probes' variables, or None if some use cannot be traced back."""
        probes: set[ir.Var] = set()
        is_traced = True

        def probed(stmt: ir.Stmt) -> Iterator[ir.Stmt]:
            nonlocal is_traced
            for use in dict.fromkeys(ref for ref in walk.refs(*walk.evaluated(stmt)) if ref.var == temporary):
                value = None if isinstance(stmt, ir.While) else self._meaning(use)
                is_traced &= value is not None
                if value is not None:
                    probes.add(probe := self.names.var("probe", value.type))
                    yield ir.Declare(probe, value, stmt.span)
            yield stmt

        return walk.transform(block, probed), probes if is_traced else None

    def _reaches(self, life: ir.Block, probed: ir.Block, var: ir.Var, probes: set[ir.Var]) -> bool:
        """Whether a store to `var` comes before a probe of the same element."""
        questions: list[tuple[ir.Loop | ir.While, str, Sequence[ir.Stmt], Sequence[ir.Stmt]]] = []

        def ask(loop: ir.Loop | ir.While, order: str, early: ir.Block, late: ir.Block) -> None:
            stores = [stmt for stmt in walk.statements(early) if _defined(stmt) == var]
            reads = [
                stmt
                for stmt in walk.statements(late)
                if isinstance(stmt, ir.Declare) and stmt.var in probes and var in walk.read([stmt])
            ]
            questions.extend([(loop, order, stores, reads)] if stores and reads else [])

        def visited(block: ir.Block) -> ir.Block:
            # A dependence inside one pass through a block is asked of a loop with one trip around it.
            once = self._once(tuple(walk.with_blocks(stmt, visited) for stmt in block))
            for position, stmt in enumerate(once.body):
                ask(once, "a0 = b0", once.body[:position], (stmt,))
                if isinstance(stmt, ir.Loop | ir.While):
                    ask(stmt, "a0 < b0", stmt.body, stmt.body)
            return (once,)

        trace = Trace(self.params, _replaced(self.body, life, visited(probed)), self.launch.branch_on)
        return any(
            not isinstance(var.type, ir.Array)
            or isinstance(loop, ir.While)
            or var in walk.declared(loop.body)
            or self._conflict(trace, loop, order, (_made_by(stores, var, writes=True), _made_by(reads, var)))
            for loop, order, stores, reads in questions
        )

    def _once(self, body: ir.Block) -> ir.Loop:
        return ir.Loop(self.names.var("once"), build.index(0), build.index(1), body, "")

    def _conflict(self, trace: Trace, loop: ir.Loop, order: str, sides: tuple[Selector, Selector]) -> bool:
        found = hazards(trace, [loop], Memory(peek=self.launch.peek), order, sides)
        return first_live(found, self.launch.branch_on) is not None


def _check_own_slots(life: ir.Block, copy: ir.Stmt, slot: ir.Ref, sources: set[ir.Var]) -> None:
    """Refuse if a loop copies one value after another through a slot that is also used outside that loop."""
    for loop in walk.loops(life):
        if not _contains(loop, copy) or loop.counter in walk.variables(*slot.indices):
            continue
        outside = _replaced(life, (loop,), ())
        if sources & {loop.counter, *_declared_with_value(loop.body)} and slot.var in walk.mentioned(outside):
            raise NoCForm(
                f"`{slot.var}` holds the value of one iteration of `{loop.name}` at a time, but the schedule "
                "uses it outside that loop",
                "keep the copy and its uses in one loop, or sweep that loop",
            )


def _defined(stmt: ir.Stmt) -> ir.Var | None:
    if isinstance(stmt, ir.Declare):
        return None if stmt.value is None else stmt.var
    return target.var if (target := walk.target(stmt)) else None


def _declared_with_value(block: ir.Block) -> set[ir.Var]:
    return {each.var for each in walk.statements(block) if isinstance(each, ir.Declare) and _defined(each)}


def _target(store: ir.Stmt) -> ir.Ref:
    target = ir.Ref(store.var) if isinstance(store, ir.Declare) else walk.target(store)
    assert target
    return target


def _value(store: ir.Stmt) -> ir.Expr:
    return (build.index(0), *walk.evaluated(store))[-1]


def _simplified(index: ir.Expr) -> ir.Expr:
    return linear.simplify(index) if index.type == ir.INDEX else index


def _is_copy(stmt: ir.Stmt, between: set[ir.Var]) -> bool:
    return (
        bool(_defined(stmt))
        and isinstance(value := _value(stmt), ir.Ref)
        and {_defined(stmt), value.var} == between
    )


def _contains(loop: ir.Loop, stmt: ir.Stmt) -> bool:
    return any(each is stmt for each in walk.statements(loop.body))


def _made_by(statements: Iterable[ir.Stmt], var: ir.Var, *, writes: bool = False) -> Selector:
    chosen = set(map(id, statements))
    return lambda access: access.var == var and id(access.stmt) in chosen and (access.writes or not writes)


def _replaced(block: ir.Block, run: ir.Block, new: ir.Block) -> ir.Block:
    """The block, with `new` in the place of some neighbouring statements at any depth."""
    for position, stmt in enumerate(block):
        if stmt is run[0]:
            return block[:position] + new + block[position + len(run) :]
    return tuple(walk.with_blocks(stmt, lambda inner: _replaced(inner, run, new)) for stmt in block)
