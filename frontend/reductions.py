"""Find what each `reduce` clause names."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pycparser import c_ast

from nomp.frontend.clauses import Reduce
from nomp.frontend.lower import expressions, memory, reducing
from nomp.frontend.lower.context import Context, Reported
from nomp.frontend.lower.values import Address, Cursor, Place
from nomp.frontend.parameters import Root
from nomp.frontend.types import types
from nomp.frontend.types.types import Arithmetic, Refusal
from nomp.grammar.c.syntax import extent
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.ir import build, walk
from nomp.kernels.ir.arithmetic import ONE, ZERO, plus, times
from nomp.kernels.ir.build import Names
from nomp.kernels.passes.carrying import carrying
from nomp.kernels.passes.searches import with_choices_joined
from nomp.kernels.passes.structs import split_structs

_RULE = "reduce-target"


@dataclass(frozen=True, slots=True)
class Accumulator:
    """Without a `root`, the locals of that name. `implicit` is set for an array that was given no range.

    A parameter that `may_act_as_local` may also be set and read, since the kernel is its whole function.
    """

    reduction: reducing.Reduction
    root: Root | None
    implicit: bool = False
    elements: tuple[ir.Expr, ir.Expr] | None = None
    may_act_as_local: bool = False


def find(ctx: Context, clause: Reduce, is_callable: bool = False) -> Accumulator:
    fragment, bounds = clause.section.array, clause.section.bounds
    reduction = reducing.Reduction(clause.op, fragment.text.strip(), clause.span)
    node = ctx.unit.expression(fragment.text, fragment.start)
    if isinstance(node, c_ast.ID):
        inner = [
            each for each in ctx.frame.function.declared.get(node.name, ()) if ctx.is_in_region(each.start)
        ]
        outer = ctx.unit.resolve(node.name, fragment.start)
        outer = None if outer in inner else outer  # the pragma stands inside the kernel, after a local
        uses = ctx.frame.function.uses.get(outer if outer and not outer.at_file_scope else None, ())
        is_used = any(
            getattr(use, "name", "") == node.name and ctx.is_in_region(extent(use)[0]) for use in uses
        )
        if inner and not (outer and is_used):
            return Accumulator(reduction, None)
    with ctx.at(node), ctx.capture(), _without_locals(reduction.label):
        found = expressions.evaluate(ctx, node)
        is_array = not isinstance(found.type, Arithmetic)
        if isinstance(found, Place) and is_array:
            found = memory.load(ctx, found)
        cursor = (
            found.choices[0][1] if isinstance(found, Place | Address) and len(found.choices) == 1 else None
        )
        ctype = found.type.target if isinstance(found, Address) else found.type
        element = types.leaf(ctype)
        if (
            not isinstance(cursor, Cursor)
            or not isinstance(element, Arithmetic)
            or not cursor.is_typed_as(ctype)
        ):
            raise Refusal(
                f"`{reduction.label}` is not a number or an array of numbers", "reduce one of those", _RULE
            )
        if clause.op in ("&", "|", "^") and not element.scalar.is_integer:
            raise Refusal(
                f"`{clause.op}` cannot reduce `{reduction.label}`, which is not an integer", "", _RULE
            )
        if (bounds and not is_array) or getattr(found, "bits", None) or cursor.ref.var not in ctx.outer.roots:
            raise Refusal(
                f"`{reduction.label}` cannot be reduced in this form", "name a variable, or `a[0, n]`", _RULE
            )
        root = _root(ctx, cursor, element)
        root.residence = "result"
        if not root.by_value:
            first, last = (_bound(ctx, each.text, each.start) for each in bounds) if bounds else (ZERO, ONE)
            row = types.count(ctype)
            root.elements = (
                plus(cursor.flat_offset, times(first, row)),
                plus(cursor.flat_offset, times(last, row)),
            )
            if any(ref.var not in ctx.outer.roots or ref.indices for ref in walk.refs(*root.elements)):
                raise Refusal(
                    "a reduced range cannot depend on an array", "copy its ends into variables", _RULE
                )
    # Without a value to return, a reduced number can only be an output, which the caller passes as an array.
    may_act_as_local = is_callable and not root.parent and bool(ctx.frame.result or not root.by_value)
    return Accumulator(reduction, root, is_array and not bounds, root.elements, may_act_as_local)


@contextmanager
def _without_locals(label: str) -> Iterator[None]:
    """A clause is read before the kernel's own variables are declared."""
    try:
        yield
    except Reported:
        hint = "name a plain variable, or give the range in terms of the function's parameters"
        raise Refusal(f"this reduction of `{label}` uses a local variable", hint, _RULE) from None


