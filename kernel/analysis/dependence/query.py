"""Whether running some iterations in another order could change the result, with a witness.

Two accesses conflict when one writes what the other touches. Each access is a relation from iterations to
elements (`relations`), so joining two of them gives the pairs of iterations that meet at one element:

    for (i = 0; i < n; i++) a[i] = a[i + k];

    write { [i] -> [i] },  read { [i] -> [i + k] }   =>   { [a0] -> [b0] : a0 = b0 + k and a0 != b0 }

isl gives the launch values for which such a pair exists, here `0 < |k| < n`. If there are none, the order
is free; if some, a launch guard decides; if all that matter, the order is fixed. A relation may cover more
than the access does, so a hazard may be false but is never missed. Only exact relations give a witness.

A flat subscript is first split into one for each dimension (`delinearise`). Two different tuples can still
be one element, as `(j, i)` and `(j - n, i + 1)` are, so a second question asks whether a subscript can
overflow its dimension that far. Where one way of splitting finds hazards, others are tried. Each is sound
alone, so a hazard stands only where all of them see one.
"""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import islpy as isl

from nomp.kernels import ir
from nomp.kernels.analysis.atoms import Counter, Poly
from nomp.kernels.analysis.dependence.delinearise import Subscripts, delinearise
from nomp.kernels.analysis.dependence.relations import Relation, Symbols
from nomp.kernels.analysis.dependence.unflatten import unflatten
from nomp.kernels.analysis.dependence.unions import Group, UnionPart, have_many_shapes, pair
from nomp.kernels.analysis.symbolic import path_to
from nomp.kernels.analysis.trace import Access, Trace
from nomp.kernels.ir import formula, rows, walk
from nomp.kernels.ir.formula import Formula

# isl's own count of its work: to compare two accesses, and for what only improves a guard or a message.
_OPERATIONS_FOR_A_PAIR = 200_000
_OPERATIONS_FOR_POLISH = 40_000
# More than any row has.
_ROW_LENGTH = 1 << 48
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
        if found and (by_path := _by_path(accesses)):
            again = _Question([frame.counter for frame in frames], memory, order).hazards(by_path, sides)
            found = _in_rows(var, found, list(again))
        yield from found


def _by_path(accesses: list[Access]) -> list[Access]:
    """`table[r][c]` as if its rows were those of a plain matrix, provided that all go the same way."""
    paths = [path_to(access.ref, access.index[0]) if access.index else None for access in accesses]
    if not all(path and path.names and path.names == paths[0].names for path in paths if paths[0]):
        return []
    return [
        replace(access, index=path.subscripts, extents=(Poly.of(_ROW_LENGTH),) * (len(path.subscripts) - 1))
        for access, path in zip(accesses, paths, strict=True)
        if path and paths[0]
    ]


def _in_rows(array: ir.Var, found: list[Hazard], by_path: list[Hazard]) -> list[Hazard]:
    """Different paths lead to different elements, unless the launch finds that the rows overlap."""
    witnessed = [hazard for hazard in by_path if hazard.witness]
    return witnessed + _confirmed(found, [rows.are_tangled(array), *(hazard.when for hazard in by_path)])


def _confirmed(found: list[Hazard], cases: Iterable[Formula]) -> list[Hazard]:
    """Each analysis is sound alone, so a conflict is real only in launches where a second sees one too."""
    again = formula.some(cases)
    return [replace(hazard, when=formula.every([hazard.when, again])) for hazard in found if again != 0]


def role_of(access: Access, memory: Memory) -> str:
    """Accesses in the same role never conflict, unless that is `write`."""
    stmt = access.stmt
    if not access.writes:
        return "read"
    if access.var in memory.shared and isinstance(stmt, ir.Update):
        return f"update {stmt.op} {stmt.atomic} {access.ref.view}"
    if access.var in memory.shared and isinstance(stmt, ir.Exchange) and stmt.family:
        return f"exchange {stmt.family} {access.ref.view}"
    return "write"


