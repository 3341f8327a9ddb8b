"""Turn the expressions of a kernel written in loopy into IR that computes what loopy's own C would.

loopy types an expression in two ways at once. Inference, much like NumPy's, decides the casts. But a plain
number takes the type of its *context*, which is the variable assigned, the comparison or the function's
parameter, and C's conversions do the rest. Both are followed here. Where loopy's C would not mean what the
expression says, as when it truncates `0.5`, the kernel is refused.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

import numpy as np
import pymbolic.primitives as p
from loopy.library.reduction import ArgExtOp
from loopy.symbolic import LinearSubscript, TypeCast
from loopy.type_inference import TypeReader

from nomp.annotations.loopy.operands import Operands, converted, index, joined
from nomp.annotations.loopy.statements import CFormat, NoCForm
from nomp.kernels import ir
from nomp.kernels.ir import library, walk

_KINDS: dict[str, Any] = {"b": "bool", "i": "signed", "u": "unsigned", "f": "float"}
_BITWISE = {p.BitwiseAnd: "&", p.BitwiseOr: "|", p.BitwiseXor: "^"}
_SHIFTS = {p.LeftShift: "<<", p.RightShift: ">>"}
_SYMBOLS = {
    "INFINITY": ir.Const(ir.FLOAT, math.inf),
    "NAN": ir.Const(ir.FLOAT, math.nan),
    "HUGE_VAL": ir.Const(ir.DOUBLE, math.inf),
    "M_PI": ir.Const(ir.DOUBLE, math.pi),
    "M_E": ir.Const(ir.DOUBLE, math.e),
    "M_PI_F": ir.Const(ir.FLOAT, float(np.float32(math.pi))),
    "M_E_F": ir.Const(ir.FLOAT, float(np.float32(math.e))),
    **{
        f"{name}_{end}": ir.Const(type, limit)
        for name, type in (("INT", ir.INT), ("UINT", ir.UINT), ("LONG", ir.LONG), ("ULONG", ir.ULONG))
        for end, limit in zip(("MIN", "MAX"), type.limits, strict=True)
    },
    **{
        f"{name}_{end}": ir.Const(type, float(limit))
        for name, type, info in (("FLT", ir.FLOAT, np.finfo("f")), ("DBL", ir.DOUBLE, np.finfo("d")))
        for end, limit in (("MIN", info.tiny), ("MAX", info.max), ("EPSILON", info.eps))
    },
}


def scalar_type(dtype: Any, owner: str) -> ir.Scalar:
    known = np.dtype(getattr(dtype, "numpy_dtype", dtype))
    if known.kind not in _KINDS or (known.kind == "f" and known.itemsize not in (4, 8)) or not known.isnative:
        raise NoCForm(f"`{owner}` has type {known}", "use booleans, integers, float32 and float64")
    return ir.Scalar(_KINDS[known.kind], known.itemsize)


def literal(value: Any, type: ir.Scalar) -> ir.Const:
    if type.is_integer:
        return ir.Const(type, int(value))
    with np.errstate(over="ignore"):
        return ir.Const(type, float(np.float32(value) if type == ir.FLOAT else value))


def _type(expr: ir.Expr) -> ir.Scalar:
    assert isinstance(expr.type, ir.Scalar)
    return expr.type


def _promoted(expr: ir.Expr) -> ir.Expr:
    return converted(expr, ir.INT) if _type(expr).is_integer and expr.type.size < 4 else expr


def _alike(a: ir.Expr, b: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
    """C's usual arithmetic conversions."""
    types = (_type(_promoted(each)) for each in (a, b))
    common = max(types, key=lambda type: (not type.is_integer, type.size, type.kind == "unsigned"))
    return converted(a, common), converted(b, common)


