"""Random C expressions that are well defined and that round alike on every device.

Integers carry the interval that they lie in, so nothing signed overflows. Floating products are only of
small dyadic numbers, so they are exact and a fused multiply-add changes nothing.
"""

from dataclasses import dataclass

INTEGERS = {
    "_Bool": (0, 1),
    "signed char": (-128, 127),
    "unsigned char": (0, 255),
    "short": (-(2**15), 2**15 - 1),
    "unsigned short": (0, 2**16 - 1),
    "int": (-(2**31), 2**31 - 1),
    "unsigned": (0, 2**32 - 1),
    "long": (-(2**63), 2**63 - 1),
    "unsigned long": (0, 2**64 - 1),
}
FLOATS = ("float", "double")
TYPES = ("double", "int", "float", "unsigned", "double", "int", *INTEGERS)
_RANK = ("int", "unsigned", "long", "unsigned long", "float", "double")


@dataclass(frozen=True)
class Value:
    text: str
    type: str
    low: int = 0
    high: int = 0

    def __str__(self):
        return self.text


def anything(text, type):
    return Value(text, type, *INTEGERS.get(type, (0, 0)))


def common_type(*values):
    return max((value.type if value.type in _RANK else "int" for value in values), key=_RANK.index)


def converted(value, type, text=None):
    text = text or f"({type}){value}"
    low, high = INTEGERS[type]
    fits = low <= value.low and value.high <= high
    return Value(text, type, value.low, value.high) if fits else anything(text, type)


def arithmetic(op, a, b):
    """`+`, `-` or `*` of integers, done unsigned wherever it could overflow."""
    type = common_type(a, b)
    x, y = converted(a, type), converted(b, type)
    ends = [{"+": p + q, "-": p - q, "*": p * q}[op] for p in (x.low, x.high) for q in (y.low, y.high)]
    low, high = INTEGERS[type]
    if low <= min(ends) and max(ends) <= high:
        return Value(f"({a} {op} {b})", type, min(ends), max(ends))
    if type.startswith("unsigned"):
        return anything(f"({a} {op} {b})", type)
    return arithmetic(op, converted(a, "unsigned" if type == "int" else "unsigned long"), b)


class Expressions:
    """A subclass supplies `leaf(floating)`: a variable or array element in scope, or None."""

    def __init__(self, random):
        self.random = random

    def pick(self, *choices):
        return self.random.choice(choices)

    def one_in(self, count):
        return self.random.choice(range(count)) == count - 1

    def of_type(self, type, depth=2):
        """Something that may be assigned to a `type`."""
        return self.floating(depth) if type in FLOATS else self.integer(depth)

    def literal(self):
        value, suffix, type = self.pick(
            *((number, "", "int") for number in (1, 2, 3, 0, 7, -1, -5, 255, 1000, 2**31 - 1)),
            (3, "u", "unsigned"),
            (2**32 - 1, "u", "unsigned"),
            (-3, "L", "long"),
            (2**40 + 1, "L", "long"),
            (2**63 + 5, "UL", "unsigned long"),
        )
        return Value(f"({value}{suffix})" if value < 0 else f"{value}{suffix}", type, value, value)

    def integer(self, depth=2):
        if depth <= 0:
            return (not self.one_in(5) and self.leaf(False)) or self.literal()
        form = self.pick(
            "leaf", *["sum"] * 4, "bits", "divide", "shift", "cast", "test", "choose", "call", "round"
        )
        if form == "leaf":
            return self.integer(0)
        if form == "test":
            return Value(self.condition(depth - 1), "int", 0, 1)
        if form == "round":
            return Value(f"(int)fmin(fmax({self.floating(depth - 1)}, -99.5), 99.5)", "int", -99, 99)
        a = self.integer(depth - 1)
        if form == "cast":
            return converted(a, self.pick(*INTEGERS))
        if form == "call":
            return self.pick(
                Value(f"clamp({a}, -9, 40)", "int", -9, 40),
                anything(f"mix({a})", "unsigned"),
                Value(f"bits({a})", "int", 0, 32),
                Value(f"abs((short){a})", "int", 0, 2**15),
                anything(f"(~(+{a}))", common_type(a)),
            )
        b = self.integer(depth - 1)
        if form == "sum":
            return arithmetic(self.pick("+", "-", "*"), a, b)
        if form == "bits":
            return anything(f"({a} {self.pick('&', '|', '^')} {b})", common_type(a, b))
        if form == "divide":
            divisor = self.pick("3", "(-7)", "8", f"((int)({b} & 7) + 1)")
            return anything(f"({a} {self.pick('/', '%')} {divisor})", common_type(a))
        if form == "shift":
            op = self.pick(">>", "<<") if common_type(a).startswith("unsigned") else ">>"
            return anything(f"({a} {op} ({b} & 15))", common_type(a))
        return anything(f"({self.condition(depth - 1)} ? {a} : {b})", common_type(a, b))

    def small(self, depth=1):
        """An int from -7 to 7."""
        return Value(f"(int)({self.integer(depth)} % 8)", "int", -7, 7)

    def exact(self, depth=1):
        """A multiple of 1/4 below 11, so that thousands of them sum exactly in any order."""
        factor = self.pick("0.5", "0.25f", "1.5", "-1.0f")
        return Value(f"({self.small(depth)} * {factor})", "float" if "f" in factor else "double")

    def floating(self, depth=2):
        if depth <= 0:
            return (not self.one_in(5) and self.leaf(True)) or self.pick(
                Value("0.1", "double"), Value("0.3f", "float"), Value("(-2.5)", "double")
            )
        form = self.pick("leaf", "sum", "sum", "sum", "product", "mixed", "cast", "call", "choose")
        if form == "leaf":
            return self.floating(0)
        if form == "product":
            a, b = self.exact(depth - 1), self.exact(0)
            return Value(f"({a} * {b})", common_type(a, b))
        a = self.floating(depth - 1)
        if form == "cast":
            type = self.pick(*FLOATS)
            return Value(f"({type}){a}", type)
        if form == "mixed":
            return Value(f"({a} + {self.integer(depth - 1)})", a.type)
        b = self.floating(depth - 1)
        if form == "sum":
            return Value(f"({a} {self.pick('+', '-')} {b})", common_type(a, b))
        if form == "call":
            calls = (f"fabs({a})", f"floor({a})", f"fmax({a}, {b})", f"lower({a}, {b})", f"sqrt(fabs({a}))")
            return Value(self.pick(*calls, f"fmod({a}, 8.0)", f"({a} / 3.0)"), "double")
        return Value(f"({self.condition(depth - 1)} ? {a} : {b})", common_type(a, b))

    def condition(self, depth=1):
        form = self.pick("integers", "integers", "floats", "parity", *(["logic", "not"] if depth > 0 else []))
        if form == "logic":
            return f"({self.condition(depth - 1)} {self.pick('&&', '||')} {self.condition(depth - 1)})"
        if form == "not":
            return f"(!{self.condition(depth - 1)})"
        if form == "parity":
            return f"({self.integer(0)} % {self.pick(2, 3)} == 0)"
        side = self.integer if form == "integers" else self.floating
        return f"({side(depth)} {self.pick('<', '>', '<=', '>=', '==', '!=')} {side(0)})"
