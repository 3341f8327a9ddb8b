"""Put each nest of a kernel in its normal form, where the cost model says that this is faster."""

from __future__ import annotations

import time

from nomp.annotations.defaults import cost
from nomp.annotations.defaults.timing import run_time
from nomp.annotations.nest import Nest
from nomp.annotations.normal.flat_counters import unflatten
from nomp.annotations.normal.generation import Generator
from nomp.annotations.normal.inspection import inspected
from nomp.annotations.normal.ordering import Style, ordered
from nomp.annotations.normal.scratch import privatised
from nomp.annotations.normal.substitution import with_operands_in_place
from nomp.annotations.normal.tree import is_sound
from nomp.annotations.steps.vectors import is_small
from nomp.kernels import ir
from nomp.kernels.analysis.dependence.query import isl_budget
from nomp.kernels.analysis.polyhedral.model import Model, Unsuited
from nomp.kernels.ir import formula, walk

# What the search may spend on one kernel. Past either, a nest keeps the order that it was written in.
SECONDS = 2.5
_ISL_OPERATIONS = 20_000_000
# The normal form must promise this share of the time, since the cost model is rough.
_WORTHWHILE = 0.8
# A choice serves the launches whose work lies between the same two of these.
_SIZE_CLASSES = (1 << 20, 1 << 26)


def normalise(nest: Nest, *, always: bool, block: int, tile: int) -> None:
    flat = nest.body
    while unflatten(nest):
        pass
    if nest.body is not flat:
        nest.prove()
    _Scheduler(nest, Style(block, tile, time.monotonic() + SECONDS), always).run()


class _Scheduler:
    def __init__(self, nest: Nest, style: Style, always: bool) -> None:
        self.nest, self.style, self.always = nest, style, always
        self._orders: dict[ir.Var, Generator] = {}

    def run(self) -> None:
        """The new orders go in last, since proving the body afresh would forget what the model knew."""
        nest = self.nest
        self._visit(nest.body)
        for loop in list(walk.loops(nest.body)):
            if code := self._orders.get(loop.counter):
                nest.body = (*map(ir.Declare, code.scratch), *nest.replaced(loop, code.body))
        if self._orders:
            nest.body = nest.canonical(nest.body)

    def _visit(self, block: ir.Block) -> None:
        for stmt in block:
            is_done = isinstance(stmt, ir.Loop) and (self._schedule(stmt) or stmt.parallel)
            for inner in () if is_done else walk.blocks(stmt):
                self._visit(inner)

    def _schedule(self, root: ir.Loop) -> bool:
        """Whether the loop has been dealt with as a whole."""
        nest = self.nest
        if walk.escapes(root.body) or any(loop.claim == "sequential" for loop in walk.loops([root])):
            return False
        if not self.always and cost.is_in_normal_form(nest, root):
            return True
        if block := inspected(nest, root):
            nest.body = nest.replaced(root, block)
            nest.prove()
            return True
        try:
            self._reorder(root)
        except Unsuited as reason:
            nest.decisions.append(f"loop `{root.name}` stays as it is written: {reason}")
            return False
        return True

    def _reorder(self, root: ir.Loop) -> None:
        nest, guards = self.nest, self.nest.launch.guards
        asked, found = len(guards), None
        try:
            found = self._search(root)
        finally:
            if found is None:
                del guards[asked:]
        if isinstance(found, ir.Loop):
            nest.body = nest.replaced(root, [found])
            nest.prove()
            self._reorder(next(loop for loop in walk.loops(nest.body) if loop.counter == root.counter))
            return
        nest.scratch |= {var.name for var in found.scratch}
        written = run_time(nest, (root,), root)
        normal = run_time(nest, found.body, root, found.scratch)
        if self.always or normal < _WORTHWHILE * written:
            self._orders[root.counter] = found
            gain = f"it should take {normal / max(written, 1):.2g} of the time"
            nest.decisions += [f"the nest of loop `{root.name}` has a new order: {gain}", *found.remarks]
        else:
            del guards[asked:]
            nest.decisions.append(
                f"loop `{root.name}` stays as it is written: no order promises to be faster"
            )
        if abs(normal - written) > 0.01 * written:
            for size in _SIZE_CLASSES:
                nest.launch.add_guard(formula.at_most(size, cost.work((root,), {})))

    def _search(self, root: ir.Loop) -> ir.Loop | Generator:
        """The loop with one more private array, or else the code of its normal form."""
        nest = self.nest
        body = nest.replaced(root, with_operands_in_place((root,), nest.changing()))
        with isl_budget(_ISL_OPERATIONS):
            self.style.mind_the_time()
            model = Model(nest.params, body, root, nest.launch, nest.memory(body), is_small)
            if freed := privatised(nest, model, root):
                return freed
            nodes = ordered(model, self.style)
            if not is_sound(model, nodes):
                raise Unsuited("the order that was found does not pass its check")
            return Generator(model, nodes, nest.names)
        raise Unsuited("its dependences are too intricate")
