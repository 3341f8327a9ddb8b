"""Follow the host's statements.

A loop without pragmas is followed once, with its counter as a range. A loop with pragmas is followed
through its first two iterations, and then through two more that stand for all the rest.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace

from pycparser import c_ast

from nomp.frontend.types.types import Arithmetic, Pointer
from nomp.grammar.c.scopes import Declaration
from nomp.grammar.c.syntax import Directive, Node, descendants, extent
from nomp.lint.flow import numbers
from nomp.lint.flow.calls import Caller
from nomp.lint.flow.machine import Lvalue, Sweep
from nomp.lint.flow.numbers import RUNS, Grade, SampledInteger
from nomp.lint.flow.state import Block, Cells, PointsTo, State, blocks_in

_EXACT_PASSES, _USUAL_PASSES, _MOST_PASSES = 2, 4, 9
_CHANGES = ("++", "--", "p++", "p--")
Memory = dict[Block, Cells]


@dataclass(slots=True)
class Exits:
    """The states that leave a loop or a `switch`, and those that start its next iteration."""

    is_loop: bool
    breaks: list[State | None] = field(default_factory=list)
    continues: list[State | None] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Count:
    counter: Lvalue
    first: SampledInteger
    step: SampledInteger
    trips: SampledInteger

    def at(self, trip: SampledInteger | None) -> SampledInteger | None:
        return numbers.apply("+", self.first, numbers.apply("*", trip, self.step))


class Runner(Caller):
    exits: list[Exits]
    assignments: dict[int, dict[Declaration | None, None]]

    def directive(self, node: Directive) -> None:
        raise NotImplementedError

    def has_pragmas(self, node: Node) -> bool:
        raise NotImplementedError

    def run(self, node: Node | None) -> None:
        if node is None or (not self.state and not self.frames[-1].gotos):
            return
        self.step()
        match node:
            case c_ast.Compound():
                for each in node.block_items or ():
                    self.run(each)
            case c_ast.Label():
                self._label(node)
            case _ if not self.state:
                pass
            case Directive():
                self.directive(node)
            case c_ast.DeclList():
                for each in node.decls:
                    self.run(each)
            case c_ast.Decl():
                self._declaration(node)
            case c_ast.If():
                self._branch(node)
            case c_ast.For() | c_ast.While() | c_ast.DoWhile():
                self._loop(node)
            case c_ast.Switch():
                self._switch(node)
            case c_ast.Break() | c_ast.Continue() | c_ast.Return() | c_ast.Goto():
                self._jump(node)
            case c_ast.Case() | c_ast.Default():
                self.abandon(self.ledger.blocks)
            case c_ast.Typedef() | c_ast.EmptyStatement() | c_ast.Pragma() | c_ast.StaticAssert():
                pass
            case _:
                self.typed(node)

    def _declaration(self, node: Node) -> None:
        if (
            node.name
            and not isinstance(node.type, c_ast.FuncDecl)
            and not {"static", "extern"} & {*node.storage}
        ):
            self.frames[-1].variables[id(node)] = place = self.declare(node)
            if node.init:
                self.initialise(place, node.init, node.name)

    def _jump(self, node: Node) -> None:
        frame = self.frames[-1]
        value = self.value(node.expr) if isinstance(node, c_ast.Return) and node.expr else None
        loops = [each for each in self.exits if each.is_loop]
        if self.state and isinstance(node, c_ast.Return):
            frame.returns.append((self.state, value))
        elif self.state and isinstance(node, c_ast.Goto):
            frame.gotos.setdefault(node.name, []).append(self.state)
        elif isinstance(node, c_ast.Break) and self.exits:
            self.exits[-1].breaks.append(self.state)
        elif loops:
            loops[-1].continues.append(self.state)
        self.state = None

    def _label(self, node: Node) -> None:
        frame = self.frames[-1]
        self.state = self.merged([*frame.gotos.pop(node.name, []), self.state])
        jumps = (
            each for each in frame.function.nodes if isinstance(each, c_ast.Goto) and each.name == node.name
        )
        if any(extent(each)[0] > extent(node)[0] for each in jumps):  # a loop that is not followed
            self.abandon(self.ledger.blocks)
        self.run(node.stmt)

    def _branch(self, node: Node) -> None:
        condition, outcomes = self.value(node.cond), []
        arms, now = self.fork(condition), self.ledger.tick()
        for state, arm in zip(arms, (node.iftrue, node.iffalse), strict=True):
            self.state = state
            is_rare = bool(
                self.loop and all(arms) and self.state and not any(self.state.path[-1].taken.low[1:])
            )
            self.run(arm)
            if is_rare and self.state:  # likely the last iteration, which no other follows
                for block, status in self.state.statuses.items():
                    facts = tuple(each for each in status.facts if each.time < now)
                    self.state.statuses[block] = replace(status, facts=facts)
            outcomes.append(self.state)
        self.state = self.merged(outcomes)

    def _switch(self, node: Node) -> None:
        value, exits = self.number(node.cond), Exits(is_loop=False)
        items = (node.stmt.block_items or []) if isinstance(node.stmt, c_ast.Compound) else [node.stmt]
        entries: dict[int, State | None] = {}
        for case in items:
            if isinstance(case, c_ast.Case):
                entries[id(case)], self.state = self.fork(numbers.apply("==", value, self.number(case.expr)))
        default = next((each for each in items if isinstance(each, c_ast.Default)), None)
        entries[id(default)], self.state = self.state, None
        self.exits.append(exits)
        for item in items:
            self.state = self.merged([self.state, entries.get(id(item))])
            for each in item.stmts or () if isinstance(item, c_ast.Case | c_ast.Default) else [item]:
                self.run(each)
        self.exits.pop()
        self.state = self.merged([*exits.breaks, self.state, entries.get(id(None))])

    # Loops

    def _loop(self, node: Node) -> None:
        self.run(getattr(node, "init", None))
        exits = Exits(is_loop=True)
        self.exits.append(exits)
        if self.sweep or not self.has_pragmas(node):
            self._sweep(node, exits)
        else:
            saved = self.loop, self.doubts, self.is_any_iteration
            self.loop = object()
            self._iterate(node, exits)
            self.loop, self.doubts, self.is_any_iteration = saved
        self.exits.pop()

    def _assigned(self, *roots: Node | None) -> list[Lvalue]:
        """The variables that some code assigns to, or takes the address of."""
        for root in roots:
            if root and id(root) not in self.assignments:
                names = filter(None, map(_changed_name, descendants(root)))
                self.assignments[id(root)] = {
                    self.unit.resolve(each.name, extent(each)[0]): None for each in names
                }
        return [
            place
            for root in roots
            if root
            for each in self.assignments[id(root)]
            if (place := self.variable(each))
        ]

    def _count(self, node: Node) -> Count | None:
        """Of `for (...; i < bound; i += step)` and its like."""
        test, advance = node.cond, getattr(node, "next", None)
        if not isinstance(test, c_ast.BinaryOp) or not isinstance(test.left, c_ast.ID):
            return None
        if isinstance(advance, c_ast.UnaryOp) and advance.op in _CHANGES:
            target, amount, is_up = advance.expr, None, "+" in advance.op
        elif isinstance(advance, c_ast.Assignment) and advance.op in ("+=", "-="):
            target, amount, is_up = advance.lvalue, advance.rvalue, advance.op == "+="
        else:
            return None
        counter = self.place(test.left)
        allowed = ("<", "<=", "!=") if is_up else (">", ">=", "!=")
        if getattr(target, "name", None) != test.left.name or test.op not in allowed:
            return None
        if not isinstance(counter.type, Arithmetic) or any(
            each.address == counter.address for each in self._assigned(node.stmt)
        ):
            return None
        first, bound = self.number(test.left), self.number(test.right)
        size = self.number(amount) if amount else numbers.ONE
        if not first or not bound or not size or size.varies:
            return None
        distance = numbers.apply("-", *((bound, first) if is_up else (first, bound)))
        distance = numbers.apply("+", distance, numbers.constant(test.op in ("<=", ">=")))
        if size != numbers.ONE:
            distance = numbers.apply(
                "/", numbers.apply("+", distance, numbers.apply("-", size, numbers.ONE)), size
            )
        step = size if is_up else numbers.apply("-", numbers.ZERO, size)
        return Count(counter, first, step, distance) if distance and step else None

    def _body(self, node: Node, exits: Exits) -> None:
        self.run(node.stmt)
        self.state = self.merged([*exits.continues, self.state])
        exits.continues.clear()

    def _sweep(self, node: Node, exits: Exits) -> None:
        if not self.state:
            return
        if isinstance(node, c_ast.DoWhile) and getattr(node.cond, "value", "") == "0":
            self._body(node, exits)
            self.state = self.merged([*exits.breaks, self.state])
            return
        frame, outer = self.frames[-1], self.sweep
        before, path, returned = dict(self.state.memory), self.state.path, len(frame.returns)
        count = self._count(node)
        if count and count.trips.constant is not None and count.trips.constant <= 0:
            return
        self.sweep = sweep = outer or Sweep(len(path))
        for place in self._assigned(node.stmt, node.cond, getattr(node, "next", None)):
            if isinstance(place.type, Arithmetic | Pointer):
                self.store(place, self.moved(self.load(place), None))
        entry, skipped = self.state.copy(), None
        if count:
            self.store(count.counter, self._all_values(node, count))
        else:
            self.run(None if isinstance(node, c_ast.DoWhile) else node.cond)
            self.state, skipped = self.fork(None)
        self._body(node, exits)
        if self.state and not count:
            self.run(getattr(node, "next", None) or node.cond)
        ends = [*exits.breaks, self.state]
        # Values may be those of any iteration, but a loop that allocates is taken to run.
        self.state, self.sweep = self.merged([*ends, skipped] if any(ends) or not count else [entry]), outer
        leaving = [self.state, *(state for state, _ in frame.returns[returned:])]
        leaving += [
            state for states in frame.gotos.values() for state in states if state.path[: len(path)] == path
        ]
        for position in range(returned, len(frame.returns)):
            state, value = frame.returns[position]
            frame.returns[position] = (
                state,
                None if isinstance(value, SampledInteger) and value.varies else value,
            )
        for state in filter(None, leaving):
            self._blur(state, before, is_sweep=True)
            if not outer:
                lost = set(sweep.forgotten)
                kept = [each for each in sweep.touches if not any(block in lost for block, _ in each.places)]
                self.ledger.touch(state, kept, on_device=False, repeats=True)
        if self.state and len(leaving) == 1:
            self.state.path = path

    def _all_values(self, node: Node, count: Count) -> SampledInteger | None:
        step = count.step.constant
        last = count.at(numbers.apply("-", count.trips, numbers.ONE))
        if step in (1, -1):  # from the bound itself, which is exact even in a triangular nest
            last = numbers.apply(
                "-", self.number(node.cond.right), numbers.constant(step * (len(node.cond.op) == 1))
            )
            last = numbers.apply("-", last, numbers.constant(step * (node.cond.op == "!=")))
        if last is None:
            return None
        low, high = (count.first, last) if count.step.low[1] > 0 else (last, count.first)
        spacing = abs(step) if step and not count.first.varies else 1
        return SampledInteger(low.low, high.high, max(low.grade, high.grade), spacing)

    def _blur(self, state: State, before: Memory, is_sweep: bool) -> None:
        """Forget the values that have changed since `before`, as they may go on changing."""
        for block, cells in list(state.memory.items()):
            old = before.get(block)
            if old is None or old is cells:
                continue
            blurred = dict(cells)
            for at, value in cells.items():
                previous = old.get(at)
                if value == previous or (previous is None and isinstance(value, PointsTo)):
                    continue
                if not isinstance(value, PointsTo):
                    is_new = (
                        previous is None
                        and isinstance(value, SampledInteger)
                        and not value.varies
                        and value.grade
                    )
                    fresh = None if is_sweep else self.unknowns.draw(Grade.ITERATION)
                    blurred[at] = value if is_new or not isinstance(value, SampledInteger) else fresh
                elif isinstance(previous, PointsTo) and {*blocks_in(previous)} == {*blocks_in(value)}:
                    blurred[at] = self.moved(value, None)
                elif isinstance(previous, PointsTo) and is_sweep:
                    blurred[at] = PointsTo(tuple(dict.fromkeys(previous.targets + value.targets)))
            state.memory[block] = blurred

    def _iterate(self, node: Node, exits: Exits) -> None:
        count = self._count(node) if self.state else None
        trips = count.trips.constant if count else None
        start = dict(self.state.memory) if self.state else {}
        before, period, done = start, 0, 0
        while self.state and done < _MOST_PASSES:
            is_exact = done < _EXACT_PASSES or (trips is not None and trips <= _USUAL_PASSES)
            # Swapped pointers must end as they really do, or else as they began.
            if done >= _USUAL_PASSES and (not period or done % period == (trips or 0) % period):
                break
            if not is_exact:
                self.is_any_iteration = True
                swapped = _swapped(self.state.memory, before)
                self._blur(self.state, before, is_sweep=False)
                for (block, at), value in swapped.items():
                    self.state.memory[block] = {**self.state.memory[block], at: value}
                if count:
                    self.store(count.counter, _any_later_value(count, done))
            before = dict(self.state.memory)
            if node.cond and (done or not isinstance(node, c_ast.DoWhile)):
                test = self.number(node.cond)
                if test and test.constant == 0:
                    break
                self.doubts += bool(done and trips is None and not (test and test.constant))
            self.doubts += bool(done and exits.breaks)
            self._body(node, exits)
            self.run(getattr(node, "next", None))
            done += 1
            if self.state and not period and not _moved_pointers(self.state.memory, start):
                period = done
        if self.state and self.is_any_iteration and done >= _USUAL_PASSES:
            if count:
                self.store(count.counter, count.at(count.trips))
            if not node.cond or getattr(node.cond, "value", "0") != "0":
                self.state = self.state if not any(exits.breaks) else None
        self.state = self.merged([*exits.breaks, self.state])


def _changed_name(node: Node) -> Node | None:
    is_step = isinstance(node, c_ast.UnaryOp) and node.op in (*_CHANGES, "&")
    target = node.lvalue if isinstance(node, c_ast.Assignment) else node.expr if is_step else None
    return target if isinstance(target, c_ast.ID) else None


def _any_later_value(count: Count, done: int) -> SampledInteger | None:
    """The counter in an iteration after the exact ones, and not the last."""
    spans = (max(trips - 1 - _EXACT_PASSES, 1) for trips in count.trips.low)
    trips = tuple(_EXACT_PASSES + (run + done * RUNS) % span for run, span in enumerate(spans))
    value = count.at(numbers.single(trips, Grade.ITERATION))
    least = count.at(numbers.constant(_EXACT_PASSES))
    return replace(value, least=least.constant) if value and least and count.step.low[1] > 0 else value


def _moved_pointers(
    now: Memory, before: Memory
) -> dict[tuple[Block, SampledInteger], tuple[PointsTo, PointsTo]]:
    return {
        (block, at): (old, new)
        for block, cells in before.items()
        if now.get(block, cells) is not cells
        for at, old in cells.items()
        if isinstance(old, PointsTo) and isinstance(new := now[block].get(at), PointsTo) and new != old
    }


def _swapped(now: Memory, before: Memory) -> dict[tuple[Block, SampledInteger], PointsTo]:
    """The pointers that have changed, if they have only changed places."""
    moved = _moved_pointers(now, before)
    are_swapped = Counter(old for old, _ in moved.values()) == Counter(new for _, new in moved.values())
    return {cell: new for cell, (_, new) in moved.items()} if are_swapped else {}
