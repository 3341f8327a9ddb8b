"""Lower a device function to loopy, which generates its hardware axes, barriers and the loops around them.

The statements between those stay plain C, with exact arithmetic, as loopy's instructions.
"""

from __future__ import annotations

import itertools
from typing import Any

import loopy as lp
import numpy as np
from loopy.target.c.codegen.expression import ExpressionToCExpressionMapper
from pymbolic import var as symbol

from nomp.annotations.nest import Nest
from nomp.annotations.steps.distribution import holds, initialisation
from nomp.codegen.barriers import is_barrier
from nomp.codegen.c_text import Printer, c_name
from nomp.codegen.function import Function
from nomp.kernels import build, ir, walk


class _TaskIndex(ExpressionToCExpressionMapper):
    def map_group_hw_index(self, expr: Any, type_context: Any) -> Any:
        return symbol("task")


class _TaskBuilder(lp.target.c.CASTBuilder):
    def get_expression_to_code_mapper(self, codegen_state: Any) -> Any:
        return _TaskIndex(codegen_state, fortran_abi=False)


class _TaskTarget(lp.CTarget):
    """C in which the group index is the `task` parameter."""

    def get_device_ast_builder(self) -> Any:
        return _TaskBuilder(self)


_TARGETS: dict[str, Any] = {"cpu": _TaskTarget, "opencl": lp.OpenCLTarget, "cuda": lp.CudaTarget}


class Skeleton:
    """`declarations` are the variables that outlive an instruction, for the top of the function."""

    def __init__(self, nest: Nest, function: Function, printer: Printer) -> None:
        self._nest, self._printer = nest, printer
        self.declarations: list[str] = []
        self._domains: list[str] = []
        self._instructions: list[Any] = []
        self._arguments: list[Any] = []
        self._nests: list[tuple[str, ...]] = []
        self._counters: dict[str, ir.Var] = {}
        tags = {}
        for axis, counter in enumerate(function.group_ids):
            tags[self._iname(counter, self._parameter())] = f"g.{axis}"
        for axis, (counter, size) in enumerate(zip(function.item_ids, function.items, strict=True)):
            tags[self._iname(counter, str(size))] = f"l.{axis}"
        self._bind(tuple(tags), tuple(tags))
        self._block(function.body, tuple(tags), ())
        kernel = lp.make_kernel(
            self._domains or ["{ : }"],
            self._instructions,
            self._arguments,
            name=function.name,
            target=_TARGETS[printer.backend](),
            assumptions=" and ".join(f"{each.name} > 0" for each in self._arguments[: len(function.groups)]),
            lang_version=(2018, 2),
        )
        for loops in self._nests:
            kernel = lp.prioritize_loops(kernel, loops)
        self.kernel = lp.tag_inames(kernel, tags)

    def text(self) -> str:
        with lp.CacheMode(False):  # type: ignore[no-untyped-call]
            return str(lp.generate_body(self.kernel))

    def _parameter(self) -> str:
        self._arguments.append(lp.ValueArg(f"count{len(self._arguments)}", np.int32))
        return str(self._arguments[-1].name)

    def _iname(self, counter: ir.Var, stop: str) -> str:
        name = f"axis{len(self._domains)}"
        self._domains.append(f"{{[{name}]: 0 <= {name} < {stop}}}")
        self._counters[name] = counter
        return name

    def _add(self, make: Any, inames: tuple[str, ...], **fields: Any) -> None:
        after = frozenset(each.id for each in self._instructions[-1:])
        name = f"step{len(self._instructions)}"
        self._instructions.append(make(id=name, depends_on=after, within_inames=frozenset(inames), **fields))

    def _bind(self, names: tuple[str, ...], inames: tuple[str, ...]) -> None:
        """Copy loopy's indices into the variables that the C statements read."""
        self.declarations += [self._printer.declarator(self._counters[name]) for name in names]
        code = "\n".join(f"{c_name(self._counters[name])} = {name};" for name in names)
        self._add(lp.CInstruction, inames, iname_exprs=[(name, symbol(name)) for name in names], code=code)

    def _code(self, block: ir.Block, inames: tuple[str, ...]) -> None:
        self._add(lp.CInstruction, inames, iname_exprs=[], code=self._printer.braced(block))

    def _block(self, block: ir.Block, hardware: tuple[str, ...], loops: tuple[str, ...]) -> None:
        runs = [tuple(run) for _, run in itertools.groupby(block, key=_is_structural)]
        for position, run in enumerate(runs):
            if not _is_structural(run[0]):
                later = walk.mentioned(tuple(itertools.chain(*runs[position + 1 :])))
                self._code(tuple(new for stmt in run for new in self._hoisted(stmt, later)), hardware + loops)
                continue
            for stmt in run:
                if isinstance(stmt, ir.Barrier):
                    self._barrier(stmt, hardware + loops)
                elif isinstance(stmt, ir.Loop):
                    self._loop(stmt, hardware, loops)

    def _barrier(self, barrier: ir.Barrier, inames: tuple[str, ...]) -> None:
        """On OpenCL each of loopy's barriers fences one kind of memory."""
        both = barrier.is_global and self._printer.backend == "opencl"
        for kind in ("local", "global") if both else ("local",):
            self._add(lp.BarrierInstruction, inames, synchronization_kind="local", mem_kind=kind)

    def _hoisted(self, stmt: ir.Stmt, later: set[ir.Var]) -> ir.Block:
        if not (isinstance(stmt, ir.Declare) and stmt.var in later):
            return (stmt,)
        self.declarations.append(self._printer.declarator(stmt.var))
        return initialisation(self._nest, stmt)

    def _loop(self, loop: ir.Loop, hardware: tuple[str, ...], loops: tuple[str, ...]) -> None:
        stop = self._parameter()
        self.declarations.append(f"int {stop} = {self._printer.expression(loop.stop)}")
        inner = (*loops, self._iname(loop.counter, stop))
        self._nests.append(inner)
        self._bind(inner[-1:], hardware + inner)
        self._block(loop.body, hardware, inner)


def _is_structural(stmt: ir.Stmt) -> bool:
    """A barrier, or a loop around one whose trip count is known when the function starts."""
    if (
        isinstance(stmt, ir.Loop)
        and holds(stmt, is_barrier)
        and stmt.counter.type == ir.INT
        and not stmt.style
    ):
        return build.constant(stmt.start) == 0 and not walk.variables(stmt.stop)
    return is_barrier(stmt)
