"""Loop bounds and guards from a loopy kernel's domains.

Every set here has only parameters, inames included, so that isl lines up their dimensions by name.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import reduce
from typing import Any

import islpy as isl
import loopy as lp
import pymbolic.primitives as p
from loopy.symbolic import aff_to_expr, get_dependencies, pwaff_from_expr, set_to_cond_expr

from nomp.annotations.loopy.linearising import Instruction
from nomp.annotations.loopy.operands import Operands, combined, floor_divided, index
from nomp.annotations.loopy.statements import NoCForm
from nomp.kernels import ir

PARAM, SET = isl.dim_type.param, isl.dim_type.set
UNIVERSE = isl.Set("{ : }")


def _names(points: isl.Set) -> list[str]:
    return [str(name) for name in points.get_var_names(PARAM)]


def _projected(points: isl.Set, kept: Collection[str]) -> isl.Set:
    for position, name in reversed(list(enumerate(_names(points)))):
        if name not in kept:
            points = points.project_out(PARAM, position, 1)
    return points


def _constraints(points: isl.Set, iname: str) -> list[isl.Constraint]:
    """The constraints on `iname` in a convex set that contains the points."""
    if iname not in _names(points):
        return []
    hull = points.remove_divs().simple_hull().remove_redundancies()
    position = _names(points).index(iname)
    return [each for each in hull.get_constraints() if each.involves_dims(PARAM, position, 1)]


def _homes(kernel: lp.LoopKernel) -> dict[str, isl.Set]:
    homes: dict[str, isl.Set] = {}
    for domain in kernel.domains:
        points = isl.Set.from_basic_set(domain) if isinstance(domain, isl.BasicSet) else domain
        flat = points.move_dims(PARAM, points.dim(PARAM), SET, 0, points.dim(SET)).params()
        homes |= dict.fromkeys(map(str, points.get_var_names(SET)), flat)
    return homes


class Domains:
    def __init__(self, operands: Operands) -> None:
        self.operands = operands
        kernel = operands.unit.default_entrypoint
        self.parameters = {argument.name for argument in kernel.args}
        self.homes = _homes(kernel)
        self.fixed: dict[str, int] = {}

    def points(self, inames: Collection[str], known: Collection[str] = ()) -> isl.Set:
        """The values that these inames take, given the kernel's parameters and the `known` temporaries."""
        points, pending, seen = UNIVERSE, sorted(inames), set(inames)
        while pending:
            home = self.homes[pending.pop()]
            points = points.intersect(home)
            pending += [name for name in _names(home) if name in self.homes and name not in seen]
            seen.update(pending)
        return self._specialised(points, {*inames, *known, *self.parameters})

    def _specialised(self, points: isl.Set, kept: Collection[str]) -> isl.Set:
        for position, name in enumerate(_names(points)):
            if name in self.fixed:
                points = points.fix_val(PARAM, position, self.fixed[name])
        return _projected(points, set(kept) - set(self.fixed))

    def constant_range(self, iname: str) -> range | None:
        """A range that holds the iname's values at every launch."""
        points = self.points([iname])
        if points.is_empty():
            return range(0)
        alone = _projected(points, [iname]).from_params().move_dims(SET, 0, PARAM, 0, 1)
        if not alone.is_bounded():
            return None
        return range(alone.dim_min_val(0).to_python(), alone.dim_max_val(0).to_python() + 1)

    def lanes(self, iname: str) -> range:
        """A local axis's constant range. Parameters that size it are fixed at this launch's values."""
        if self.constant_range(iname) is None:
            for constraint in _constraints(self.points([iname]), iname):
                for name in self.parameters.intersection(constraint.get_coefficients_by_name()):
                    self.fixed[name] = self.operands.sizes.fix(self.operands.expr(p.Variable(name)))
        if (lanes := self.constant_range(iname)) is None:
            raise NoCForm(f"`{iname}` is on a local axis, but its bounds are not known at launch")
        return lanes

    def mismatches(self, instruction: Instruction) -> list[list[ir.Expr]]:
        """The launches in which a statement has other iterations than in C: where one list is all >= 0.

        A script that merges domains loses a loop's statements whenever an inner loop is empty.
        """
        assert instruction.origin
        lowering = self.operands.lowering
        homes, wanted = _homes(lowering.unit.default_entrypoint), UNIVERSE
        inames = [lowering.names[loop.counter] for loop in instruction.origin.loops]
        for iname in inames:
            wanted = wanted.intersect(homes[iname])
        for position, name in enumerate(_names(wanted)):
            wanted = wanted.set_dim_name(PARAM, position, f"{name}'" if name in inames else name)
        kept = {*_names(wanted), *self.parameters, *self.operands.variables} - set(self.homes) - set(homes)
        found = self.points(instruction.node.within_inames, kept)
        for iname, counter in zip(inames, instruction.node.expression.parameters, strict=False):
            gap = counter - p.Variable(f"{iname}'")
            space = isl.Space.create_from_names(
                isl.DEFAULT_CONTEXT, set=[], params=sorted(get_dependencies(gap))
            )
            found = found.intersect(pwaff_from_expr(space, gap, frozenset()).zero_set().params())
        wanted, found = self._specialised(wanted, kept), self._specialised(found, kept)
        arguments = [argument.name for argument in lowering.unit.default_entrypoint.args]
        launches = _projected(wanted.subtract(found).union(found.subtract(wanted)), arguments)
        cases = []
        for case in launches.remove_divs().get_basic_sets():
            slacks = [each.get_aff() for each in case.get_constraints()]
            slacks += [each.get_aff().neg() for each in case.get_constraints() if each.is_equality()]
            cases.append([combined("+", self.operands.expr(aff_to_expr(each)), index(0)) for each in slacks])
        return cases

    def bounds(
        self, iname: str, outer: Collection[str], known: Collection[str]
    ) -> tuple[ir.Expr, ir.Expr, isl.Set]:
        """A loop's start and stop, and what they ensure."""
        return self._bounds(iname, self.points([*outer, iname], known))

    def extremes(self, subscript: Any, inames: Collection[str]) -> tuple[ir.Expr, ir.Expr] | None:
        """The least and the greatest value that a subscript can take, in terms of the parameters."""
        names = get_dependencies(subscript)
        if not names <= {*inames, *self.parameters}:
            return None
        space = isl.Space.create_from_names(isl.DEFAULT_CONTEXT, set=[], params=sorted({*names, "value'"}))
        try:
            taken = pwaff_from_expr(space, subscript - p.Variable("value'"), frozenset()).zero_set().params()
            values = self._specialised(self.points(inames).intersect(taken), {"value'", *self.parameters})
            start, stop, _ = self._bounds("value'", values)
        except (
            NoCForm,
            TypeError,
            NotImplementedError,
            isl.Error,
            lp.LoopyError,
        ):  # unbounded, or not affine
            return None
        return start, combined("+", stop, index(-1))

    def _bounds(self, iname: str, points: isl.Set) -> tuple[ir.Expr, ir.Expr, isl.Set]:
        if points.is_empty():
            return index(0), index(0), points
        position = _names(points).index(iname)
        never_negative = points.upper_bound_val(PARAM, position, -1).is_empty()
        starts: list[ir.Expr] = []
        stops: list[ir.Expr] = []
        ensured = UNIVERSE
        for constraint in _constraints(points, iname):
            ensured = ensured.intersect(isl.Set.from_basic_set(isl.BasicSet.from_constraint(constraint)))
            slack = constraint.get_aff()
            for side in [slack, slack.neg()] if constraint.is_equality() else [slack]:
                factor = side.get_coefficient_val(PARAM, position).to_python()
                rest = side.set_coefficient_val(PARAM, position, 0)
                # factor * iname + rest >= 0
                limit = (
                    rest.neg().add_constant_val(factor - 1) if factor > 0 else rest.add_constant_val(-factor)
                )
                bound = combined("+", self.operands.expr(aff_to_expr(limit)), index(0))
                if factor < -1 and never_negative:
                    bound = combined("/", bound, index(-factor))
                elif abs(factor) > 1:
                    bound = floor_divided(bound, index(abs(factor)))
                (starts if factor > 0 else stops).append(bound)
        if not starts or not stops:
            raise NoCForm(f"`{iname}` has bounds that are not known where its loop begins")
        start = reduce(lambda a, b: combined("max", a, b), starts)
        if never_negative and not ensured.upper_bound_val(PARAM, _names(ensured).index(iname), -1).is_empty():
            start = combined("max", start, index(0))
        return start, reduce(lambda a, b: combined("min", a, b), stops), ensured

    def guard(self, points: isl.Set, ensured: isl.Set) -> ir.Expr | None:
        if ensured.is_subset(points):
            return None
        needed = points.gist(ensured).compute_divs()
        return ir.Const(ir.INT, 0) if needed.is_empty() else self.operands.expr(set_to_cond_expr(needed))


def within(iname: str, lanes: range) -> isl.Set:
    points = UNIVERSE.add_dims(PARAM, 1).set_dim_name(PARAM, 0, iname)
    return points.lower_bound_val(PARAM, 0, lanes.start).upper_bound_val(PARAM, 0, lanes.stop - 1)
