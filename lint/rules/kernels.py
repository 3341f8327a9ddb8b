"""Mistakes in a kernel. The front end reports those that have no `check` here."""

from __future__ import annotations

import math
from collections.abc import Iterator

from nomp.grammar.diagnostics import Diagnostic
from nomp.kernels import ir, typical
from nomp.kernels.analysis.atoms import Counter
from nomp.kernels.analysis.trace import Access, Trace
from nomp.kernels.ir import build, walk
from nomp.kernels.passes.normalise import normalise
from nomp.lint.rules import Rule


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
        if not all(isinstance(atom, Counter) for atom in access.flat.atoms):
            continue
        length = math.prod(filter(None, lengths))
        for upper in (False, True):
            end = box.extreme(access.flat, upper=upper)
            if end and end.constant is not None and not 0 <= end.constant < length and _may_run(access):
                message = f"this access reaches element {end.constant} of `{access.var}`, which has {length}"
                yield Diagnostic("out-of-bounds", message, access.ref.span, "check the loop's bounds")


def _may_run(access: Access) -> bool:
    return bool(typical.value(access.region.box.inhabited()))


RULES = [
    Rule(
        "false-independent",
        group="kernels",
        text="A loop declared `independent` has a dependence that can be proved. The message shows two "
        "iterations that conflict. Remove the clause, or write to a separate array.",
        example="""
            #pragma nomp for independent("i")
            for (int i = 1; i < n; i++) a[i] += a[i - 1];
        """,
    ),
    Rule(
        "not-parallel",
        group="kernels",
        text="A loop declared `parallel` cannot be proved so. If you know that it is, use `independent`.",
        example="""
            #pragma nomp for parallel("i")
            for (int i = 0; i < n; i++) a[index[i]] += 1;
        """,
    ),
    Rule(
        "uncounted-loop",
        group="kernels",
        text="A loop that must be parallel has no fixed number of iterations. Its body may change neither "
        "the counter nor the bound.",
        example="""
            #pragma nomp for parallel("i")
            for (int i = 1; i < n; i *= 2) a[i] = 0;
        """,
    ),
    Rule(
        "scalar-escapes",
        group="kernels",
        text="A kernel writes a scalar that the host reads afterwards. Name it in `reduce` if it "
        "accumulates, or store it in an array.",
        example="""
            double sum = 0;
            #pragma nomp for
            for (int i = 0; i < n; i++) sum += a[i];
            b[0] = sum;
        """,
    ),
    Rule(
        "reduce-mismatch",
        group="kernels",
        text="The loop does not update a `reduce` variable with the clause's operator.",
        example="""
            double product = 1;
            #pragma nomp for reduce("product", "+")
            for (int i = 0; i < n; i++) product *= a[i];
        """,
    ),
    Rule(
        "reduce-other-use",
        group="kernels",
        text="The loop uses a `reduce` variable other than to update it. Its partial values depend on the "
        "order.",
        example="""
            double sum = 0;
            #pragma nomp for reduce("sum", "+")
            for (int i = 0; i < n; i++) { sum += a[i]; b[i] = sum; }
        """,
    ),
    Rule(
        "reduce-narrows",
        group="kernels",
        text="Each update rounds into a narrower type, so the order would change the result. Widen the "
        "variable.",
        example="""
            int sum = 0;
            #pragma nomp for reduce("sum", "+")
            for (int i = 0; i < n; i++) sum += 0.5 * a[i];
        """,
    ),
    Rule(
        "reduce-target",
        group="kernels",
        text="`reduce` names something that its operator cannot reduce.",
        example="""
            double bits = 0;
            #pragma nomp for reduce("bits", "|")
            for (int i = 0; i < n; i++) bits += a[i];
        """,
    ),
    Rule(
        "private-target",
        group="kernels",
        text="`private` names something of which an iteration cannot have its own copy: its length is not "
        "known, or the iteration reads it before writing it.",
        example="""
            double scale = 2;
            #pragma nomp for private(scale)
            for (int i = 0; i < n; i++) a[i] *= scale;
        """,
    ),
    Rule(
        "atomic-form",
        group="kernels",
        text="The statement after `atomic` is not one update of one number.",
        example="""
            #pragma nomp for
            for (int i = 0; i < n; i++) {
            #pragma nomp atomic
              { a[0] += 1; b[0] += 1; }
            }
        """,
    ),
    Rule(
        "host-call",
        group="kernels",
        text="A kernel calls a function that exists only on the host. Input, files and memory that is "
        "kept belong outside the loop.",
        example="""
            #include <stdio.h>
            void f(int n, FILE *log) {
            #pragma nomp for
              for (int i = 0; i < n; i++) fflush(log);
            }
        """,
    ),
    Rule(
        "unseen-function",
        group="kernels",
        text="A kernel calls a function whose source nomp has not seen. Compile its file with `nomp-cc`, "
        "link the object or its static library with `nomp-cc`, and give `nomp-lint` both files. A function "
        "in a shared library cannot be part of a kernel.",
        example="""
            double elsewhere(double);
            #pragma nomp for
            for (int i = 0; i < n; i++) a[i] = elsewhere(b[i]);
        """,
    ),
    Rule(
        "recursion",
        group="kernels",
        text="A kernel calls a recursive function. Write it as a loop.",
        example="""
            static int depth(int k) { return k ? 1 + depth(k / 2) : 0; }
            void fill(int n, int *a) {
            #pragma nomp for
              for (int i = 0; i < n; i++) a[i] = depth(i);
            }
        """,
    ),
    Rule(
        "jump-out-of-kernel",
        group="kernels",
        text="`return`, `goto` or `break` leaves the kernel. Record the event in a `reduce` variable "
        "instead.",
        example="""
            #pragma nomp for
            for (int i = 0; i < n; i++) if (a[i] < 0) return;
        """,
    ),
    Rule(
        "varying-pointer",
        group="kernels",
        text="A kernel follows a stored pointer that it may also overwrite, or one computed as an integer.",
        example="""
            void clear(int n, double **rows, double *block) {
            #pragma nomp for
              for (int i = 0; i < n; i++) rows[i] = block + i, rows[i][0] = 0;
            }
        """,
    ),
    Rule(
        "unsupported",
        group="kernels",
        text="Valid code that nomp cannot run. The message names the construct.",
        example="""
            #pragma nomp for
            for (int i = 0; i < n; i++) __asm__("nop");
        """,
    ),
    Rule(
        "out-of-bounds",
        group="kernels",
        text="A kernel reads or writes outside an array. The size is the declared one, or that of a "
        "`malloc` in the same file.",
        example="""
            double x[8];
            #pragma nomp update(alloc: x)
            #pragma nomp for
            for (int i = 0; i <= 8; i++) x[i] = 0;
        """,
        check=local_bounds,
    ),
]
