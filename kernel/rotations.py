"""Express variables that a loop only passes around, as swapped buffers are, through its counter.

    for t: { step(a, b); s = a; a = b; b = s; }   =>   for t: step(t % 2 ? b : a, t % 2 ? a : b)

The loops inside can then be proved to read one buffer and write the other.
"""

from __future__ import annotations

import math
from dataclasses import replace

from nomp.kernels import build, ir, walk
from nomp.kernels.build import Names

_LONGEST_PERIOD = 4


def close_rotations(loop: ir.Stmt, names: Names) -> list[ir.Stmt]:
    if not isinstance(loop, ir.Loop) or not (source := _permutation(loop)):
        return [loop]
    bounds = list(walk.refs(loop.start, loop.stop))
    if any(ref.indices for ref in bounds) or any(walk.escapes((stmt,)) for stmt in loop.body):
        return [loop]
    cycles = {var: _cycle(var, source) for var in source}
    if math.lcm(*map(len, cycles.values())) > _LONGEST_PERIOD:
        return [loop]
    own = {var: names.like(var) for var in source}

    def after(trips: ir.Expr, into: dict[ir.Var, ir.Var]) -> ir.Block:
        declarations = []
        for var, cycle in cycles.items():
            phase, value = build.binary("%", trips, len(cycle)), ir.Ref(var)
            chosen: ir.Expr = value
            for turns, holder in enumerate(cycle[1:], 1):
                chosen = ir.Select(value.type, build.binary(">=", phase, turns), ir.Ref(holder), chosen)
            declarations.append(ir.Declare(into[var], chosen))
        return tuple(declarations)

    body = after(build.binary("-", loop.counter, loop.start), own) + walk.rename(loop.body, own)
    last = {var: names.like(var) for var in source}
    trips = build.binary("max", build.binary("-", loop.stop, loop.start), 0)
    return [replace(loop, body=body), *after(trips, last), *(ir.Assign(ir.Ref(var), ir.Ref(last[var])) for var in last)]


def _permutation(loop: ir.Loop) -> dict[ir.Var, ir.Var]:
    """For outer integers that an iteration merely exchanges: whose old value each ends up with."""
    holds: dict[ir.Var, ir.Var | None] = {}
    for stmt in loop.body:
        if isinstance(stmt, ir.Declare | ir.Assign) and isinstance(value := stmt.value, ir.Ref):
            target = ir.Ref(stmt.var) if isinstance(stmt, ir.Declare) else stmt.target
            if target == ir.Ref(target.var) and value == ir.Ref(value.var):
                holds[target.var] = holds.get(value.var, value.var)
                continue
        holds |= dict.fromkeys(walk.written([stmt]) | walk.declared([stmt]))
    local = walk.declared(loop.body)
    source = {
        var: old
        for var, old in holds.items()
        if old and old != var and var not in local and isinstance(var.type, ir.Scalar) and var.type.is_integer
    }
    cyclic = {var: old for var, old in source.items() if _cycle(var, source)}
    return dict(sorted(cyclic.items(), key=lambda pair: pair[0].name))


def _cycle(var: ir.Var, source: dict[ir.Var, ir.Var]) -> list[ir.Var]:
    """Whose first value the variable has after 0, 1, ... iterations; empty unless that comes round."""
    chain = [var]
    while chain[-1] in source and source[chain[-1]] not in chain:
        chain.append(source[chain[-1]])
    return chain if source.get(chain[-1]) == var else []
