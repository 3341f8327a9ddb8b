"""Declare scratch space inside the loops that use it, so that each iteration has its own.

    int near[8];  for i: { fill(near); use(near); }   =>   for i: { int near[8]; fill(near); use(near); }

A `private` clause is the user's word for it. With no clause, the iteration must provably fill what it reads,
and nothing else may look at the array.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from pycparser import c_ast

from nomp.frontend import onlookers
from nomp.frontend.lower import copying, expressions, names
from nomp.frontend.lower.context import Context
from nomp.frontend.parameters import Root
from nomp.frontend.types import types
from nomp.frontend.types.types import ArrayOf, Pointer
from nomp.grammar.c.scopes import Declaration
from nomp.grammar.c.syntax import Node, extent
from nomp.grammar.diagnostics import NompError, Note
from nomp.grammar.directives.lines import REGION
from nomp.grammar.pragma.pragmas import Section
from nomp.kernels import ir
from nomp.kernels.analysis.filling import is_filled
from nomp.kernels.analysis.sizes import is_fixed, length
from nomp.kernels.ir import arithmetic, walk

_RULE = "private-target"
# A larger array may be a whole field that one time step hands from loop to loop.
_MOST_UNASKED_BYTES = 1 << 12


def with_private(ctx: Context, body: ir.Block, section: Section) -> ir.Block:
    """Carry out one item of a `private` clause."""
    name, span = section.array.text.strip(), section.array.span
    node = ctx.unit.expression(name, section.array.start)
    if not isinstance(node, c_ast.ID):
        raise NompError(_RULE, f"`{name}` is not a variable", span, "name one, as in `private(scratch)`")
    variable = ctx.unit.resolve(name, section.array.start)
    inner = [var for var in walk.declared(body) if str(var) == name]
    if not inner and not (variable and variable.is_variable):
        raise names.unknown(ctx, node)
    pragma = next(
        (each for each in ctx.frame.function.directives if each.start <= section.array.start < each.end), None
    )
    own_loop = ctx.unit.span(pragma.stmt) if pragma and isinstance(pragma.stmt, c_ast.For) else None
    copies = {var: var for var in inner} | dict(_copies(ctx, body, section, variable))

    def visit(stmt: ir.Stmt) -> ir.Stmt:
        if not isinstance(stmt, ir.Loop | ir.While) or own_loop not in (None, stmt.span):
            return walk.with_blocks(stmt, lambda block: tuple(map(visit, block)))
        block = stmt.body
        for var in sorted(copies.keys() & walk.mentioned(block) - walk.declared(block), key=str):
            if not walk.variables(*walk.evaluated(stmt)) & {var}:
                _refuse_old_reads(block, var, section)
                block = _Homes(ctx, var, copies[var]).block(block)
        return replace(stmt, body=block)

    return tuple(map(visit, body))


def _copies(
    ctx: Context, body: ir.Block, section: Section, variable: Declaration | None
) -> Iterator[tuple[ir.Var, ir.Var]]:
    """Each parameter that the item names, and a variable of the right size for its copies."""
    name = section.array.text.strip()
    for root in list(ctx.outer.roots.values()):
        if root.is_pointee and root.var.label == name and root.var in walk.written(body):
            if section.bounds:
                end = ctx.unit.expression(section.bounds[1].text, section.bounds[1].start)
                with ctx.without_effects():
                    sized = _sized(ctx, root, expressions.integer(ctx, end))
            else:
                sized = _as_allocated(ctx, root, variable) if variable else None
            if not sized or walk.in_extents([sized]) & walk.written(body):
                message = f"nomp cannot tell how long each copy of `{name}` must be"
                hint = f"give a range that depends on no array, as in `private({name}[0, n])`"
                raise NompError(_RULE, message, section.array.span, hint)
            yield root.var, sized
        elif variable and root.whole.declaration is variable and not isinstance(root.type, Pointer):
            if None in types.shape(root.type):
                message = f"the length of `{root.var}` is not known here"
                raise NompError(_RULE, message, section.array.span, "declare the array inside the loop")
            yield root.var, root.var


def _sized(ctx: Context, root: Root, count: ir.Expr) -> ir.Var | None:
    assert isinstance(root.var.type, ir.Array)
    if any(ref.var not in ctx.outer.roots or ref.indices for ref in walk.refs(count)):
        return None
    shape = (arithmetic.cast(ir.LONG, count), *root.var.type.shape[1:])
    return replace(root.var, type=replace(root.var.type, shape=shape))


def _as_allocated(ctx: Context, root: Root, pointer: Declaration) -> ir.Var | None:
    """What the pointer leads to, with the length that its only `malloc` gave it."""
    factors = onlookers.allocated_bytes(ctx.unit, ctx.frame.function, pointer)
    if not factors or not all(_never_changes(ctx, each) for each in factors):
        return None
    assert isinstance(root.type, ArrayOf)
    size: ir.Expr = arithmetic.ONE
    with ctx.without_effects():
        for each in factors:
            size = arithmetic.times(size, expressions.integer(ctx, each))
    return _sized(ctx, root, copying.elements(size, root.type.element))


def _never_changes(ctx: Context, node: Node) -> bool:
    if isinstance(node, c_ast.ID):
        found = ctx.unit.resolve(node.name, extent(node)[0])
        return found is not None and (not found.is_variable or names.is_fixed(ctx, found, False))
    if isinstance(node, c_ast.BinaryOp | c_ast.Cast):
        operands = [node.expr] if isinstance(node, c_ast.Cast) else [node.left, node.right]
        return all(_never_changes(ctx, each) for each in operands)
    return isinstance(node, c_ast.Constant) or (isinstance(node, c_ast.UnaryOp) and node.op == "sizeof")


def _refuse_old_reads(block: ir.Block, var: ir.Var, section: Section) -> None:
    """A read that no store can come before wants a value from outside the iteration."""
    for stmt in block:
        is_first = not walk.blocks(stmt) or var not in walk.written([stmt])
        if is_first and var in walk.read([stmt]):
            use = next((ref for ref in walk.references([stmt]) if ref.var == var), ir.Ref(var))
            raise NompError(
                _RULE,
                f"`{var}` is private, but an iteration reads it before writing it",
                use.span if use.span.line else section.array.span,
                f"set `{var}` in each iteration, or take it out of the clause",
                [Note("it is made private here", section.array.span)],
            )
        if var in walk.written([stmt]):
            return


def with_unasked_copies(ctx: Context, body: ir.Block, forgotten: list[Root] | None) -> ir.Block:
    """`forgotten` are the arrays that a directive's clause cuts off from the host's. None means no directive.

    Under a directive an array works without a copy too, so there a large one gets it only in a parallel loop.
    """
    written = walk.written(body)
    candidates = {
        stmt.var: stmt.var
        for stmt in (walk.statements(body) if forgotten is not None else ())
        if isinstance(stmt, ir.Declare) and isinstance(stmt.var.type, ir.Array) and stmt.value is None
    }
    inner = set(candidates)
    for root in list(ctx.outer.roots.values()):
        is_plain = not root.by_value and root.var in written - ctx.atomics and root.residence == "mapped"
        if is_plain and not root.parent and (copy := _unseen(ctx, root, root in (forgotten or ()))):
            candidates[root.var] = copy
    for var, copy in candidates.items():
        homes = _Homes(ctx, var, copy)
        is_small = is_fixed(copy) and length(copy) * copy.element.size <= _MOST_UNASKED_BYTES
        is_free = forgotten is None or (is_small and var not in inner)
        is_sized = not walk.in_extents([copy]) & written
        if (is_free or homes.is_contended(body)) and is_sized and homes.are_all_in_loops(body):
            body = homes.block(body)
    return body


def _unseen(ctx: Context, root: Root, is_forgotten: bool) -> ir.Var | None:
    """A variable for its copies, if only this kernel can tell what the array holds."""
    variable = root.declaration
    if root.is_pointee:
        variable = next((each for each in ctx.outer.variables if each.name == root.host), None)
    assert isinstance(root.type, ArrayOf)
    if not variable or not ctx.outer.has_host or any(types.pointer_leaves(types.leaf(root.type))):
        return None
    # In a `region`, other kernels see an array that no `update` names.
    may_be_in_region = ctx.unit.linkage.in_region or REGION.search(ctx.unit.source.text)
    has_own_memory = isinstance(ctx.region, c_ast.For) and not may_be_in_region
    if not is_forgotten and onlookers.may_look(
        ctx.unit, variable, ctx.region, root.is_pointee, has_own_memory
    ):
        return None
    if root.is_pointee:
        return _as_allocated(ctx, root, variable)
    return None if None in types.shape(root.type) else root.var


@dataclass(frozen=True, slots=True)
class _Homes:
    """Finds the innermost blocks that can each have a `copy` of `var`."""

    ctx: Context
    var: ir.Var
    copy: ir.Var

    def is_contended(self, body: ir.Block) -> bool:
        """Whether the iterations of a loop that a directive calls parallel all write the one array."""
        return any(
            self.ctx.marks.claims.get((loop.span, loop.name)) == "trusted"
            and self.var in walk.written(loop.body) - walk.declared(loop.body)
            for loop in walk.loops(body)
        )

    def _is_scratch_of(self, loop: ir.Loop) -> bool:
        """An array that is only written, or written at each iteration's own place, is meant as a result."""
        if self.var in walk.declared(loop.body):
            return False
        moving = walk.derived(loop.body, {loop.counter})
        stores = (ref for stmt in walk.statements(loop.body) if (ref := walk.target(stmt)))
        is_reused = any(ref.var == self.var and not walk.variables(*ref.indices) & moving for ref in stores)
        if not (isinstance(self.copy.type, ir.Array) and is_reused and self.var in walk.read(loop.body)):
            return False
        sized = walk.rename(loop.body, {self.var: self.copy})
        return is_filled(self.copy, sized, wraps=self.ctx.unit.settings.wraps)

    def are_all_in_loops(self, block: ir.Block) -> bool:
        """Whether every use is in a loop whose iterations fill the array for themselves."""
        for stmt in block:
            if self.var in walk.variables(*walk.own_references(stmt)):
                return False
            for inner in walk.blocks(stmt):
                if self.var not in walk.mentioned(inner) or self.are_all_in_loops(inner):
                    continue
                if not isinstance(stmt, ir.Loop) or not self._is_scratch_of(stmt):
                    return False
        return True

    def block(self, block: ir.Block) -> ir.Block:
        """Nothing that the block leaves in the variable is read, nor anything that it finds there."""
        if self.var not in walk.mentioned(block):
            return block
        if self.are_all_in_loops(block):
            return tuple(walk.with_blocks(stmt, self.block) for stmt in block)
        own = replace(self.copy, name=self.ctx.known.name(self.var.name), label=str(self.var))
        return ir.Declare(own), *walk.rename(block, {self.var: own})
