"""The arguments that traced launches get, in a form that another process can compile for."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from nomp.kernels import ir
from nomp.kernels.analysis.symbolic import is_integer
from nomp.kernels.ir.formula import Input
from nomp.lint.flow.numbers import RUNS, Samples
from nomp.runtime.ahead.tracing import Place, Trace, Traced

_MOST_GUESSES = 16
_APART, _ROOM = 1 << 45, 1 << 30


@dataclass(frozen=True, slots=True)
class Start:
    """An array starts so many bytes into the allocation of that `number`, which may have a known `size`."""

    number: int
    offset: Samples
    size: Samples | None


# An argument for each parameter, in each imagined run.
Guess = tuple[Samples | Start | None, ...]


@dataclass(frozen=True, slots=True)
class Launches:
    """Of one kernel, or of several in a row that may be fused. `members` are their IR."""

    members: tuple[str, ...]
    repeats: bool = False
    guesses: tuple[Guess, ...] = ()

    @property
    def are_fused(self) -> bool:
        return self.repeats or len(self.members) > 1


def identity(kernel: ir.Kernel) -> Hashable:
    """The same for a traced kernel and for the stored one, which may also carry files.

    One loop may be compiled with several types, and a guard can test the value of an integer only.
    """
    params = ((each.var.name, is_integer(each.var.type) and each.var.type) for each in kernel.params)
    return kernel.name, kernel.span, *params


def guesses_by_kernel(traces: Iterable[Trace]) -> dict[Hashable, tuple[Guess, ...]]:
    """By `identity`, the commonest first."""
    counts = defaultdict[Hashable, Counter[Guess]](Counter)
    for launch in (each for trace in traces for each in trace if each):
        counts[identity(launch.kernel)][guess_for([launch])] += 1
    return {key: tuple(guess for guess, _ in each.most_common(_MOST_GUESSES)) for key, each in counts.items()}


def guess_for(members: Sequence[Traced]) -> Guess:
    blocks = list(dict.fromkeys(place.block for each in members for place in each.arrays.values()))

    def start(place: Place) -> Start:
        size = place.block.size
        return Start(
            blocks.index(place.block), place.offset, size.low if size and len(members) == 1 else None
        )

    return tuple(
        start(place) if (place := launch.arrays.get(each.var.name)) else launch.integers.get(each.var.name)
        for launch in members
        for each in launch.kernel.params
    )


def constants(kernel: ir.Kernel, guess: Guess) -> set[Input]:
    arguments = zip(kernel.params, guess, strict=False)
    return {
        Input("value", each.var.name) for each, at in arguments if isinstance(at, tuple) and len(set(at)) == 1
    }


def runs(kernel: ir.Kernel, guess: Guess) -> Iterator[dict[Input, int]]:
    """The inputs of each imagined run, from the largest down. An allocation of no known size has room."""
    arguments = list(zip(kernel.params, guess, strict=False))
    starts = [
        (each.var, at) for each, at in arguments if isinstance(at, Start) and each.residence == "mapped"
    ]
    for run in range(RUNS):
        values = {Input("value", each.var.name): at[run] for each, at in arguments if isinstance(at, tuple)}
        for var, start in starts:
            ends = (
                at.offset[run] + _ROOM * each.element.size for each, at in starts if at.number == start.number
            )
            offset, end = start.offset[run], start.size[run] if start.size else max(ends)
            values |= {
                Input("address", var.name): (start.number + 1) * _APART + offset,
                Input("mapping_start", var.name): -offset,
                Input("mapping_end", var.name): end - offset,
            }
        yield values
