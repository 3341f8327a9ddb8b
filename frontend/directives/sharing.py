"""Which of the host's variables a compute construct shares, and which it only has a copy of."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import islice

from nomp.frontend import extremes, liveness, temporaries
from nomp.frontend.directives import claims, trust
from nomp.frontend.directives.constructs import Construct
from nomp.frontend.liveness import Fate
from nomp.frontend.lower.context import Context
from nomp.frontend.parameters import Root
from nomp.frontend.types import types
from nomp.grammar.c.scopes import Declaration
from nomp.grammar.diagnostics import Diagnostic, Span
from nomp.grammar.directives.lines import OPENACC_MACRO
from nomp.kernels import ir
from nomp.kernels.ir import walk


@dataclass(slots=True)
class Sharing:
    """`mapped` are named in a data clause that the construct can see, or in `declare target`.

    `implicit` are the scalars and pointers that OpenMP makes firstprivate without a clause.
    `doubted` are the loops that need a proof after all, since they may share a thread's data or a lock.
    `conditions` are C for the host to test before a launch. With None, it must launch.
    """

    construct: Construct
    private: set[Declaration]
    mapped: set[Declaration]
    implicit: set[Declaration] = field(default_factory=set)
    warnings: list[Diagnostic] = field(default_factory=list)
    doubted: set[Span] = field(default_factory=set)
    conditions: list[str] | None = None

    def settle(self, ctx: Context, body: ir.Block) -> None:
        """Give each scalar and struct its residence."""
        writes = {ref.var: ref for stmt in walk.statements(body) if (ref := walk.target(stmt))}
        ctx.marks.sums += list(claims.implied_sums(ctx, body, self._unmarked(ctx, set(writes))))
        combined = ctx.atomics | {each.var for each in ctx.marks.sums}
        for root in ctx.outer.roots.values():
            variable = root.declaration
            if root.residence != "value" or not variable:
                continue
            is_pointer = isinstance(root.type, types.Pointer)
            # Another file may have declared its globals for the device.
            is_mapped = (variable in self.mapped or variable in ctx.known.linked) and not is_pointer
            is_shared = root.var in combined or variable not in self.private
            if self.construct.is_openmp:
                is_shared = variable not in self.private and variable not in self.implicit
                if not is_shared and root.var in combined and root.probe:
                    # The threads share one copy, which is not the host's variable.
                    root.residence, root.host = "result", f"(__typeof__({root.probe})[1]){{{root.probe}}}"
            elif not root.path and not isinstance(root.type, types.Record):
                is_shared &= is_mapped or root.var in combined or self.construct.shares_scalars
            if is_shared and not is_pointer:
                root.residence = "field"
            if root.var not in writes:
                continue
            fate = _fate(ctx, root)
            may_be_read = fate == Fate.READ or (fate & Fate.READ and root.var not in ctx.counters)
            if is_shared and (is_mapped or root.var in combined or fate & Fate.READ):
                root.residence = "result"
            elif may_be_read and variable not in self.private:
                self.warnings.append(_lost(ctx, root, writes[root.var]))

    def _unmarked(self, ctx: Context, written: set[ir.Var]) -> set[ir.Var]:
        """The results that OpenACC code may expect with no clause. Other compilers need not give them."""
        if self.construct.is_openmp or ctx.unit.source.macros.get(OPENACC_MACRO) != "run":
            return set()
        written = written - ctx.atomics - {each.var for each in ctx.marks.sums}
        return {
            root.var
            for root in ctx.outer.roots.values()
            if root.var in written and root.residence == "value" and isinstance(root.type, types.Arithmetic)
            if root.declaration and root.declaration not in self.private and _fate(ctx, root) & Fate.READ
        }

    def copied_arrays(self, roots: list[Root]) -> list[Root]:
        """The arrays, and the targets of pointers, that a `private` or `firstprivate` clause names."""
        listed = self.construct.region_private
        sections = {each.base.text for each in listed if each.extents}
        whole = {each.base.text for each in listed}
        return [
            root
            for root in roots
            if not root.by_value
            and (
                root.var.label in (sections if root.is_pointee else whole) or root.declaration in self.private
            )
        ]

    def finish(self, ctx: Context, body: ir.Block) -> ir.Block:
        roots = list(ctx.outer.roots.values())
        body = claims.apply(ctx, body, {root.var for root in self.copied_arrays(roots)})
        results = [root.var for root in roots if root.by_value and root.residence == "result"]
        if self.construct.line.name.startswith("serial"):
            body = walk.transform(body, _in_order)
        if self.conditions is not None:
            body = extremes.with_separate_tests(ctx, body, self.conditions)
        body = claims.with_exact_sums(ctx, body, results)
        if ctx.marks.has_one_thread or ctx.marks.has_critical:
            self.doubted = trust.outermost(body) or _shared_by_hand(ctx, body)
            body = claims.with_flags_in_arrays(ctx, trust.withdrawn(body))
        for var in results:
            body = claims.with_local_accumulator(ctx, body, var)
        return body


def _fate(ctx: Context, root: Root) -> Fate:
    assert root.declaration
    afterwards = liveness.Afterwards(
        ctx.unit, ctx.frame.function, root.declaration, root.path, root.whole.type
    )
    is_number = isinstance(root.whole.type, types.Arithmetic) and root.var not in ctx.counters
    if is_number and root.declaration.at_file_scope and temporaries.is_temporary(ctx.unit, root.declaration):
        return afterwards.in_function(ctx.region)
    return afterwards.fate(ctx.region)


def _shared_by_hand(ctx: Context, body: ir.Block) -> set[Span]:
    """A `parallel` region with no `omp for` divides its first loop among the threads itself."""
    loops = (stmt.span for stmt in walk.statements(body) if isinstance(stmt, ir.Loop | ir.While))
    return set(islice(loops, int(ctx.marks.has_team)))


def _in_order(stmt: ir.Stmt) -> list[ir.Stmt]:
    return [replace(stmt, claim="sequential") if isinstance(stmt, ir.Loop) else stmt]


def _lost(ctx: Context, root: Root, write: ir.Ref) -> Diagnostic:
    name = root.var.label
    return Diagnostic(
        "lost-write",
        f"the host does not see this write: `{name}` is private to the region",
        write.span if write.span.line else ctx.unit.span(ctx.region),
        f"name `{name}` in a `reduction` or a data clause; in `private` if the host does not need it",
        severity="warning",
    )
