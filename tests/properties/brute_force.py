"""Run integer IR exactly as C would, one statement at a time."""

import operator

from hypothesis import Phase, settings
from hypothesis import strategies as st

from nomp.kernels import ir
from nomp.kernels.ir import formula
from nomp.kernels.ir.formula import Input

thorough = settings(
    max_examples=200,
    deadline=None,
    derandomize=True,
    database=None,
    phases=[Phase.generate],
    report_multiple_bugs=False,
)

OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "min": min,
    "max": max,
}


class Undefined(Exception):
    """C gives the program no meaning."""


class TooLong(Exception):
    pass


class Left(Exception):
    pass


def wrapped(type_, value):
    low, high = type_.limits
    return int(value != 0) if type_.kind == "bool" else (value - low) % (high - low + 1) + low


def values_of(type_):
    """Small ones, and those near each power of two that matters."""
    edges = st.sampled_from([2**7, 2**15, 2**31, 2**32, 2**60, 2**62, 2**63, -(2**62), 6 * 10**18])
    near = st.builds(operator.add, edges | st.just(0), st.integers(-9, 9))
    return (st.integers(-20, 20) | near).map(lambda value: wrapped(type_, value))


def inputs(values):
    """As libnomp passes them: 64 bits are read as signed."""
    return {Input("value", name): wrapped(ir.LONG, value) for name, value in values.items()}


class Machine:
    """`stores` lists each assignment to an array as (name, index, value)."""

    def __init__(self, values, budget=3000):
        self.values, self.inputs, self.budget = dict(values), inputs(values), budget
        self.stores = []

    def value(self, expr):
        match expr:
            case ir.Const(_, value):
                return value
            case ir.Computed(type_, value):
                return wrapped(type_, formula.evaluate(value, self.inputs))
            case ir.Ref(var, ()):
                return self.values[var.name]
            case ir.Cast(type_, operand):
                return wrapped(type_, self.value(operand))
            case ir.Select(_, condition, then, otherwise):
                return self.value(then if self.value(condition) else otherwise)
            case ir.Unary(type_, op, operand):
                value = self.value(operand)
                return self.result(type_, {"-": -value, "~": ~value, "!": int(not value)}[op])
            case ir.Binary(_, "&&", left, right):
                return int(bool(self.value(left) and self.value(right)))
            case ir.Binary(_, "||", left, right):
                return int(bool(self.value(left) or self.value(right)))
            case ir.Binary(type_, op, left, right):
                return self.binary(type_, op, self.value(left), self.value(right))
        raise AssertionError(expr)

    def binary(self, type_, op, a, b):
        if op in ("/", "%"):
            if not b:
                raise Undefined
            quotient = self.result(type_, abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1))
            return quotient if op == "/" else a - quotient * b
        if op in ("<<", ">>") and not 0 <= b < 8 * type_.size:
            raise Undefined
        value = int(OPERATORS[op](a, b))
        return wrapped(type_, value) if op == "<<" else self.result(type_, value)

    def result(self, type_, value):
        if type_.kind == "signed" and value != wrapped(type_, value):
            raise Undefined
        return wrapped(type_, value)

    def tick(self):
        self.budget -= 1
        if self.budget < 0:
            raise TooLong

    def run(self, block):
        for stmt in block:
            match stmt:
                case ir.Declare(var, value):
                    self.values[var.name] = None if value is None else self.value(value)
                case ir.Assign(ir.Ref(var, (index,)), value):
                    self.stores.append((var.name, self.value(index), self.value(value)))
                case ir.Assign(target, value):
                    self.values[target.var.name] = self.value(value)
                case ir.If(condition, then, otherwise):
                    self.run(then if self.value(condition) else otherwise)
                case ir.Loop(counter, start, stop, body):
                    for value in range(self.value(start), self.value(stop)):
                        self.values[counter.name] = value
                        self.tick()
                        self.run(body)
                case ir.While(condition, body):
                    while self.value(condition):
                        self.tick()
                        self.run(body)
                case ir.Labeled(label, body):
                    try:
                        self.run(body)
                    except Left as left:
                        if left.args != (label,):
                            raise
                case ir.Exit(label):
                    raise Left(label)
        return self
