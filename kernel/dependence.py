"""Whether running some iterations in another order could change the result, with a witness.

Two accesses conflict when one writes what the other touches. isl gives the launch values for which that
happens: none, and the order is free; some, and a launch guard decides; all that matter, and it is fixed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import islpy as isl

from nomp.kernels import formula, ir, walk
from nomp.kernels.delinearise import Digits, delinearise
from nomp.kernels.formula import Formula
from nomp.kernels.polynomial import Atom, Poly
from nomp.kernels.relations import Relation, Symbols
from nomp.kernels.trace import Access, Trace
from nomp.kernels.unflatten import unflatten

# The pairs of iterations, `a` and `b`, whose order is at stake: here any two of one loop.
ANY_ORDER = "a0 != b0"
Selector = Callable[[Access], bool]


@dataclass(frozen=True, slots=True)
class Witness:
    first: tuple[int, ...]
    second: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Hazard:
    """`first` and `second` may conflict in launches where `when` holds. A witness proves that they do."""

    first: Access
    second: Access
    when: Formula = 1
    witness: Witness | None = None


@dataclass(frozen=True, slots=True)
class Memory:
    """What the launch says about the arrays. Updates of `shared` variables are finished on the device."""

    shared: frozenset[ir.Var] = frozenset()
    overlapping: frozenset[frozenset[ir.Var]] = frozenset()
    peek: Callable[[Formula], int] = lambda value: 0


@dataclass(slots=True)
class _Group:
    """Accesses that can be treated alike, by the text of their relations."""

    members: dict[str, tuple[Access, str]] = field(default_factory=dict)
    _union: isl.Map | None = None

    def union(self) -> isl.Map:
        if self._union is None:
            maps = [isl.Map(text) for text in self.members]
            while len(maps) > 1:
                pairs = (maps[k : k + 2] for k in range(0, len(maps), 2))
                maps = [reduce(lambda a, b: a.union(b).coalesce(), pair) for pair in pairs]
            self._union = maps[0]
        return self._union


def hazards(
    trace: Trace,
    band: Sequence[ir.Loop],
    memory: Memory,
    order: str = ANY_ORDER,
    sides: tuple[Selector, Selector] | None = None,
) -> Iterator[Hazard]:
    """Conflicts between iteration `a` of a perfect nest and iteration `b`, for pairs that meet `order`.

    With `sides`, only between accesses that the first selects, in `a`, and the second, in `b`.
    """
    private = walk.declared(band[-1].body)
    by_variable: dict[ir.Var, list[Access]] = defaultdict(list)
    for access in trace.inside(band[-1]):
        if access.var not in private:
            by_variable[access.var].append(access)
    for var, accesses in by_variable.items():
        write = next((access for access in accesses if access.writes), None)
        if write is None:
            continue
        for other, others in by_variable.items():
            if frozenset((var, other)) in memory.overlapping:
                yield Hazard(write, others[0])
        frames = [trace.frames[loop.counter] for loop in band]
        found = list(_Question([frame.counter for frame in frames], memory, order).hazards(accesses, sides))
        is_plain = len(band) == 1 and order == ANY_ORDER
        if found and is_plain and (nest := unflatten(frames[0], trace.quotients, accesses)):
            apart = " or ".join(f"a{k} != b{k}" for k in range(len(nest.counters)))
            again = _Question(nest.counters, memory, apart).hazards(nest.accesses, sides)
            found = _confirmed(found, [formula.negation(nest.valid), *(hazard.when for hazard in again)])
        yield from found


def _confirmed(found: list[Hazard], cases: Iterable[Formula]) -> list[Hazard]:
    """Each analysis is sound alone, so a conflict is real only in launches where a second sees one too."""
    again = formula.some(cases)
    return [replace(hazard, when=formula.every([hazard.when, again])) for hazard in found if again != 0]


class _Question:
    def __init__(self, counters: list[Atom], memory: Memory, order: str) -> None:
        self.memory = memory
        self.counters = counters
        self.symbols = Symbols(self.counters[0].depth)
        self.order = isl.Map(f"{{ {_pair(len(counters))} : {order} }}")

    def _role(self, access: Access) -> str:
        """Accesses in the same role never conflict, unless that is `write`."""
        stmt = access.stmt
        if not access.writes:
            return "read"
        if access.var in self.memory.shared and not isinstance(stmt, ir.Assign):
            return f"update {stmt.op} {stmt.atomic}" if isinstance(stmt, ir.Update) else "exchange"
        return "write"

    def hazards(self, accesses: list[Access], sides: tuple[Selector, Selector] | None) -> Iterator[Hazard]:
        roles = {self._role(access) for access in accesses}
        if len(roles) == 1 and "write" not in roles:
            return
        digits, trusted = self._digits(accesses)
        found = list(self._compare(accesses, sides, digits, trusted=trusted))
        for reading in ("literal", "planes"):
            if found and not trusted and digits.rows[0]:
                previous, digits = (
                    digits,
                    delinearise(accesses, self.symbols.depth, self.memory.peek, reading),
                )
                if digits != previous:
                    found = _confirmed(found, (each.when for each in self._compare(accesses, sides, digits)))
        yield from found

    def _compare(
        self,
        accesses: list[Access],
        sides: tuple[Selector, Selector] | None,
        digits: Digits,
        *,
        trusted: bool = False,
    ) -> Iterator[Hazard]:
        if self.order.dim(isl.dim_type.in_) == 1 and _owned_by_iteration(digits, self.counters[0]):
            return
        is_struct = isinstance(accesses[0].var.element, ir.Struct) and digits.rows[0] != ()
        is_struct = is_struct or any(access.ref.members for access in accesses)
        is_struct = is_struct and not any(access.ref.view for access in accesses)
        groups: list[dict[tuple[str, bool], _Group]] = [defaultdict(_Group), defaultdict(_Group)]
        for access, row in zip(accesses, digits.rows, strict=True):
            relation = Relation(self.symbols, access.region, self.counters)
            outputs, constraints = [relation.text(digit) for digit in row], []
            if is_struct:
                within = relation.text(access.within)
                constraints.append(f"{within} <= o{len(outputs)} < {within} + {access.ref.type.size}")
                outputs.append("")
            exact = relation.exact and (bool(row) or not access.ref.indices)
            texts = [relation.build(outputs, *constraints, ample=ample) for ample in (False, True)]
            for side in (0, 1) if sides else (0,):
                if not sides or sides[side](access):
                    groups[side][self._role(access), exact].members.setdefault(texts[0], (access, texts[1]))
        spill = self._spill(digits, is_struct)
        firsts = sorted(groups[0].items(), key=lambda item: (not item[0][1], item[0][0] == "read"))
        for position, ((role, exact), first) in enumerate(firsts):
            for (other_role, other_exact), second in groups[1].items() if sides else firsts[position:]:
                if role != other_role or role == "write":
                    both = exact and other_exact
                    yield from self._between(first, second, None, exact=both, symmetric=not sides)
                    if spill and (both or not trusted):
                        yield from self._between(first, second, spill, exact=False, symmetric=not sides)

    def _digits(self, accesses: list[Access]) -> tuple[Digits, bool]:
        """Also whether C itself promises that no digit spills."""
        views = {access.ref.view for access in accesses}
        if len(views) > 1 or isinstance(next(iter(views)), ir.Struct) or not accesses[0].index:
            return Digits([()] * len(accesses), ()), False
        # `a[k / n][k % n]` is simpler flat, where the quotient cancels.
        simpler_flat = all(access.flat.is_affine for access in accesses) and not all(
            index.is_affine for access in accesses for index in access.index
        )
        if all(len(access.index) > 1 for access in accesses) and not simpler_flat:
            return Digits([access.index[::-1] for access in accesses], accesses[0].extents[::-1]), True
        return delinearise(accesses, self.symbols.depth, self.memory.peek), False

    def _spill(self, digits: Digits, is_struct: bool) -> isl.Map | None:
        """Pairs of different digit tuples that might still be one element."""
        if not digits.limits:
            return None
        count = len(digits.limits) + 1
        cases, parameters = [], []
        for k, limit in enumerate(digits.limits):
            terms = []
            for monomial, factor in limit.terms.items():
                if monomial:
                    parameters.append(self.symbols.fixed.setdefault(monomial, f"p{len(self.symbols.fixed)}"))
                terms.append(f"{factor}*{parameters[-1]}" if monomial else str(factor))
            size = " + ".join(terms) or "0"
            higher = " or ".join(f"a{m} != b{m}" for m in range(k + 1, count))
            cases.append(f"((a{k} - b{k} >= {size} or b{k} - a{k} >= {size}) and ({higher}))")
        field_ = f" and a{count} = b{count}" if is_struct else ""
        heading = f"[{', '.join(dict.fromkeys(parameters))}] -> "
        return isl.Map(f"{heading}{{ {_pair(count + is_struct)} : ({' or '.join(cases)}){field_} }}")

    def _between(
        self, first: _Group, second: _Group, spill: isl.Map | None, *, exact: bool, symmetric: bool
    ) -> Iterator[Hazard]:
        order = self.order.union(self.order.reverse()) if symmetric else self.order

        def conflicts(a: isl.Map, b: isl.Map) -> isl.Map:
            return (a.apply_range(spill) if spill else a).apply_range(b.reverse()).intersect(order)

        found = conflicts(first.union(), second.union())
        if found.is_empty():
            return
        one = next(text for text in first.members if not conflicts(isl.Map(text), second.union()).is_empty())
        other = next(text for text in second.members if not conflicts(isl.Map(one), isl.Map(text)).is_empty())
        (a, ample_a), (b, ample_b) = first.members[one], second.members[other]
        project = self.symbols.launch_values
        bad = project(found.wrap().params())
        # A conflict that only tiny or empty loops escape is not worth a guard.
        ample = project(isl.Map(ample_a).wrap().params().intersect(isl.Map(ample_b).wrap().params()))
        when = 1 if ample.is_subset(bad) and not ample.is_empty() else self.symbols.test(bad)
        witness = _witness(conflicts(isl.Map(one), isl.Map(other))) if exact else None
        yield Hazard(a, b, when, witness)


def _pair(count: int) -> str:
    return " -> ".join(f"[{', '.join(f'{side}{k}' for k in range(count))}]" for side in "ab")


def _owned_by_iteration(digits: Digits, counter: Atom) -> bool:
    """The common case that needs no isl: every access is the same `a[c * i + fixed]`."""
    rows = set(digits.rows)
    if len(rows) != 1 or len(digits.rows[0]) != 1:
        return False
    varying = digits.rows[0][0].coefficients(lambda atom: atom.depth >= counter.depth)
    slope = varying.get((counter,), Poly.of(0))
    return set(varying) <= {(), (counter,)} and bool(slope.constant)


def _witness(conflicts: isl.Map) -> Witness:
    pairs = conflicts.wrap()
    count = pairs.dim(isl.dim_type.set)
    natural = pairs
    for k in range(count):
        natural = natural.lower_bound_val(isl.dim_type.set, k, isl.Val(0))
    without_sizes = (pairs if natural.is_empty() else natural).project_out(
        isl.dim_type.param, 0, pairs.dim(isl.dim_type.param)
    )
    point = (without_sizes if natural.is_empty() else without_sizes.lexmin()).sample_point()
    values = tuple(int(str(point.get_coordinate_val(isl.dim_type.set, k))) for k in range(count))
    return Witness(values[: count // 2], values[count // 2 :])


def first_live(found: Iterable[Hazard], holds: Callable[[Formula], bool]) -> Hazard | None:
    """The hazard to report, if any applies to this launch. Certain ones come first, and cost no guard."""
    listed = sorted(found, key=lambda hazard: (hazard.when != 1, hazard.witness is None))
    if listed and listed[0].when == 1:
        return listed[0]
    if not listed or not holds(formula.some(hazard.when for hazard in listed)):
        return None
    return next((hazard for hazard in listed if holds(hazard.when)), listed[0])
