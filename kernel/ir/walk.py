"""Visit and rebuild IR trees."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import assert_never

from nomp.kernels import ir


def operands(expr: ir.Expr) -> tuple[ir.Expr, ...]:
    match expr:
        case ir.Ref():
            return (*expr.indices, *(member for member in expr.members if not isinstance(member, str)))
        case ir.Const() | ir.Computed():
            return ()
        case ir.Binary():
            return expr.left, expr.right
        case ir.Unary() | ir.Cast():
            return (expr.operand,)
        case ir.Select():
            return expr.condition, expr.then, expr.otherwise
        case ir.Call():
            return expr.arguments
        case _:
            assert_never(expr)


def subexpressions(*roots: ir.Expr) -> Iterator[ir.Expr]:
    pending = list(reversed(roots))
    while pending:
        expr = pending.pop()
        yield expr
        pending.extend(reversed(operands(expr)))


def refs(*roots: ir.Expr) -> Iterator[ir.Ref]:
    return (expr for expr in subexpressions(*roots) if isinstance(expr, ir.Ref))


def variables(*roots: ir.Expr) -> set[ir.Var]:
    """Every variable that evaluating these reads, those in the row lengths of arrays included."""
    found: set[ir.Var] = set()
    pending = list(roots)
    while pending:
        expr = pending.pop()
        if isinstance(expr, ir.Ref) and expr.var not in found:
            found.add(expr.var)
            if isinstance(expr.var.type, ir.Array):
                pending += filter(None, expr.var.type.shape[1:])
        pending += operands(expr)
    return found


def extents(var: ir.Var) -> tuple[ir.Expr, ...]:
    """An array's shape, with 0 standing for a pointer's unknown length."""
    shape = var.type.shape if isinstance(var.type, ir.Array) else ()
    return tuple(extent or ir.Const(ir.LONG, 0) for extent in shape)


def in_extents(arrays: Iterable[ir.Var]) -> set[ir.Var]:
    """The variables that give these their sizes."""
    return variables(*(extent for var in arrays for extent in extents(var)))


def with_operands(expr: ir.Expr, change: Callable[[ir.Expr], ir.Expr]) -> ir.Expr:
    match expr:
        case ir.Ref():
            return with_subscripts(expr, change)
        case ir.Const() | ir.Computed():
            return expr
        case ir.Binary():
            return ir.Binary(expr.type, expr.op, change(expr.left), change(expr.right))
        case ir.Unary():
            return ir.Unary(expr.type, expr.op, change(expr.operand))
        case ir.Cast():
            return ir.Cast(expr.type, change(expr.operand), expr.exact)
        case ir.Select():
            return ir.Select(expr.type, change(expr.condition), change(expr.then), change(expr.otherwise))
        case ir.Call():
            return ir.Call(expr.type, expr.function, tuple(map(change, expr.arguments)))
        case _:
            assert_never(expr)


def with_subscripts(ref: ir.Ref, change: Callable[[ir.Expr], ir.Expr]) -> ir.Ref:
    if not ref.indices and not ref.members:
        return ref
    members = tuple(member if isinstance(member, str) else change(member) for member in ref.members)
    return ir.Ref(ref.var, tuple(map(change, ref.indices)), members, ref.view, ref.span)


def rewrite(expr: ir.Expr, change: Callable[[ir.Expr], ir.Expr]) -> ir.Expr:
    """Apply `change` to every subexpression, innermost first."""
    return change(with_operands(expr, lambda operand: rewrite(operand, change)))


def blocks(stmt: ir.Stmt) -> tuple[ir.Block, ...]:
    if isinstance(stmt, ir.If):
        return stmt.then, stmt.otherwise
    return (stmt.body,) if isinstance(stmt, ir.Loop | ir.While | ir.Labeled) else ()


def with_blocks(stmt: ir.Stmt, change: Callable[[ir.Block], ir.Block]) -> ir.Stmt:
    if isinstance(stmt, ir.If):
        return replace(stmt, then=change(stmt.then), otherwise=change(stmt.otherwise))
    if isinstance(stmt, ir.Loop | ir.While | ir.Labeled):
        return replace(stmt, body=change(stmt.body))
    return stmt


def statements(block: Iterable[ir.Stmt]) -> Iterator[ir.Stmt]:
    """Every statement at any depth, in source order."""
    pending = list(block)[::-1]
    while pending:
        stmt = pending.pop()
        yield stmt
        for inner in reversed(blocks(stmt)):
            pending.extend(reversed(inner))


def contains(stmt: ir.Stmt, wanted: Callable[[ir.Stmt], bool]) -> bool:
    """Whether the statement, or one inside it, is a wanted one."""
    return any(map(wanted, statements([stmt])))


def loops(block: Iterable[ir.Stmt]) -> Iterator[ir.Loop]:
    return (stmt for stmt in statements(block) if isinstance(stmt, ir.Loop))


def depth(block: ir.Block) -> int:
    """How deep its loops are nested."""
    return max(
        (isinstance(stmt, ir.Loop) + depth(inner) for stmt in block for inner in blocks(stmt)), default=0
    )


def names_of(stmt: ir.Stmt) -> tuple[str, ...]:
    """What clauses and recipes may call it, if it is a loop."""
    if not isinstance(stmt, ir.Loop | ir.While):
        return ()
    return tuple(filter(None, stmt.names if stmt.name in stmt.names else (stmt.name,)))


def loop_names(block: Iterable[ir.Stmt]) -> set[str]:
    return {name for stmt in statements(block) for name in names_of(stmt)}


def loops_around(block: ir.Block, counter: ir.Var) -> list[ir.Loop]:
    """The loop with that counter, after the loops that hold it."""
    for stmt in block:
        own = [stmt] if isinstance(stmt, ir.Loop) else []
        if own and own[0].counter == counter:
            return own
        for inner in blocks(stmt):
            if found := loops_around(inner, counter):
                return own + found
    return []


def target(stmt: ir.Stmt) -> ir.Ref | None:
    return stmt.target if isinstance(stmt, ir.Assign | ir.Update | ir.Exchange) else None


def assigned_whole(stmt: ir.Stmt) -> ir.Var | None:
    """The scalar or struct that the statement replaces altogether."""
    if isinstance(stmt, ir.Assign) and not (stmt.target.indices or stmt.target.members):
        return stmt.target.var
    return None


def evaluated(stmt: ir.Stmt) -> tuple[ir.Expr, ...]:
    """What the statement itself evaluates: of a target, only the subscripts."""
    match stmt:
        case ir.Declare(var, value):
            return extents(var) if value is None or isinstance(value, tuple) else (value,)
        case ir.Assign() | ir.Update() | ir.Exchange():
            return (*operands(stmt.target), *extents(stmt.target.var)[1:], stmt.value)
        case ir.If() | ir.While():
            return (stmt.condition,)
        case ir.Loop():
            return stmt.start, stmt.stop
        case ir.Labeled() | ir.Exit() | ir.Barrier():
            return ()
        case _:
            assert_never(stmt)


def expressions(block: Iterable[ir.Stmt]) -> Iterator[ir.Expr]:
    """Every subexpression that the block evaluates."""
    return (expr for stmt in statements(block) for expr in subexpressions(*evaluated(stmt)))


def own_references(stmt: ir.Stmt) -> Iterator[ir.Ref]:
    """What the statement itself reads, and then its target."""
    yield from refs(*evaluated(stmt))
    if written := target(stmt):
        yield written


def references(block: Iterable[ir.Stmt]) -> Iterator[ir.Ref]:
    """Every reference in the block, targets included."""
    return (ref for stmt in statements(block) for ref in own_references(stmt))


def with_expressions(stmt: ir.Stmt, change: Callable[[ir.Expr], ir.Expr]) -> ir.Stmt:
    """Change the statement's own expressions. A target goes through `change` too, and must stay a Ref."""
    match stmt:
        case ir.Declare(_, value):
            return stmt if value is None or isinstance(value, tuple) else replace(stmt, value=change(value))
        case ir.Assign() | ir.Update() | ir.Exchange():
            changed = change(stmt.target)
            assert isinstance(changed, ir.Ref)
            return replace(stmt, target=changed, value=change(stmt.value))
        case ir.If() | ir.While():
            return replace(stmt, condition=change(stmt.condition))
        case ir.Loop():
            return replace(stmt, start=change(stmt.start), stop=change(stmt.stop))
        case ir.Labeled() | ir.Exit() | ir.Barrier():
            return stmt
        case _:
            assert_never(stmt)


