"""Find the static scalars that a file uses as if each function had its own.

    static double tmp;   void f(void) { for (...) { tmp = 1 / u[i]; v[i] *= tmp; } }

No function reads what another left there, so its value after a kernel matters only as a local's would.
"""

from __future__ import annotations

from functools import lru_cache

from pycparser import c_ast

from nomp.frontend import callees, liveness, onlookers
from nomp.frontend.liveness import Afterwards, Fate
from nomp.grammar.c.scopes import Declaration, Function
from nomp.grammar.c.syntax import Node, descendants
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import NompError


@lru_cache(maxsize=64)
def is_temporary(unit: Unit, variable: Declaration) -> bool:
    if variable not in unit.file_scope(variable.name) or "volatile" in variable.node.quals:
        return False
    try:
        uses = onlookers.all_uses(unit, variable)
    except NompError:  # a function that nomp cannot read
        return False
    if uses is None or any(liveness.gives_address(function, use, None) for function, use in uses):
        return False
    return all(isinstance(use, c_ast.ID) for _, use in uses) and all(
        _reads_only_its_own(unit, function, variable) for function in {function for function, _ in uses}
    )


def _reads_only_its_own(unit: Unit, function: Function, variable: Declaration) -> bool:
    """Whether it sets the variable before reading it, on entry and after each call that may launch."""
    flow = Afterwards(unit, function, variable, ())
    if liveness.returns_twice(unit, function) or flow.through(function.node.body) & Fate.READ:
        return False
    calls = (each for each in function.nodes if isinstance(each, c_ast.FuncCall) and _may_launch(unit, each))
    for statement in (_statement_around(function, call) for call in calls):
        is_named = any(getattr(each, "name", None) == variable.name for each in descendants(statement))
        if is_named or flow.in_function(statement) & Fate.READ:
            return False
    return True


def _may_launch(unit: Unit, call: Node) -> bool:
    return bool(callees.leaving(unit, [call])) or any(
        each.directives for each in callees.closure(unit, [call])
    )


def _statement_around(function: Function, node: Node) -> Node:
    while not isinstance(parent := function.parents[id(node)], c_ast.Compound):
        node = parent
    return node
