"""The values that a pass of overlapped tiles holds: each field as it is loaded, and after each sweep.

A tile moves along the grid's slowest dimension, one plane in each turn. A level is `lag` planes behind, so
that the planes which it reads are ready. One that it reads in other columns must have been ready a turn
earlier, since work items exchange values only once in a turn.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from nomp.annotations.temporal.fields import Field, Offset, Stencil

# Planes, rows and columns.
Shift = tuple[int, int, int]
HERE: Shift = (0, 0, 0)


@dataclass(eq=False, slots=True)
class Level:
    """The pass needs it `before` and `after` the points that it stores. Both are empty if it does not."""

    grid: Field
    lag: int = 0
    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()


@dataclass(eq=False, slots=True)
class Stage:
    """A sweep in one `period` of a pair of passes. Outside its box, what it writes keeps its value."""

    stencil: Stencil
    period: int
    inputs: dict[Field, Level]
    outputs: dict[Field, Level] = field(default_factory=dict)
    lag: int = 0

    def reads(self) -> Iterator[tuple[Level, Shift]]:
        for grid, offset in dict.fromkeys(self.stencil.places.values()):
            yield self.inputs[grid], spatial(offset)


def spatial(offset: Offset) -> Shift:
    """A grid of two dimensions has planes of one row. One of one dimension is cut into such planes."""
    return offset[0] * (len(offset) > 1), offset[1] if len(offset) == 3 else 0, offset[-1]


class Levels:
    """Of some `trips`, counted from the start of a period. `results` are the levels that the pass stores.
    It need not load the written part of the `dead` fields."""

    def __init__(self, stencils: Sequence[Stencil], period: int, trips: range) -> None:
        grids = dict.fromkeys(grid for each in stencils for grid, _ in each.places.values())
        current = {grid: Level(grid) for grid in grids}
        loads, stages = list(current.values()), []
        for trip in trips:
            for stencil in (each for each in stencils if each.sweep.trip == trip % period):
                stage = Stage(stencil, trip // period, dict(current))
                stage.lag = max(level.lag + _wait(shift) for level, shift in stage.reads())
                stage.outputs = {grid: Level(grid, lag=stage.lag) for grid in stencil.writes}
                current |= stage.outputs
                stages.append(stage)
        self.dead = [grid for grid in grids if trips.start % period in grid.dead_at]
        live = (grid for grid in grids if grid.written and trips.stop % period not in grid.dead_at)
        self.results = [current[grid] for grid in live]
        for level in self.results:
            level.before = level.after = HERE
        self.stages = [stage for stage in reversed(stages) if _pass_needs_back(stage)][::-1]
        self.loads = [level for level in loads if level.before]
        for level in self.loads:
            reads = (
                (stage, shift) for stage in self.stages for each, shift in stage.reads() if each is level
            )
            # A turn early, so that the load is under way while the tile computes.
            level.lag = min(stage.lag - _wait(shift) for stage, shift in reads) - 1

    @property
    def made(self) -> list[Level]:
        return [*self.loads, *(level for stage in self.stages for level in stage.outputs.values())]

    def margins(self, axis: int) -> tuple[int, int]:
        """How far a tile must reach beyond the points that it stores."""
        needed = [level for level in self.made if level.before]
        return max(each.before[axis] for each in needed), max(each.after[axis] for each in needed)


def _wait(shift: Shift) -> int:
    return shift[0] + any(shift[1:])


def _pass_needs_back(stage: Stage) -> bool:
    """Returns whether the stage is needed at all."""
    wanted = [level for level in stage.outputs.values() if level.before]
    for output in wanted:
        for level, shift in stage.reads():
            before = [reach - step for reach, step in zip(output.before, shift, strict=True)]
            after = [reach + step for reach, step in zip(output.after, shift, strict=True)]
            level.before = tuple(map(max, before, level.before or HERE))
            level.after = tuple(map(max, after, level.after or HERE))
    return bool(wanted)
