"""Accesses as isl relations from iterations to array elements, and isl's answers as launch tests.

    for (i = 0; i < n; i++) for (j = 0; j < 4; j++) a[4*i + j]      asked about loop `i`

    =>  [p0] -> { [i0] -> [o0] : exists (h0 : 0 <= i0 < p0 and 0 <= h0 < 4 and o0 = 4*i0 + h0) }

isl knows only sums of variables times constants, so each monomial becomes a variable. The counters that are
asked about are the inputs. What stays fixed while their loops run is a parameter, which both iterations
share. Anything else is hidden under `exists`, and each iteration has its own.

A piecewise atom is tied to its operands by constraints. A product of counters, an opaque atom or a test on
data is not, and may take any value of its type. That only makes the relation larger: it is not `exact`.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import islpy as isl

from nomp.kernels.analysis.atoms import Counter, Monomial, Piecewise, Poly, limits_of
from nomp.kernels.analysis.ranges import Condition, IterationSet, Junction
from nomp.kernels.ir import formula
from nomp.kernels.ir.formula import Formula

# Each piecewise atom or `||` can double the size of a relation.
_MOST_CASES = 6
_AMPLE_TRIPS = 4


class Symbols:
    """Names for what stays fixed while the loop at `depth` runs. They are isl's parameters."""

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.fixed: dict[Monomial, str] = {}

    def launch_values(self, found: isl.Set) -> isl.Set:
        """Drop the parameters that a launch cannot evaluate."""
        for monomial, name in self.fixed.items():
            position = found.find_dim_by_name(isl.dim_type.param, name)
            if position >= 0 and not Poly({monomial: 1}).is_known:
                found = found.project_out(isl.dim_type.param, position, 1)
        return found

    def test(self, found: isl.Set) -> Formula:
        """A formula that holds at least wherever the launch's values lie in the set."""
        polys = {name: Poly({monomial: 1}) for monomial, name in self.fixed.items()}
        cases = []
        for case in self.launch_values(found).remove_divs().coalesce().get_basic_sets():
            tests = []
            for constraint in case.get_constraints():
                total = Poly.of(0)
                for name, factor in constraint.get_coefficients_by_name().items():
                    total += (polys[name] if isinstance(name, str) else Poly.of(1)) * int(str(factor))
                value = total.formula()
                tests.append(
                    formula.negation(value) if constraint.is_equality() else formula.at_most(0, value)
                )
            cases.append(formula.every(tests))
        return formula.some(cases)


def _operands(bound: Poly, op: str) -> list[Poly]:
    """`i < min(a, b)` is `i < a` and `i < b`. Said so, it is one convex set and not two cases."""
    for monomial, factor in bound.ordered():
        atom = monomial[0] if len(monomial) == 1 and factor == 1 else None
        if isinstance(atom, Piecewise) and atom.op == op and not Poly.of(atom).is_known:
            return [bound - Poly.of(atom) + each for each in atom.operands]
    return [bound]


class Relation:
    """Builds one relation. It covers the access, and is no larger than it while `exact` holds."""

    def __init__(self, symbols: Symbols, region: IterationSet, counters: Sequence[Counter]) -> None:
        self.symbols = symbols
        self.exact = region.exact
        self._inputs = [f"i{k}" for k in range(len(counters))]
        self._names: dict[Monomial, str] = {
            (counter,): name for counter, name in zip(counters, self._inputs, strict=True)
        }
        self._parameters: dict[str, None] = {}
        self._hidden: list[str] = []
        self._constraints: list[str] = []
        self._ample: list[str] = []
        self._cases = 0
        for frame in region.frames:
            if frame.start and frame.stop:
                counter = self.text(Poly.of(frame.counter))
                starts = [self.text(each) for each in _operands(frame.start, "max")]
                for start, stop in itertools.product(starts, map(self.text, _operands(frame.stop, "min"))):
                    self._constraints.append(f"{start} <= {counter} < {stop}")
                    if (frame.stop - frame.start).constant is None:
                        self._ample.append(f"{stop} >= {start} + {_AMPLE_TRIPS}")
        self._conditions = [self._condition(condition) for condition in region.conditions]

    def text(self, poly: Poly) -> str:
        terms = [
            f"{factor}*{self._name(monomial)}" if monomial else str(factor)
            for monomial, factor in poly.ordered()
        ]
        return f"({' + '.join(terms) or 0})"

    def build(
        self, outputs: Sequence[str], *constraints: str, ample: bool = False, guarded: bool = True
    ) -> str:
        """`constraints` may name the outputs, `o0` and so on. With `ample`, no loop is tiny.

        Unless it is `guarded`, the relation leaves out the region's conditions.
        """
        names = [f"o{k}" for k in range(len(outputs))]
        equations = [f"{name} = {output}" for name, output in zip(names, outputs, strict=True) if output]
        optional = [*(self._conditions if guarded else []), *(self._ample if ample else [])]
        body = " and ".join([*self._constraints, *equations, *constraints, *optional])
        if self._hidden and body:
            body = f"exists ({', '.join(self._hidden)} : {body})"
        heading = f"[{', '.join(self._parameters)}] -> {{ [{', '.join(self._inputs)}] -> [{', '.join(names)}]"
        return f"{heading} : {body or 'true'} }}"

    def _name(self, monomial: Monomial) -> str:
        if monomial in self._names:
            return self._names[monomial]
        if all(atom.depth < self.symbols.depth for atom in monomial):
            name = self.symbols.fixed.setdefault(monomial, f"p{len(self.symbols.fixed)}")
            self._parameters[name] = None
        else:
            name = f"h{len(self._hidden)}"
            self._hidden.append(name)
        self._names[monomial] = name
        atom = monomial[0]
        if Poly({monomial: 1}).is_known or (len(monomial) == 1 and isinstance(atom, Counter)):
            return name
        if len(monomial) == 1 and isinstance(atom, Piecewise) and self._cases < _MOST_CASES:
            self._constraints.append(self._definition(name, atom))
        else:
            self.exact = False
            if len(monomial) == 1 and (limits := limits_of(atom)) and limits[1] < 1 << 24:
                self._constraints.append(f"{limits[0]} <= {name} <= {limits[1]}")
        return name

    def _definition(self, name: str, atom: Piecewise) -> str:
        self._cases += atom.op not in ("floor_div", "mod")
        a, b, *rest = map(self.text, atom.operands)
        if atom.op == "select":
            return f"(({a} >= 0 and {name} = {b}) or ({a} < 0 and {name} = {rest[0]}))"
        if atom.op in ("min", "max"):
            return f"{name} = {atom.op}({a}, {b})"
        divisor = atom.operands[1].constant
        pattern = f"floor({{}} / {divisor})" if atom.op.endswith("div") else f"({{}} mod {divisor})"
        floored, mirrored = pattern.format(a), pattern.format(f"(-1*{a})")
        if atom.op in ("floor_div", "mod"):
            return f"{name} = {floored}"
        return f"(({a} >= 0 and {name} = {floored}) or ({a} < 0 and {name} + {mirrored} = 0))"

    def _condition(self, condition: Condition) -> str:
        if isinstance(condition, Poly):
            return f"{self.text(condition)} >= 0"
        if isinstance(condition, Junction):
            cases = max(len(condition.parts) - 1, 0) if condition.kind == "or" else 0
            if not condition.parts:
                return "0 = 0" if condition.kind == "and" else "0 = 1"
            if not cases or self._cases + cases <= _MOST_CASES:
                self._cases += cases
                return f"({f' {condition.kind} '.join(map(self._condition, condition.parts))})"
        self.exact = False
        return "0 = 0"
