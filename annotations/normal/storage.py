"""Find a home for each local variable that several statements share, once their loops have changed.

    for i: { s = a[i]; for j: b[j] += s * c[i][j]; }      =>   for i: s[i] = a[i];  for j: for i: ... s[i] ...

If one iteration of some new loop uses one instance of it from start to end, it is declared there.
An array of which each iteration uses one element becomes a scalar.
Otherwise several are in use at once, and it becomes an array in the device's memory.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import islpy as isl

from nomp.annotations.normal.expressions import Speller, outermost
from nomp.annotations.normal.tree import Level, Node, Path, leaves, shared
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.linear import IndexPoly
from nomp.kernels.analysis.polyhedral import sets
from nomp.kernels.analysis.polyhedral.model import Model, Statement, Unsuited
from nomp.kernels.analysis.sizes import capacity
from nomp.kernels.ir import formula, walk
from nomp.kernels.ir.build import Names
from nomp.kernels.ir.formula import Formula
from nomp.kernels.passes.canonical import flattened


class Storage:
    """No array that it makes is longer than `most_bytes`."""

    def __init__(self, model: Model, nodes: Sequence[Node], names: Names, most_bytes: Formula) -> None:
        self._model, self._names, self._most_bytes = model, names, most_bytes
        self._homes: dict[Level | None, list[ir.Var]] = defaultdict(list)
        self._elements: dict[ir.Var, ir.Ref] = {}
        self._scalars: dict[ir.Var, ir.Var] = {}
        for var, depth in model.locals.items():
            self._place(var, depth, nodes)
        self.scratch = [ref.var for ref in self._elements.values()]

    def declared_in(self, level: Level | None) -> ir.Block:
        return tuple(map(ir.Declare, self._homes[level]))

    def redirected(self, statement: Statement) -> ir.Block:
        def moved(expr: ir.Expr) -> ir.Expr:
            if isinstance(expr, ir.Ref) and expr.var in self._scalars:
                return ir.Ref(self._scalars[expr.var], span=expr.span)
            if not isinstance(expr, ir.Ref) or expr.var not in self._elements:
                return expr
            first = self._elements[expr.var]
            index = sum(map(linear.expand, flattened(expr).indices), linear.expand(first.indices[0]))
            return replace(expr, var=first.var, indices=(linear.rebuild(index),))

        return walk.rewrite_block(statement.body, moved)

    def _place(self, var: ir.Var, depth: int, nodes: Sequence[Node]) -> None:
        users = [(leaf, path) for leaf, path in leaves(nodes) if var in walk.mentioned(leaf.statement.body)]
        if not users:
            return
        levels = shared([path for _, path in users])
        outer = [(leaf.statement, sets.leading(leaf.places, len(levels))) for leaf, _ in users]
        if isinstance(var.type, ir.Array):
            uses = [
                (each, use, places) for each, places in outer for use in each.uses if use.access.var == var
            ]
            by_element = sets.union(
                places.apply_domain(self._model.touched(each, use)) for each, use, places in uses
            )
            home = _lifetime(by_element, levels)
            is_named = all(use.subscripts for _, use, _ in uses)
            if is_named and sets.leading(by_element, len(home)).is_injective():
                self._scalars[var] = self._names.like(var, var.element)
                self._homes[home[-1] if home else None].append(self._scalars[var])
                return
        declaration = [f"i{k}" for k in range(depth)]
        by_instance = sets.union(
            places.apply_domain(sets.function(len(each.loops), *declaration)) for each, places in outer
        )
        home = _lifetime(by_instance, levels)
        if sets.leading(by_instance, len(home)).is_injective():
            self._homes[home[-1] if home else None].append(var)
            return
        in_turn = sum(1 for _ in itertools.takewhile(lambda level: not level.is_parallel, home))
        self._expand(var, outer[0][0].loops[:depth], sets.leading(by_instance, in_turn))

    def _expand(self, var: ir.Var, loops: Sequence[ir.Loop], turns: isl.Map) -> None:
        """Instances in different `turns` are never in use together, so may share an element."""
        index, size = IndexPoly.of(0), list[Formula]()
        for depth, loop in enumerate(loops):
            counter = sets.function(len(loops), f"i{depth}")
            if not sets.determines(turns, counter):
                start, stop = self._range(turns.domain().apply(counter))
                size.append(formula.maximum(stop - start, 1))
                position = linear.expand(ir.Ref(loop.counter)) - linear.expand(linear.computed(start))
                index = index * linear.expand(linear.computed(size[-1])) + position
        own = capacity(var) or 1
        length, index = formula.product([*size, own]), index * linear.expand(linear.computed(own))
        if not self._model.universe.launch.proves(
            formula.at_most(length * var.element.size, self._most_bytes)
        ):
            raise Unsuited(f"the copies of `{var}` would take too much memory")
        array = self._names.like(var, ir.Array(var.element, (linear.computed(length),)))
        self._elements[var] = ir.Ref(array, (linear.rebuild(index),))

    def _range(self, values: isl.Set) -> tuple[Formula, Formula]:
        spell, ends = Speller(self._model.universe, ()), []
        cases = values.remove_divs().coalesce().get_basic_sets()
        for upper, (tightest, loosest) in enumerate((("max", "min"), ("min", "max"))):
            bounds = [outermost(tightest, spell.bounds(case, upper=bool(upper))) for case in cases]
            ends.append(linear.launch_value(outermost(loosest, bounds)))
        start, stop = ends
        assert start is not None and stop is not None
        return start, stop


def _lifetime(places: isl.Map, levels: Path) -> Path:
    """The levels that are around all the uses of any one value. `places` maps values to their counters."""
    while not sets.leading(places, len(levels)).is_single_valued():
        levels = levels[:-1]
    return levels
