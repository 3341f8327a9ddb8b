"""Put each nest of a kernel in its normal form, where the cost model says that this is faster."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from itertools import groupby

from nomp.annotations.defaults import cost, workload
from nomp.annotations.defaults.timing import run_time
from nomp.annotations.finishing.local_arrays import with_known_lengths
from nomp.annotations.nest import Nest
from nomp.annotations.normal.density import by_density
from nomp.annotations.normal.flat_counters import unflatten
from nomp.annotations.normal.generation import Generator
from nomp.annotations.normal.inspection import inspected
from nomp.annotations.normal.ordering import Style, ordered
from nomp.annotations.normal.patches import undo_patches
from nomp.annotations.normal.plain_loops import plain_loops
from nomp.annotations.normal.scratch import privatised
from nomp.annotations.normal.substitution import with_operands_in_place, with_sums_in_place
from nomp.annotations.normal.tree import is_sound
from nomp.annotations.steps.guards import open_guards
from nomp.annotations.steps.vectors import is_small
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.polyhedral.model import Model, Unsuited, analysing
from nomp.kernels.ir import formula, walk

# What the search may spend on one kernel. Past either, a nest keeps the order that it was written in.
SECONDS = 2.5
_ISL_OPERATIONS = 20_000_000
# The normal form must promise this share of the time, since the cost model is rough. One that undoes blocking
# need only be no slower.
_WORTHWHILE = 0.8
# A choice serves the launches whose work lies between the same two of these.
_SIZE_CLASSES = (1 << 20, 1 << 26)
# In bytes, for one variable.
_SLIGHT_SCRATCH, _MOST_SCRATCH = 1 << 29, 1 << 32


def normalise(nest: Nest, *, always: bool, block: int, tile: int, skipped: Collection[ir.Var]) -> None:
    """The outermost loops whose counters are `skipped` keep their trips, and get no new order."""

    def is_skipped(stmt: ir.Stmt) -> bool:
        return isinstance(stmt, ir.Loop) and stmt.counter in skipped

    written = nest.body
    while unflatten(nest, skipped):
        pass
    plain: ir.Block = ()
    for stays, group in groupby(nest.body, is_skipped):
        run = tuple(group)
        plain += run if stays else plain_loops(nest, run)
    if plain != nest.body:
        nest.body = nest.canonical(plain)
    if nest.body is not written:
        nest.prove()
    undo_patches(nest, skipped)
    for root in () if nest.features.has_work_groups else nest.body:
        if isinstance(root, ir.Loop) and not is_skipped(root) and (both := by_density(nest, root)):
            nest.body = nest.replaced(root, both)
            nest.prove()
            nest.decisions.append(f"loop `{root.name}` skips terms only if under a third of its tests pass")
    style = Style(block, tile, time.monotonic() + SECONDS, nest.launch.device.type != "cpu")
    _Scheduler(nest, style, always).run(tuple(stmt for stmt in nest.body if not is_skipped(stmt)))


class _Scheduler:
    def __init__(self, nest: Nest, style: Style, always: bool) -> None:
        self.nest, self.style, self.always = nest, style, always
        self._orders: dict[ir.Var, Generator] = {}

    def run(self, block: ir.Block) -> None:
        """The new orders go in last, since proving the body afresh would forget what the model knew."""
        nest = self.nest
        self._visit(block)
        for loop in list(walk.loops(nest.body)):
            if code := self._orders.get(loop.counter):
                nest.body = (*map(ir.Declare, code.scratch), *nest.replaced(loop, code.body))
        if self._orders:
            nest.body = nest.canonical(nest.body)

    def _visit(self, block: ir.Block) -> None:
        for stmt in block:
            if isinstance(stmt, ir.Loop) and self._schedule(self.nest.current(stmt)):
                continue
            stmt = self.nest.current(stmt) if isinstance(stmt, ir.Loop) else stmt
            for inner in () if cost.is_parallel(stmt) else walk.blocks(stmt):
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
        while freed := self._with_private_array(root):
            nest.body = nest.replaced(root, [freed])
            nest.prove()
            root = nest.current(root)
        try:
            self._search(root)
        except Unsuited as reason:
            nest.decisions.append(f"loop `{root.name}` stays as it is written: {reason}")
            for guard in reason.conditions:
                nest.launch.prefers(guard)
            return isinstance(reason, _NoGain)
        return True

    def _search(self, root: ir.Loop) -> None:
        """Taking a block's partial sum apart would need a copy of its scalar for each block. So try both."""
        (plain,) = with_sums_in_place((root,))
        assert isinstance(plain, ir.Loop)
        if partial_sums := _partial_sums(plain):
            with suppress(Unsuited), self._searching():
                return self._reorder(
                    root, self._model(plain, lambda loop: is_small(loop) or loop.counter in partial_sums)
                )
        with self._searching():
            return self._reorder(root, self._model(plain, is_small))

    def _searching(self) -> AbstractContextManager[None]:
        self.style.mind_the_time()
        return analysing(self.nest.launch, _ISL_OPERATIONS)

    def _model(self, root: ir.Loop, stays_whole: Callable[[ir.Loop], bool]) -> Model:
        nest = self.nest
        plain = with_operands_in_place(with_known_lengths(nest, (root,)), nest.changing())
        # A CPU gains more by skipping, where most of the tests fail.
        plain = walk.transform(plain, self._with_skips_inside) if nest.features.has_work_groups else plain
        body = nest.replaced(root, with_operands_in_place(plain, nest.changing()))
        return Model(nest.params, body, root, nest.launch, nest.memory(body), stays_whole)

    def _with_skips_inside(self, stmt: ir.Stmt) -> ir.Block:
        """`for k: if (x[k] != 0) for i: ...` keeps `i` inside `k`, until the test moves into `i`."""
        if not isinstance(stmt, ir.Loop) or stmt.parallel:
            return (stmt,)
        body: list[ir.Stmt] = []
        for each in stmt.body:
            is_skip = isinstance(each, ir.If) and any(
                ref.type != ir.INDEX for ref in walk.refs(each.condition)
            )
            body += open_guards(self.nest, (each,), cost.is_parallel) if is_skip else [each]
        return (replace(stmt, body=tuple(body)),)

    def _with_private_array(self, root: ir.Loop) -> ir.Loop | None:
        own = walk.declared([root])
        loops = (each.loop for each in self.nest.verdicts if each.cause and each.cause.kind == "scratch")
        if any(isinstance(loop, ir.Loop) and loop.counter in own for loop in loops):
            with suppress(Unsuited), self._searching():
                return privatised(self.nest, self._model(root, lambda loop: False))
        return None

    def _reorder(self, root: ir.Loop, model: Model) -> None:
        nest = self.nest
        nodes = ordered(model, self.style)
        if not is_sound(model, nodes):
            raise Unsuited("the order that was found does not pass its check")
        code = Generator(model, nodes, nest.names, _most_scratch(nest))
        nest.scratch |= {var.name for var in code.scratch}
        share = run_time(nest, code.body, root, code.scratch) / max(run_time(nest, (root,), root), 1)
        sizes = [formula.at_most(size, cost.work((root,), {})) for size in _SIZE_CLASSES]
        if not self.always and share > (1 if walk.depth(code.body) < walk.depth((root,)) else _WORTHWHILE):
            raise _NoGain("no order promises to be faster", sizes if abs(share - 1) > 0.01 else ())
        widths = (part.width.actual for part in workload.parts(code.body, cost.is_parallel))
        is_narrow = formula.at_most(formula.maximum(1, *widths), workload.TINY_WIDTH)
        if not self.always and nest.launch.peek(is_narrow):
            raise _NoGain("no order has enough parallel work", [is_narrow])
        for guard in sizes:
            nest.launch.prefers(guard)
        self._orders[root.counter] = code
        gain = f"the nest of loop `{root.name}` has a new order: it should take {share:.2g} of the time"
        nest.decisions += [gain, *code.remarks]


