"""Follow calls into the file's own functions, and apply the known effects of the C library's."""

from __future__ import annotations

import re
from functools import cached_property

from pycparser import c_ast

from nomp.frontend.types import types
from nomp.frontend.types.types import CType, Pointer
from nomp.grammar.c.scopes import Function
from nomp.grammar.c.syntax import Node, extent
from nomp.lint.flow import numbers
from nomp.lint.flow.expressions import ExpressionRunner, Typed, array_of
from nomp.lint.flow.machine import UNKNOWN_TYPE, UNREADABLE, Activation, Lvalue
from nomp.lint.flow.numbers import SampledInteger
from nomp.lint.flow.state import Block, FunctionPointer, PointsTo, Value, blocks_in, either, fork_of, lose

_DEEPEST_CALL = 24
# The arguments whose product is the size.
_ALLOCATORS = {"malloc": (0,), "alloca": (0,), "calloc": (0, 1), "aligned_alloc": (1,), "realloc": (1,)}
# The arguments that are read, those that are written, and those whose product is the length.
_MOVERS = {
    "memcpy": ((1,), (0,), (2,)),
    "memmove": ((1,), (0,), (2,)),
    "memset": ((), (0,), (2,)),
    "memcmp": ((0, 1), (), (2,)),
    "fread": ((), (0,), (1, 2)),
    "fwrite": ((0,), (), (1, 2)),
    "read": ((), (1,), (2,)),
    "write": ((1,), (), (2,)),
    "qsort": ((0,), (0,), (1, 2)),
}
_NEVER_RETURN = ("exit", "_Exit", "_exit", "quick_exit", "abort", "__assert_fail", "unreachable", "trap")
_DEVICE_API = re.compile(r"nomp_|acc_|omp_target|pthread_create|thrd_create|.*setjmp|.*longjmp")
_HARMLESS = re.compile(r"acc_(get_|set_|init|wait|async|on_device)|nomp_(sync|init|get_)")


