"""The steps that recipes may call. It imports nothing heavy, since builds check calls against it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Kind = Literal["loop", "array", "int", "bool", "string", "axis", "space"]


@dataclass(frozen=True, slots=True)
class StepParameter:
    """A parameter without a `default` is required. A `variadic` one takes all further arguments."""

    name: str
    kind: Kind
    default: int | str | None = None
    variadic: bool = False


@dataclass(frozen=True, slots=True)
class StepSignature:
    """`yields` is how many loops `->` may name. With `optional_yield`, the step may also make none."""

    parameters: tuple[StepParameter, ...]
    yields: int
    doc: str
    optional_yield: bool = False


_LOOP = StepParameter("loop", "loop")
_PAIR = StepParameter("first", "loop"), StepParameter("second", "loop")

STEPS: dict[str, StepSignature] = {
    "split": StepSignature(
        (_LOOP, StepParameter("width", "int")),
        2,
        "Cut a loop into tiles of `width` iterations. Yields the loop over tiles and the loop inside one.",
    ),
    "tile": StepSignature(
        (*_PAIR, StepParameter("first_width", "int"), StepParameter("second_width", "int")),
        4,
        "Split two nested loops and move both inner halves inside. Yields the four loops, outermost first.",
    ),
    "reorder": StepSignature(
        (StepParameter("loops", "loop", variadic=True),),
        0,
        "Nest the loops in this order, outermost first. Statements between them get loops of their own.",
    ),
    "fuse": StepSignature(
        _PAIR,
        1,
        "Make one loop of two: neighbours with equal bounds run together, and nested ones collapse.",
    ),
    "distribute": StepSignature((_LOOP,), 0, "Give each statement of the body its own copy of the loop."),
    "separate": StepSignature(
        (_LOOP, StepParameter("inner", "loop"), StepParameter("longest", "int")),
        2,
        "Move the iterations of a parallel loop in which `inner` has over `longest` trips to a second copy "
        "of the nest. Yields that copy's two loops.",
    ),
    "unroll": StepSignature((_LOOP,), 0, "Unroll a loop: completely if its extent is a constant."),
    "vectorize": StepSignature(
        (_LOOP, StepParameter("width", "int", 0)),
        0,
        "Run a parallel loop in SIMD lanes on a CPU, moving it inside the loops that it holds.",
    ),
    "map": StepSignature(
        (_LOOP, StepParameter("axis", "axis")),
        0,
        "Spread a parallel loop over `group[0..2]` (work groups, or CPU threads) or `local[0..2]`.",
    ),
    "cache": StepSignature(
        (
            StepParameter("array", "array"),
            StepParameter("space", "space"),
            StepParameter("at", "loop"),
            StepParameter("ahead", "bool", False),
        ),
        0,
        "Copy what one iteration of `at` uses of an array into `local` or `private` memory. "
        "With `ahead`, a work group loads the next iteration's share while it computes on this one.",
    ),
    "specialize": StepSignature(
        (StepParameter("loop", "loop"),),
        0,
        "Compile in the scalars that bound a loop, as `jit` would, so that its extent is a constant.",
    ),
    "assume": StepSignature(
        (StepParameter("condition", "bool"),),
        0,
        "Where a launch meets the condition, later splits drop the guards of tiles that divide evenly.",
    ),
    "handwritten": StepSignature(
        (
            _LOOP,
            *(StepParameter(name, "string") for name in ("file", "function", "arguments")),
            StepParameter("threads", "int", 256),
            StepParameter("per_group", "int", 0),
        ),
        0,
        "Run a CUDA or OpenCL kernel from `file` in place of the whole nest, in groups of `threads`: "
        "one group for each `per_group` iterations of `loop`, which is `threads` unless given.",
    ),
    "reduce": StepSignature((_LOOP,), 0, "Let the sums, products and extrema of a loop run in any order."),
}
