"""Integer expressions as polynomials, without forgetting that C's arithmetic wraps.

The evaluator runs an expression on symbols. Each variable in scope has a polynomial, sums and products
combine them, and anything else becomes an atom (see `atoms`). In a loop over `row < rows` and `col < cols`:

    int at = row * cols + col;        =>   row * cols + col
    unsigned at = row * cols + col;   =>   the same, and it needs `rows * cols - 1 <= UINT_MAX`
    int at = index[row];              =>   an opaque atom

Signed overflow is undefined, so signed arithmetic is taken as exact. Unsigned arithmetic and narrowing
casts are exact only while the value stays in range. A wrap in the middle of a sum is undone by the end of
it, so `modular` ignores wraps, and `exact` checks the range once, where the value is compared, divided or
widened. If the loops' bounds do not settle that check, it becomes one of the value's `needs`: a condition
on the launch, which `settle` asks the oracle about.

A value that fails its needs, or grows too large to handle, becomes opaque. That is always sound, since
nothing can be proved of it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass

from nomp.kernels import ir
from nomp.kernels.analysis.atoms import (
    INVARIANT,
    Atom,
    Opaque,
    Path,
    Piecewise,
    Pointer,
    Poly,
    Quotient,
    Row,
    known,
    limits_of,
    operands_of,
)
from nomp.kernels.analysis.ranges import ALWAYS, NEVER, Condition, IterationSet, Junction, junction, negated
from nomp.kernels.ir import formula, rows, walk
from nomp.kernels.ir.arithmetic import COMPARISONS
from nomp.kernels.ir.formula import Formula

# Decides a condition on the launch. None defers it: the condition is recorded with whatever needs it.
Oracle = Callable[[Formula], bool] | None
_SAFELY_IN_RANGE = 1 << 62
_MODERATE = 1 << 60
_MOST_TERMS = 48
_MOST_TESTS = 3
_MOST_OPERANDS = 48
_HIGHEST_DEGREE = 8
_BITWISE = {"&": "bit_and", "|": "bit_or", "^": "bit_xor"}


@dataclass(frozen=True, slots=True)
class Value:
    """`poly` is the value, provided that the launch meets `needs`."""

    poly: Poly
    needs: frozenset[Formula] = frozenset()


def is_integer(type_: ir.Type) -> bool:
    return isinstance(type_, ir.Scalar) and type_.is_integer and type_.size <= 8


def limits(type_: ir.Type) -> tuple[int, int]:
    assert isinstance(type_, ir.Scalar)
    low, high = type_.limits
    return max(low, -_SAFELY_IN_RANGE), min(high, _SAFELY_IN_RANGE)


def _narrow_limits(type_: ir.Type) -> tuple[int, int] | None:
    return type_.limits if isinstance(type_, ir.Scalar) and type_.size <= 4 else None


class Evaluator:
    """`variables` holds the integer scalars in scope, and `mutable` the memory that may change."""

    def __init__(self, oracle: Oracle, mutable: set[ir.Var]) -> None:
        self.oracle = oracle
        self.mutable = mutable
        self.region = IterationSet()
        self.variables: dict[ir.Var, Value] = {}
        self._in_range: set[tuple[Poly, ir.Type]] = set()
        self._atoms: dict[Hashable, Atom] = {}

    @property
    def quotients(self) -> list[Quotient]:
        """Each comes after those in its operands."""
        return [atom for atom in self._atoms.values() if isinstance(atom, Quotient)]

    def unknown(self, type_: ir.Type, key: Hashable = None, *operands: Value) -> Value:
        """With a key, the value is a function of it and the operands; without, of everything so far."""
        bounds = _narrow_limits(type_)
        if key is None or any(operand.needs for operand in operands):
            return Value(Poly.of(Opaque(len(self.region.frames) - 1, bounds)))
        polys = tuple(operand.poly for operand in operands)
        depth = max((poly.depth for poly in polys), default=INVARIANT)
        return Value(Poly.of(self._atoms.setdefault((key, type_, polys), Opaque(depth, bounds))))

    def settle(self, value: Value, type_: ir.Type) -> Value:
        """Ask the launch about the value's needs. Only a deferred value still has any afterwards."""
        if not value.needs or self.oracle is None:
            return value
        return Value(value.poly) if self.oracle(formula.every(value.needs)) else self.unknown(type_)

    def moderation(self, poly: Poly) -> Formula | None:
        """Whether it stays so far from the ends of 64 bits that a few such values can be added."""
        least, most = (self.region.box.extreme(poly, upper=upper) for upper in (False, True))
        if least is None or most is None:
            return None
        return formula.every(
            [formula.at_most(-_MODERATE, least.formula()), formula.at_most(most.formula(), _MODERATE)]
        )

    def exact(self, expr: ir.Expr) -> Value:
        value = self.modular(expr)
        unsigned = isinstance(expr.type, ir.Scalar) and expr.type.kind == "unsigned"
        return self._fit(value, expr.type) if unsigned and not _is_exact_cast(expr) else value

    def offset(self, expr: ir.Expr) -> Value:
        """A subscript. Addresses wrap at 64 bits too, so that width needs no range check."""
        if not is_integer(expr.type):
            return self.unknown(ir.LONG)
        if expr.type.size < 8:
            return self.exact(expr)
        return self.offset(expr.operand) if isinstance(expr, ir.Cast) else self.modular(expr)

    def modular(self, expr: ir.Expr) -> Value:
        """Exact for a signed type. For an unsigned one, right up to a multiple of its range."""
        if not is_integer(expr.type):
            return self.unknown(ir.LONG)
        value = self._evaluate(expr)
        unwieldy = len(value.poly.terms) > _MOST_TERMS or value.poly.degree > _HIGHEST_DEGREE
        if unwieldy or any(abs(factor) > _SAFELY_IN_RANGE for factor in value.poly.terms.values()):
            return self.unknown(expr.type)
        return value

    def _evaluate(self, expr: ir.Expr) -> Value:
        match expr:
            case ir.Const(_, int(number)):
                return Value(Poly.of(number))
            case ir.Computed():
                return Value(known(expr.formula))
            case ir.Ref():
                return self._load(expr)
            case ir.Call(_, rows.POINTER, (ir.Ref() as load,)):
                return self._pointer(load)
            case ir.Call(_, rows.ROW, (pointer,)):
                return self._row(self.modular(pointer))
            case ir.Cast(type_, operand) if is_integer(operand.type) and type_.kind != "bool":
                return self._cast(expr)
            case ir.Unary(_, "-" | "~" as op, operand):
                value = self.modular(operand)
                return Value(-value.poly - int(op == "~"), value.needs)
            case ir.Binary(_, op) if op not in (*COMPARISONS, "&&", "||"):
                return self._binary(expr)
            case ir.Select():
                return self._select(expr)
            case ir.Binary() | ir.Unary(_, "!") | ir.Cast(ir.Scalar("bool")):
                truth = self._choice(self.condition(expr), Value(Poly.of(1)), Value(Poly.of(0)))
                return truth or self.unknown(expr.type)
        return self.unknown(expr.type)

    def _load(self, ref: ir.Ref) -> Value:
        if ref.var in self.variables:
            return self.unknown(ref.type) if ref.view else self.variables[ref.var]
        if ref.var in self.mutable or not all(isinstance(member, str) for member in ref.members):
            return self.unknown(ref.type)
        key = (ref.var, ref.members, ref.view)
        return self.unknown(ref.type, key, *map(self.offset, ref.indices))

    def _pointer(self, load: ir.Ref) -> Value:
        """No store changes it, even where the rest of its array is mutable."""
        values = [self.settle(self.offset(each), ir.LONG) for each in walk.operands(load)]
        if any(value.needs for value in values):
            return self.unknown(ir.ULONG)
        polys = tuple(value.poly for value in values)
        names = (load.var.name, *(each for each in load.members if isinstance(each, str)))
        outer = path_to(load, polys[0]) if polys and load.indices else Path((), polys[:1])
        path = outer and Path((*outer.names, *names), (*outer.subscripts, *polys[1:]))
        atom = Pointer(
            max((poly.depth for poly in polys), default=INVARIANT), None, None if load.view else path
        )
        return Value(Poly.of(self._atoms.setdefault((rows.POINTER, names, load.view, polys), atom)))

    def _row(self, pointer: Value) -> Value:
        atom = next(iter(pointer.poly.atoms), None)
        path = atom.path if isinstance(atom, Pointer) and pointer.poly == Poly.of(atom) else None
        start = Row(len(self.region.frames) - 1 if pointer.needs else pointer.poly.depth, None, path)
        return Value(Poly.of(start if pointer.needs else self._atoms.setdefault((rows.ROW, pointer), start)))

    def _cast(self, cast: ir.Cast) -> Value:
        source, target = cast.operand.type, cast.type
        assert isinstance(source, ir.Scalar)
        if cast.exact or (target.limits[0] <= source.limits[0] and source.limits[1] <= target.limits[1]):
            return self.exact(cast.operand)
        value = self.exact(cast.operand) if target.size > source.size else self.modular(cast.operand)
        return value if target.kind == "unsigned" else self._fit(value, target)

    def _fit(self, value: Value, type_: ir.Type) -> Value:
        if (value.poly, type_) in self._in_range:
            return value
        low, high = limits(type_)
        if len(atoms := list(value.poly.atoms)) == 1 and value.poly == Poly.of(atoms[0]):
            bounds = limits_of(atoms[0])
            if bounds and low <= bounds[0] and bounds[1] <= high:
                return value
        box = self.region.box
        least, most = box.extreme(value.poly, upper=False), box.extreme(value.poly, upper=True)
        if least and most:
            fits = formula.every(
                [formula.at_most(low, least.formula()), formula.at_most(most.formula(), high)]
            )
            if fits == 1:
                return value
            if fits != 0:
                if not value.poly.is_known:
                    fits = formula.some([fits, formula.negation(box.inhabited())])
                return Value(value.poly, value.needs | self.region.needs | {fits})
        return self.unknown(type_, "wrapped", value)

    def _piece(self, op: str, *operands: Value) -> Value:
        polys = tuple(operand.poly for operand in operands)
        needs = frozenset().union(*(operand.needs for operand in operands))
        if not all(poly.is_known for poly in polys):
            depth = max(poly.depth for poly in polys)
            if _is_intricate(polys):
                return Value(Poly.of(Opaque(depth)), needs)
            atom = Piecewise(depth, op, polys)
            return Value(Poly.of(self._atoms.setdefault((op, polys), atom)), needs)
        values = [poly.formula() for poly in polys]
        if op in ("mod", "bit_and"):  # their operands may have wrapped, so no type bounds them
            needs |= {formula.is_defined(value) for value in values} - {1}
        if op in ("rem", "mod"):
            quotient = formula.apply("div" if op == "rem" else "floor_div", *values)
            return Value(known(values[0] - quotient * values[1]), needs)
        if op == "select":
            values[0] = formula.at_most(0, values[0])
        return Value(known(formula.apply(op, *values)), needs)

    def _binary(self, expr: ir.Binary) -> Value:
        op = expr.op
        evaluate = self.modular if op in ("+", "-", "*", "<<", "&") else self.exact
        left, right = evaluate(expr.left), self.exact(expr.right) if op == "<<" else evaluate(expr.right)
        a, b, needs = left.poly, right.poly, left.needs | right.needs
        both_known, number = a.is_known and b.is_known, b.constant
        if op in ("+", "-", "*"):
            return Value(a + b if op == "+" else a - b if op == "-" else a * b, needs)
        if op in ("<<", ">>") and b.is_known:
            power = known(formula.apply("shift_left", 1, b.formula()))
            if op == "<<":
                return self._shifted(Value(a * power, needs), expr.type)
            if (number is not None and number < 62) or (both_known and expr.type.size < 8):
                return self._piece("floor_div", left, Value(power, needs))
        if op in ("min", "max") or (op in ("/", "%") and (both_known or (number or 0) > 0)):
            return self._piece({"/": "div", "%": "rem"}.get(op, op), left, right)
        if op == "&" and number is not None and 0 < number < 1 << 31 and number & (number + 1) == 0:
            return self._piece("mod", left, Value(b + 1, needs))
        if op in _BITWISE and both_known and expr.type.size < 8:
            return self._piece(_BITWISE[op], left, right)
        if op in ("/", "%"):
            left, right = self.settle(left, expr.type), self.settle(right, expr.type)
            quotient = self._quotient(left, right, expr.type)
            # Written so, `i / n * n + i % n` is `i` again.
            remainder = left.poly - right.poly * quotient.poly
            if not (needs := left.needs | right.needs):
                self._in_range |= {(quotient.poly, expr.type), (remainder, expr.type)}
            return quotient if op == "/" else Value(remainder, needs)
        return self.unknown(expr.type, op, left, right)

    def _quotient(self, dividend: Value, divisor: Value, type_: ir.Scalar) -> Value:
        polys = dividend.poly, divisor.poly
        if dividend.needs or divisor.needs or _is_intricate(polys):
            return self.unknown(type_, "/", dividend, divisor)
        atom = Quotient(max(poly.depth for poly in polys), *polys, _narrow_limits(type_))
        return Value(Poly.of(self._atoms.setdefault(("/", type_, polys), atom)))

    def _shifted(self, value: Value, type_: ir.Scalar) -> Value:
        # Compilers define signed left shifts as wrapping, and programs rely on it.
        return value if type_.kind == "unsigned" else self._fit(value, type_)

    def _select(self, expr: ir.Select) -> Value:
        test = self.condition(expr.condition)
        if test in (ALWAYS, NEVER):
            return self.modular(expr.then if test == ALWAYS else expr.otherwise)
        return self._choice(test, self.exact(expr.then), self.exact(expr.otherwise)) or self.unknown(
            expr.type
        )

    def _choice(self, test: Condition, then: Value, otherwise: Value) -> Value | None:
        if then == otherwise:
            return then
        if isinstance(test, Junction) and len(test.parts) <= _MOST_TESTS:
            result: Value | None = then if test.kind == "and" else otherwise
            for part in test.parts:
                if result:
                    result = self._choice(
                        part, *((result, otherwise) if test.kind == "and" else (then, result))
                    )
            return result
        if not isinstance(test, Poly):
            return None
        for op, gap in (("max", then.poly - otherwise.poly), ("min", otherwise.poly - then.poly)):
            if (test - gap).constant in (0, -1):
                return self._piece(op, then, otherwise)
        return self._piece("select", Value(test), then, otherwise)

    def condition(self, expr: ir.Expr) -> Condition:
        match expr:
            case ir.Unary(_, "!", operand) | ir.Cast(ir.Scalar("bool"), operand):
                inner = self.condition(operand)
                return negated(inner) if isinstance(expr, ir.Unary) else inner
            case ir.Binary(_, "&&" | "||" as op, left, right):
                return junction("and" if op == "&&" else "or", [self.condition(left), self.condition(right)])
            case ir.Binary(_, op, left, right) if op in COMPARISONS:
                return self._compare(op, left, right)
        return self._compare("!=", expr, ir.Const(ir.INT, 0))

    def _compare(self, op: str, left: ir.Expr, right: ir.Expr) -> Condition:
        if not (is_integer(left.type) and is_integer(right.type)):
            return None
        a, b = (self.settle(self.exact(side), side.type) for side in (left, right))
        if a.needs or b.needs:
            return None
        gap, decided = a.poly - b.poly, self.region.box.decided
        if op in ("==", "!="):
            equal = junction("and", [decided(gap), decided(-gap)])
            return equal if op == "==" else negated(equal)
        return decided({"<": -gap - 1, "<=": -gap, ">": gap - 1, ">=": gap}[op])


def path_to(ref: ir.Ref, subscript: Poly) -> Path | None:
    """The element's path, given its first subscript: through the pointer to its row, if it is in one."""
    starts = [atom for atom in subscript.atoms if isinstance(atom, Row)]
    if not starts:
        is_in_row = any(isinstance(each, ir.Call) for each in walk.subexpressions(*ref.indices[:1]))
        return None if is_in_row else Path((), (subscript,))
    path, inside = starts[0].path, subscript - Poly.of(starts[0]) * (ref.var.element.size if ref.view else 1)
    if not path or any(isinstance(atom, Row) for atom in inside.atoms):
        return None
    return Path(path.names, (*path.subscripts, inside))


def _is_intricate(operands: tuple[Poly, ...]) -> bool:
    """Bounding a piece visits every path through those inside it, so a long chain is left unknown."""
    pending = list(operands)
    for _ in range(_MOST_OPERANDS):
        if not pending:
            return False
        pending += [operand for atom in pending.pop().atoms for operand in operands_of(atom)]
    return True


def _is_exact_cast(expr: ir.Expr) -> bool:
    """An INDEX holds the upper half of a 64-bit unsigned type as negative numbers."""
    return isinstance(expr, ir.Cast) and expr.exact and expr.type.size < 8
