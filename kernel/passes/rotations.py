"""Express variables that a loop only passes around, as swapped buffers are, through its counter.

    for t: { step(a, b); s = a; a = b; b = s; }   =>   for t: step(t % 2 ? b : a, t % 2 ? a : b)

The loops inside can then be proved to read one buffer and write the other.
"""

from __future__ import annotations

from dataclasses import replace

from nomp.kernels import ir
from nomp.kernels.analysis.symbolic import is_integer
from nomp.kernels.ir import build, walk
from nomp.kernels.ir.build import Names
from nomp.kernels.ir.fold import folded

_LONGEST_PERIOD = 4
# Each variable's value: a constant, or what some variable held before the loop, perhaps flipped.
State = dict[ir.Var, ir.Expr]


def close_rotations(block: ir.Block, names: Names) -> ir.Block:
    closed: list[ir.Stmt] = []
    constants: State = {}
    for stmt in block:
        stmt = walk.with_blocks(stmt, lambda inner: close_rotations(inner, names))
        states = _period(stmt, constants) if isinstance(stmt, ir.Loop) else []
        closed += _closed(stmt, states, names) if isinstance(stmt, ir.Loop) and len(states) > 1 else [stmt]
        constants = {
            var: value for var, value in _after((stmt,), constants).items() if isinstance(value, ir.Const)
        }
    return tuple(closed)


def _after(block: ir.Block, state: State) -> State:
    state = dict(state)
    for stmt in block:
        value = stmt.value if isinstance(stmt, ir.Declare | ir.Assign) else None
        target = ir.Ref(stmt.var) if isinstance(stmt, ir.Declare) else walk.target(stmt)
        result = None
        if (
            target
            and target == ir.Ref(target.var)
            and is_integer(target.var.type)
            and not isinstance(value, tuple | None)
        ):
            result = _value(value, state)
        for var in walk.written([stmt]) | walk.declared([stmt]):
            state.pop(var, None)
        if target and result:
            state[target.var] = result
    return state


def _value(expr: ir.Expr, state: State) -> ir.Expr | None:
    if isinstance(expr, ir.Ref):
        return state.get(expr.var) if expr == ir.Ref(expr.var) else None
    if isinstance(expr, ir.Select):
        test = build.constant(_value(expr.condition, state))
        return None if test is None else _value(expr.then if test else expr.otherwise, state)
    result = folded(walk.with_operands(expr, lambda operand: _value(operand, state) or operand))
    if (inner := _unflipped(expr)) and (held := _value(inner, state)) and not isinstance(held, ir.Const):
        if isinstance(held, ir.Ref):
            return result
        before = _unflipped(held)
        is_undone = (
            before and walk.with_operands(expr, lambda each: before if each is inner else each) == held
        )
        return before if is_undone else None
    return result if isinstance(result, ir.Const) else None


def _unflipped(expr: ir.Expr) -> ir.Expr | None:
    """The `x` of `1 - x` or `x ^ 1`, with any constant. Twice that is `x` again."""
    match expr:
        case ir.Binary(_, "-" | "^", ir.Const(), inner) | ir.Binary(_, "^", inner, ir.Const()):
            return inner
    return None


def _period(loop: ir.Loop, constants: State) -> list[State]:
    """The values at the top of successive iterations, for the variables that come round again."""
    moving = {var for var in walk.written(loop.body) - walk.declared(loop.body) if is_integer(var.type)}
    if not moving or any(ref.indices for ref in walk.refs(loop.start, loop.stop)):
        return []
    if any(walk.escapes((stmt,)) for stmt in loop.body):
        return []
    start = {var: constants.get(var, ir.Ref(var)) for var in sorted(moving, key=lambda var: var.name)}
    best: list[State] = []
    for period in range(2, _LONGEST_PERIOD + 1):
        first = start
        while first:
            states = [first]
            for _ in range(period):
                states.append(
                    {var: value for var, value in _after(loop.body, states[-1]).items() if var in first}
                )
            steady = {
                var: value
                for var, value in first.items()
                if states[-1].get(var) == value and all(var in each for each in states)
            }
            if steady == first:
                best = states[:-1] if len(first) > len(best[0] if best else ()) else best
                break
            first = steady
    return best


def _closed(loop: ir.Loop, states: list[State], names: Names) -> ir.Block:
    def after(trips: ir.Expr, into: dict[ir.Var, ir.Var]) -> ir.Block:
        phase = build.binary("%", trips, len(states))
        declarations = []
        for var, chosen in states[0].items():
            for turns, state in enumerate(states[1:], 1):
                if state[var] != states[turns - 1][var]:
                    chosen = ir.Select(var.element, build.binary(">=", phase, turns), state[var], chosen)
            declarations.append(ir.Declare(into[var], chosen))
        return tuple(declarations)

    own, last = ({var: names.like(var) for var in states[0]} for _ in range(2))
    body = after(build.binary("-", loop.counter, loop.start), own) + walk.rename(loop.body, own)
    trips = build.binary("max", build.binary("-", loop.stop, loop.start), 0)
    return (
        replace(loop, body=body),
        *after(trips, last),
        *(ir.Assign(ir.Ref(var), ir.Ref(last[var])) for var in last),
    )
