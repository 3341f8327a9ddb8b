"""Turn jumps into `if` and `else` where that copies no code, and into labelled blocks elsewhere.

{ if (c) { A; exit; } B; }   =>   if (c) { A; } else { B; }
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from nomp.frontend.lower.context import Context, Jump, merged
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, walk

_DEEPEST = 32


@contextmanager
def landing(ctx: Context, jump: Jump) -> Iterator[None]:
    """The jump goes to the end of what is emitted inside."""
    with ctx.capture() as block:
        yield
    ctx.flow = merged(ctx.flow, *jump.flows)
    ctx.emit(*(labeled(jump.label, tuple(block), ctx) if jump.flows else block))


def labeled(label: str, block: ir.Block, ctx: Context) -> ir.Block:
    structured = without_exits(block, label)
    if structured is not None:
        return structured
    first = next(k for k, stmt in enumerate(block) if mentions(stmt, label))
    return (*block[:first], ir.Labeled(label, block[first:], ctx.span))


def mentions(stmt: ir.Stmt, label: str) -> bool:
    return any(isinstance(each, ir.Exit) and each.label == label for each in walk.statements([stmt]))


def never_ends(block: ir.Block) -> bool:
    """Whether every path through the block jumps away."""
    return any(
        isinstance(stmt, ir.Exit)
        or (isinstance(stmt, ir.If) and never_ends(stmt.then) and never_ends(stmt.otherwise))
        for stmt in block
    )


def without_exits(block: ir.Block, label: str, depth: int = 0) -> ir.Block | None:
    for index, stmt in enumerate(block):
        if not mentions(stmt, label):
            continue
        if isinstance(stmt, ir.Exit):
            return block[:index]
        if not isinstance(stmt, ir.If):
            return None
        then, otherwise, rest = stmt.then, stmt.otherwise, block[index + 1 :]
        if never_ends(then):
            otherwise += rest
        elif never_ends(otherwise):
            then += rest
        elif rest:
            return None
        if (depth := depth + bool(rest)) > _DEEPEST:
            return None
        first, second = without_exits(then, label, depth), without_exits(otherwise, label, depth)
        if first is None or second is None:
            return None
        if not first:
            return (*block[:index], ir.If(arithmetic.negated(stmt.condition), second, (), stmt.span))
        return (*block[:index], replace(stmt, then=first, otherwise=second))
    return block


def hoisted(block: Iterable[ir.Stmt], wanted: set[ir.Var] | None = None) -> tuple[ir.Block, ir.Block]:
    """Split off declarations, for code that is jumped over but whose variables stay in scope."""
    declarations: list[ir.Stmt] = []
    rest: list[ir.Stmt] = []
    for stmt in block:
        is_wanted = isinstance(stmt, ir.Declare) and (wanted is None or stmt.var in wanted)
        if not isinstance(stmt, ir.Declare) or not is_wanted or walk.variables(*walk.extents(stmt.var)):
            rest.append(stmt)
        elif stmt.value is None or isinstance(stmt.value, tuple):
            declarations.append(stmt)
        else:
            declarations.append(replace(stmt, value=None))
            rest.append(ir.Assign(ir.Ref(stmt.var), stmt.value, stmt.span))
    return tuple(declarations), tuple(rest)
