"""Match a call's arguments to the parameters, and take the sizes that it leaves out from its arrays."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nomp.frontend.interface import Shape
from nomp.grammar.diagnostics import nearest
from nomp.kernels import ir
from nomp.kernels.ir import arithmetic, walk

OMITTED: Any = object()
_REMEMBERED = 512
Actual = tuple[int, ...] | None  # a null pointer has no shape


class Sizes:
    """A size is an integer parameter that an array's declared shape mentions."""

    def __init__(self, params: Sequence[ir.Var], names: Sequence[str], shapes: Sequence[Shape]) -> None:
        self._names = names
        self._declared = {k: shape.lengths for k, shape in enumerate(shapes) if any(shape.lengths)}
        self._open_ended = {k for k, shape in enumerate(shapes) if shape.may_be_longer}
        mentioned = walk.variables(*(each for shape in shapes for each in shape.lengths if each))
        self._sizes = {k: var for k, var in enumerate(params) if var in mentioned}
        self.arrays = tuple(self._declared)
        self._orders: dict[tuple[Any, ...], list[int]] = {}
        self._solved: dict[tuple[Any, ...], list[tuple[int, int]]] = {}

    def sources(self, count: int, keywords: Iterable[str]) -> list[int]:
        """Each parameter's place among a call's values, where named ones come last. -1 if it is omitted."""
        if (key := (count, *keywords)) not in self._orders:
            self._orders[key] = self._order(count, list(keywords))
        return self._orders[key]

    def _order(self, count: int, keywords: Sequence[str]) -> list[int]:
        """Arguments by position skip the sizes, if some other parameter would otherwise get none."""
        if count > len(self._names):
            raise TypeError(
                f"too many positional arguments: the kernel takes {', '.join(self._names) or 'none'}"
            )
        for name in keywords:
            if name not in self._names:
                raise TypeError(f"got an unexpected keyword argument {name!r}: {nearest(name, self._names)}")
        named = {self._names.index(name): count + number for number, name in enumerate(keywords)}
        needed = [k for k in range(len(self._names)) if k not in self._sizes and k not in named]
        places = needed if count == len(needed) else range(count)
        if twice := [k for k in places if k in named]:
            raise TypeError(f"multiple values for argument {self._names[twice[0]]!r}")
        if missing := [k for k in needed if k not in places]:
            raise TypeError(f"missing a required argument: {self._names[missing[0]]!r}")
        sources = named | {k: number for number, k in enumerate(places)}
        return [sources.get(k, -1) for k in range(len(self._names))]

    def complete(self, arguments: list[Any], arrays: Mapping[int, Any]) -> None:
        """Fill in the omitted sizes, and refuse shapes that contradict the declarations."""
        facts: list[Any] = []
        for k in self._sizes:
            try:
                facts.append(None if arguments[k] is OMITTED else operator.index(arguments[k]))
            except TypeError:
                kind = type(arguments[k]).__name__
                raise TypeError(f"argument `{self._names[k]}` must be one integer, not {kind}") from None
        for k in self.arrays:
            array = arrays[k]
            facts.append(
                None if array is None else tuple(array["shape"]) if type(array) is dict else array.shape
            )
        if (sizes := self._solved.get(key := tuple(facts))) is None:
            if len(self._solved) > _REMEMBERED:
                self._solved.clear()
            sizes = self._solved[key] = self._solve(facts[: len(self._sizes)], facts[len(self._sizes) :])
        for k, size in sizes:
            arguments[k] = size

    def _solve(self, given: Sequence[int | None], shapes: Sequence[Actual]) -> list[tuple[int, int]]:
        known = {var: size for var, size in zip(self._sizes.values(), given, strict=True) if size is not None}
        arrays = [(k, shape) for k, shape in zip(self.arrays, shapes, strict=True) if shape is not None]
        open_ended = self._open_ended | {k for k, _ in arrays if _is_given(self._declared[k][0], known)}
        equations = []
        for k, shape in sorted(arrays, key=lambda each: each[0] in self._open_ended):  # exact lengths first
            declared = self._declared[k]
            if len(shape) == len(declared):
                equations += [(each, length) for each, length in zip(declared, shape, strict=True) if each]
            elif not _is_flattened(declared, shape, known):
                name, rank = self._names[k], f"{len(declared)} dimension{'s' * (len(declared) > 1)}"
                raise ValueError(f"argument `{name}` has shape {shape}, but is declared with {rank}")
        for _ in range(len(self._sizes) - len(known)):
            known |= next(filter(None, (_root(*each, known) for each in equations)), {})
        for k, var in self._sizes.items():
            if var not in known:
                raise TypeError(f"missing a required argument: {self._names[k]!r}, which no shape gives")
        for k, shape in arrays:
            wanted = [_value(each, known) if each else None for each in self._declared[k]]
            if k in open_ended and shape and shape[0] > (wanted[0] or 0):
                wanted[0] = None
            if len(wanted) == len(shape) and any(
                a not in (None, b) for a, b in zip(wanted, shape, strict=True)
            ):
                raise self._contradiction(k, shape, wanted, known)
        return [(k, known[var]) for k, var in self._sizes.items()]

    def _contradiction(
        self, k: int, shape: Actual, wanted: Sequence[int | None], known: Mapping[ir.Var, int]
    ) -> ValueError:
        name, lengths = self._names[k], "".join(f"[{'' if each is None else each}]" for each in wanted)
        used = walk.variables(*filter(None, self._declared[k]))
        sizes = " and ".join(f"`{var}` is {known[var]}" for var in self._sizes.values() if var in used)
        message = f"argument `{name}` has shape {shape}, but is declared as `{name}{lengths}`"
        return ValueError(message + f", since {sizes}" * bool(sizes))