def _binary(op: str, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    a, b = _alike(a, b)
    return ir.Binary(ir.INT if op in ("<", "<=", ">", ">=", "==", "!=") else _type(a), op, a, b)


def _choice(condition: ir.Expr, then: ir.Expr, otherwise: ir.Expr) -> ir.Expr:
    then, otherwise = _alike(then, otherwise)
    return ir.Select(then.type, condition, then, otherwise)


def _extreme(name: str, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    a, b = _alike(a, b)
    return ir.Binary(_type(a), name, a, b) if _type(a).is_integer else ir.Call(_type(a), f"f{name}", (a, b))


def _truth(expr: ir.Expr) -> ir.Expr:
    is_test = isinstance(expr, ir.Binary) and expr.op in ("<", "<=", ">", ">=", "==", "!=", "&&", "||")
    return expr if is_test else _binary("!=", expr, ir.Const(ir.INT, 0))


def _terms(expr: Any) -> Iterator[Any]:
    """loopy prints `a + (b + c)` without its parentheses."""
    for child in expr.children:
        yield from _terms(child) if type(child) is type(expr) else [child]


def _is_affine(expr: Any, names: Any) -> bool:
    """Such a subscript cannot wrap in 64 bits, so it stays in a form that the proofs can read."""
    if isinstance(expr, p.Sum | p.Product):
        return all(_is_affine(child, names) for child in expr.children)
    if isinstance(expr, p.FloorDiv | p.Remainder):
        divisor = expr.denominator
        return isinstance(divisor, int) and divisor > 0 and _is_affine(expr.numerator, names)
    return isinstance(expr, int | np.signedinteger) or (isinstance(expr, p.Variable) and expr.name in names)


class Values:
    """`operands` knows the variables, and the counters of the loops that are open."""

    def __init__(self, operands: Operands) -> None:
        self.operands = operands
        self.kernel = operands.unit.default_entrypoint
        self.callables: Any = operands.unit.callables_table
        self._infer: Any = TypeReader(self.kernel, self.callables)  # type: ignore[no-untyped-call]
        params = operands.lowering.kernel.params
        self._integers = {each.var.name for each in params if each.var.type in (ir.INT, ir.LONG)}
        self._integers |= self.kernel.all_inames()

    def type_of(self, expr: Any) -> ir.Scalar:
        return scalar_type(self._infer(expr), str(expr))

    def function_name(self, call: Any) -> Any:
        return self.callables[call.function.name].name

    def typed(self, expr: Any, type: ir.Scalar) -> ir.Expr:
        """As the right side of an assignment to that type."""
        return converted(self.value(expr, type), type)

    def condition(self, expr: Any, context: ir.Scalar = ir.INT) -> ir.Expr:
        return _truth(self.value(expr, context))

    def subscript(self, expr: Any) -> ir.Expr:
        if _is_affine(expr, self._integers):
            return converted(self.operands.expr(expr), ir.INDEX)
        return self.typed(expr, ir.INDEX)

    def element(self, expr: Any) -> ir.Ref:
        name = expr.name if isinstance(expr, p.Variable) else expr.aggregate.name
        var = self.operands.variables[name]
        indices = () if isinstance(expr, p.Variable) else expr.index
        indices = indices if isinstance(indices, tuple) else (indices,)
        if name in self.kernel.arg_dict and isinstance(var.type, ir.Array):
            tags = None if isinstance(expr, LinearSubscript) else self.kernel.arg_dict[name].dim_tags
            strides = [tag.stride for tag in tags] if tags is not None else [1] * len(indices[:1])
            if len(strides) != len(indices):
                raise NoCForm(f"`{expr}` does not have one subscript for each axis of `{name}`")
            terms = (self._scaled(at, stride) for at, stride in zip(indices, strides, strict=True))
            return ir.Ref(var, (reduce(partial(ir.Binary, ir.INDEX, "+"), terms, index(0)),))
        if len(indices) != len(walk.extents(var)):
            raise NoCForm(f"`{expr}` does not have one subscript for each axis of `{name}`")
        return ir.Ref(var, tuple(map(self.subscript, indices)))

    def _scaled(self, subscript: Any, stride: Any) -> ir.Expr:
        return ir.Binary(ir.INDEX, "*", self.subscript(subscript), self.subscript(stride))

    def results(self, expr: Any, types: list[ir.Scalar]) -> list[ir.Expr]:
        """The values of a call that stands alone on the right side of an instruction."""
        name = self.function_name(expr) if isinstance(expr, p.Call) else ""
        if name == "make_tuple":
            return [self.typed(each, type) for each, type in zip(expr.parameters, types, strict=True)]
        if isinstance(name, ArgExtOp):
            best, at, value, position = map(self.typed, expr.parameters, types * 2)
            wins = _binary(">=" if str(name.reduction_op) == "argmax" else "<=", value, best)
            return [_choice(wins, value, best), _choice(wins, position, at)]
        if len(types) != 1:
            raise NoCForm(f"`{name}` gives {len(types)} results", "only `argmin` and `argmax` may give two")
        return [self.typed(expr, types[0])]

    def _cast(self, expr: Any, context: ir.Scalar, type: ir.Scalar) -> ir.Expr:
        """loopy casts only what it infers to have another type."""
        value = self.value(expr, context)
        return value if self.type_of(expr) == type else converted(value, type)

    def value(self, expr: Any, context: ir.Scalar) -> ir.Expr:
        inner = partial(self.value, context=context)
        match expr:
            case np.generic():
                return literal(expr, scalar_type(expr.dtype, str(expr)))
            case int() | float():
                return self._number(expr, context)
            case p.NaN():
                return literal(math.nan, context if expr.data_type is None else self.type_of(expr))
            case p.Variable(name=name) if name in self.operands.counters:
                counter = self.operands.counters[name]
                return ir.Cast(scalar_type(self.kernel.index_dtype, name), counter, exact=True)
            case p.Variable(name=name) if name not in self.operands.variables and name in _SYMBOLS:
                return _SYMBOLS[name]
            case p.Variable(name=name) | p.Subscript(aggregate=p.Variable(name=name)) if (
                name in self.operands.variables
            ):
                return self.element(expr)
            case LinearSubscript():
                return self.element(expr)
            case p.Sum() | p.Product():
                op = "+" if isinstance(expr, p.Sum) else "*"
                return reduce(partial(_binary, op), map(inner, _terms(expr)))
            case p.Quotient():
                a, b = inner(expr.numerator), inner(expr.denominator)
                if all(self.type_of(each).is_integer for each in (expr.numerator, expr.denominator)):
                    a, b = (each if context.is_integer else converted(each, context) for each in (a, b))
                return _binary("/", a, b)
            case p.FloorDiv() | p.Remainder():
                return self._floored(expr)
            case p.Power():
                return self._power(expr, context)
            case p.Min() | p.Max():
                return reduce(partial(_extreme, type(expr).__name__.lower()), map(inner, expr.children))
            case p.If():
                sides = (self._cast(each, context, self.type_of(expr)) for each in (expr.then, expr.else_))
                return _choice(self.condition(expr.condition, context), *sides)
            case p.Comparison():
                self._check_grouping(expr, (expr.left, expr.right), (*_BITWISE, p.Comparison))
                compared = self.type_of(operator.sub(expr.left, expr.right))
                return _binary(
                    expr.operator, self.value(expr.left, compared), self.value(expr.right, compared)
                )
            case p.LogicalAnd() | p.LogicalOr():
                tests = (self.condition(each, context) for each in expr.children)
                return joined("&&" if isinstance(expr, p.LogicalAnd) else "||", tests)
            case p.LogicalNot():
                return ir.Unary(ir.INT, "!", self.condition(expr.child, context))
            case p.BitwiseAnd() | p.BitwiseOr() | p.BitwiseXor():
                return reduce(partial(_binary, _BITWISE[type(expr)]), map(self._bits, expr.children))
            case p.BitwiseNot():
                return ir.Unary(_type(bits := self._bits(expr.child)), "~", bits)
            case p.LeftShift() | p.RightShift():
                self._check_grouping(expr, (expr.shift,), tuple(_SHIFTS))
                bits, count = self._bits(expr.shiftee), self._bits(expr.shift)
                # OpenCL takes the count modulo the width.
                count = _binary(
                    "&", converted(count, bits.type), ir.Const(_type(bits), 8 * bits.type.size - 1)
                )
                return ir.Binary(_type(bits), _SHIFTS[type(expr)], bits, count)
            case TypeCast():
                return self._cast(expr.child, context, scalar_type(expr.type, str(expr)))
            case p.Call():
                return self._call(expr)
        raise NoCForm(f"nomp has no form for `{expr}`, a {type(expr).__name__}")

    def _number(self, value: float, context: ir.Scalar) -> ir.Const:
        if not context.is_integer:
            return literal(value, context)
        if not math.isfinite(value):
            return literal(value, ir.FLOAT)
        if value != int(value):
            advice = "compute the value into a floating-point temporary first"
            raise NoCForm(
                f"loopy would truncate `{value}` to {int(value)} in an integer's expression", advice
            )
        return literal(value, ir.INT if abs(value) < 1 << 31 else ir.LONG)

    def _check_grouping(self, expr: Any, operands: tuple[Any, ...], unsafe: tuple[type, ...]) -> None:
        for operand in (each for each in operands if isinstance(each, unsafe)):
            problem = f"loopy's own C drops the parentheses around `{operand}` in `{expr}`"
            raise NoCForm(problem, "compute it into a temporary first")

    def _bits(self, expr: Any) -> ir.Expr:
        if not _type(value := self.value(expr, ir.INT)).is_integer:
            raise NoCForm(f"`{expr}` must be an integer here")
        return _promoted(value)

    def _floored(self, expr: Any) -> ir.Expr:
        """Python's `//` and `%`."""
        a, b = _alike(self._bits(expr.numerator), self._bits(expr.denominator))
        is_natural = (
            expr.denominator > 0 if isinstance(expr.denominator, int) else self.type_of(expr).kind != "signed"
        )
        if _type(a).kind == "unsigned" and not is_natural:
            raise NoCForm(f"`{expr}` mixes signed and unsigned integers", "give both the same type")
        quotient, rest, zero = _binary("/", a, b), _binary("%", a, b), ir.Const(ir.INT, 0)
        if _type(a).kind == "unsigned":
            return quotient if isinstance(expr, p.FloorDiv) else rest
        signs_differ = _binary("!=", _binary("<", rest, zero), _binary("<", b, zero))
        is_short = joined("&&", (_truth(rest), signs_differ))
        if isinstance(expr, p.FloorDiv):
            return _binary("-", quotient, is_short)
        return _choice(is_short, _binary("+", rest, b), rest)

    def _power(self, expr: Any, context: ir.Scalar) -> ir.Expr:
        base, exponent, type = self.value(expr.base, context), expr.exponent, self.type_of(expr)
        if not isinstance(exponent, p.ExpressionNode) and exponent in (0, 1, 2):
            return self.value(p.Product((expr.base,) * int(exponent) or (1,)), context)
        if not type.is_integer:
            operands = (base, self.value(exponent, context))
            return ir.Call(type, "pow", tuple(converted(each, type) for each in operands))
        if isinstance(exponent, int) and 0 < exponent < 64:
            return converted(reduce(partial(_binary, "*"), [converted(base, type)] * exponent), type)
        if expr.base == 2:
            count, one = self._bits(exponent), _promoted(literal(1, type))
            power = ir.Binary(_type(one), "<<", one, converted(count, one.type))
            return converted(_choice(_binary("<", count, literal(0, ir.INT)), literal(0, type), power), type)
        raise NoCForm(f"`{expr}` raises an integer to a varying power", "make the base floating")

    def _call(self, call: Any) -> ir.Expr:
        function = self.callables[call.function.name]
        name, dtypes = str(function.name), function.arg_id_to_dtype or {}
        if isinstance(text := function.name_in_target, CFormat):
            return self._exported(call, text)
        if not type(function).__module__.startswith("loopy.target.") or -1 not in dtypes:
            raise NoCForm(f"nomp has no function `{name}`")
        result = scalar_type(dtypes[-1], name)
        wanted = [scalar_type(dtypes[position], name) for position in range(len(call.parameters))]
        first, *others = map(self.typed, call.parameters, wanted)
        match name:
            case "min" | "max" | "fmin" | "fmax":
                return converted(_extreme(name[-3:], first, *others), result)
            case "clamp":
                return converted(_extreme("min", _extreme("max", first, others[0]), others[1]), result)
            case "abs" if result.is_integer:
                zero = ir.Const(ir.INT, 0)
                negated = _binary("-", zero, converted(first, result))
                return converted(_choice(_binary("<", first, zero), negated, first), result)
            case "isnan":
                return _binary("!=", first, first)
            case "rsqrt" if not result.is_integer:
                return _binary("/", literal(1, result), ir.Call(result, "sqrt", (first,)))
        name = "fabs" if name == "abs" else name
        if result.is_integer or library.FLOATING.get(name) != len(wanted):
            raise NoCForm(f"nomp has no function `{name}` for these types")
        return ir.Call(result, name, tuple(converted(each, result) for each in (first, *others)))

    def _exported(self, call: Any, text: CFormat) -> ir.Expr:
        """A statement of a kernel that nomp itself lowered."""
        origin = text.origin
        match origin.template:
            case (ir.Assign(ir.Ref(_, (), ()), value),) if all(
                isinstance(var.type, ir.Scalar) for var in origin.inputs
            ) and not any(isinstance(each, ir.Computed) for each in walk.subexpressions(value)):
                operands = zip(origin.inputs, call.parameters[len(origin.loops) :], strict=True)
                given = {var: self.typed(each, _type(ir.Ref(var))) for var, each in operands}
                return walk.rewrite(value, lambda e: given.get(e.var, e) if isinstance(e, ir.Ref) else e)
        advice = "schedule the C function with a `transform` script"
        raise NoCForm(f"`{call.function.name}` stands for C that loopy cannot see into", advice)