def transform(block: ir.Block, change: Callable[[ir.Stmt], Iterable[ir.Stmt]]) -> ir.Block:
    """Replace every statement by any number of others, innermost first."""
    return tuple(
        new for stmt in block for new in change(with_blocks(stmt, lambda inner: transform(inner, change)))
    )


def reassembled(block: ir.Block, changed: Iterator[ir.Stmt]) -> ir.Block:
    """A tree of the block's shape, from one statement for each of its own, in source order."""
    return tuple(with_blocks(next(changed), lambda inner: reassembled(inner, changed)) for _ in block)


def rewrite_block(block: ir.Block, change: Callable[[ir.Expr], ir.Expr]) -> ir.Block:
    return transform(block, lambda stmt: [with_expressions(stmt, lambda expr: rewrite(expr, change))])


def substitute(block: ir.Block, values: Mapping[ir.Var, ir.Expr]) -> ir.Block:
    """Put expressions in the place of scalars that the block does not assign."""
    return rewrite_block(block, lambda expr: values.get(expr.var, expr) if isinstance(expr, ir.Ref) else expr)


def with_loads_from(block: ir.Block, holders: Mapping[ir.Ref, ir.Var]) -> ir.Block:
    """Read each of these elements from the variable that holds it."""

    def held(expr: ir.Expr) -> ir.Expr:
        return ir.Ref(holders[expr]) if isinstance(expr, ir.Ref) and expr in holders else expr

    return rewrite_block(block, held) if holders else block


