"""Write a new order out as loops.

Each loop covers a convex hull of the instances under it. A statement then tests whatever its loops do not
already ensure, so a loose bound costs only time.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import islpy as isl

from nomp.annotations.normal.expressions import Speller, outermost
from nomp.annotations.normal.storage import Storage
from nomp.annotations.normal.tree import Leaf, Level, Node, leaves
from nomp.annotations.steps.tiling import simplified
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.polyhedral.model import Model, Unsuited
from nomp.kernels.ir import build, walk
from nomp.kernels.ir.build import Names
from nomp.kernels.ir.formula import Formula

_SET = isl.dim_type.set


class Generator:
    """`body` is the code, and `scratch` the arrays that it needs declared at the top of the kernel."""

    def __init__(self, model: Model, nodes: Sequence[Node], names: Names, most_scratch: Formula) -> None:
        self._universe, self._names = model.universe, names
        self._storage = Storage(model, nodes, names, most_scratch)
        self._images: dict[Leaf, isl.Set] = {}
        self.remarks: list[str] = []
        start = isl.Set("{ [] }").intersect_params(model.universe.context)
        self.body = (*self._storage.declared_in(None), *self._block(nodes, (), start))
        self.scratch = self._storage.scratch

    def _block(self, nodes: Sequence[Node], counters: tuple[ir.Var, ...], known: isl.Set) -> ir.Block:
        """`known` holds of the counters wherever the block runs."""
        return tuple(
            stmt
            for node in nodes
            for stmt in (
                self._statement(node, counters, known)
                if isinstance(node, Leaf)
                else self._loop(node, counters, known)
            )
        )

    def _loop(self, level: Level, outer: tuple[ir.Var, ...], known: isl.Set) -> ir.Block:
        counter = self._names.var(level.name)
        counters, depth, known = (*outer, counter), len(outer), known.add_dims(_SET, 1)
        spell = Speller(self._universe, counters)
        parts = [self._shadow(leaf, depth + 1) for leaf, _ in leaves([level])]
        whole = reduce(isl.Set.union, parts).intersect(known)
        hull, ends = _hull(whole, known), []
        is_natural = whole.is_subset(whole.lower_bound_val(_SET, depth, isl.Val(0)))
        for upper, (tightest, loosest) in enumerate((("max", "min"), ("min", "max"))):
            cases = [hull]
            if not spell.bounds(hull, upper=bool(upper)):
                cases = [_hull(case.to_set(), known) for part in parts for case in part.get_basic_sets()]
            cases = [case for case in cases if not case.is_empty()]
            bounds = [spell.bounds(case, upper=bool(upper), is_natural=is_natural) for case in cases]
            if not bounds or not all(bounds):
                raise Unsuited("a loop would have no bound")
            ends.append(outermost(loosest, [outermost(tightest, each) for each in bounds]))
        if is_natural and any(
            isinstance(part, ir.Binary) and part.op == "/" for part in walk.subexpressions(*ends)
        ):
            ends[0] = build.binary("max", ends[0], 0)
        inside = known.intersect(hull.drop_constraints_not_involving_dims(_SET, depth, 1).to_set())
        entry = hull.drop_constraints_involving_dims(_SET, depth, 1).to_set()
        test = spell.condition(entry.gist(inside.eliminate(_SET, depth, 1).remove_divs()))
        body = (
            *self._storage.declared_in(level),
            *self._block(level.children, counters, inside.intersect(entry)),
        )
        loop = ir.Loop(
            counter, ends[0], ends[1], body, counter.name, parallel=level.is_parallel, span=level.origin.span
        )
        self.remarks += [f"loop `{counter.name}` {level.remark}"] if level.remark else []
        return build.guarded([test] if test else [], (loop,))

    def _shadow(self, leaf: Leaf, count: int) -> isl.Set:
        """A superset of the values that its first counters take."""
        if leaf not in self._images:
            self._images[leaf] = leaf.places.range().detect_equalities().coalesce()
        image = self._images[leaf]
        return image.project_out(_SET, count, image.dim(_SET) - count).remove_divs().coalesce()

    def _statement(self, leaf: Leaf, counters: tuple[ir.Var, ...], known: isl.Set) -> ir.Block:
        spell, block = Speller(self._universe, counters), list[ir.Stmt]()
        body = self._storage.redirected(leaf.statement)
        pieces: list[tuple[isl.Set, isl.MultiAff]] = []
        inverse = isl.PwMultiAff.from_map(leaf.places.reverse()).coalesce()
        inverse.foreach_piece(lambda points, instance: pieces.append((points, instance)))
        for points, instance in pieces:
            values = {
                loop.counter: linear.rebuild(spell.value(instance.get_at(depth)))
                for depth, loop in enumerate(leaf.statement.loops)
            }
            test = spell.condition(points.gist(known))
            code = simplified(walk.substitute(self._names.copy(body), values))
            block += build.guarded([test] if test else [], code)
        return tuple(block)


def _hull(points: isl.Set, known: isl.Set) -> isl.BasicSet:
    """A superset, where `known` holds."""
    return points.intersect(known).coalesce().simple_hull().to_set().gist(known).remove_divs().simple_hull()
