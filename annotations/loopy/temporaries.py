"""Declare a lifted kernel's temporaries, which loopy keeps apart from its loops.

Each goes as deep as its uses allow. One that is private to a thread, yet is used in several nests of
local loops, gains a leading dimension for each local axis.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import reduce

from nomp.annotations.loopy.operands import combined, flat_offset
from nomp.annotations.loopy.statements import NoCForm
from nomp.kernels import ir
from nomp.kernels.ir import walk

# The way to a statement: its position in a block, then which of that statement's blocks, and so on.
Path = tuple[int, ...]
# The enclosing loops, each with the length of its own path.
Around = tuple[tuple[int, ir.Loop], ...]


@dataclass(frozen=True, slots=True)
class Home:
    """Each iteration of a `private_to` iname has its own copy. Those of `shared_by` use the same one."""

    private_to: set[str]
    shared_by: set[str]


def declare_temporaries(
    body: ir.Block, homes: dict[ir.Var, Home], inames: dict[ir.Var, str], flags: set[ir.Var]
) -> ir.Block:
    uses: dict[ir.Var, list[tuple[Path, Around]]] = defaultdict(list)
    _collect(body, (), (), uses)
    declarations: dict[Path, list[ir.Var]] = defaultdict(list)
    expansions: dict[ir.Var, tuple[ir.Var, list[int]]] = {}
    for var, home in homes.items():
        if var not in uses:
            continue
        first, around = uses[var][0]
        length = min(_shared_length(first, path) for path, _ in uses[var])
        length = min([length, *(at for at, loop in around if inames.get(loop.counter) in home.shared_by)])
        sizes: dict[int, int] = {}
        for at, loop in (each for _, loops in uses[var] for each in loops):
            if at >= length and inames.get(loop.counter) in home.private_to:
                if not loop.axis or loop.axis.level != "local":
                    raise NoCForm(
                        f"`{var}` is private to each `{loop.name}`, but the schedule splits that loop up"
                    )
                assert isinstance(loop.stop, ir.Const)
                sizes[loop.axis.number] = max(sizes.get(loop.axis.number, 1), int(loop.stop.value))
        if sizes:
            axes = sorted(sizes, reverse=True)
            shape = (*(ir.Const(ir.LONG, sizes[axis]) for axis in axes), *walk.extents(var))
            expansions[var] = replace(var, type=ir.Array(var.element, shape)), axes
        declarations[first[:length]].append(expansions[var][0] if sizes else var)
    body = _rebuilt(body, (), {}, declarations, expansions)
    return _with_flags_inlined(body, flags)


def _collect(
    block: ir.Block, path: Path, around: Around, uses: dict[ir.Var, list[tuple[Path, Around]]]
) -> None:
    for position, stmt in enumerate(block):
        here = (*path, position)
        alone = (walk.with_blocks(stmt, lambda _: ()),)
        for var in walk.mentioned(alone):
            for each in (var, *walk.variables(*walk.extents(var))):
                uses[each].append((here, around))
        inside = (*around, (len(here), stmt)) if isinstance(stmt, ir.Loop) else around
        for number, inner in enumerate(walk.blocks(stmt)):
            _collect(inner, (*here, number), inside, uses)


def _shared_length(first: Path, other: Path) -> int:
    """How much of `first` leads to a statement of the innermost block that holds both."""
    length = 1
    while length + 2 <= min(len(first), len(other)) and first[: length + 1] == other[: length + 1]:
        length += 2
    return length


def _rebuilt(
    block: ir.Block,
    path: Path,
    lanes: dict[int, ir.Expr],
    declarations: dict[Path, list[ir.Var]],
    expansions: dict[ir.Var, tuple[ir.Var, list[int]]],
) -> ir.Block:
    def expanded(expr: ir.Expr) -> ir.Expr:
        if not isinstance(expr, ir.Ref) or expr.var not in expansions:
            return expr
        var, axes = expansions[expr.var]
        if expr.view or any(axis not in lanes for axis in axes):
            raise NoCForm(
                f"`{expr.var}` is private to a thread, and cannot be kept across the schedule's barriers"
            )
        leading = tuple(lanes[axis] for axis in axes)
        if len(expr.indices) == len(extents := walk.extents(expr.var)):
            return replace(expr, var=var, indices=leading + expr.indices)
        base = reduce(lambda a, b: combined("*", a, b), extents, flat_offset(ir.Ref(var, leading)))
        return replace(expr, var=var, indices=(combined("+", base, expr.indices[0]),))

    result: list[ir.Stmt] = []
    for position, stmt in enumerate(block):
        here = (*path, position)
        inside = lanes
        if isinstance(stmt, ir.Loop) and stmt.axis and stmt.axis.level == "local":
            inside = lanes | {stmt.axis.number: ir.Ref(stmt.counter)}
        blocks = [
            _rebuilt(inner, (*here, number), inside, declarations, expansions)
            for number, inner in enumerate(walk.blocks(stmt))
        ]
        if isinstance(stmt, ir.If):
            stmt = replace(stmt, then=blocks[0], otherwise=blocks[1])
        elif isinstance(stmt, ir.Loop | ir.While | ir.Labeled):
            stmt = replace(stmt, body=blocks[0])
        stmt = walk.with_expressions(stmt, lambda expr: walk.rewrite(expr, expanded))
        for var in declarations.get(here, ()):
            if (
                isinstance(stmt, ir.Assign)
                and stmt.target == ir.Ref(var)
                and var not in walk.variables(stmt.value)
            ):
                stmt = ir.Declare(var, stmt.value, stmt.span)
            else:
                result.append(ir.Declare(var))
        result.append(stmt)
    return tuple(result)


def _with_flags_inlined(body: ir.Block, flags: set[ir.Var]) -> ir.Block:
    """Put each condition back in its `if`, where the dependence analysis can read it."""
    reads = Counter(ref.var for stmt in walk.statements(body) for ref in walk.refs(*walk.evaluated(stmt)))

    def inlined(block: ir.Block) -> ir.Block:
        result: list[ir.Stmt] = []
        for stmt in block:
            stmt = walk.with_blocks(stmt, inlined)
            last = result[-1] if result else None
            if (
                isinstance(last, ir.Declare)
                and last.var in flags
                and reads[last.var] == 1
                and isinstance(stmt, ir.If)
                and last.var in walk.variables(stmt.condition)
                and isinstance(last.value, ir.Expr)
            ):
                (test,) = walk.substitute((ir.If(stmt.condition, ()),), {last.var: last.value})
                assert isinstance(test, ir.If)
                result[-1] = replace(stmt, condition=test.condition, span=last.span)
            else:
                result.append(stmt)
        return tuple(result)

    return inlined(body)
