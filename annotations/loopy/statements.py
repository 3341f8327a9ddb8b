"""C statements that travel through loopy unchanged.

loopy's arithmetic is not C's, so an instruction is one call, `y[i] = c_0(i, y[i], a, x[i])`. The first
arguments are the enclosing counters, which show afterwards what the script made of each loop. The rest
are the statement's operands, where transforms such as `add_prefetch` find and replace them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import loopy as lp
from constantdict import constantdict
from loopy.symbolic import Literal

from nomp.kernels import ir


class NoCForm(Exception):
    """The loopy kernel has no faithful C form."""

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(problem)
        self.advice = advice


@dataclass(frozen=True, slots=True)
class LabelScope:
    """A `Labeled` block, which loopy does not see. `order` ranks it among labels and `if` flags."""

    label: str
    order: int
    loops: tuple[ir.Loop, ...]


@dataclass(frozen=True, slots=True, eq=False)
class StandIn:
    """What a call stands for: `template`, with a placeholder variable for each argument and assignee.

    A placeholder of array type is an anchor. loopy sees element 0, and the subscripts stay in the template.
    """

    template: ir.Block
    inputs: tuple[ir.Var, ...]
    outputs: tuple[ir.Var, ...]
    loops: tuple[ir.Loop, ...]
    labels: tuple[LabelScope, ...]


class CFormat(str):
    """A format string that remembers its statement, so that nomp can read an exported kernel back."""

    origin: StandIn


class CStatement(lp.ScalarCallable):
    """`name_in_target` is a format string over the call's arguments."""

    def with_types(self, arg_id_to_dtype: Any, clbl_inf_ctx: Any) -> Any:
        results = {key: dtype for key, dtype in (self.arg_id_to_dtype or {}).items() if int(key) < 0}
        return self.copy(arg_id_to_dtype=constantdict({**arg_id_to_dtype, **results})), clbl_inf_ctx

    def emit_call(self, expression_to_code_mapper: Any, expression: Any, target: Any) -> Any:
        arguments = (expression_to_code_mapper(argument) for argument in expression.parameters)
        return Literal(str(self.name_in_target).format(*arguments))

    def emit_call_insn(self, insn: Any, target: Any, expression_to_code_mapper: Any) -> Any:
        return self.emit_call(expression_to_code_mapper, insn.expression, target), len(insn.assignees) == 1


def c_format(origin: StandIn, name: str) -> CFormat:
    """C for loopy's own listing of the kernel. What is not a plain assignment shows as a call of `name`."""
    slots = {var: f"{{{number}}}" for number, var in enumerate(origin.inputs, len(origin.loops))}

    def text(expr: ir.Expr | str) -> str:
        match expr:
            case str():
                return f".{expr}"
            case ir.Const(type, value):
                suffix = {ir.FLOAT: "f", ir.UINT: "u", ir.LONG: "l", ir.ULONG: "ul"}.get(type, "")
                return f"({value}{suffix})"
            case ir.Ref(var, indices, members):
                base = f"(&{slots[var]})" if indices else slots[var]
                parts = (
                    text(part) if isinstance(part, str) else f"[{text(part)}]" for part in indices + members
                )
                return base + "".join(parts)
            case ir.Unary(_, op, operand):
                return f"({op}{text(operand)})"
            case ir.Binary(_, "min" | "max" as op, left, right):
                return f"{op}({text(left)}, {text(right)})"
            case ir.Binary(_, op, left, right):
                return f"(({text(left)}) {op} ({text(right)}))"
            case ir.Cast(type, operand):
                return f"({_c_type(type)})({text(operand)})"
            case ir.Select(_, condition, then, otherwise):
                return f"({text(condition)} ? {text(then)} : {text(otherwise)})"
            case ir.Call(_, function, arguments):
                return f"{function}({', '.join(map(text, arguments))})"
        return "launch_value()"

    match origin.template:
        case (ir.Assign(ir.Ref(_, (), ()), value),):
            found = CFormat(text(value))
        case _:
            found = CFormat(f"{name}({', '.join(slots.values())})")
    found.origin = origin
    return found


def _c_type(type: ir.Scalar) -> str:
    if not type.is_integer:
        return "float" if type.size == 4 else "double"
    name = {1: "char", 2: "short", 4: "int"}.get(type.size, "long")
    return "bool" if type.kind == "bool" else f"{type.kind} {name}"
