"""Whether a nest that a kernel could hold should be one."""

from __future__ import annotations

from pycparser import c_ast

from nomp.frontend import callees
from nomp.frontend.region import Region
from nomp.frontend.types.types import Pointer
from nomp.grammar.c.syntax import Node, Unparsed, descendants, extent
from nomp.grammar.c.unit import Unit
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.ir import walk


def refuse_host_work(unit: Unit, nodes: list[Node]) -> None:
    """A kernel's text would come late, which is no loss just before the program ends."""
    last_words = {id(each) for node in nodes if _ends_program(unit, node) for each in descendants(node)}
    for node in nodes:
        name = callees.name(unit, node) if isinstance(node, c_ast.FuncCall) else ""
        if name and id(node) not in last_words and callees.header(unit, name).startswith("stdio"):
            raise NompError("host-call", f"it calls `{name}`", unit.span(node))
        if isinstance(node, Unparsed):
            raise unit.unreadable(node.culprit, node.position)
        variable = isinstance(node, c_ast.ID) and unit.resolve(node.name, extent(node)[0])
        if variable and variable.is_variable and "volatile" in variable.node.quals:
            raise NompError("host-call", f"`{node.name}` is volatile", unit.span(node))


def _ends_program(unit: Unit, node: Node) -> bool:
    last = node.block_items[-1] if isinstance(node, c_ast.Compound) and node.block_items else None
    return isinstance(last, c_ast.FuncCall) and callees.name(unit, last) in ("exit", "abort")


def refuse_printing(kernel: ir.Kernel) -> None:
    """For calls in other files' functions."""
    actions = {message.action for message in kernel.messages}
    if "print" in actions and not actions & {"exit", "abort"}:
        raise NompError("host-call", "it prints", kernel.span)


def is_better_steered_by_host(unit: Unit, loop: Node, region: Region, body: ir.Block) -> bool:
    """For a sequential loop. `body` is the kernel's, normalised.

    The scheduler gains only where it sees the whole of a regular nest. Otherwise the inner loops do better as
    kernels of their own: the host then knows their lengths, and a called function is compiled once.
    """
    written, loops = walk.written(body), list(walk.loops(body))
    inner = [each for each in walk.statements(body) if isinstance(each, ir.Loop | ir.While)][1:]
    if all(each.name in ("memcpy", "memset") for each in inner):
        return False
    swaps = any(isinstance(root.type, Pointer) and root.var in written for root in region.roots)
    first, last = unit.span(loop), unit.source.span(extent(loop)[1] - 1, extent(loop)[1])
    calls_loops = any(
        each.name not in ("memcpy", "memset")
        and not (each.span.file == first.file and first.line <= each.span.line <= last.line)
        for each in loops
    )
    varying = (walk.declared(body) | written) - {each.counter for each in loops}
    bounds = [ref for each in inner if isinstance(each, ir.Loop) for ref in walk.refs(each.start, each.stop)]
    is_irregular = any(ref.var in varying or walk.variables(*ref.indices) for ref in bounds)
    return swaps or calls_loops or is_irregular or not isinstance(loop, c_ast.For)
