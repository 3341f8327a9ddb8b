"""Put an update together again, after lowering has spread it over several statements."""

from __future__ import annotations

import itertools
from dataclasses import replace

from nomp.kernels import ir
from nomp.kernels.ir import walk
from nomp.kernels.ir.arithmetic import cast, scalar
from nomp.kernels.passes import updates

_MOST_STATEMENTS = 40


def _locals(block: ir.Block) -> list[ir.Var]:
    found = (stmt for stmt in walk.statements(block) if isinstance(stmt, ir.Declare | ir.Loop))
    return [stmt.var if isinstance(stmt, ir.Declare) else stmt.counter for stmt in found]


def _anonymous(block: ir.Block) -> ir.Block:
    """With its locals and labels numbered, so that two inlined copies of a function are equal."""
    labels = [stmt.label for stmt in walk.statements(block) if isinstance(stmt, ir.Labeled)]

    def relabelled(stmt: ir.Stmt) -> list[ir.Stmt]:
        if isinstance(stmt, ir.Labeled | ir.Exit) and stmt.label in labels:
            return [replace(stmt, label=str(labels.index(stmt.label)))]
        return [stmt]

    names = {var: ir.Var(str(k), var.type) for k, var in enumerate(_locals(block))}
    return walk.transform(walk.rename(block, names), relabelled)


def _repeats(first: ir.Block, again: ir.Block) -> bool:
    """Whether the two compute the same, and change only their own locals."""
    is_pure = walk.written(first) <= walk.declared(first) and not walk.escapes(first)
    return is_pure and _anonymous(first) == _anonymous(again)


def without_repeats(block: ir.Block, var: ir.Var) -> ir.Block:
    """In `if (abs(x) > m) m = abs(x)`, let the branch use the temporaries that were set for the test."""

    def shortened(branch: ir.Block, before: ir.Block) -> ir.Block:
        while before and isinstance(before[-1], ir.Declare) and before[-1].value is None:
            before = before[:-1]
        again = branch[:-1]
        first = before[-len(again) :] if again else ()
        if not first or not _repeats(first, again):
            return branch
        if walk.written(branch[-1:]) & walk.declared(again):
            return branch
        return walk.rename(branch[-1:], dict(zip(_locals(again), _locals(first), strict=True)))

    return tuple(
        replace(stmt, then=shortened(stmt.then, block[:k]), otherwise=shortened(stmt.otherwise, block[:k]))
        if isinstance(stmt, ir.If) and var in walk.variables(stmt.condition)
        else stmt
        for k, stmt in enumerate(block)
    )


def with_one_target(block: ir.Block) -> ir.Block:
    """In `x[f(i)] = x[f(i)] + v`, let both subscripts use the temporaries of one inlined call."""
    before, last = block[:-1], block[-1:]
    if len(before) > _MOST_STATEMENTS or not last or _is_update(last[0]):
        return block
    for length in range(len(before) // 2, 0, -1):
        for i, j in itertools.combinations(range(len(before) - length + 1), 2):
            first, again = before[i : i + length], before[j : j + length]
            between, after = before[i + length : j], before[j + length :] + last
            if j < i + length or not _repeats(first, again):
                continue
            if walk.written(between) & walk.mentioned(first) or walk.written(after) & walk.declared(
                first + again
            ):
                continue
            merged = before[:j] + walk.rename(after, dict(zip(_locals(again), _locals(first), strict=True)))
            if _is_update(merged[-1]):
                return merged
    return block


def _is_update(stmt: ir.Stmt) -> bool:
    return isinstance(stmt, ir.Assign) and updates.reads(stmt.value, stmt.target)


def with_choices_restored(block: ir.Block, var: ir.Var) -> ir.Block:
    """`if (m > t) c = m; else c = t; m = c;` as the `?:` that it was written as."""
    found: list[ir.Stmt] = []
    for k, stmt in enumerate(block):
        found.append(stmt)
        match found[-2:]:
            case [
                ir.If(test, (ir.Assign(choice, a),), (ir.Assign(same, b),)),
                ir.Assign(target, value) as last,
            ]:
                is_temporary = ir.Declare(choice.var, None) in found and choice == same == ir.Ref(choice.var)
                is_update = (
                    target.var == var
                    and var in walk.variables(test)
                    and updates.unconverted(value, target) == choice
                )
                if is_update and is_temporary and choice.var not in walk.mentioned(block[k + 1 :]):
                    chosen = ir.Select(scalar(choice), test, a, b)
                    found[-2:] = [replace(last, value=cast(scalar(target), chosen))]
    return tuple(found)
