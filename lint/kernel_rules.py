"""Rules that need only a kernel: the bounds of its own arrays, and how neighbouring threads touch memory."""

from __future__ import annotations

import math
from collections.abc import Iterator

from nomp.grammar.diagnostics import Diagnostic, Note
from nomp.kernels import build, ir, verdicts, walk
from nomp.kernels.normalise import normalise
from nomp.kernels.ranges import Frame
from nomp.kernels.trace import Access, Trace


def local_bounds(kernel: ir.Kernel) -> Iterator[Diagnostic]:
    """The data-flow rules check the arrays that come from the host."""
    if not any(isinstance(var.type, ir.Array) for var in walk.declared(kernel.body)):
        return
    kernel = normalise(kernel)
    own = walk.declared(kernel.body)
    for access in Trace(kernel.params, kernel.body, None).accesses:
        box, lengths = access.region.box, [build.constant(each) for each in walk.extents(access.var)]
        if access.var not in own or not access.index or access.ref.view or not box.exact or not all(lengths):
            continue
        if not all(atom.is_counter for atom in access.flat.atoms):
            continue
        length = math.prod(filter(None, lengths))
        for upper in (False, True):
            end = box.extreme(access.flat, upper=upper)
            if end and end.constant is not None and not 0 <= end.constant < length and _may_run(access):
                message = f"this access reaches element {end.constant} of `{access.var}`, which has {length}"
                yield Diagnostic("out-of-bounds", message, access.ref.span, "check the loop's bounds")


def _may_run(access: Access) -> bool:
    return bool(verdicts.typical_value(access.region.box.inhabited()))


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


def _is_strided(access: Access, frame: Frame) -> bool:
    parts = access.flat.linear_in(frame.counter) if frame in access.region.frames else None
    return parts is not None and parts[0].constant not in (0, 1, -1)
