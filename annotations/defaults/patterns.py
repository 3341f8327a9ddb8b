"""Give a bare `for` a shipped domain's recipe when its accesses have that domain's pattern.

Only strides are looked at, and only recipes that keep the order of every sum are used.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from nomp.annotations.defaults import cost
from nomp.annotations.nest import Nest
from nomp.annotations.steps.hardware import map_step
from nomp.annotations.steps.vectors import rolled_loops, unrolled_size
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.ir import formula, walk

Choice = tuple[str, ...]
_LIGHT_BODY = 16


def apply_matching_recipe(nest: Nest, name: str) -> bool:
    band = [nest.loops(each)[0] for each in cost.band(nest, name)]
    for choice in _matches(nest, band):
        from nomp.annotations.language.recipes import apply_annotation

        before = nest.body
        with nest.attempt():
            apply_annotation(nest, *choice)
            if band[0].name not in choice[1:]:
                map_step(nest, band[0].name, ir.Axis("group", 2))
        if nest.body is not before:
            return True
    return False


def _matches(nest: Nest, band: list[ir.Loop]) -> Iterator[Choice]:
    body = band[-1].body
    inner = [loop for loop in rolled_loops(body) if unrolled_size((loop,)) > 64]
    moves = _Moves(nest, band, inner)
    on_gpu = nest.features.has_work_groups
    if len(inner) == 1 and isinstance(k := inner[0], ir.Loop) and cost.trips(k) is not None:
        if len(k.body) <= _LIGHT_BODY and len(band) in (2, 3):
            yield from _product(nest, band[-2:], k, moves)
        rows = moves.rows_along(k, band[0]) if on_gpu and len(band) == 1 else []
        if len(rows) == 1 and _are_large(nest, (band[0], 128), (k, 64)):
            yield "linalg.rows", band[0].name, k.name, rows[0]
    if (
        on_gpu
        and len(band) == len(inner) == 1
        and _is_sparse_sum(k := inner[0])
        and _are_large(nest, (band[0], 1024))
    ):
        yield "sparse.csr_rows", band[0].name, k.name
    if not inner and len(band) == 2:
        y, x = band
        for a, b in ((y, x), (x, y)):
            across = moves.rows_along(a, b)
            if len(across) == 1 and moves.writes_along(b) and _are_large(nest, (y, 64), (x, 64)):
                yield "linalg.transpose", a.name, b.name, across[0]
    is_stencil = not inner and len(band) == 3 and moves.writes_along(band[2]) and moves.has_neighbours()
    if is_stencil and _are_large(nest, (band[0], 8), (band[1], 16), (band[2], 48)):
        yield "stencil.sweep3", *(loop.name for loop in band)


def _is_sparse_sum(loop: ir.Loop | ir.While) -> bool:
    """A sum that the user has let run in any order, between bounds that are loaded from an array."""
    is_sum = any(isinstance(stmt, ir.Update) and not stmt.atomic for stmt in walk.statements(loop.body))
    if not isinstance(loop, ir.Loop) or not loop.parallel or not is_sum:
        return False
    return any(ref.indices for ref in walk.refs(loop.start, loop.stop))


def _product(nest: Nest, pair: list[ir.Loop], k: ir.Loop, moves: _Moves) -> Iterator[Choice]:
    i, j = pair if moves.writes_along(pair[1]) else pair[::-1]
    left, right = moves.shared_by(j, i, k), moves.shared_by(i, j, k)
    if len(left) == len(right) == 1 and _are_large(nest, (i, 64), (j, 64), (k, 16)):
        yield "linalg.gemm", i.name, j.name, k.name, left[0], right[0]


def _are_large(nest: Nest, *least: tuple[ir.Loop, int]) -> bool:
    return nest.launch.branch_on(
        formula.every(formula.at_most(size, cost.trips(loop) or 0) for loop, size in least)
    )


class _Moves:
    """The subscripts of each array that the innermost loops only read, and of those that the nest writes."""

    def __init__(self, nest: Nest, band: list[ir.Loop], inner: list[ir.Loop | ir.While]) -> None:
        written = walk.written(band[-1].body)
        self.reads: dict[str, list[ir.Expr]] = defaultdict(list)
        for ref, _ in cost.weighted_accesses(nest, tuple(inner) or band[-1].body):
            if ref.var not in written:
                self.reads[str(ref.var)].append(ref.indices[0])
        self.writes = [
            ref.indices[0] for ref, _ in cost.weighted_accesses(nest, band[-1].body) if ref.var in written
        ]

    @staticmethod
    def _steps(indices: list[ir.Expr], loop: ir.Loop) -> set[str]:
        strides = (linear.stride(index, loop) for index in indices)
        kinds: dict[int | None, str] = {0: "still", 1: "unit"}
        return {"unknown" if stride is None else kinds.get(stride.constant, "far") for stride in strides}

    def shared_by(self, still: ir.Loop, *moving: ir.Loop) -> list[str]:
        return [
            name
            for name, indices in self.reads.items()
            if self._steps(indices, still) == {"still"}
            and all(self._steps(indices, loop) <= {"unit", "far"} for loop in moving)
        ]

    def rows_along(self, unit: ir.Loop, far: ir.Loop) -> list[str]:
        return [
            name
            for name, indices in self.reads.items()
            if self._steps(indices, unit) == {"unit"} and self._steps(indices, far) == {"far"}
        ]

    def writes_along(self, loop: ir.Loop) -> bool:
        return self._steps(self.writes, loop) == {"unit"}

    def has_neighbours(self) -> bool:
        return any(len(set(indices)) > 4 for indices in self.reads.values())
