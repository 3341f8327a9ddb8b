"""isl sets over a nest's counters, and the launch values that are their parameters."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce

import islpy as isl

from nomp.kernels.analysis.atoms import Counter, Poly
from nomp.kernels.analysis.dependence.relations import Relation, Symbols
from nomp.kernels.analysis.ranges import IterationSet
from nomp.kernels.ir import formula
from nomp.kernels.launch import Launch

PARAMETER, INPUT, OUTPUT = isl.dim_type.param, isl.dim_type.in_, isl.dim_type.out


class Universe:
    """Builds sets for the loops inside `outside`. `context` is what the variant's guard says of them."""

    def __init__(self, outside: IterationSet, launch: Launch) -> None:
        self.launch = launch
        self.outside = outside
        self.symbols = Symbols(len(outside.frames))
        self.context = isl.Set("{ : }")

    def relation(
        self, region: IterationSet, counters: Sequence[Counter], outputs: Iterable[Poly] = ()
    ) -> tuple[isl.Map, bool]:
        """From the counters to the outputs. It may be too large, unless it is exact."""
        own = replace(
            region,
            frames=region.frames[len(self.outside.frames) :],
            conditions=region.conditions[len(self.outside.conditions) :],
            exact=True,
        )
        relation = Relation(self.symbols, own, counters)
        found = isl.Map(relation.build([relation.text(each) for each in outputs]))
        names = found.get_var_names(PARAMETER)
        return found, relation.exact and all(self.meaning(name).is_known for name in names)

    def meaning(self, parameter: str | None) -> Poly:
        return next(Poly({monomial: 1}) for monomial, name in self.symbols.fixed.items() if name == parameter)

    def may_hold(self, found: isl.Set) -> bool:
        """Whether the set may have a point in this launch. The answer is for choices of speed."""
        return bool(self.launch.peek(formula.possibly(self.symbols.test(found.params()))))

    def is_empty(self, found: isl.Set) -> bool:
        """Whether it is empty in this launch, and so in all that the variant serves."""
        found = found.params().gist_params(self.context)
        return not self.launch.branch_on(formula.possibly(self.symbols.test(found)))

    def assume(self, condition: isl.Set) -> None:
        """Simplify with a convex condition on launch values, if this launch meets it."""
        condition = condition.params().remove_divs().coalesce().gist_params(self.context)
        if condition.n_basic_set() == 1 and self.launch.branch_on(self.symbols.test(condition)):
            self.context = self.context.intersect(condition)

    def in_this_launch(self, found: isl.Set) -> isl.Set:
        for position, name in enumerate(found.get_var_names(PARAMETER)):
            if (value := self.meaning(name)).is_known:
                found = found.fix_val(PARAMETER, position, isl.Val(str(self.launch.peek(value.formula()))))
        return found


def extents(found: isl.Set) -> list[int]:
    """How far a bounded set reaches in each dimension."""
    dimensions = range(found.dim(isl.dim_type.set))
    if found.is_empty():
        return [0 for _ in dimensions]
    return [int(str(found.dim_max_val(k).sub(found.dim_min_val(k)))) + 1 for k in dimensions]


def function(inputs: int, *outputs: str) -> isl.Map:
    """A map whose outputs are expressions in `i0`, `i1` and so on."""
    return isl.Map(f"{{ [{', '.join(f'i{k}' for k in range(inputs))}] -> [{', '.join(outputs)}] }}")


def leading(rows: isl.Map, count: int) -> isl.Map:
    """The first outputs of a map."""
    return rows.project_out(OUTPUT, count, rows.dim(OUTPUT) - count)


def beside(first: isl.Map, *others: isl.Map) -> isl.Map:
    """One map with the outputs of all."""
    return reduce(isl.Map.flat_range_product, others, first)


def agreeing(first: isl.Map, second: isl.Map) -> isl.Map:
    """The pairs of points to which the two maps give one value."""
    return first.apply_range(second.reverse())


def determines(known: isl.Map, wanted: isl.Map) -> bool:
    """Whether points with one value of `known` have one value of `wanted`."""
    return bool(known.reverse().apply_range(wanted).is_single_valued())


def union(maps: Iterable[isl.Map]) -> isl.Map:
    return reduce(isl.Map.union, maps).coalesce()
