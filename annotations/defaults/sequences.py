"""Fuse the nests of a kernel that was made of several launches.

    for i: A(i);  for j: B(j);  for k: C(k + 1)   =>   for i: { A(i); B(i) };  for k: C(k + 1)

Two nests are fused at every level or at none, and only if each level stays parallel.
"""

from __future__ import annotations

from dataclasses import replace

from nomp.annotations.nest import Nest
from nomp.annotations.steps.fusion import join
from nomp.grammar.diagnostics import NompError
from nomp.kernels import ir
from nomp.kernels.analysis import linear
from nomp.kernels.analysis.sweeps import band, is_definition, is_light
from nomp.kernels.ir import formula, walk


def fuse_sweeps(nest: Nest, around: ir.Loop | None) -> bool:
    """As `join_sweeps`, and then the nest counts as written so."""
    if is_joined := join_sweeps(nest, around):
        nest.set_symbolic(nest.body)
    return is_joined


def join_sweeps(nest: Nest, around: ir.Loop | None) -> bool:
    """Those of the whole body, or of the loop `around` them. Returns whether any were fused."""
    nest.body = _definitions_first(nest.body, walk.written(nest.body))
    written = nest.body
    first = None
    for second in _loops_in(nest.current(around).body if around else nest.body):
        before = nest.body
        if first:
            with nest.attempt():
                _fuse_nests(nest, nest.current(first), second, around)
        first = second if nest.body is before else first
    return nest.body is not written


def _loops_in(block: ir.Block) -> list[ir.Loop]:
    return [stmt for stmt in block if isinstance(stmt, ir.Loop)]


def _definitions_first(block: ir.Block, changing: set[ir.Var]) -> ir.Block:
    """Move up the constants that stand between loops, so that those become neighbours."""
    early: list[ir.Stmt] = []
    late: list[ir.Stmt] = []
    for stmt in block:
        is_steady = is_definition(stmt) and not walk.read([stmt]) & (changing | walk.declared(late))
        moved = (
            replace(stmt, body=_definitions_first(stmt.body, changing)) if isinstance(stmt, ir.Loop) else stmt
        )
        (early if is_steady and _loops_in(block) else late).append(moved)
    return (*early, *late)


def _fuse_nests(nest: Nest, first: ir.Loop, second: ir.Loop, around: ir.Loop | None) -> None:
    firsts, seconds = band((first,)), band((second,))
    if len(firsts) != len(seconds) or not (is_light(firsts[-1].body) and is_light(seconds[-1].body)):
        raise _refusal(second)
    for a, b in zip(firsts, seconds, strict=True):
        block = nest.current(around).body if around else nest.body
        a, b = nest.current(a), nest.current(b)
        if block.index(b) != block.index(a) + 1:
            raise _refusal(b)
        join(nest, a, _with_bounds_of(nest, a, b), a.name)
        nest.body = _definitions_first(nest.body, walk.written(nest.body))
        around = nest.current(a)
        if not around.parallel:
            raise _refusal(b)


def _with_bounds_of(nest: Nest, a: ir.Loop, b: ir.Loop) -> ir.Loop:
    """Equal bounds may be an `int` and an `unsigned`, or `n` and `rows * columns`."""
    for end in ("start", "stop"):
        ours, theirs = (linear.launch_value(getattr(each, end)) for each in (a, b))
        if ours is None or theirs is None or not nest.launch.proves(formula.equal(ours, theirs)):
            return b
    nest.body = nest.replaced(b, [replace(b, start=a.start, stop=a.stop)])
    return nest.current(b)


def _refusal(loop: ir.Loop) -> NompError:
    return NompError("bad-step", f"loop `{loop.name}` cannot join the one before it", loop.span, "")