class _Question:
    def __init__(self, counters: list[Counter], memory: Memory, order: str) -> None:
        self.memory = memory
        self.counters = counters
        self.symbols = Symbols(self.counters[0].depth)
        self.order = isl.Map(f"{{ {pair(len(counters))} : {order} }}")

    def hazards(self, accesses: list[Access], sides: tuple[Selector, Selector] | None) -> Iterator[Hazard]:
        roles = {role_of(access, self.memory) for access in accesses}
        if len(roles) == 1 and "write" not in roles:
            return
        subscripts, trusted = self._subscripts(accesses)
        if not trusted and have_many_shapes(subscripts.rows):
            # `a[k * n + i]` for hundreds of k has one shape if k is a subscript. If that serves, stop.
            planes = delinearise(accesses, self.symbols.depth, self.memory.peek, "planes")
            if not have_many_shapes(planes.rows):
                found = list(self._compare(accesses, sides, planes))
                if not any(each.when == 1 or self.memory.peek(each.when) for each in found):
                    yield from found
                    return
        found = list(self._compare(accesses, sides, subscripts, trusted=trusted))
        for reading in ("literal", "planes"):
            if found and not trusted and subscripts.rows[0]:
                previous = subscripts
                subscripts = delinearise(accesses, self.symbols.depth, self.memory.peek, reading)
                if subscripts != previous:
                    found = _confirmed(
                        found, (each.when for each in self._compare(accesses, sides, subscripts))
                    )
        yield from found

    def _compare(
        self,
        accesses: list[Access],
        sides: tuple[Selector, Selector] | None,
        subscripts: Subscripts,
        *,
        trusted: bool = False,
    ) -> Iterator[Hazard]:
        # Under a view the fastest subscript counts bytes, and an access covers several.
        width = accesses[0].ref.type.size if accesses[0].ref.view and subscripts.rows[0] else 1
        if self.order.dim(isl.dim_type.in_) == 1 and _owned_by_iteration(subscripts, self.counters[0], width):
            return
        is_struct = isinstance(accesses[0].var.element, ir.Struct) and subscripts.rows[0] != ()
        is_struct = is_struct or any(access.ref.members for access in accesses)
        is_struct = is_struct and not any(access.ref.view for access in accesses)
        groups: list[dict[tuple[str, bool], Group]] = [defaultdict(Group), defaultdict(Group)]
        for access, row in zip(accesses, subscripts.rows, strict=True):
            relation = Relation(self.symbols, access.region, self.counters)
            outputs, constraints = [relation.text(subscript) for subscript in row], []
            if width > 1:
                constraints.append(f"{outputs[0]} <= o0 < {outputs[0]} + {width}")
                outputs[0] = ""
            if is_struct:
                within = relation.text(access.within)
                constraints.append(f"{within} <= o{len(outputs)} < {within} + {access.ref.type.size}")
                outputs.append("")
            exact = relation.exact and (bool(row) or not access.ref.indices)
            text, ample = (relation.build(outputs, *constraints, ample=each) for each in (False, True))
            unguarded = relation.build(outputs, *constraints, guarded=False)
            member = UnionPart(access, ample, unguarded, (*row, access.within) if is_struct else row)
            for side in (0, 1) if sides else (0,):
                if not sides or sides[side](access):
                    groups[side][role_of(access, self.memory), exact].members.setdefault(text, member)
        overflow = self._overflow(subscripts, is_struct)
        firsts = sorted(groups[0].items(), key=lambda item: (not item[0][1], item[0][0] == "read"))
        for position, ((role, exact), first) in enumerate(firsts):
            for (other_role, other_exact), second in groups[1].items() if sides else firsts[position:]:
                if role != other_role or role == "write":
                    both = exact and other_exact
                    yield from self._within_budget(first, second, None, exact=both, symmetric=not sides)
                    if overflow and (both or not trusted):
                        yield from self._within_budget(
                            first, second, overflow, exact=False, symmetric=not sides
                        )

    def _subscripts(self, accesses: list[Access]) -> tuple[Subscripts, bool]:
        """Also whether C itself promises that no subscript overflows."""
        views = {access.ref.view for access in accesses}
        if len(views) > 1 or isinstance(next(iter(views)), ir.Struct) or not accesses[0].index:
            return Subscripts([()] * len(accesses), ()), False
        # `a[k / n][k % n]` is simpler flat, where the quotient cancels.
        simpler_flat = all(access.flat.is_affine for access in accesses) and not all(
            index.is_affine for access in accesses for index in access.index
        )
        if all(len(access.index) > 1 for access in accesses) and not simpler_flat:
            return Subscripts([access.index[::-1] for access in accesses], accesses[0].extents[::-1]), True
        return delinearise(accesses, self.symbols.depth, self.memory.peek), False

    def _overflow(self, subscripts: Subscripts, is_struct: bool) -> isl.Map | None:
        """Pairs of different subscript tuples that might still be one element."""
        if not subscripts.extents:
            return None
        count = len(subscripts.extents) + 1
        cases, parameters = [], []
        for k, extent in enumerate(subscripts.extents):
            terms = []
            for monomial, factor in extent.terms.items():
                if monomial:
                    parameters.append(self.symbols.fixed.setdefault(monomial, f"p{len(self.symbols.fixed)}"))
                terms.append(f"{factor}*{parameters[-1]}" if monomial else str(factor))
            size = " + ".join(terms) or "0"
            higher = " or ".join(f"a{m} != b{m}" for m in range(k + 1, count))
            cases.append(f"((a{k} - b{k} >= {size} or b{k} - a{k} >= {size}) and ({higher}))")
        field_ = f" and a{count} = b{count}" if is_struct else ""
        heading = f"[{', '.join(dict.fromkeys(parameters))}] -> "
        return isl.Map(f"{heading}{{ {pair(count + is_struct)} : ({' or '.join(cases)}){field_} }}")

    def _within_budget(
        self, first: Group, second: Group, overflow: isl.Map | None, *, exact: bool, symmetric: bool
    ) -> list[Hazard]:
        """Remainders can cost isl minutes. A question that it cannot settle soon counts as a conflict."""
        with isl_budget(_OPERATIONS_FOR_A_PAIR * len(first.members) * len(second.members)):
            return list(self._between(first, second, overflow, exact=exact, symmetric=symmetric))
        a, b = (next(iter(group.members.values())) for group in (first, second))
        return [Hazard(a.access, b.access)]

    def _between(
        self, first: Group, second: Group, overflow: isl.Map | None, *, exact: bool, symmetric: bool
    ) -> Iterator[Hazard]:
        order = self.order.union(self.order.reverse()) if symmetric else self.order

        def conflicts(a: isl.Map, b: isl.Map) -> isl.Map:
            return (a.apply_range(overflow) if overflow else a).apply_range(b.reverse()).intersect(order)

        if first.is_large or second.is_large:
            sampled = list(
                self._between(first.sample, second.sample, overflow, exact=exact, symmetric=symmetric)
            )
            is_certain = any(hazard.when == 1 for hazard in sampled)
            if is_certain or (found := conflicts(first.hull, second.hull)).is_empty():
                yield from sampled
                return
            # The hulls' guard is safe. The exact one is worth its cost only if no ordinary launch passes.
            a, b = (next(iter(group.members.values())) for group in (first, second))
            if not self._is_certain(found, a, b):
                yield from (*sampled, Hazard(a.access, b.access, self.symbols.test(found.wrap().params())))
                return
        found = conflicts(first.union, second.union)
        if found.is_empty():
            return
        one = next(text for text in first.members if not conflicts(isl.Map(text), second.union).is_empty())
        other = next(text for text in second.members if not conflicts(isl.Map(one), isl.Map(text)).is_empty())
        a, b = first.members[one], second.members[other]
        when = 1 if self._is_certain(found, a, b) else self.symbols.test(found.wrap().params())
        witness = _witness(conflicts(isl.Map(one), isl.Map(other))) if exact else None
        yield Hazard(a.access, b.access, when, witness)

    def _is_certain(self, conflicts: isl.Map, a: UnionPart, b: UnionPart) -> bool:
        """A conflict that only tiny or empty loops escape is not worth a guard."""
        project = self.symbols.launch_values
        ample = project(isl.Map(a.ample).wrap().params().intersect(isl.Map(b.ample).wrap().params()))
        with isl_budget(_OPERATIONS_FOR_POLISH * conflicts.n_basic_map().bit_length()):
            return bool(ample.is_subset(project(conflicts.wrap().params())) and not ample.is_empty())
        return False