def _bound(ctx: Context, text: str, start: int) -> ir.Expr:
    return expressions.integer(ctx, ctx.unit.expression(text, start))


def _root(ctx: Context, cursor: Cursor, element: Arithmetic) -> Root:
    root: Root | None = ctx.outer.roots[cursor.ref.var]
    if cursor.ref.members and types.shape(cursor.holder):
        root = ctx.outer.roots[ctx.outer.resolve(cursor.to_ref(element), writing=True).var]
    elif cursor.ref.members:
        root = ctx.outer.reduce_field(cursor.ref, element)
    if not root or isinstance(root.var.element, ir.Struct):
        raise Refusal(
            "this member cannot be reduced where it is", "reduce a plain variable, then copy it", _RULE
        )
    return root


def companions(body: ir.Block, targets: list[Accumulator]) -> set[ir.Var]:
    """What is assigned along with a minimum or a maximum, such as its index."""
    extrema = {each.root.var for each in targets if each.root and each.reduction.op in ("min", "max")}
    branches = walk.statements(with_choices_joined(body) if extrema else ())
    tests = (
        stmt for stmt in branches if isinstance(stmt, ir.If) and walk.variables(stmt.condition) & extrema
    )
    return walk.written(tests)


def apply_all(ctx: Context, block: ir.Block, targets: list[Accumulator]) -> ir.Block:
    for target in targets:
        others = {each.reduction.op for each in targets if each.root is target.root and target.elements}
        if target.root and target.elements:
            ranges = [each.elements for each in targets if each.root is target.root and each.elements]
            target.root.elements = reducing.hull(ranges)
        try:
            block = _apply(ctx, block, replace(target, reduction=replace(target.reduction, others=others)))
        except NompError:
            if not _is_sought(block, target):
                raise
    return block


def _is_sought(block: ir.Block, target: Accumulator) -> bool:
    """Whether it is the best value of a search, which the scheduler runs in parallel as it stands."""
    names = Names((), block)
    block = split_structs(block, names)
    for loop in walk.loops(block):
        found = carrying(ir.Kernel("", (), block), loop, names, set())
        for var, op in found.extrema.items() if found else ():
            is_named = var == target.root.var if target.root else str(var) == target.reduction.label
            if is_named and op == target.reduction.op:
                return True
    return False


def _apply(ctx: Context, block: ir.Block, target: Accumulator) -> ir.Block:
    reduction, root = target.reduction, target.root
    named = [root.var] if root else [var for var in walk.declared(block) if str(var) == reduction.label]
    for var in named:
        try:
            block = reducing.reduce(block, var, reduction, is_local=not root)
        except NompError as error:
            if not root or not target.may_act_as_local:
                raise
            root.residence, root.elements = "value" if root.by_value else "mapped", None
            if (freed := reducing.reduce(block, var, reduction, is_local=True)) == block:
                raise error from None
            return freed
    found = [
        stmt for stmt in walk.statements(block) if isinstance(stmt, ir.Update) and stmt.target.var in named
    ]
    if not found and (not root or not _is_mentioned(ctx, reduction.label)):
        raise reducing.mismatch(reduction, reduction.span, "")
    if (root and root.parent and root.by_value and root.parent.var in walk.mentioned(block)) and (
        root.parent.by_value or ctx.known.assumes("entire", root.parent.var.name)
    ):
        message = f"`{reduction.label}` is being reduced, but the loop also uses the struct that holds it"
        raise NompError("reduce-other-use", message, reduction.span, "reduce a plain variable, then copy it")
    beyond = [stmt for stmt in found if any(build.constant(index) != 0 for index in stmt.target.indices)]
    if root and target.implicit and beyond:
        if None in types.shape(root.type):
            message = f"only `{reduction.label}[0]` is reduced, and this may be another element"
            hint = f'give the range, as in `reduce({reduction.label}[0, n], "{reduction.op}")`'
            raise NompError(_RULE, message, beyond[0].span, hint)
        root.elements = ZERO, types.count(root.type)
    return block


def _is_mentioned(ctx: Context, label: str) -> bool:
    """Its updates may all be in code that a constant condition turns off."""
    return set(re.findall(r"\w+", label)) <= set(re.findall(r"\w+", ctx.unit.text(ctx.region)))
