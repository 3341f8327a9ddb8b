"""Rebuild a sequential IR tree from a linearised loopy kernel.

    for k: fetch (l.0); barrier; use (l.0)     =>     for group: for k: { for lane: fetch;  for lane: use }

loopy's hardware axes surround the whole kernel. Here each barrier-free run of instructions gets its own
nest of marked loops, so the tree, run in order, means what the kernel means.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import islpy as isl
import loopy as lp
import pymbolic.primitives as p
from loopy.kernel import data as tags
from loopy.symbolic import get_dependencies

from nomp.kernels import ir, walk
from nomp.kernels.scripting.bounds import UNIVERSE, Domains, within
from nomp.kernels.scripting.linearising import (
    Instruction,
    Item,
    Repeat,
    Sync,
    derived_inames,
    instructions,
    leaves,
    linearise,
)
from nomp.kernels.scripting.lowering import Lowering
from nomp.kernels.scripting.operands import Operands, combined, index
from nomp.kernels.scripting.statements import LabelScope, Rejected
from nomp.kernels.scripting.temporaries import Home, declare_temporaries

_UNROLLED = (tags.UnrollTag, tags.UnrollHintTag, tags.IlpBaseTag, tags.VectorizeTag)


@dataclass(frozen=True, slots=True)
class _Context:
    """What surrounds a statement. `scopes` are predicates and labels."""

    inames: tuple[str, ...] = ()
    scopes: frozenset[Any] = frozenset()
    ensured: isl.Set = UNIVERSE


class Lifting:
    """`body` is the result. `fix` gives an integer expression's value at this launch."""

    def __init__(self, unit: lp.TranslationUnit, lowering: Lowering, fix: Callable[[ir.Expr], int]) -> None:
        unit, self.items = linearise(unit, lowering)
        self.kernel = unit.default_entrypoint
        self.lowering = lowering
        self.operands = Operands(unit, lowering, fix)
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
        body = self._block(self.items, _Context())
        flags = {self.operands.variables[name] for name in lowering.flags}
        self.body = declare_temporaries(body, self._homes(), self.iname_of, flags)

    def _axis(self, iname: str) -> ir.Axis | None:
        for tag in self.kernel.iname_tags(iname):
            if isinstance(tag, tags.GroupInameTag | tags.LocalInameTag):
                if tag.axis > 2:
                    raise Rejected(f"`{iname}` is tagged `{tag}`, and there are only three axes")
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
        statements = self.operands.statements(first)
        for leaving in walk.escapes(statements):
            self._check_exit(leaving, first, context)
        return 1, statements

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

    def _order(self, scope: Any) -> tuple[int, str]:
        if isinstance(scope, LabelScope):
            return scope.order, ""
        flags = get_dependencies(scope) & self.lowering.flags.keys()
        return max((self.lowering.flags[name] for name in flags), default=0), str(scope)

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
                raise Rejected("the schedule cuts apart a block that `break`, `continue` or `return` leaves")
            self._labels.add(scope)
            return members[-1] + 1, (ir.Labeled(scope.label, self._block(items[: members[-1] + 1], inner)),)
        count = 1
        while count < len(items) and self._shares(items[count], scope):
            count += 1
        condition = self.operands.expr(scope)
        if isinstance(scope, p.Comparison) and get_dependencies(scope) & self.lowering.flags.keys():
            flag = self.operands.expr(scope.left)
            condition = flag if scope.operator == "!=" else ir.Unary(ir.INT, "!", flag)
        return count, (ir.If(condition, self._block(items[:count], inner)),)

    def _shares(self, item: Item, predicate: Any) -> bool:
        return all(predicate in each.node.predicates for each in instructions(item))

    def _check_exit(self, leaving: ir.Exit, instruction: Instruction, context: _Context) -> None:
        """The loops that an exit cuts short must still be sequential, innermost and in their order."""
        assert instruction.origin
        scope = next(each for each in instruction.origin.labels if each.label == leaving.label)
        cut = [name for loop in instruction.inames[len(scope.loops) :] for name in loop]
        if cut and (tuple(cut) != context.inames[-len(cut) :] or self.axes.keys() & cut):
            raise Rejected(f"`{cut[0]}` is left early at line {leaving.span.line}, so it must run in order")

    # Loops

    def _known(self, context: _Context) -> list[str]:
        return [name for name, inames in self._assigned.items() if inames <= set(context.inames)]

    def _loop(self, iname: str, start: ir.Expr, stop: ir.Expr) -> ir.Loop:
        """An empty loop for the iname, which takes its place in the source from the C loops behind it."""
        sources = [
            loop for loop in self.lowering.loops.values() if iname in self.derived.get(loop.counter, ())
        ]
        counter = self.lowering.fresh(iname, ir.INDEX)
        self.iname_of[counter] = iname
        self.operands.counters[iname] = ir.Ref(counter)
        if axis := self.axes.get(iname):
            self.operands.counters[iname] = combined("+", ir.Ref(counter), start)
            start, stop = index(0), combined("+", stop, combined("*", index(-1), start))
        loop = ir.Loop(counter, start, stop, (), iname, axis=axis, span=self.lowering.kernel.span)
        if len(sources) == 1:
            loop = replace(loop, claim=sources[0].claim, span=sources[0].span)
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

    def _homes(self) -> dict[ir.Var, Home]:
        homes = {}
        for name, temporary in self.kernel.temporary_variables.items():
            var, source = self.operands.variables[name], self.lowering.variables.get(name)
            if source in self.lowering.declared_in:
                around = self.lowering.declared_in[source]
                outer = {iname for loop in around for iname in self.derived.get(loop.counter, ())}
                inner = {iname for inames in self.derived.values() for iname in inames} - outer
                expanded = {iname for iname in outer if var != source and iname not in self.lanes}
                homes[var] = Home(outer - expanded, inner | (expanded & self._subscripting(name)))
            elif temporary.address_space == lp.AddressSpace.PRIVATE:
                homes[var] = Home(set(self.lanes), self._subscripting(name) - set(self.lanes))
            else:
                homes[var] = Home(set(), self._subscripting(name) | set(self.lanes))
        return homes

    def _subscripting(self, name: str) -> set[str]:
        """The inames that choose which element of the temporary is written."""
        return {
            iname
            for each in instructions(*self.items)
            for target in each.node.assignees
            if isinstance(target, p.Subscript) and target.aggregate == p.Variable(name)
            for iname in get_dependencies(target.index)
        }
