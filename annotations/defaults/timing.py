"""Roughly how long a nest would take under the default schedule, in this launch.

The figures only rank two orders of one nest, so they need not be near the truth. They count launches, how
much work is side by side, whether it fills vectors, how far apart its accesses are, and a product's reuse.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from nomp.annotations.defaults import classes, cost
from nomp.annotations.nest import Nest
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.sizes import capacity
from nomp.kernels.ir import walk
from nomp.kernels.ir.formula import Formula, Input

Known = dict[ir.Var, Formula]
# Two points that average a cubic exactly.
_SAMPLES = (0.21, 0.79)
# A strided loop this short finds its cache lines again on its next pass.
_CACHED_TRIPS = 128
# Loading and storing a product's sums takes about as long as this many of its trips.
_PRODUCT_SETUP = 32


@dataclass(frozen=True, slots=True)
class _Prices:
    """In cycles. An operation is in a vector, beside independent ones, or waiting for the one before it."""

    start: float
    launch: float
    vector: float
    independent: float
    waiting: float
    access: float
    scratch_element: float
    has_groups: bool = False


_CPU = _Prices(
    start=150, launch=5000, vector=0.125, independent=0.4, waiting=1, access=0.25, scratch_element=4
)
_GPU = _Prices(
    start=600,
    launch=6000,
    vector=8,
    independent=8,
    waiting=16,
    access=24,
    scratch_element=50,
    has_groups=True,
)
_THREADS_PER_UNIT = 512
# How many operations one work group has under way at a time, if `GROUP_GRAIN` of them take a launch's time.
_GROUP = cost.GROUP_GRAIN * (_GPU.waiting + _GPU.access) / (_GPU.launch - _GPU.start)


def run_time(
    nest: Nest, block: ir.Block, place: ir.Loop | None = None, scratch: Sequence[ir.Var] = ()
) -> float:
    """Of a block that is the whole kernel, or is in the place of one of its loops."""
    device = nest.launch.device
    if device.type != "cpu":
        timer = _Timer(nest, _GPU, device.compute_units * _THREADS_PER_UNIT)
    else:
        timer = _Timer(
            nest,
            _CPU,
            device.compute_units if nest.features.has_work_groups else nest.launch.peek(Input("threads")),
        )
    elements = sum(nest.launch.peek(capacity(var) or 0) for var in scratch)
    middle = cost.midpoints(nest.body, place) if place else {}
    known: Known = {var: nest.launch.peek(value) for var, value in middle.items()}
    return timer.block(block, known, ())[0] + elements * timer.prices.scratch_element / timer.threads


def host_time(nest: Nest, block: ir.Block) -> float:
    """Of a whole kernel as it is written, on one thread."""
    return _Timer(nest, replace(_CPU, start=0), 1, tiles_products=False).block(block, {}, ())[0]


class _Timer:
    def __init__(self, nest: Nest, prices: _Prices, threads: int, *, tiles_products: bool = True) -> None:
        self.nest, self.prices, self.threads, self._tiles_products = nest, prices, threads, tiles_products
        self._each: dict[tuple[int, bool], float] = {}
        self._products: dict[ir.Var, bool] = {}

    def block(
        self, block: ir.Block, known: Known, around: tuple[tuple[ir.Loop, float], ...]
    ) -> tuple[float, float]:
        """Its time on one thread if it is in a parallel loop, or else on the device; and its width."""
        total, width = 0.0, 1.0
        for stmt in block:
            if isinstance(stmt, ir.Loop):
                time, own = self._loop(stmt, known, around)
                total, width = total + time, max(width, own)
                continue
            total += self._statement(stmt, around)
            taken = self._value(stmt.condition, known) if isinstance(stmt, ir.If) else None
            times = cost.GUESSED_WHILE_TRIPS if isinstance(stmt, ir.While) else 1
            for position, inner in enumerate(walk.blocks(stmt)):
                if taken is None or bool(taken) != bool(position):
                    time, own = self.block(inner, known, around)
                    total, width = total + times * time, max(width, own)
        return total, width

    def _value(self, expr: ir.Expr, known: Known) -> int | None:
        value = linear.launch_value(expr, known)
        return None if value is None else self.nest.launch.peek(value)

    def _loop(
        self, loop: ir.Loop, known: Known, around: tuple[tuple[ir.Loop, float], ...]
    ) -> tuple[float, float]:
        start, stop = self._value(loop.start, known), self._value(loop.stop, known)
        trips, places = cost.GUESSED_TRIPS, [known]
        if start is not None and stop is not None:
            trips = max(stop - start, 0)
            controls = (stmt for stmt in walk.statements(loop.body) if walk.blocks(stmt))
            varies = any(loop.counter in walk.variables(*walk.evaluated(stmt)) for stmt in controls)
            places = [
                known | {loop.counter: start + int(trips * at)} for at in (_SAMPLES if varies else (0.5,))
            ]
        is_launch = loop.parallel and not any(each.parallel for each, _ in around)
        if is_launch and loop.counter not in self._products:
            self._products[loop.counter] = self._tiles_products and classes.is_product(
                self.nest, loop, places[0]
            )
        samples = (
            [self.block(loop.body, place, (*around, (loop, trips))) for place in places]
            if trips
            else [(0, 1)]
        )
        time, width = (sum(column) / len(samples) for column in zip(*samples, strict=True))
        if (
            not loop.parallel
            and not any(walk.loops(loop.body))
            and self._is_in_product(each for each, _ in around)
        ):
            summing = itertools.takewhile(lambda each: not each[0].parallel, reversed(around))
            time += time * _PRODUCT_SETUP / max(trips * math.prod(count for _, count in summing), 1)
        time, width = time * trips, width * max(trips, 1) if loop.parallel else width
        if not is_launch:
            return time, width
        if not self.prices.has_groups:
            width = min(width, max(trips, 1) * (width if len(loop.body) == 1 else 1))
        # Short loops inside a sequential one can share its launch, on one thread or in one work group.
        together = time / min(width, _GROUP if self.prices.has_groups else 1) + self.prices.start
        launched = time / min(width, self.threads) + self.prices.launch
        return min(together, launched) if around or not self.prices.has_groups else launched, 1

    def _is_in_product(self, loops: Iterable[ir.Loop]) -> bool:
        return any(self._products.get(loop.counter) for loop in loops)

    def _statement(self, stmt: ir.Stmt, around: tuple[tuple[ir.Loop, float], ...]) -> float:
        key = id(stmt), bool(around) and around[-1][1] <= _CACHED_TRIPS
        if key not in self._each:
            self._each[key] = self._price(stmt, [loop for loop, _ in around], is_cached=key[1])
        return self._each[key]

    def _price(self, stmt: ir.Stmt, loops: list[ir.Loop], *, is_cached: bool) -> float:
        prices, operations = self.prices, cost.operations(stmt)
        if not loops:
            return operations * prices.waiting
        if self._is_in_product(loops) and not loops[-1].parallel:
            return operations * prices.vector / 2
        parallel = [loop for loop in reversed(loops) if loop.parallel]
        lanes = min(parallel, key=lambda loop: cost.scatter(self.nest, loop, (stmt,)) > 0, default=None)
        refs = (
            ref
            for ref in walk.own_references(stmt)
            if len(ref.indices) == 1 and self.nest.is_in_memory(ref.var)
        )
        # Neighbouring elements share their cache lines.
        offsets = {(ref.var, linear.expand(ref.indices[0]).without_constant): ref for ref in refs}
        moves = [
            (_step(ref, loops[-1]), _step(ref, lanes) if lanes else math.inf) for ref in offsets.values()
        ]
        lines = sum(_lines(inner, across, is_cached, on_cpu=not prices.has_groups) for inner, across in moves)
        is_vector = all(across <= 1 for _, across in moves)
        each = prices.waiting if lanes is None else prices.vector if is_vector else prices.independent
        return operations * each + lines * prices.access


def _step(ref: ir.Ref, loop: ir.Loop) -> float:
    stride = linear.stride(ref.indices[0], loop)
    return math.inf if stride is None or stride.constant is None else abs(stride.constant)


def _lines(inner: float, across: float, is_cached: bool, *, on_cpu: bool) -> float:
    """The cost of an access with these strides in the innermost loop and in lanes. A stream costs 1."""
    if inner == 0:
        return 0
    best, other = (inner, across) if on_cpu else (across, inner)
    return 1 if best <= 1 else 2 if other <= 1 or is_cached else min(best, 12)
