"""The ranges that a kernel's arrays must be transferred over, as C text."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from nomp.kernels import ir, typical
from nomp.kernels.analysis.atoms import Counter, LaunchValue, Poly, formula_of
from nomp.kernels.analysis.ranges import Box, Condition, Junction
from nomp.kernels.analysis.trace import Access
from nomp.kernels.ir import formula
from nomp.kernels.ir.formula import Formula, Input

_FORMS = {
    "add": "({0} + {1})",
    "sub": "({0} - {1})",
    "mul": "{0} * {1}",
    "div": "({0} / ({1}))",
    "min": "({0} < {1} ? {0} : {1})",
    "max": "({0} > {1} ? {0} : {1})",
}


class Underivable(Exception):
    """No range is known to hold all the accesses and to lie within the array."""


@dataclass(frozen=True, slots=True)
class Speller:
    """`names` holds the C text of each scalar parameter."""

    names: Mapping[str, str]

    def formula(self, value: Formula) -> str:
        if isinstance(value, int):
            return str(value)
        if isinstance(value, Input) and value.kind == "value" and value.name in self.names:
            return self.names[value.name]
        if isinstance(value, Input) or value.op not in _FORMS:
            raise Underivable
        return _FORMS[value.op].format(*map(self.formula, value.operands))

    def poly(self, poly: Poly) -> str:
        text = ""
        for monomial, factor in sorted(poly.ordered(), key=lambda term: term[1] < 0):
            factors = sorted(self.formula(formula_of(atom)) for atom in monomial)
            term = " * ".join(factors if factors and abs(factor) == 1 else [str(abs(factor)), *factors])
            text += f" {'-' if factor < 0 else '+'} {term}" if text else "-" * (factor < 0) + term
        return text or "0"

    def section(self, accesses: list[Access]) -> str:
        """`[start, end]` in rows, for the accesses of one array. It is empty when their loops do not run."""
        starts, ends = [], []
        for access in accesses:
            is_row = len(access.index) == len(_shape(access.var))
            if access.ref.view or not is_row or not _is_whole_box(access):
                raise Underivable
            starts.append(_assumed_extreme(access, access.index[0], upper=False))
            ends.append(_assumed_extreme(access, access.index[0], upper=True) + 1)
        start, end = _outermost(starts, upper=False), _outermost(ends, upper=True)
        nests = {frozenset(self._tests(access)) for access in accesses}
        tests = min(nests, key=len)
        if not all(tests <= each for each in nests):
            raise Underivable
        # The widest range must come from accesses that happen whenever the range is used.
        for bounds, bound in ((starts, start), (ends, end)):
            widest = [each for each, found in zip(accesses, bounds, strict=True) if found == bound]
            if (
                len(nests) > 1
                and bound.constant != 0
                and all(set(self._tests(each)) != tests for each in widest)
            ):
                raise Underivable
        first, last = self.poly(start), self.poly(end)
        if not tests or (start.constant == 0 and tests == {f"{each} > 0" for each in last.split(" * ")}):
            return f"[{first}, {last}]"
        return f"[{first}, {' && '.join(sorted(tests))} ? {last} : {first}]"

    def _tests(self, access: Access) -> list[str]:
        """The conditions on which the loops around an access run."""
        found = []
        for low, high in access.region.box.bounds.values():
            trips = _assumed_extreme(access, high - low, upper=True) + 1
            if trips.constant is None:
                negative = Poly({monomial: -factor for monomial, factor in trips.terms.items() if factor < 0})
                found.append(f"{self.poly(trips + negative)} > {self.poly(negative)}")
        return found


def fills(access: Access) -> bool:
    """Whether a write surely sets every element from its first to its last."""
    box, reach = access.region.box, Poly.of(1)
    if not access.writes or not isinstance(access.stmt, ir.Assign) or access.ref.members or not box.exact:
        return False
    if access.region.conditions:
        return False
    for counter, (low, high) in reversed(box.bounds.items()):
        parts = access.flat.linear_in(counter)
        if not parts or parts[0] != reach:
            return False
        reach *= high - low + 1
    return not access.extents and _is_in_box(access.flat, box)


def _is_in_box(poly: Poly, box: Box) -> bool:
    return all(isinstance(atom, LaunchValue) or atom in box.bounds for atom in poly.atoms)


def _shape(var: ir.Var) -> tuple[ir.Expr | None, ...]:
    return var.type.shape if isinstance(var.type, ir.Array) else ()


def _is_whole_box(access: Access) -> bool:
    """Whether the corners of the loops' ranges are valid subscripts, even if a test on data skips them."""
    region, index = access.region, access.index[0]
    if len(region.box.bounds) < len(region.frames) and not index.is_known:
        return _is_in_box(index, region.box) and _is_plain(index)
    if not region.conditions and region.exact:
        return True
    has_launch_test = any(isinstance(each, Poly) and each.is_known for each in region.conditions)
    if region.box.exact and not has_launch_test:
        return True
    return all(map(_is_on_data, region.conditions)) and _is_plain(index)


def _is_plain(index: Poly) -> bool:
    return all(monomial and factor > 0 for monomial, factor in index.terms.items())


def _is_on_data(condition: Condition) -> bool:
    if isinstance(condition, Junction):
        return all(map(_is_on_data, condition.parts))
    return condition is None or (
        not condition.is_known and not any(isinstance(atom, Counter) for atom in condition.atoms)
    )


def _assumed_extreme(access: Access, poly: Poly, *, upper: bool) -> Poly:
    """Unlike `Box.extreme`, it assumes that no size or stride is negative, to give a range fit to read."""
    bounds = access.region.box.bounds
    for counter in reversed(bounds):
        parts = poly.linear_in(counter)
        signs = {factor > 0 for factor in parts[0].terms.values()} if parts else set()
        if not parts or len(signs) > 1:
            raise Underivable
        if signs:
            poly = parts[0] * bounds[counter][upper == signs.pop()] + parts[1]
    if not poly.is_known:
        raise Underivable
    return poly


def _outermost(bounds: list[Poly], *, upper: bool) -> Poly:
    """The one that is furthest out for sizes both small and large."""
    sources = sorted(
        {each for bound in bounds for each in formula.inputs(bound.formula())}, key=lambda each: each.name
    )
    tiny = dict.fromkeys(sources, typical.TINY_SIZE)
    launches = [tiny, *({**tiny, each: typical.HUGE_SIZE} for each in sources)]
    values = [[formula.evaluate(bound.formula(), launch) for bound in bounds] for launch in launches]
    for position, bound in enumerate(bounds):
        if all(row[position] == (max if upper else min)(row) for row in values):
            return bound
    raise Underivable
