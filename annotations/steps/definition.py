"""`@step`, which makes a function in this folder a step that recipes can call."""

from __future__ import annotations

import inspect
import typing
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Literal, TypeVar

from nomp.kernels import ir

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
        DEFINED[function.__name__.removesuffix("_step")] = Step(function, parameters, yields, doc, example)
        return function

    return define
