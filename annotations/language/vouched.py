"""Which loops a kernel's annotations will make parallel. A build asks before it warns of a slow kernel."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from nomp.annotations.features import Threads
from nomp.annotations.language.lookup import environment_path
from nomp.annotations.language.recipes import Following, ReachedScript, apply_annotations
from nomp.annotations.nest import Nest
from nomp.grammar.diagnostics import NompError, Span
from nomp.kernels import ir
from nomp.kernels.ir import walk
from nomp.kernels.launch import HOST, Settings, imagined


def with_vouched_loops(kernel: ir.Kernel) -> ir.Kernel:
    freed = _freed(kernel)

    def claimed(stmt: ir.Stmt) -> list[ir.Stmt]:
        if isinstance(stmt, ir.Loop) and stmt.span in freed and not stmt.claim:
            return [replace(stmt, claim="trusted")]
        return [stmt]

    return replace(kernel, body=walk.transform(kernel.body, claimed))


def _freed(kernel: ir.Kernel) -> set[Span]:
    try:
        nest = Nest(kernel, imagined(kernel, HOST, {}, Settings(environment_path())), Threads())
    except NompError:
        return set()
    nest.record("as written")
    with suppress(NompError, ReachedScript):
        apply_annotations(nest, Following(runs_scripts=False, widens=True))
    return {span for each in nest.promises for span in each.freed}
