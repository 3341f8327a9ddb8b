"""Keep a CPU's compiler from vectorising a sequential loop whose iterations store to each other's elements.

    for i: { p[i + 1].x = a; p[i + 1].y = b; p[i].x += c; }

GCC 12 and PoCL's LLVM gather the members of a struct, or of a stride, into one vector store. They then move
it past a neighbour's access to the same bytes, which changes the result.
"""

from __future__ import annotations

from dataclasses import replace

from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import walk

# A compiler writes out inner loops up to this long, and then vectorises the loop around them.
_WRITTEN_OUT = 32


def with_stores_in_order(body: ir.Block) -> ir.Block:
    def marked(stmt: ir.Stmt) -> list[ir.Stmt]:
        if not isinstance(stmt, ir.Loop | ir.While):
            return [stmt]
        is_free = isinstance(stmt, ir.Loop) and (stmt.parallel or stmt.axis)
        return [replace(stmt, style="scalar") if not is_free and _has_grouped_stores(stmt) else stmt]

    return walk.transform(body, marked)


def _has_grouped_stores(loop: ir.Loop | ir.While) -> bool:
    inner = list(walk.loops(loop.body))
    if not all(map(_is_short, inner)):
        return False
    own = walk.declared([loop])
    moving = (own | walk.written(loop.body)) - {each.counter for each in inner}
    subscripts: dict[ir.Var, set[tuple[ir.Expr, ...]]] = {}
    stored: dict[ir.Var, set[tuple[ir.Expr, ...]]] = {}
    for ref in walk.references(loop.body):
        subscripts.setdefault(ref.var, set()).add(walk.operands(ref))
    for store in filter(None, map(walk.target, walk.statements(loop.body))):
        if store.var in own or not walk.variables(*walk.operands(store)) & moving:
            continue
        stored.setdefault(store.var, set()).add(walk.operands(store))
        element = store.var.element
        is_group = (
            inner or len(stored[store.var]) > 1 or isinstance(element, ir.Struct) or element.kind == "complex"
        )
        if store.view or (is_group and len(subscripts[store.var]) > 1):
            return True
    return False


def may_chain_stores(body: ir.Block) -> bool:
    """Whether a compiler may see two stores of a loop reach one element in different iterations.

    GCC's predictive commoning then drops the first, and after the loop stores to all the elements in between.
    In a short loop those include elements that the loop never writes, and that another thread does.
    """
    own = walk.declared(body)
    for loop in (each for each in walk.statements(body) if isinstance(each, ir.Loop | ir.While)):
        inner = list(walk.loops(loop.body))
        long = walk.statements(each for each in inner if not _has_few_trips(each))
        elsewhere, counters = set(map(id, long)), {each.counter for each in inner if _is_short(each)}
        stores = (walk.target(stmt) for stmt in walk.statements(loop.body) if id(stmt) not in elsewhere)
        places = {(store.var, store.indices) for store in stores if store and store.var not in own}
        is_repeated = any(walk.variables(*indices) & counters for _, indices in places)
        if is_repeated or len(places) > len({var for var, _ in places}):
            return True
    return False


def _has_few_trips(loop: ir.Loop) -> bool:
    trips = linear.extent(loop).constant
    return trips is not None and trips <= _WRITTEN_OUT


def _is_short(loop: ir.Loop) -> bool:
    return _has_few_trips(loop) and not loop.axis and loop.style != "vector"