class Caller(ExpressionRunner):
    followed: set[Function]

    def call(self, node: Node) -> Typed:
        callee, nodes = self.value(node.name), node.args.exprs if node.args else []
        name = callee.name if isinstance(callee, FunctionPointer) else ""
        result = self._result_type(name, node)
        if self.unevaluated or not self.state:
            return result, None
        arguments = [
            self.typed(each) if not isinstance(each, c_ast.Typename) else (result, None) for each in nodes
        ]
        values = [value for _, value in arguments]
        function = self._definition(name)
        is_recursive = any(frame.function is function for frame in self.frames)
        if function and not is_recursive and len(self.frames) < _DEEPEST_CALL:
            return result, self.converted(self._enter(function, node, values), result)
        if not function and self._is_library(name):
            return self._library(name.removeprefix("__builtin_"), node, arguments, result)
        if not _HARMLESS.match(name):
            self._leave_file(values, is_local=bool(function) or not name)
        return result, self.unknown(result)

    def _definition(self, name: str) -> Function | None:
        try:
            found = None if not name or self._is_library(name) else self.unit.definition(name)
        except UNREADABLE:
            return None
        return found

    def _is_library(self, name: str) -> bool:
        if not name or _DEVICE_API.match(name):
            return False
        declared = self.unit.file_scope(name)
        if not declared:
            return name.startswith("__builtin_")
        return name.startswith("MPI_") or self.unit.source.origin(declared[0].start).is_system

    def _result_type(self, name: str, node: Node) -> CType:
        found = self.unit.resolve(name, extent(node)[0]) if name else None
        if not found or not found.is_function:
            return UNKNOWN_TYPE
        return self.type_of(c_ast.Typename(None, [], None, found.node.type.type, found.node.coord))

    def _enter(self, function: Function, node: Node, values: list[Value]) -> Value:
        if not self.state:
            return None
        self.followed.add(function)
        frame = Activation(function, (*self.frames[-1].calls, self.unit.span(node)), len(self.state.path))
        self.frames.append(frame)
        for parameter, value in zip(function.parameters, values, strict=False):
            frame.variables[id(parameter.node)] = place = self.declare(parameter.node, is_parameter=True)
            self.assign(place, value)
        for value in values[len(function.parameters) :]:
            lose(value)
        self.run(function.node.body)
        self.frames.pop()
        result: Value = None
        for state, value in reversed(frame.returns):
            decision = fork_of(state, self.state)[1] if self.state else None
            result = (
                either(decision.taken if decision else self.unknowns.coin(), value, result)
                if self.state
                else value
            )
            self.state = self.merged([state, self.state])
        for place in frame.variables.values() if self.state else ():
            for block in blocks_in(place.address):
                assert self.state
                self.state.memory.pop(block, None)
        return result

    @cached_property
    def _shared_statics(self) -> tuple[list[Block], list[Block]]:
        """The variables that other files can name or reach through this file's functions, and all."""
        functions = list(self.unit.functions())
        called = {id(each.name) for f in functions for each in f.nodes if isinstance(each, c_ast.FuncCall)}
        named = {
            each.name
            for f in functions
            for each in f.nodes
            if isinstance(each, c_ast.ID) and id(each) not in called
        }
        is_open = any(
            each.name != "main" and ("static" not in each.node.decl.storage or each.name in named)
            for each in functions
        )
        shared: list[Block] = []
        every: list[Block] = []
        for place in self.statics.values():
            for block in blocks_in(place.address):
                declared = self.unit.file_scope(block.name)
                is_static = not declared or any("static" in getattr(d.node, "storage", ()) for d in declared)
                if not types.leaf(place.type).const:
                    every.append(block)
                    shared += [block] if is_open or not is_static else []
        return shared, every

    def _leave_file(self, values: list[Value], is_local: bool) -> None:
        for block in self.reachable(block for value in values for block in blocks_in(value)):
            block.has_escaped = True
        known = [*self.state.memory, *self.state.statuses] if self.state else []
        self.abandon(
            [*(each for each in known if each.has_escaped or each.is_opaque), *self._shared_statics[is_local]]
        )

    def _product(self, arguments: list[Typed], positions: tuple[int, ...]) -> SampledInteger | None:
        total: SampledInteger | None = numbers.ONE
        for position in positions:
            value = arguments[position][1] if position < len(arguments) else None
            total = numbers.apply(
                "*", total, value if isinstance(value, SampledInteger) and not value.varies else None
            )
        return total

    def _library(self, name: str, node: Node, arguments: list[Typed], result: CType) -> Typed:
        values = [value for _, value in arguments]
        if name in _NEVER_RETURN:
            self.state = None
        elif name in ("expect", "assume_aligned") and arguments:
            return arguments[0]
        elif name in _ALLOCATORS:
            self.clobber(blocks_in(values[0]) if values else ())
            size = self._product(arguments, _ALLOCATORS[name])
            return Pointer(types.VOID), self.new_block(
                "", size, self.unit.span(node), is_opaque=name == "realloc"
            )
        elif name == "posix_memalign" and values:
            block = self.new_block("", self._product(arguments, (2,)), self.unit.span(node))
            self.store(Lvalue(Pointer(types.VOID), values[0]), block)
        elif name == "free" and values:
            if (
                self.state
                and isinstance(values[0], PointsTo)
                and len(values[0].targets) == 1
                and not self.sweep
            ):
                self.ledger.deallocate(self.state, values[0].targets[0].block, self.unit.span(node))
        else:
            self._effects(name, node, arguments)
        return result, values[0] if name in ("memcpy", "memmove", "memset") and values else self.unknown(
            result
        )

    def _effects(self, name: str, node: Node, arguments: list[Typed]) -> None:
        if any(isinstance(value, FunctionPointer) for _, value in arguments) and name != "qsort":
            self._leave_file([value for _, value in arguments], is_local=True)
        reads, writes, factors = _MOVERS.get(name) or (*self._by_prototype(name, node, arguments), None)
        length = self._product(arguments, factors) if factors else None
        for positions, is_write in ((reads, False), (writes, True)):
            for position in positions:
                if position < len(arguments) and isinstance(address := arguments[position][1], PointsTo):
                    argument = node.args.exprs[position]
                    self.touch(address, length, array_of(argument), argument, writes=is_write)
                    if is_write:
                        self.clobber(blocks_in(address))
                    else:
                        for block in self.reachable(blocks_in(address))[1:]:
                            block.has_escaped = True

    def _by_prototype(self, name: str, node: Node, arguments: list[Typed]) -> tuple[list[int], list[int]]:
        """What is passed as a pointer to const is read. The rest may be written, in an unknown way."""
        declared = [each.node.type.args for each in self.unit.file_scope(name) if each.is_function]
        parameters = declared[0].params if declared and declared[0] else []
        reads, writes = [], []
        for position, (_, value) in enumerate(arguments):
            if not isinstance(value, PointsTo):
                continue
            parameter = parameters[position] if position < len(parameters) else None
            ctype = (
                self.type_of(parameter, True) if isinstance(parameter, c_ast.Decl | c_ast.Typename) else None
            )
            if isinstance(ctype, Pointer) and types.leaf(ctype.target).const:
                reads.append(position)
            elif "scanf" in name or name in ("MPI_Recv", "fgets", "strcpy", "sprintf", "snprintf"):
                writes.append(position)
            elif "printf" not in name and self.state:
                self.ledger.overlook(self.state, blocks_in(value))
                self.clobber(blocks_in(value))
                if self.sweep:
                    self.sweep.forgotten += blocks_in(value)
        return reads, writes