@contextlib.contextmanager
def isl_budget(operations: int) -> Iterator[None]:
    """Leave the block once isl has done that much work, or has failed."""
    context = isl.DEFAULT_CONTEXT
    outside = context.get_max_operations()
    context.reset_operations()
    context.set_max_operations(operations)
    try:
        with contextlib.suppress(isl.Error):
            yield
    finally:
        context.reset_operations()
        context.set_max_operations(outside)


def _owned_by_iteration(subscripts: Subscripts, counter: Counter, width: int) -> bool:
    """The common case that needs no isl: every access is the same `a[c * i + fixed]`."""
    rows = set(subscripts.rows)
    if len(rows) != 1 or len(subscripts.rows[0]) != 1:
        return False
    varying = subscripts.rows[0][0].coefficients(lambda atom: atom.depth >= counter.depth)
    slope = varying.get((counter,), Poly.of(0))
    return set(varying) <= {(), (counter,)} and abs(slope.constant or 0) >= width


def _witness(conflicts: isl.Map) -> Witness:
    pairs = conflicts.wrap()
    count = pairs.dim(isl.dim_type.set)
    natural = pairs
    for k in range(count):
        natural = natural.lower_bound_val(isl.dim_type.set, k, isl.Val(0))
    without_sizes = (pairs if natural.is_empty() else natural).project_out(
        isl.dim_type.param, 0, pairs.dim(isl.dim_type.param)
    )
    # The earliest pair reads best, but isl cannot find it in every set with remainders.
    with isl_budget(_OPERATIONS_FOR_POLISH):
        without_sizes = without_sizes if natural.is_empty() else without_sizes.lexmin()
    point = without_sizes.sample_point()
    values = tuple(int(str(point.get_coordinate_val(isl.dim_type.set, k))) for k in range(count))
    return Witness(values[: count // 2], values[count // 2 :])


def first_live(found: Iterable[Hazard], oracle: Callable[[Formula], bool]) -> Hazard | None:
    """The hazard to report, if any applies to this launch. Certain ones come first, and cost no guard."""
    listed = sorted(found, key=lambda hazard: (hazard.when != 1, hazard.witness is None))
    if listed and listed[0].when == 1:
        return listed[0]
    if not listed or not oracle(formula.possibly(formula.some(hazard.when for hazard in listed))):
        return None
    return next((hazard for hazard in listed if oracle(hazard.when)), listed[0])
