"""Print statements exactly: every operation is parenthesised, and no user's name is printed bare."""

from __future__ import annotations

import math
from typing import assert_never

from nomp.annotations.survey import work
from nomp.codegen import vector_math
from nomp.codegen.c_types import Types, is_fixed, length
from nomp.codegen.tasks import GRAIN
from nomp.codegen.templating import macros
from nomp.codegen.vector_text import vector_statements
from nomp.kernels import build, ir, library, linear, walk
from nomp.kernels.canonical import flattened
from nomp.kernels.formula import Formula, Input

_SPACES = {"global": "__global ", "local": "__local ", "constant": "__constant "}
_OPENCL_NAMES = {"nearbyint": "rint"}
_CUDA_BITS = {"clz": "__clz{ll}({0})", "ctz": "(__ffs{ll}({0}) - 1)", "popcount": "__popc{ll}({0})"}
_ATOMIC_NAMES = {"+": "add", "&": "and", "|": "or", "^": "xor", "min": "min", "max": "max"}
_BARRIERS = {"cuda": "__syncthreads();", "opencl": "barrier(CLK_LOCAL_MEM_FENCE{});"}
_BIG_TABLE = 16


def c_name(var: ir.Var) -> str:
    return f"v_{var.name}"


class Printer:
    """`spaces` names the variables that are not private; scalars among them are reached by pointer.

    `numbers` collects the launch values that the text refers to, and `tables` its constant arrays.
    """

    def __init__(self, types: Types, spaces: dict[str, str], written: set[ir.Var]) -> None:
        self.types = types
        self.backend = types.device.backend
        self.spaces = spaces
        self.written = written
        self.numbers: dict[tuple[Formula, ir.Scalar], str] = {}
        self.tables: dict[str, str] = {}
        self.extrema: set[str] = set()
        self.prototypes: set[str] = set()

    def space(self, var: ir.Var) -> str:
        return _SPACES.get(self.spaces.get(var.name, ""), "") if self.backend == "opencl" else ""

    def expression(self, expr: ir.Expr) -> str:
        text = self.expression
        match expr:
            case ir.Const():
                return self.types.constant(expr)
            case ir.Computed(type_, value):
                return self.numbers.setdefault((value, type_), f"number{len(self.numbers)}")
            case ir.Ref():
                return self._reference(expr)
            case ir.Unary(_, op, operand):
                return f"({op}{text(operand)})"
            case ir.Binary(_, "min" | "max" as op, left, right):
                name = self.types.name(expr.type)
                self.extrema.add(name)
                return f"{op}_{name.replace(' ', '_')}({text(left)}, {text(right)})"
            case ir.Binary(_, op, left, right):
                return f"({text(left)} {op} {text(right)})"
            case ir.Cast(type_, operand):
                value_text = f"({text(operand)} != 0)" if type_.kind == "bool" else text(operand)
                return f"(({self.types.name(type_)}){value_text})"
            case ir.Select(_, condition, then, otherwise):
                return f"({self.test(condition)} ? {text(then)} : {text(otherwise)})"
            case ir.Call():
                return self._call(expr)
            case _:
                assert_never(expr)

    def test(self, condition: ir.Expr) -> str:
        """OpenCL takes no floating-point condition in `?:`."""
        is_integer = isinstance(condition.type, ir.Scalar) and condition.type.is_integer
        return self.expression(condition) if is_integer else f"({self.expression(condition)} != 0)"

    def _reference(self, ref: ir.Ref) -> str:
        name, indices = c_name(ref.var), flattened(ref).indices
        by_pointer = isinstance(ref.var.type, ir.Array) or ref.var.name in self.spaces
        if ref.view:
            space = self.space(ref.var)
            address = f"({space}char *){'' if by_pointer else '&'}{name} + {self.expression(indices[0])}"
            text = f"(*({space}{self.types.name(ref.view)} *)({address}))"
        else:
            text = f"{name}[{self.expression(indices[0]) if indices else 0}]" if by_pointer else name
        inner, members = ref.view or ref.var.element, list(ref.members)
        while members:
            wanted = members.pop(0)
            assert isinstance(inner, ir.Struct)
            member = next(each for each in inner.fields if each.name == wanted)
            self.types.name(member.type)
            text += f".f_{member.name}"
            if isinstance(member.type, ir.Array):
                position = linear.expand(build.index(0))
                for extent in member.type.shape:
                    subscript = members.pop(0)
                    assert not isinstance(subscript, str)
                    position = position * (build.constant(extent) or 0) + linear.expand(subscript)
                text += f"[{self.expression(linear.rebuild(position))}]"
            inner = member.type.element if isinstance(member.type, ir.Array) else member.type
        return text

    def _call(self, call: ir.Call) -> str:
        name, operand = call.function, call.arguments[0].type
        assert isinstance(operand, ir.Scalar)
        arguments = ", ".join(map(self.expression, call.arguments))
        if name in library.BIT_COUNTING:
            return self._bit_count(name, operand, arguments)
        if name in library.CLASSIFYING and name != "ilogb":
            if name == "isnormal" and self.backend == "cuda":
                least = "1.17549435e-38f" if operand == ir.FLOAT else "2.2250738585072014e-308"
                return f"(isfinite({arguments}) && fabs({arguments}) >= {least})"
            return f"({'__builtin_' * (self.backend == 'cpu')}{name}({arguments}) != 0)"
        if self.backend == "opencl":
            return f"{_OPENCL_NAMES.get(name, name)}({arguments})"
        if self.backend == "cpu" and name in ("fmin", "fmax") and operand in (ir.FLOAT, ir.DOUBLE):
            # The library's are calls, which stop the vectoriser.
            self.extrema.add(type_name := self.types.name(operand))
            return f"{name[1:]}_{type_name}({arguments})"
        name += {4: "f", 16: "l"}.get(operand.size // (2 if operand.kind == "complex" else 1), "")
        if self.backend == "cpu" and (prototype := vector_math.prototype(call.function, operand)):
            self.prototypes.add(prototype)
            return f"vector_{name}({arguments})"
        return f"{'__builtin_' * (self.backend == 'cpu')}{name}({arguments})"

    def _bit_count(self, name: str, operand: ir.Scalar, value: str) -> str:
        if self.backend == "cuda":
            return _CUDA_BITS[name].format(value, ll="ll" * (operand.size == 8))
        if self.backend == "cpu":
            return f"__builtin_{name}{'l' * (operand.size == 8)}({value})"
        return f"((int)popcount(({value} & -{value}) - 1))" if name == "ctz" else f"((int){name}({value}))"

    def block(self, block: ir.Block) -> str:
        return "\n".join(filter(None, map(self.statement, block)))

    def braced(self, block: ir.Block) -> str:
        return "{\n  " + self.block(block).replace("\n", "\n  ") + "\n}"

    def statement(self, stmt: ir.Stmt) -> str:
        text = self.expression
        match stmt:
            case ir.Declare():
                return self._declaration(stmt)
            case ir.Assign(target, value):
                return f"{text(target)} = {text(value)};"
            case ir.Update() | ir.Exchange():
                return self._atomic(stmt)
            case ir.If(condition, then, otherwise):
                tail = f" else {self.braced(otherwise)}" if otherwise else ""
                return f"if {self._heading(condition)} {self.braced(then)}{tail}"
            case ir.Loop(counter, start, stop):
                width = self.types.device.vector_bytes
                if stmt.style == "vector" and (vectors := vector_statements(stmt, width, text)):
                    return vectors
                name = c_name(counter)
                heading = f"for ({self.declarator(counter)} = {text(start)}; {name} < {text(stop)}; {name}++)"
                return f"{self._loop_pragma(stmt)}{heading} {self.braced(stmt.body)}"
            case ir.While(condition, body):
                return f"while {self._heading(condition)} {self.braced(body)}"
            case ir.Labeled(label, body):
                return f"{self.braced(body)}\nend_{label}:;"
            case ir.Exit(label):
                return f"goto end_{label};"
            case ir.Barrier(is_global):
                return _BARRIERS[self.backend].format(" | CLK_GLOBAL_MEM_FENCE" * is_global)
            case _:
                assert_never(stmt)

    def _heading(self, condition: ir.Expr) -> str:
        """Compilers warn of `if ((a == b))`."""
        text = self.expression(condition)
        return text if isinstance(condition, ir.Binary) and condition.op == "==" else f"({text})"

    def _loop_pragma(self, loop: ir.Loop) -> str:
        if self.backend != "cpu":
            is_constant = linear.extent(loop).constant is not None
            return f"#pragma unroll{'' if is_constant else ' 4'}\n" if loop.style == "unroll" else ""
        if loop.style == "threads":
            threads = self.expression(linear.computed(Input("threads")))
            each = self.expression(linear.computed(work(loop.body, {})))
            enough = (
                f"{threads} > 1 && {self.expression(linear.rebuild(linear.extent(loop)))} * {each} > {GRAIN}"
            )
            return f"#pragma omp parallel for num_threads({threads}) if({enough})\n"
        return {"vector": "#pragma omp simd\n", "unroll": "#pragma GCC unroll 4\n"}.get(loop.style, "")

    def declarator(self, var: ir.Var) -> str:
        text = f"{self.types.name(var.type)} {c_name(var)}"
        if not isinstance(var.type, ir.Array):
            return text
        if is_fixed(var):
            alignment = 64 if self.backend == "cpu" else 16 if var.name in self.spaces else 0
            aligned = f" __attribute__((aligned({alignment})))" if alignment and length(var) > 3 else ""
            return f"{text}[{max(length(var), 1)}]{aligned}"
        return f"{text}[{' * '.join(f'(long){self.expression(extent)}' for extent in walk.extents(var))}]"

    def _declaration(self, stmt: ir.Declare) -> str:
        var, value = stmt.var, stmt.value
        if value is None:
            return f"{self.declarator(var)};"
        if not isinstance(value, tuple):
            return f"{self.declarator(var)} = {self.expression(value)};"
        if not value and not isinstance(var.element, ir.Scalar):
            size = f"sizeof {c_name(var)}"
            return (
                f"{self.declarator(var)};\nfor (int k = 0; k < {size}; k++) ((char *)&{c_name(var)})[k] = 0;"
            )
        text = f"{self.declarator(var)} = {{{', '.join(map(self.expression, value)) or 0}}};"
        finite = all(isinstance(each.value, str) or math.isfinite(each.value) for each in value)
        if len(value) <= _BIG_TABLE or var in self.written or not finite:
            return text
        self.spaces[var.name] = "constant"
        prefix = {"cpu": "static const", "opencl": "__constant", "cuda": "static __device__ const"}[
            self.backend
        ]
        self.tables[var.name] = f"{prefix} {text}"
        return ""

    def _atomic(self, stmt: ir.Update | ir.Exchange) -> str:
        type_ = stmt.target.type
        assert isinstance(type_, ir.Scalar)
        facts = {"type": self.types.name(type_), "size": type_.size, "space": self.space(stmt.target.var)}
        place, atomics = f"&{self.expression(stmt.target)}", macros(f"atomics.{self.backend}.j2")
        if isinstance(stmt, ir.Exchange):
            return str(atomics.exchange(place, c_name(stmt.old), self.expression(stmt.value), **facts))
        value = self.expression(stmt.value)
        if stmt.op in _ATOMIC_NAMES and type_.kind != "bool":
            native = str(atomics.native(_ATOMIC_NAMES[stmt.op], place, value, type_.kind, **facts)).strip()
            if native:
                return native
        old, operand = ir.Var("0old", type_), ir.Var("0operand", type_)  # no user's name starts with a digit
        new = self.expression(build.combined(stmt.op, ir.Ref(old), ir.Ref(operand)))
        exchange = atomics.exchange(place, c_name(old), new, **facts)
        return f"{{\n  {facts['type']} {c_name(old)}, {c_name(operand)} = {value};\n  {exchange}\n}}"
