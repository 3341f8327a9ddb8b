"""`@step`, which makes a function in this folder a step that recipes can call."""

from __future__ import annotations

import functools
import inspect
import itertools
import typing
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

from nomp.kernels import ir

if TYPE_CHECKING:
    from nomp.annotations.nest import Nest

# The types of a step's parameters, besides `int`, `bool`, `str` and `ir.Axis`.
LoopName = Annotated[str, "loop"]
ArrayName = Annotated[str, "array"]
Space = Literal["local", "private"]

_TYPE_NAMES: dict[object, str] = {
    LoopName: "loop",
    ArrayName: "array",
    Space: "space",
    ir.Axis: "axis",
    int: "int",
    bool: "bool",
    str: "string",
}
StepFunction = TypeVar("StepFunction", bound=Callable[..., Iterable[str] | None])


@dataclass(frozen=True, slots=True)
class Example:
    """A C nest, and a recipe for it that ends with the step. The tests run it, and the manual shows it.

    The nest may use `int n, m, len[]` and `float a[], b[], c[64][64]`. Counters are the recipe's loops.
    """

    nest: str
    recipe: str


@dataclass(frozen=True, slots=True)
class StepParameter:
    name: str
    type: str
    is_optional: bool
    is_variadic: bool


@dataclass(frozen=True, slots=True)
class Step:
    """`yields` is how many loops `->` may name."""

    function: Callable[..., Iterable[str] | None]
    parameters: tuple[StepParameter, ...]
    yields: int
    doc: str
    example: Example | None


@dataclass(slots=True)
class Call:
    """A step or recipe that ran. Each argument comes with its type and its keyword, if it had one."""

    name: str
    arguments: list[tuple[str, str, object]]
    results: tuple[str, ...] = ()


DEFINED: dict[str, Step] = {}


def step(example: Example | None) -> Callable[[StepFunction], StepFunction]:
    """For `def NAME_step(nest, ...)`. Its docstring is the step's text, and its annotations the signature.

    It returns the names of the loops that it makes, as a tuple, or None. Keyword-only parameters are not
    for recipes.
    """

    def define(function: StepFunction) -> StepFunction:
        hints = typing.get_type_hints(function, localns={"Nest": object}, include_extras=True)
        _, *listed = inspect.signature(function).parameters.values()
        parameters = tuple(
            StepParameter(
                each.name,
                _TYPE_NAMES[hints[each.name]],
                each.default is not each.empty,
                each.kind == each.VAR_POSITIONAL,
            )
            for each in listed
            if each.kind != each.KEYWORD_ONLY
        )
        yields, doc = len(typing.get_args(hints["return"])), inspect.getdoc(function) or ""
        name, types = function.__name__.removesuffix("_step"), {each.name: each.type for each in parameters}

        @functools.wraps(function)
        def noted(nest: Nest, *positional: object, **named: object) -> Iterable[str] | None:
            in_order = itertools.chain(types.values(), itertools.cycle(each.type for each in parameters[-1:]))
            call = Call(
                name, [("", type_, value) for value, type_ in zip(positional, in_order, strict=False)]
            )
            call.arguments += [(key, types[key], value) for key, value in named.items() if key in types]
            with nest.calling(call):
                call.results = tuple(function(nest, *positional, **named) or ())
            return call.results or None

        DEFINED[name] = Step(noted, parameters, yields, doc, example)
        return typing.cast(StepFunction, noted)

    return define
