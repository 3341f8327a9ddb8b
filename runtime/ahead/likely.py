"""The launches that a kernel is likely to get, judged from the kernel. They affect only speed."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from nomp.annotations.defaults import cost
from nomp.codegen.plan import Signature
from nomp.kernels import ir, typical
from nomp.kernels.ir import formula, rows, walk
from nomp.kernels.ir.formula import Formula, Input
from nomp.kernels.ir.mapped import IN_PLACE
from nomp.kernels.launch import Device, Settings
from nomp.kernels.passes.canonical import canonical
from nomp.kernels.passes.normalise import normalise
from nomp.runtime.guessing import Experience

Values = dict[Input, int]

# No tile divides any of these, so a variant for one has the code for ragged edges.
_SIZES = [(1 << power) + 3 for power in range(30, 2, -1)]
# Few enough for 32-bit indices.
_MOST_ELEMENTS = 9 << 25
_HUGE_WORK, _LARGE_WORK, _MEDIUM_WORK, _LEAST_WORK = 1 << 56, 1 << 40, 1 << 24, 1 << 16
_OFFSET, _MARGIN_GAIN = 2, 4
_INSIDE, _VAST = 1 << 20, 1 << 43
_MOST_PAIRS = 4
_OTHER_THREADS = (4, 64, 2, 8, 32)
_OTHER_VALUES = (3, 1, 61, 1024, 1 << 14, 1 << 20)


def symbolic_body(plain: ir.Kernel) -> ir.Block:
    """Of a normalised kernel, in the form whose work `cost` can count."""
    return canonical(plain.params, plain.body, bool, [])


class Likely:
    """Integers are sizes, but for those whose growth shortens a loop: starts, steps and margins."""

    def __init__(self, kernel: ir.Kernel, signature: Signature, device: Device) -> None:
        self._kernel, self._signature, self._device = kernel, signature, device
        self._start = Experience(device, Settings()).guess(kernel).values
        body = symbolic_body(normalise(kernel))
        self.work = cost.work(body, {})
        self._arrays = [each for each in kernel.params if each.residence == "mapped" and not each.sources]
        self._limits = {
            Input("value", each.var.name): each.var.type.limits[1]
            for each in kernel.params
            if each.residence in ("value", "field")
            and isinstance(each.var.type, ir.Scalar)
            and each.var.type.is_integer
        }
        self._counts = counts = [
            cost.trips(loop, cost.midpoints(body, loop)) or 0 for loop in walk.loops(body)
        ]
        even = self._start | dict.fromkeys(self._limits, typical.MODERATE_SIZE)
        self._fixed = {
            source: _OFFSET
            for source in self._limits
            if any(_value(each, even | {source: _OFFSET}) > _value(each, even) for each in counts)
        }
        self._outer_sizes = formula.inputs(counts[0]) if counts else set()

    def keep_small(self, source: Input) -> None:
        """For a size that a schedule compiles in, such as an order or a radius."""
        own = formula.maximum(0, *(each for each in self._counts if formula.inputs(each) == {source}))
        short = (
            size for size in range(typical.JIT_SIZE, 0, -1) if _value(own, {source: size}) <= typical.JIT_SIZE
        )
        self._fixed[source] = next(short, typical.JIT_SIZE)

    def large(self) -> Values:
        return self._largest(_LARGE_WORK, self._fixed)

    def roomy(self) -> Values:
        """Arrays as large as in `large`, for a kernel whose work keeps those of that launch small."""
        return self._largest(_HUGE_WORK, self._fixed)

    def huge(self) -> Values:
        """Near the end of 32-bit indices, however much work that is."""
        return self._largest(_HUGE_WORK, self._fixed, _MOST_ELEMENTS * 5)

    def medium(self) -> Values:
        return self._largest(_MEDIUM_WORK, self._fixed)

    def thin(self) -> Values:
        """Many small items. `jit` names their sizes, or else they are all but the outermost loop's."""
        named = {Input("value", each.var.name) for each in self._kernel.params if each.jit}
        small = (named & self._limits.keys()) or self._limits.keys() - self._outer_sizes
        return self._largest(_LARGE_WORK, dict.fromkeys(small, typical.JIT_SIZE) | self._fixed)

    def among(self, guesses: Sequence[Values], least_work: int = _LEAST_WORK) -> list[Values]:
        """Those of a plausible size, from the largest down. If none is, the nearest to one."""
        unknown = {each for each in self._limits if guesses[0].get(each) != guesses[-1].get(each)}
        launches = [self._with_margins(self._start | each, unknown) for each in guesses]
        fitting = [
            each
            for each in launches
            if self._fits(each) and all(each[source] <= most for source, most in self._limits.items())
            if _value(self.work, each) <= _LARGE_WORK
        ] or launches[-1:]
        return [fitting[0], *(each for each in fitting[1:] if _value(self.work, each) >= least_work)]

    def _with_margins(self, values: Values, unknown: set[Input]) -> Values:
        """A start or a margin that was taken for a size leaves little work. Its equals change with it."""
        wrong = {values[each] for each in unknown & self._fixed.keys()}
        changed = values | {each: _OFFSET for each in unknown if values[each] in wrong}
        return changed if _value(self.work, changed) > _MARGIN_GAIN * _value(self.work, values) else values

    def _sized(self, size: int, fixed: Values) -> Values:
        return self._start | {source: min(size, most) for source, most in self._limits.items()} | fixed

    def _largest(self, most_work: int, fixed: Values, elements: int = _MOST_ELEMENTS) -> Values:
        ladder = [self._sized(size, fixed) for size in _SIZES]
        fitting = (
            each for each in ladder if self._fits(each, elements) and _value(self.work, each) <= most_work
        )
        return next(fitting, self._sized(typical.SIZE + 3, fixed))

    def _fits(self, values: Values, elements: int = _MOST_ELEMENTS) -> bool:
        return all(
            _value(each.possible[1], values) <= elements * each.size
            for each in self._signature.parameters
            if each.residence == "mapped" and each.derived != 0 and formula.inputs(each.possible[1])
        )

    def odd_shapes(self, values: Values) -> Iterator[Values]:
        """Sizes that differ, in each order, and then integers that are 1 or 0. All are worth threads."""
        sizes = [each for each in self._limits if each not in self._fixed]
        shapes = [
            values
            | {each: values[each] - values[each] * k // (2 * len(order)) for k, each in enumerate(order)}
            for order in (sizes, sizes[::-1])
        ]
        shapes += (values | {each: least} for least in (1, 0) for each in self._limits)
        shapes.append(values | dict.fromkeys(self._limits.keys() - self._outer_sizes, 0))
        return (each for each in shapes if _value(self.work, each) >= _LEAST_WORK)

    def tight(self, values: Values) -> Values:
        """Each mapping ends with the last element that the kernel is sure to use."""
        ends = {
            Input("mapping_end", each.name): _value(each.certain[1], values)
            for each in self._signature.parameters
            if each.residence == "mapped" and not each.sources
            if _value(formula.less(*each.certain), values) == 1
        }
        return values | ends

    def inside(self, values: Values) -> Values:
        """Each array is a part of a larger mapping."""
        return values | {
            Input("mapping_start", each.var.name): -_INSIDE * each.var.element.size for each in self._arrays
        }

    def unbounded(self, values: Values) -> Values:
        """Mappings are too long for 32 bits, and rows may be missing."""
        ends = {
            Input("mapping_end", each.var.name): _VAST - _VAST % max(each.var.element.size, 1)
            for each in self._arrays
        }
        strays = {source: values[source] | rows.MAY_STRAY for source in self._rows()}
        return self.inside(values) | ends | strays

    def placings(self, values: Values) -> list[Values]:
        """Mapped, and on a CPU also as the host's own arrays."""
        if self._device.backend != "cpu":
            return [values]
        own = {Input("mapped", each.var.name): IN_PLACE for each in self._arrays}
        return [values, values | own | dict.fromkeys(self._rows(), rows.APART_IN_PLACE)]

    def other_teams(self, values: Values) -> list[Values]:
        """On CPUs with fewer or more threads, whose shares of the work have other sizes."""
        return [values | {Input("threads"): each} for each in _OTHER_THREADS if self._device.backend == "cpu"]

    def _rows(self) -> list[Input]:
        return [Input("rows", each.var.name) for each in self._kernel.params if each.sources]

    def in_place_updates(self, values: Values) -> Iterator[Values]:
        """An output is also an input, as in `axpy(n, y, a, x, y)`."""
        known = {each.name: each for each in self._signature.parameters}
        free = [each for each in self._arrays if not each.restrict]
        pairs = (
            (out.var.name, other.var.name)
            for out, other in itertools.permutations(free, 2)
            if out.var.element == other.var.element
            if (a := known[out.var.name]).written and not (b := known[other.var.name]).written
            if a.possible == b.possible and a.derived != 0 and (not a.read or len(free) == 2)
        )
        for out, other in itertools.islice(pairs, _MOST_PAIRS):
            yield values | {Input("address", out): values[Input("address", other)]}

    def settling(self, values: Values, hopes: Sequence[Formula]) -> Values | None:
        """A launch near this one that meets more of the hopes, none of which this one does."""
        sources = {each for hope in hopes for each in formula.inputs(hope)}
        nearby = [self._sized(size, self._fixed) for size in _SIZES if sources & self._limits.keys()]
        for source in sorted(sources, key=formula.sort_key):
            if source in self._limits:
                others = (*_OTHER_VALUES, 2 * values[source] + 1)
                nearby += (values | {source: each} for each in others if each <= self._limits[source])
        nearby += (
            values | {end: 1024 * each.var.element.size}
            for each in self._arrays
            if (end := Input("mapping_end", each.var.name)) in sources
        )
        met = formula.total(hopes)
        useful = (each for each in nearby if _LEAST_WORK <= _value(self.work, each) <= _LARGE_WORK)
        best = max(filter(self._fits, useful), key=lambda each: _value(met, each), default=None)
        return best if best and _value(met, best) else None


def _value(of: Formula, values: Values) -> int:
    return formula.evaluate(formula.or_else(of, formula.LARGEST), values)
