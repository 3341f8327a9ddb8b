"""A new order for a nest's instances, and the check that it keeps every dependence."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import islpy as isl

from nomp.kernels import ir
from nomp.kernels.analysis.polyhedral import sets
from nomp.kernels.analysis.polyhedral.model import Model, Statement


@dataclass(frozen=True, slots=True, eq=False)
class Leaf:
    """`places` maps some instances of the statement to the counters of the levels around it."""

    statement: Statement
    places: isl.Map


@dataclass(frozen=True, slots=True, eq=False)
class Level:
    """A loop. It takes its place in the file from `origin`, and `remark` tells the user of an unusual one."""

    name: str
    origin: ir.Loop
    is_parallel: bool
    children: tuple[Node, ...]
    remark: str = ""


Node = Leaf | Level
Path = tuple[Level, ...]


def leaves(nodes: Sequence[Node], path: Path = ()) -> Iterator[tuple[Leaf, Path]]:
    """In order, each with the levels around it."""
    for node in nodes:
        yield from [(node, path)] if isinstance(node, Leaf) else leaves(node.children, (*path, node))


def shared(paths: Sequence[Path]) -> Path:
    columns = zip(*paths, strict=False)
    return tuple(column[0] for column in itertools.takewhile(lambda each: len(set(each)) == 1, columns))


def is_sound(model: Model, nodes: Sequence[Node]) -> bool:
    """Whether each instance runs once, after those that it depends on and never beside them."""
    every = list(leaves(nodes))
    for statement in model.statements:
        left = statement.domain.intersect_params(model.universe.context)
        for places in (leaf.places for leaf, _ in every if leaf.statement is statement):
            if not (places.domain().is_subset(left) and places.is_bijective()):
                return False
            left = left.subtract(places.domain())
        if not left.is_empty():
            return False
    for (first, (a, above_a)), (second, (b, above_b)) in itertools.product(enumerate(every), repeat=2):
        if (pairs := model.dependences.get((a.statement, b.statement))) is None:
            continue
        levels = shared([above_a, above_b])
        source, sink = (sets.leading(each.places, len(levels)) for each in (a, b))
        if not pairs.apply_domain(source).apply_range(sink).is_subset(_allowed(levels, first < second)):
            return False
    return True


def _allowed(levels: Path, is_earlier: bool) -> isl.Map:
    """The first level at which two dependent instances differ must be sequential, and go forward."""
    same = [f"a{k} = b{k}" for k in range(len(levels))]
    cases = [[*same[:k], f"a{k} < b{k}"] for k, level in enumerate(levels) if not level.is_parallel]
    cases += [[*same, "0 = 0"]] if is_earlier else []
    a, b = (", ".join(f"{side}{k}" for k in range(len(levels))) for side in "ab")
    condition = " or ".join(f"({' and '.join(case)})" for case in cases) or "0 = 1"
    return isl.Map(f"{{ [{a}] -> [{b}] : {condition} }}")
