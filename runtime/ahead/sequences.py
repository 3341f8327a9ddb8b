"""The sequences of launches that libnomp is likely to want fused. They are cut as `sequences.c` cuts them."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from nomp.annotations.defaults import cost
from nomp.annotations.sweep_kinds import likely_sweep_kinds
from nomp.kernels import ir
from nomp.kernels.ir import formula
from nomp.kernels.ir.formula import Formula, Input
from nomp.kernels.launch import Device
from nomp.kernels.passes.normalise import normalise
from nomp.lint.flow.numbers import RUNS
from nomp.runtime.ahead.guesses import Guess, Launches, guess_for, identity
from nomp.runtime.ahead.likely import symbolic_body
from nomp.runtime.ahead.tracing import REPETITIONS, Trace, Traced
from nomp.runtime.plan_format import MOST_MEMBERS

_MOST_SEQUENCES = 24
# On a CPU, a launch with so much less work than the largest is taken to fit in the cache.
_SLIGHT_SHARE = 64

# The members, whether they repeat, and which of their arrays are the same.
_Pattern = tuple[tuple[str, ...], bool, tuple[int, ...]]


@dataclass(frozen=True, slots=True)
class _Sweep:
    text: str
    kinds: tuple[int, int]
    work: Formula
    has_result: bool


class Sweeps:
    """The kernels of a program that may be fused, from its IR as `stored`."""

    def __init__(self, stored: Mapping[str, ir.Kernel]) -> None:
        self._sweeps: dict[Hashable, _Sweep] = {}
        for text, kernel in stored.items():
            if any(kinds := likely_sweep_kinds(plain := normalise(kernel))):
                has_result = any(each.residence == "result" for each in kernel.params)
                self._sweeps[identity(kernel)] = _Sweep(
                    text, kinds, cost.work(symbolic_body(plain), {}), has_result
                )

    def fusions(self, traces: Iterable[Trace], device: Device) -> list[Launches]:
        """The commonest, if there are many."""
        counts = Counter[_Pattern]()
        examples = defaultdict[_Pattern, dict[Guess, None]](dict)
        for trace in traces:
            own, latest = Counter[_Pattern](), dict[_Pattern, list[Traced]]()
            for members, repeats in self._forms(trace, device):
                places = [place for each in members for place in each.arrays.values()]
                key = tuple(map(self._text, members)), repeats, tuple(map(places.index, places))
                own[key] += 1 + repeats  # the first period is not counted as one
                latest[key] = members
            counts |= own
            for key, members in latest.items():
                examples[key][guess_for(members)] = None
        guesses: dict[tuple[tuple[str, ...], bool], list[Guess]] = {}
        for key, count in counts.most_common(_MOST_SEQUENCES):
            if count >= REPETITIONS - 1:
                guesses.setdefault(key[:2], []).extend(examples[key])
        return [Launches(*key, tuple(each)) for key, each in guesses.items()]

    def _sweep(self, launch: Traced) -> _Sweep:
        return self._sweeps[identity(launch.kernel)]

    def _text(self, launch: Traced) -> str:
        return self._sweep(launch).text

    def _forms(self, trace: Trace, device: Device) -> Iterator[tuple[list[Traced], bool]]:
        """Each sequence that might be fused, and whether as a period."""
        for before, members in itertools.pairwise([[], *self._sequences(trace, device)]):
            if len(members) > 1:
                yield members, False
            gains = len(members) > 1 or (members and device.backend != "cpu")
            if gains and not self._sweep(members[-1]).has_result and _are_identical(before, members):
                yield members, True

    def _sequences(self, trace: Trace, device: Device) -> Iterator[list[Traced]]:
        """An empty one stands where something else came between two."""
        is_host = device.backend == "cpu"
        suited = [
            each
            if each and identity(each.kernel) in self._sweeps and not (is_host and each.is_in_place)
            else None
            for each in trace
        ]
        least = max(map(self._work, filter(None, suited)), default=0) // _SLIGHT_SHARE * is_host
        members: list[Traced] = []
        for launch in suited:
            if members and not (launch and self._may_follow(members, launch)):
                yield members
                members = []
            if launch and (members or self._work(launch) >= least):
                members.append(launch)
            else:
                yield []
        yield members

    def _may_follow(self, members: list[Traced], launch: Traced) -> bool:
        kinds = zip(*(self._sweep(each).kinds for each in (*members, launch)), strict=True)
        return (
            len(members) < MOST_MEMBERS
            and not self._sweep(members[-1]).has_result
            and all(each.work_site != launch.work_site for each in members)
            and any(each[0] and len(set(each)) == 1 for each in kinds)
        )

    def _work(self, launch: Traced) -> int:
        work = self._sweep(launch).work
        values = {Input("value", name): each[RUNS // 2] for name, each in launch.integers.items()}
        return formula.evaluate(work, dict.fromkeys(formula.inputs(work), 1) | values)


def _are_identical(first: list[Traced], second: list[Traced]) -> bool:
    """As far as a trace shows. Integers that it does not know are taken to stay."""

    def known(launch: Traced) -> Hashable:
        return launch.work_site, *(each for each in launch.integers.values() if len(set(each)) == 1)

    return list(map(known, first)) == list(map(known, second))
