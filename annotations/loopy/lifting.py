"""Rebuild a sequential IR tree from a linearised loopy kernel.

    for k: fetch (l.0); barrier; use (l.0)     =>     for group: for k: { for lane: fetch;  for lane: use }

loopy's hardware axes surround the whole kernel. Here each barrier-free run of instructions gets its own
nest of marked loops, so the tree, run in order, means what the kernel means.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import islpy as isl
import loopy as lp
import pymbolic.primitives as p
from loopy.kernel import data as tags
from loopy.symbolic import DependencyMapper, get_dependencies

from nomp.annotations.loopy.bounds import UNIVERSE, Domains, within
from nomp.annotations.loopy.linearising import (
    Instruction,
    Item,
    Repeat,
    Sync,
    derived_inames,
    instructions,
    leaves,
    linearise,
)
from nomp.annotations.loopy.lowering import Translation
from nomp.annotations.loopy.operands import Operands, Sizes, combined, index, joined
from nomp.annotations.loopy.statements import LabelScope, NoCForm
from nomp.annotations.loopy.temporaries import Home, declare_temporaries
from nomp.kernels import ir
from nomp.kernels.ir import walk

_UNROLLED = (tags.UnrollTag, tags.UnrollHintTag, tags.IlpBaseTag, tags.VectorizeTag)
_FREE = ("independent", "trusted")


@dataclass(frozen=True, slots=True)
class _Context:
    """What surrounds a statement. `scopes` are predicates and labels."""

    inames: tuple[str, ...] = ()
    scopes: frozenset[Any] = frozenset()
    ensured: isl.Set = UNIVERSE


def lift(unit: lp.TranslationUnit, lowering: Translation, sizes: Sizes) -> Lifting:
    """Lift what scripts or steps made of a nest."""
    unit, items = linearise(unit, lowering)
    return Lifting(items, Operands(unit, lowering, sizes))


def _changes(item: Item, predicate: Any) -> bool:
    return any(
        get_dependencies(predicate).intersection(each.node.assignee_var_names())
        for each in instructions(item)
    )


class Lifting:
    """`body` is the result."""

    def __init__(self, items: list[Item], operands: Operands) -> None:
        self.items = items
        self.instructions = instructions(*items)
        self.operands = operands
        self.kernel = operands.unit.default_entrypoint
        self.lowering = lowering = operands.lowering
        self.domains = Domains(self.operands)
        self.derived = derived_inames(self.items)
        self.axes = {name: axis for name in sorted(self.kernel.all_inames()) if (axis := self._axis(name))}
        self.lanes = {
            name: self.domains.lanes(name) for name, axis in self.axes.items() if axis.level == "local"
        }
        self.iname_of: dict[ir.Var, str] = {}
        self.nesting: dict[
            str, dict[str, ir.Var]
        ] = {}  # the counters around each instruction, outermost first
        self._assigned: dict[str, frozenset[str]] = {}
        self._labels: set[LabelScope] = set()
        body = walk.transform(self._block(self.items, _Context()), self._with_valid_claim)
        flags = {self.operands.variables[name] for name in lowering.flags}
        self.body = declare_temporaries(body, self.homes(), self.iname_of, flags)
        self._check_group_copies()

    def new_temporaries(self) -> set[ir.Var]:
        names = self.kernel.temporary_variables.keys() - self.lowering.variables.keys()
        return {self.operands.variables[name] for name in names} & walk.declared(self.body)

    def _check_group_copies(self) -> None:
        """A group's temporary lasts only as long as the loop over groups that fills it."""
        temporaries, made = self.kernel.temporary_variables, self.new_temporaries()
        for loop in walk.loops(self.body):
            if not (loop.axis and loop.axis.level == "group"):
                continue
            shared = made & walk.written(loop.body) - walk.declared(loop.body)
            for name, temporary in temporaries.items():
                if (
                    self.operands.variables[name] in shared
                    and temporary.address_space != lp.AddressSpace.GLOBAL
                ):
                    raise NoCForm(
                        f"a statement outside the work groups' loops stands between `{name}` and its use",
                        "move the statements beside those loops to a kernel of their own",
                    )

    def buffers(self) -> dict[ir.Var, ir.Var]:
        """The new temporaries that are stored back, each with its array."""
        variables, made = self.operands.variables, self.new_temporaries()
        return {
            variables[read]: variables[written]
            for each in self.instructions
            if not each.origin
            for written in each.node.assignee_var_names()
            for read in each.node.read_dependency_names()
            if variables.get(read) in made and written in self.lowering.variables
        }

    def inlined(self) -> set[ir.Var]:
        """The variables whose assignments have become part of other instructions."""
        return {
            self.lowering.variables[name]
            for node in self.lowering.ids.values()
            if self.lowering.origins[node.expression.function.name] in self.operands.inlined
            for name in node.assignee_var_names()
        }

    def check_private_copies(self) -> None:
        """Refuse a private copy of a value that iterations or work items hand to each other."""
        for name, temporary in self.kernel.temporary_variables.items():
            source = self.lowering.variables.get(name)
            if source not in self.lowering.declared_in:
                is_private = temporary.address_space == lp.AddressSpace.PRIVATE
                if is_private and self._subscripting(name) & self.lanes.keys():
                    raise NoCForm(f"`{name}` is private, but the work items fill it together")
                continue
            outer = {
                iname
                for loop in self.lowering.declared_in[source]
                for iname in self.derived.get(loop.counter, ())
            }
            for iname in sorted(self._subscripting(name, len(walk.extents(source))) - outer):
                raise NoCForm(f"`{name}` is declared outside `{iname}`, so its iterations must share it")

    def _axis(self, iname: str) -> ir.Axis | None:
        for tag in self.kernel.iname_tags(iname):
            if isinstance(tag, tags.GroupInameTag | tags.LocalInameTag):
                if tag.axis > 2:
                    raise NoCForm(f"`{iname}` is tagged `{tag}`, and there are only three axes")
                return ir.Axis("group" if isinstance(tag, tags.GroupInameTag) else "local", tag.axis)
        return None

    def _block(self, items: list[Item], context: _Context) -> ir.Block:
        result: list[ir.Stmt] = []
        start = 0
        while start < len(items):
            count, statements = self._leading(items[start:], context)
            start += count
            for stmt in statements:
                match result[-1:], stmt:
                    case [ir.If(ir.Ref() as flag, _, ()) as first], ir.If(ir.Unary(_, "!", same)) if (
                        flag == same
                    ):
                        result[-1] = replace(first, otherwise=stmt.then)
                    case _:
                        result.append(stmt)
        return tuple(result)

    def _leading(self, items: list[Item], context: _Context) -> tuple[int, ir.Block]:
        """Lift the first item, with those after it that share its outermost loop or branch."""
        first = items[0]
        if isinstance(first, Sync) and first.is_global:
            self.operands.start_launch()
        if isinstance(first, Sync) or not instructions(first):
            return 1, ()
        group = self._open_axes(first, "group", context)
        level, inames = (
            ("group", group) if group != frozenset() else ("local", self._open_axes(first, "local", context))
        )
        scope = self._next_scope(first, context, is_last_chance=isinstance(first, Instruction) and not inames)
        if scope is not None and (isinstance(scope, LabelScope) or not inames):
            return self._scoped(scope, items, context)
        if inames:
            count = 1
            while count < len(items) and self._open_axes(items[count], level, context, inames) == inames:
                count += 1
            return count, self._mapped(
                sorted(inames, key=lambda name: -self.axes[name].number), items[:count], context
            )
        if isinstance(first, Repeat):
            return 1, self._sequential(first, context)
        latest = {iname: counter for counter, iname in self.iname_of.items()}
        self.nesting[first.node.id] = {iname: latest[iname] for iname in context.inames}
        self._assigned |= dict.fromkeys(first.node.assignee_var_names(), first.node.within_inames)
        statements = self.operands.statements(first, () if first.origin else list(self.inside(first.node)))
        for leaving in walk.escapes(statements):
            self._check_exit(leaving, first, context)
        return 1, statements

    def inside(self, node: Any) -> Iterator[ir.Expr]:
        """The elements of a copy that stay within their arrays at this launch, and so need no test."""
        finder: Any = DependencyMapper(include_subscripts=True, include_calls="descend_args")
        operands = finder((*node.assignees, getattr(node, "expression", 0)))
        accesses: list[Any] = [each for each in operands if isinstance(each, p.Subscript)]
        for access in sorted(accesses, key=str):
            name = access.aggregate.name
            ranges = [self.domains.extremes(each, node.within_inames) for each in access.index_tuple]
            if name not in self.lowering.variables or None in ranges:
                continue
            corners = [
                self.operands.element(name, corner) for corner in zip(*filter(None, ranges), strict=True)
            ]
            var = corners[0].var
            lengths = self.lowering.row_lengths.get(var.name, walk.extents(var)[1:])
            tests = [combined(">=", length, index(0)) for length in lengths]
            tests += [test for corner in corners for test in self.operands.in_bounds(corner)]
            if tests and self.operands.sizes.branch_on(joined("&&", tests)):
                yield self.operands.expr(access)

    def _open_axes(
        self, item: Item, level: str, context: _Context, default: frozenset[str] = frozenset()
    ) -> frozenset[str] | None:
        """The unopened inames of this level that can surround the whole item, or None to take it apart."""
        found = set()
        for leaf in leaves(item):
            if isinstance(leaf, Instruction):
                names = leaf.node.within_inames.intersection(self.axes).difference(context.inames)
                found.add(frozenset(name for name in names if self.axes[name].level == level))
            elif leaf.is_global or level == "local":
                return None
        return None if len(found) > 1 else next(iter(found), default)

    # Branches and labels

    def _scopes(self, instruction: Instruction) -> set[Any]:
        return {*instruction.node.predicates, *(instruction.origin.labels if instruction.origin else ())}

    def _order(self, scope: Any) -> tuple[int, int, int, str]:
        """loopy keeps predicates as a set, so one that divides or loads goes after its possible guards."""
        if isinstance(scope, LabelScope):
            return scope.order, 0, 0, ""
        flags, text = get_dependencies(scope) & self.lowering.flags.keys(), str(scope)
        rank = max((self.lowering.flags[name] for name in flags), default=0)
        return rank, text.count("//") + text.count("%"), text.count("["), text

    def _next_scope(self, item: Item, context: _Context, is_last_chance: bool) -> Any:
        inside = instructions(item)
        original = [each for each in inside if each.origin] or inside
        shared = set.intersection(*map(self._scopes, original)) - context.scopes
        scope = min(shared, key=self._order, default=None)
        if scope is None or is_last_chance:
            return scope
        if isinstance(scope, LabelScope):
            needed = {name for each in original for loop in each.inames[: len(scope.loops)] for name in loop}
        else:
            needed = set(get_dependencies(scope) & self.kernel.all_inames())
            changed = {name for each in inside for name in each.node.assignee_var_names()}
            for name in get_dependencies(scope) - self.kernel.all_inames():
                if name in changed or len(original) < len(inside):
                    return None
                needed |= self._assigned.get(name, frozenset())
        return scope if needed <= set(context.inames) else None

    def _scoped(self, scope: Any, items: list[Item], context: _Context) -> tuple[int, ir.Block]:
        inner = replace(context, scopes=context.scopes | {scope})
        if isinstance(scope, LabelScope):
            members = [
                at
                for at, item in enumerate(items)
                if any(scope in self._scopes(e) for e in instructions(item))
            ]
            if scope in self._labels:
                raise NoCForm("the schedule cuts apart a block that `break`, `continue` or `return` leaves")
            self._labels.add(scope)
            return members[-1] + 1, (ir.Labeled(scope.label, self._block(items[: members[-1] + 1], inner)),)
        count = 1
        while (
            count < len(items) and self._shares(items[count], scope) and not _changes(items[count - 1], scope)
        ):
            count += 1
        condition = self.operands.condition(scope)
        if isinstance(scope, p.Comparison) and get_dependencies(scope) & self.lowering.flags.keys():
            flag = self.operands.expr(scope.left)
            condition = flag if scope.operator == "!=" else ir.Unary(ir.INT, "!", flag)
        return count, (ir.If(condition, self._block(items[:count], inner)),)

    def _shares(self, item: Item, predicate: Any) -> bool:
        is_steady = isinstance(item, Instruction) or not _changes(item, predicate)
        return is_steady and all(predicate in each.node.predicates for each in instructions(item))

    def _check_exit(self, leaving: ir.Exit, instruction: Instruction, context: _Context) -> None:
        """The loops that an exit cuts short must still be sequential, innermost and in their order."""
        assert instruction.origin
        scope = next(each for each in instruction.origin.labels if each.label == leaving.label)
        cut = [name for loop in instruction.inames[len(scope.loops) :] for name in loop]
        if cut and (tuple(cut) != context.inames[-len(cut) :] or self.axes.keys() & cut):
            raise NoCForm(f"`{cut[0]}` is left early at line {leaving.span.line}, so it must run in order")

    # Loops

    def _known(self, context: _Context) -> list[str]:
        return [name for name, inames in self._assigned.items() if inames <= set(context.inames)]

    def _sources(self, iname: str) -> list[ir.Loop]:
        return [loop for loop in self.lowering.loops.values() if iname in self.derived.get(loop.counter, ())]

    def _with_valid_claim(self, stmt: ir.Stmt) -> list[ir.Stmt]:
        """A loop is independent within one trip of the sequential loops around it, but not outside them."""
        if not isinstance(stmt, ir.Loop) or stmt.claim not in _FREE:
            return [stmt]
        own = {loop.counter for loop in self._sources(self.iname_of[stmt.counter])}
        inames = {self.iname_of.get(loop.counter, "") for loop in walk.loops(stmt.body)}
        has_left_one = any(
            own & walk.declared(inner.body)
            for iname in inames
            for inner in self._sources(iname)
            if not (inner.parallel or inner.claim in _FREE)
        )
        return [replace(stmt, claim="") if has_left_one else stmt]

    def _loop(self, iname: str, start: ir.Expr, stop: ir.Expr) -> ir.Loop:
        """An empty loop for the iname, which takes its place in the source from the C loops behind it."""
        sources = self._sources(iname)
        counter = self.lowering.fresh(iname, ir.INDEX)
        self.iname_of[counter] = iname
        self.operands.counters[iname] = ir.Ref(counter)
        is_natural = isinstance(start, ir.Const) and int(start.value) >= 0
        self.operands.natural = self.operands.natural - {iname} | ({iname} if is_natural else set())
        if axis := self.axes.get(iname):
            self.operands.counters[iname] = combined("+", ir.Ref(counter), start)
            start, stop = index(0), combined("+", stop, combined("*", index(-1), start))
        loop = ir.Loop(counter, start, stop, (), iname, axis=axis, span=self.lowering.kernel.span)
        if len(sources) == 1:
            loop = replace(loop, claim=sources[0].claim, span=sources[0].span)
        elif sources and all(each.claim == "trusted" for each in sources):
            loop = replace(loop, claim="trusted")
        if iname in self.lowering.loops:
            loop = replace(loop, name=self.lowering.loops[iname].name, style=self.lowering.loops[iname].style)
        return replace(loop, style="unroll") if self.kernel.iname_tags_of_type(iname, _UNROLLED) else loop

    def _guarded(self, items: list[Item], context: _Context) -> ir.Block:
        points = self.domains.points(context.inames, self._known(context))
        guard = self.domains.guard(points, context.ensured)
        body = self._block(items, replace(context, ensured=context.ensured.intersect(points)))
        return body if guard is None else (ir.If(guard, body),)

    def _sequential(self, item: Repeat, context: _Context) -> ir.Block:
        start, stop, ensured = self.domains.bounds(item.iname, context.inames, self._known(context))
        if self.kernel.iname_tags_of_type(item.iname, _UNROLLED) and (
            fixed := self.domains.constant_range(item.iname)
        ):
            # Constant bounds and a guard let a register tile stay in registers.
            start, stop, ensured = index(fixed.start), index(fixed.stop), within(item.iname, fixed)
        loop = self._loop(item.iname, start, stop)
        inner = _Context((*context.inames, item.iname), context.scopes, context.ensured.intersect(ensured))
        return (replace(loop, body=self._guarded(item.items, inner)),)

    def _mapped(self, inames: list[str], items: list[Item], context: _Context) -> ir.Block:
        """A perfect, rectangular nest, with any guard innermost."""
        loops, ensured = [], context.ensured
        for iname in inames:
            if iname in self.lanes:
                lanes = self.lanes[iname]
                if not lanes:
                    return ()
                start, stop, points = index(lanes.start), index(lanes.stop), within(iname, lanes)
            else:
                start, stop, points = self.domains.bounds(iname, context.inames, self._known(context))
            loops.append(self._loop(iname, start, stop))
            ensured = ensured.intersect(points)
        body = self._guarded(items, _Context((*context.inames, *inames), context.scopes, ensured))
        for loop in reversed(loops):
            body = (replace(loop, body=body),)
        return body

    def homes(self) -> dict[ir.Var, Home]:
        homes = {}
        for name, temporary in self.kernel.temporary_variables.items():
            var, source = self.operands.variables[name], self.lowering.variables.get(name)
            if source in self.lowering.declared_in:
                around = self.lowering.declared_in[source]
                outer = {iname for loop in around for iname in self.derived.get(loop.counter, ())}
                inner = {iname for inames in self.derived.values() for iname in inames} - outer
                expanded = {iname for iname in outer if var != source and iname not in self.lanes}
                homes[var] = Home(outer - expanded, inner | (expanded & self._subscripting(name)))
            elif temporary.address_space == lp.AddressSpace.PRIVATE and self._is_written_by_lanes(name):
                homes[var] = Home(set(self.lanes), self._subscripting(name) - set(self.lanes))
            else:
                homes[var] = Home(set(), self._subscripting(name) | set(self.lanes))
        return homes

    def _is_written_by_lanes(self, name: str) -> bool:
        """If not, every work item would hold the same values, and one copy serves the group."""
        writers = (each.node for each in self.instructions if name in each.node.assignee_var_names())
        return any(node.within_inames & self.lanes.keys() for node in writers)

    def _subscripting(self, name: str, first_axis: int = 0) -> set[str]:
        """The inames that choose which element of the temporary is written."""
        return {
            iname
            for each in self.instructions
            for target in each.node.assignees
            if isinstance(target, p.Subscript) and target.aggregate == p.Variable(name)
            for iname in get_dependencies(target.index_tuple[first_axis:])
        }