def rename(block: ir.Block, names: Mapping[ir.Var, ir.Var]) -> ir.Block:
    """Exchange variables everywhere: uses, declarations and loop counters."""

    def renamed_use(expr: ir.Expr) -> ir.Expr:
        return replace(expr, var=moved(expr.var)) if isinstance(expr, ir.Ref) else expr

    def moved(var: ir.Var) -> ir.Var:
        var = names.get(var, var)
        if not isinstance(var.type, ir.Array) or not variables(*extents(var)) & names.keys():
            return var
        shape = tuple(extent and rewrite(extent, renamed_use) for extent in var.type.shape)
        return replace(var, type=replace(var.type, shape=shape))

    def renamed(stmt: ir.Stmt) -> list[ir.Stmt]:
        stmt = with_expressions(stmt, lambda expr: rewrite(expr, renamed_use))
        if isinstance(stmt, ir.Declare):
            return [replace(stmt, var=moved(stmt.var))]
        if isinstance(stmt, ir.Loop):
            return [replace(stmt, counter=names.get(stmt.counter, stmt.counter))]
        if isinstance(stmt, ir.Exchange):
            return [replace(stmt, old=names.get(stmt.old, stmt.old))]
        return [stmt]

    return transform(block, renamed) if names else block


def read(block: Iterable[ir.Stmt]) -> set[ir.Var]:
    return variables(*(expr for stmt in statements(block) for expr in evaluated(stmt)))


def written(block: Iterable[ir.Stmt]) -> set[ir.Var]:
    """Variables that are changed after their declaration."""
    found = set()
    for stmt in statements(block):
        if ref := target(stmt):
            found.add(ref.var)
        if isinstance(stmt, ir.Exchange):
            found.add(stmt.old)
    return found


def declared(block: Iterable[ir.Stmt]) -> set[ir.Var]:
    """Locals and loop counters."""
    return {
        stmt.var if isinstance(stmt, ir.Declare) else stmt.counter
        for stmt in statements(block)
        if isinstance(stmt, ir.Declare | ir.Loop)
    }


def mentioned(block: ir.Block) -> set[ir.Var]:
    return read(block) | written(block)


def derived(block: ir.Block, sources: set[ir.Var]) -> set[ir.Var]:
    """The sources, and the scalars that the block computes from them, however indirectly."""
    found, count = set(sources), -1
    while count < (count := len(found)):
        for stmt in statements(block):
            var = stmt.var if isinstance(stmt, ir.Declare) else assigned_whole(stmt)
            if var and isinstance(var.type, ir.Scalar) and read([stmt]) & found:
                found.add(var)
    return found


def escapes(block: ir.Block) -> list[ir.Exit]:
    """The exits that leave this block."""
    every = list(statements(block))
    labels = {stmt.label for stmt in every if isinstance(stmt, ir.Labeled)}
    return [stmt for stmt in every if isinstance(stmt, ir.Exit) and stmt.label not in labels]
