"""The families of generated programs, and each one's share of a mixed run."""

import itertools
import random
from dataclasses import dataclass

from generated import (
    c_aliases,
    c_integers,
    c_layers,
    c_orders,
    c_pipelines,
    c_products,
    c_reductions,
    c_sequences,
)
from generated.c_grids import Filters, Pairs, Windows
from generated.c_loopy import Reordered, Transformed
from generated.c_mappings import Mappings
from generated.c_nests import NestWriter
from generated.c_recipes import ScheduledNestWriter
from generated.c_scalars import Scalars
from generated.c_stencils import InSlabs, Overlapped
from generated.c_structs import Structs
from generated.c_tiles import Tiles


@dataclass(frozen=True)
class Family:
    """Its writers take turns. `flags` go to both compilers, and `dialect` to nomp-cc alone."""

    share: int
    writers: tuple
    flags: tuple = ()
    dialect: tuple = ()


FAMILIES = {
    "nests": Family(10, (NestWriter,)),
    "recipes": Family(6, (ScheduledNestWriter,)),
    "tiles": Family(5, (Tiles,)),
    "orders": Family(
        12, (c_orders.AnyShape, c_orders.Solvers, c_orders.AnyShape, c_orders.Solvers, c_orders.Sums)
    ),
    "walks": Family(3, (c_orders.Walks,)),
    "stencils": Family(2, (InSlabs, Overlapped)),
    "by_hand": Family(3, (c_orders.ByHand,)),
    "products": Family(3, (c_products.Skipping, c_products.Patched, c_products.Unrolled)),
    "layers": Family(3, (c_layers.Layers, c_layers.Neighbours)),
    "grids": Family(6, (Windows, Filters, Pairs)),
    "loopy": Family(3, (Transformed, Reordered, Transformed)),
    "integers": Family(15, (c_integers.Counters, c_integers.Hashes, c_integers.Limits)),
    "wrapv": Family(3, (c_integers.SignedHashes,), flags=("-fwrapv",)),
    "nan": Family(8, (c_reductions.NaNs,)),
    "atomics": Family(5, (c_reductions.Atomics,)),
    "structs": Family(6, (Structs,)),
    "bounds": Family(8, (c_aliases.Bounds,)),
    "aliases": Family(6, (c_aliases.Widths, c_aliases.Relays, c_aliases.Neighbours)),
    "mappings": Family(8, (Mappings,)),
    "scalars": Family(3, (Scalars,)),
    "transfers": Family(5, (c_pipelines.Native,)),
    "openacc": Family(4, (c_pipelines.OpenACC,), dialect=("-fopenacc",)),
    "openmp": Family(5, (c_pipelines.OpenMP,), dialect=("-fnomp-openmp",)),
    "sequences": Family(
        4,
        (
            c_sequences.Native,
            c_sequences.OpenACC,
            c_sequences.OpenMP,
            c_sequences.Native,
            c_sequences.KeptByOpenMP,
            c_sequences.Solver,
        ),
        dialect=("-fopenacc", "-fnomp-openmp"),
    ),
}


def generate(name, count, seed):
    """`count` distinct programs, by their numbers. A family, a seed and a number always give the same one."""
    writers, numbers = FAMILIES[name].writers, {}
    for number in itertools.count():
        if len(numbers) == count:
            return {number: program for program, number in numbers.items()}
        writer = writers[number % len(writers)](random.Random(f"{name} {seed} {number}"))
        numbers.setdefault(writer.program(), number)


def share_out(count, names):
    """How many programs each family gets, so that they add up to `count`."""
    ends = [0, *itertools.accumulate(FAMILIES[name].share for name in names)]
    cuts = [count * end // ends[-1] for end in ends]
    return {name: stop - start for name, (start, stop) in zip(names, itertools.pairwise(cuts), strict=True)}
