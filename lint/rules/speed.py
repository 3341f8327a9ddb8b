"""Code that is right but slow. The compiler reports the rules that have no `check` here."""

from __future__ import annotations

from collections.abc import Iterator

from nomp.grammar.diagnostics import Diagnostic, Note
from nomp.kernels import ir
from nomp.kernels.analysis.dependence import verdicts
from nomp.kernels.analysis.ranges import LoopFrame
from nomp.kernels.analysis.trace import Access, Trace
from nomp.kernels.passes.normalise import normalise
from nomp.lint.rules import Rule


def uncoalesced(kernel: ir.Kernel) -> Iterator[Diagnostic]:
    """Accesses that are strided even along the parallel loop that suits their nest best."""
    parallel = {each.loop.span for each in verdicts.analyse(kernel) if each.status != "sequential"}
    kernel = normalise(kernel)
    trace, arrays = Trace(kernel.params, kernel.body, None), {param.var for param in kernel.params}
    accesses = [each for each in trace.accesses if each.var in arrays and each.index and not each.ref.view]
    strided = {
        frame: [each for each in accesses if _is_strided(each, frame)]
        for frame in trace.frames.values()
        if frame.loop.span in parallel
    }
    for access in accesses:
        around = [frame for frame in access.region.frames if frame in strided]
        best = min(reversed(around), key=lambda frame: len(strided[frame]), default=None)
        if best and any(each is access for each in strided[best]):
            name = best.loop.name
            message = (
                f"neighbouring iterations of `{name}` touch elements of `{access.var}` that are far apart"
            )
            advice = (
                f"lay `{access.var}` out so that `{name}` is its last subscript, or `cache` it in a recipe"
            )
            note = Note(f"a GPU runs neighbouring iterations of `{name}` side by side", best.loop.span)
            yield Diagnostic("uncoalesced-access", message, access.ref.span, advice, (note,), "hint")


def _is_strided(access: Access, frame: LoopFrame) -> bool:
    parts = access.flat.linear_in(frame.counter) if frame in access.region.frames else None
    return parts is not None and parts[0].constant not in (0, 1, -1)


RULES = [
    Rule(
        "sequential-kernel",
        group="speed",
        text="No loop of a kernel can run in parallel. The result is right, but one thread computes it.",
        example="""
            #pragma nomp for
            for (int i = 1; i < n; i++) a[i] += a[i - 1];
        """,
    ),
    Rule(
        "mostly-sequential",
        group="speed",
        text="A kernel has a parallel loop, but most of its work stays on one thread or one work group: a "
        "long loop runs in order around a tiny parallel one, or beside it. Where that depends on the "
        "arguments or the device, the first slow launch prints the warning.",
        example="""
            #pragma nomp for
            for (int i = 1; i < n; i++)
              for (int k = 0; k < 4; k++) a[4 * i + k] += a[4 * i + k - 4];
        """,
    ),
    Rule(
        "uncoalesced-access",
        group="speed",
        text="Neighbouring GPU threads touch elements that are far apart, which wastes memory bandwidth. "
        "This hint is off by default.",
        example="""
            #pragma nomp for
            for (int i = 0; i < n; i++)
              for (int j = 0; j < n; j++) a[i * n + j] = b[j * n + i];
        """,
        check=uncoalesced,
        by_default=False,
    ),
]
