"""Estimate a loop's work from its text, so that the host can run a short one without asking libnomp."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import lru_cache

from pycparser import c_ast

from nomp.frontend import callees
from nomp.grammar.c.syntax import LOOPS, Node, changed_by, children, descendants, extent, is_loop
from nomp.grammar.c.unit import Unit

# In nodes of the syntax tree: about what a launch costs on the CPU.
WORTH_A_LAUNCH = 10_000
_UNKNOWN_TRIPS = 1000
_DEEPEST_CALL = 3
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_PLAIN = (c_ast.ID, c_ast.Constant, c_ast.BinaryOp)


@dataclass(frozen=True, slots=True)
class Effort:
    """`text` is C for a `double`, and `known` its value if that is a constant."""

    text: str
    known: float | None

    @staticmethod
    def of(number: float) -> Effort:
        return Effort(repr(float(min(number, 1e30))), number)

    def combined(self, op: str, other: Effort) -> Effort:
        if self.known is not None and other.known is not None:
            return Effort.of(_ARITHMETIC[op](self.known, other.known))
        return Effort(f"({self.text} {op} {other.text})", None)


def effort(unit: Unit, root: Node, callback: str = "", depth: int = 0) -> Effort:
    """Of a loop or a function's body. Calls through pointers are taken to run the `callback`."""
    changed = {name for node in descendants(root) if (name := changed_name(node))}

    def work(node: Node) -> Effort:
        own, inner, pending = 0.0, [], children(node)
        while pending:
            child = pending.pop()
            if is_loop(child):
                inner.append(work(child))
                continue
            is_call = isinstance(child, c_ast.FuncCall)
            own += (
                _callee_work(unit, callees.name(unit, child) or callback, callback, depth) if is_call else 1
            )
            pending += children(child)
        total = Effort.of(own)
        for each in inner:
            total = total.combined("+", each)
        if not isinstance(node, LOOPS):
            return total
        trips = _trips(unit, node, None if node is root else changed)
        return (trips or Effort.of(_UNKNOWN_TRIPS)).combined("*", total)

    return work(root)


def of_counted_loop(unit: Unit, loop: Node) -> str:
    """C for its effort, or nothing if even its own trip count would be a guess."""
    return effort(unit, loop).text if isinstance(loop, c_ast.For) and _trips(unit, loop, None) else ""


def counted_trips(unit: Unit, loop: Node) -> str:
    """C for its trip count, or nothing if that would be a guess."""
    trips = _trips(unit, loop, None) if isinstance(loop, c_ast.For) else None
    return trips.text if trips else ""


def likely_trips(unit: Unit, loop: Node) -> float:
    known = (_trips(unit, loop, None) or Effort.of(_UNKNOWN_TRIPS)).known
    return _UNKNOWN_TRIPS if known is None else max(known, 0)


def changed_name(node: Node) -> str:
    if isinstance(node, c_ast.Decl | c_ast.Enumerator):
        return str(node.name)
    target = changed_by(node)
    return target.name if isinstance(target, c_ast.ID) else ""


@lru_cache(maxsize=256)
def _callee_work(unit: Unit, name: str, callback: str, depth: int) -> float:
    function = callees.definition(unit, name)
    if not function or depth == _DEEPEST_CALL:
        return 40 if callees.is_library(unit, name) else WORTH_A_LAUNCH
    known = effort(unit, function.node.body, callback, depth + 1).known
    return WORTH_A_LAUNCH if known is None else known


def _trips(unit: Unit, loop: Node, changed: set[str] | None) -> Effort | None:
    """`changed` are the names that the nest assigns. It is None for the outermost loop, whose bounds the
    host evaluates in any case. An inner loop's may be invalid until it is reached.
    """
    init, test = getattr(loop, "init", None), loop.cond
    firsts = init.decls if isinstance(init, c_ast.DeclList) else getattr(init, "exprs", [init])
    is_test = isinstance(test, c_ast.BinaryOp) and test.op in ("<", "<=", ">", ">=")
    counter = getattr(test.left, "name", None) if is_test and isinstance(test.left, c_ast.ID) else None
    first = next((each for each in firsts if changed_name(each) == counter), None)
    start = first.init if isinstance(first, c_ast.Decl) else getattr(first, "rvalue", None)
    if not start:
        return None
    # The host works this out before the loop's own first statement.
    unsettled = changed or {name for node in descendants(init) if (name := changed_name(node))}
    for node in (*descendants(start), *descendants(test.right)):
        is_load = isinstance(node, c_ast.StructRef | c_ast.ArrayRef)
        is_load = is_load and (changed is None or _is_always_there(unit, node))
        is_risky = isinstance(node, c_ast.BinaryOp) and node.op not in _ARITHMETIC and changed is not None
        is_changed = isinstance(node, c_ast.ID) and node.name in unsettled
        if not (isinstance(node, _PLAIN) or is_load) or is_risky or is_changed or _may_trap_if_stale(node):
            return None
    low, high = (start, test.right) if "<" in test.op else (test.right, start)
    return _number(unit, high).combined("-", _number(unit, low)).combined("+", Effort.of("=" in test.op))


def _is_always_there(unit: Unit, load: Node) -> bool:
    """As `grid.nx`, and `points[2]` of a declared array."""
    if isinstance(load, c_ast.StructRef):
        return bool(load.type == ".")
    array = unit.resolve(load.name.name, extent(load.name)[0]) if isinstance(load.name, c_ast.ID) else None
    if not array or array.is_parameter or not isinstance(array.node.type, c_ast.ArrayDecl):
        return False
    index, length = _constant(load.subscript), _constant(array.node.type.dim)
    return index is not None and length is not None and 0 <= index < length


def _may_trap_if_stale(node: Node) -> bool:
    """The estimate's loads are not announced, so they may give old values."""
    is_division = isinstance(node, c_ast.BinaryOp) and node.op in ("/", "%")
    operand = node.right if is_division else getattr(node, "subscript", None)
    return bool(operand) and any(
        isinstance(each, c_ast.ArrayRef | c_ast.StructRef) for each in descendants(operand)
    )


def _number(unit: Unit, node: Node) -> Effort:
    if (known := _constant(node)) is not None:
        return Effort.of(known)
    return Effort(f"(double)(long)({_text(unit, node)})", None)


def _text(unit: Unit, node: Node) -> str:
    """The parser locates an operator's operands, but not always the whole."""
    if isinstance(node, c_ast.BinaryOp):
        return f"({_text(unit, node.left)} {node.op} {_text(unit, node.right)})"
    assert extent(node)[1]
    return unit.text(node)


def _constant(node: Node) -> float | None:
    if isinstance(node, c_ast.Constant):
        return float(node.value) if node.value.isdecimal() else None
    if not isinstance(node, c_ast.BinaryOp) or node.op not in _ARITHMETIC:
        return None
    left, right = _constant(node.left), _constant(node.right)
    return None if left is None or right is None else float(_ARITHMETIC[node.op](left, right))