def _most_scratch(nest: Nest) -> formula.Formula:
    """A factorisation keeps a copy of its scalar for each element of its matrix."""
    ranges = ((each.derived, *each.possible) for each in nest.footprints.values())
    used = formula.total(
        formula.select(is_known, formula.maximum(end - start, 0), 0) for is_known, start, end in ranges
    )
    return formula.maximum(_SLIGHT_SCRATCH, formula.minimum(formula.or_else(2 * used, 0), _MOST_SCRATCH))


def _partial_sums(root: ir.Loop) -> set[ir.Var]:
    """The innermost loops that add up one block in scalars, while an outer loop steps from block to block."""
    found = set()
    for loop in walk.loops(root.body):
        written = walk.written(loop.body)
        if loop.parallel or any(walk.loops(loop.body)) or any(walk.extents(var) for var in written):
            continue
        reads = [ref.indices[0] for ref in walk.references(loop.body) if ref.indices]
        for outer in walk.loops_around((root,), loop.counter)[:-1]:
            jump = linear.stride(loop.start, outer)
            width = (jump and jump.constant) or linear.extent(loop).constant or 0
            steps = ((linear.stride(each, outer), linear.stride(each, loop)) for each in reads)
            is_block = bool(jump and jump.constant) or all(a and b and a == b * width for a, b in steps)
            if width > 1 and is_block and not outer.parallel:
                found.add(loop.counter)
    return found


class _NoGain(Unsuited):
    """The nest has a normal form, but it is no better."""
