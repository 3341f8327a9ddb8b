"""Recognise a search: a best value so far, replaced together with whatever is kept about it.

    if (cost[i] < best) { best = cost[i]; where = i; }          if (cost[i] <= cost[where]) where = i;

The test compares a candidate with a key of the state, and the assignments make that candidate the key. So a
run of iterations can be searched by itself, and its result put to the same test. Taking the runs in order
keeps the very iteration that C keeps, among ties, NaNs and zeros of either sign too.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import arithmetic, walk

_ORDERS = ("<", "<=", ">", ">=")


@dataclass(frozen=True, slots=True)
class Search:
    """`statement` replaces the `state` if a candidate passes `test`. `keys` gives, for each part of the test
    that is the candidate's, the same in terms of the state."""

    statement: ir.If
    state: tuple[ir.Var, ...]
    test: ir.Expr
    keys: dict[ir.Expr, ir.Expr]

    @property
    def op(self) -> str:
        """`min` or `max`."""
        first = next(each for each in walk.subexpressions(self.test) if getattr(each, "op", "") in _ORDERS)
        assert isinstance(first, ir.Binary)
        return "min" if (first.left in self.keys) == first.op.startswith("<") else "max"

    def prefers(self, rival: dict[ir.Var, ir.Expr]) -> ir.Expr:
        """Whether another state, found later, replaces this one."""

        def visit(expr: ir.Expr) -> ir.Expr:
            if expr in self.keys:
                return arithmetic.substituted(self.keys[expr], rival)
            return expr if expr in self.keys.values() else walk.with_operands(expr, visit)

        return visit(self.test)


def with_choices_joined(block: ir.Block) -> ir.Block:
    """`a = c ? x : a; b = c ? y : b;` as one `if`, and likewise two with one test, or one inside another."""
    joined: list[ir.Stmt] = []
    for stmt in block:
        stmt = _as_branch(walk.with_blocks(stmt, with_choices_joined))
        match stmt:
            case ir.If(outer, (ir.If(inner, then, ()),), ()):
                both = arithmetic.binary("&&", arithmetic.truth(outer), arithmetic.truth(inner))
                stmt = replace(stmt, condition=both, then=then)
        match joined[-1:], stmt:
            case [ir.If(test, first, ()) as earlier], ir.If(same, second, ()) if test == same:
                changed = walk.written(first)
                if not changed & walk.variables(test) and not any(map(walk.extents, changed)):
                    joined[-1] = replace(earlier, then=(*first, *second))
                    continue
        joined.append(stmt)
    return tuple(joined)


def _as_branch(stmt: ir.Stmt) -> ir.Stmt:
    match stmt:
        case ir.Assign(target, ir.Select(_, test, taken, kept)) if kept == target:
            return ir.If(test, (replace(stmt, value=taken),), (), stmt.span)
        case ir.Assign(target, ir.Select(_, test, kept, taken)) if kept == target:
            opposite = arithmetic.negated(arithmetic.truth(test))
            return ir.If(opposite, (replace(stmt, value=taken),), (), stmt.span)
    return stmt


def searches(body: ir.Block) -> Iterator[Search]:
    """Those in a loop's body whose state, which is scalars from outside it, has no other use there."""
    own, written = walk.declared(body), walk.written(body)
    known: dict[ir.Var, ir.Expr] = {}
    for stmt in walk.statements(body):
        if isinstance(stmt, ir.Declare) and isinstance(stmt.var.type, ir.Scalar) and stmt.value is not None:
            assert not isinstance(stmt.value, tuple) or not stmt.value
            if not isinstance(stmt.value, tuple) and not (walk.read([stmt]) | {stmt.var}) & written:
                value = arithmetic.substituted(stmt.value, known)
                known |= {} if arithmetic.is_larger(value, 200) else {stmt.var: value}
        if not isinstance(stmt, ir.If) or stmt.otherwise or not (new := _assigned(stmt.then)):
            continue
        if new.keys() & own or walk.variables(*new.values()) & new.keys():
            continue
        tests = [each for each in arithmetic.conjuncts(stmt.condition) if walk.variables(each) & new.keys()]
        if len(tests) != 1 or not (keys := _keys(tests[0], set(new))):
            continue
        is_settled = not (walk.variables(*keys.values()) - new.keys()) & (own | written)
        becomes_key = all(
            _plain(candidate, known) == _plain(arithmetic.substituted(key, new), known)
            for candidate, key in keys.items()
        )
        users = (each for each in walk.statements(body) if walk.mentioned(_bare(each)) & new.keys())
        inside = {id(each) for each in walk.statements([stmt])}
        if is_settled and becomes_key and all(id(each) in inside for each in users):
            yield Search(stmt, tuple(new), tests[0], keys)


def _bare(stmt: ir.Stmt) -> ir.Block:
    return (walk.with_blocks(stmt, lambda block: ()),)


def _assigned(block: ir.Block) -> dict[ir.Var, ir.Expr]:
    """The values that the block leaves in scalars from outside it, if it does nothing else."""
    values: dict[ir.Var, ir.Expr] = {}
    for stmt in block:
        var = stmt.var if isinstance(stmt, ir.Declare) else walk.assigned_whole(stmt)
        if not isinstance(stmt, ir.Declare | ir.Assign) or not var or not isinstance(var.type, ir.Scalar):
            return {}
        if stmt.value is not None:
            value = arithmetic.make_constant(var.type, 0) if isinstance(stmt.value, tuple) else stmt.value
            values[var] = arithmetic.substituted(value, values)
    own = walk.declared(block)
    return {var: value for var, value in values.items() if var not in own}


def _sides(test: ir.Expr, ops: tuple[str, ...], state: set[ir.Var]) -> tuple[ir.Expr, ir.Expr] | None:
    """The candidate and the key of a comparison."""
    if isinstance(test, ir.Binary) and test.op in ops:
        for candidate, key in ((test.left, test.right), (test.right, test.left)):
            if walk.variables(key) & state and not walk.variables(candidate) & state:
                return candidate, key
    return None


def _keys(test: ir.Expr, state: set[ir.Var]) -> dict[ir.Expr, ir.Expr]:
    """Of one comparison, or of `a < b || (a == b && i < j)`, where integers break the tie."""
    if found := _sides(test, _ORDERS, state):
        return dict([found])
    match test:
        case ir.Binary(_, "||", first, ir.Binary(_, "&&", equal, second)):
            main, tie = _sides(first, ("<", ">"), state), _sides(second, _ORDERS, state)
            is_tie = main and _sides(equal, ("==",), state) == main
            if main and tie and is_tie and arithmetic.scalar(tie[0]).is_integer and tie[0] != main[0]:
                return dict([main, tie])
    return {}


def _plain(expr: ir.Expr, known: dict[ir.Var, ir.Expr]) -> ir.Expr:
    """One spelling for equal values."""

    def respelt(part: ir.Expr) -> ir.Expr:
        if isinstance(part, ir.Ref):
            return walk.with_subscripts(part, lambda index: linear.simplify(arithmetic.index(index)))
        return part.operand if isinstance(part, ir.Cast) and part.exact else arithmetic.unwidened(part)

    return walk.rewrite(arithmetic.substituted(expr, known), respelt)
