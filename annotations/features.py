"""The limits and features that a pass may ask a back end for. Each target in `codegen/targets` answers."""

from __future__ import annotations

from typing import Literal

from nomp.kernels import ir


class Features:
    largest_grid = ((1 << 31) - 1, 65535, 65535)
    # The bytes of device memory for a function's spilled arrays, unless one thread alone needs more.
    spill_budget = 1 << 30
    # How many work items can add up their values in registers, or 0 if none can.
    warp_width = 0

    # What its tensor cores multiply, 16 x 8 sums at a time. They round `float` factors to TF32.
    mma_types: tuple[ir.Scalar, ...] = ()
    # The bytes of further local memory that asynchronous copies may fill, or 0 if it has no such copies.
    ring_memory = 0

    # A host loop whose trips make the same launches costs less than making them.
    replays_launches = False

    # Work items that share local memory and meet at barriers. Without them: threads, and SIMD lanes.
    has_work_groups: bool
    # The work items of a group are only a loop that the device's compiler writes, as on PoCL.
    emulates_work_groups: bool = False
    # Kernels follow the caller's rounding mode and traps, and raise its exception flags.
    has_float_environment: bool = False
    has_wide_types = False  # `long double`, `__int128`, `_Float16`, and `_Complex` as a native type
    # Who combines the groups' shares of a reduction.
    finishes_reductions: Literal["caller", "last group", "second launch"]
    # A result that is only added to may lie in pinned host memory.
    stages_results = False
    # Its compiler vectorises sequential loops, and may then reorder overlapping stores, as GCC and PoCL do.
    vectorises_stores = False
    # An integer division by zero ends the process.
    traps_on_division = False


class Threads(Features):
    """A CPU, for a build that asks about a schedule and makes no code."""

    has_work_groups = False
    has_float_environment = True
    has_wide_types = True