def _is_given(length: ir.Expr | None, given: Mapping[ir.Var, int]) -> bool:
    """A caller who states a length may mean the start of a longer array, as in C."""
    used = walk.variables(length) if length else set()
    return bool(used) and used <= given.keys()


def _value(length: ir.Expr, known: Mapping[ir.Var, int]) -> int | None:
    if isinstance(plain := arithmetic.unwidened(length), ir.Ref):
        return known.get(plain.var)
    sizes = {
        var: arithmetic.cast(arithmetic.scalar(ir.Ref(var)), arithmetic.long(n)) for var, n in known.items()
    }
    number = arithmetic.number(arithmetic.substituted(length, sizes))
    return None if number is None else int(number)


def _root(length: ir.Expr, actual: int, known: Mapping[ir.Var, int]) -> dict[ir.Var, int] | None:
    """The one unknown size in a length such as `n`, `n + 1` or `3 * n`, if only one value of it can fit."""
    if isinstance(plain := arithmetic.unwidened(length), ir.Ref):
        return None if plain.var in known else {plain.var: actual}
    if len(unknown := walk.variables(length) - known.keys()) != 1:
        return None
    (var,) = unknown
    if not all(_is_linear(each, var) for each in walk.subexpressions(length)):
        return None
    at_1, at_2 = (_value(length, {**known, var: trial}) for trial in (1, 2))
    if at_1 is None or at_2 is None or at_1 == at_2:
        return None
    return {var: 1 + (actual - at_1) // (at_2 - at_1)}


def _is_linear(part: ir.Expr, var: ir.Var) -> bool:
    """Whether this operation is linear in the operands that mention the variable."""
    count = sum(var in walk.variables(each) for each in walk.operands(part))
    if isinstance(part, ir.Binary) and count:
        return part.op in ("+", "-") or (part.op == "*" and count == 1)
    return not count or isinstance(part, ir.Cast)


def _is_flattened(
    declared: Sequence[ir.Expr | None], shape: tuple[int, ...], known: Mapping[ir.Var, int]
) -> bool:
    """A vector may stand for a matrix, or the reverse, if the call gives the sizes."""
    lengths = [_value(each, known) for each in declared if each]
    if min(len(declared), len(shape)) > 1 or None in lengths:
        return False
    spare = math.prod(shape) - math.prod(each or 0 for each in lengths)
    return None in declared or spare == 0 or (spare > 0 and _is_given(declared[0], known))
