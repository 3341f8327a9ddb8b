"""Mistakes in moving arrays between host and device. `lint/flow` finds them all in one walk."""

from nomp.lint.rules import Rule

RULES = [
    Rule(
        "never-mapped",
        group="data-flow",
        text="A kernel, `from` or `free` uses an array that no `update` has mapped. The program would stop "
        "there. An array that other files can reach is taken to be mapped by them.",
        example="""
            double x[8];
            #pragma nomp for
            for (int i = 0; i < 8; i++) x[i] = 0;
        """,
    ),
    Rule(
        "use-after-free",
        group="data-flow",
        text="An array is used on the device after `update(free)` or `finalize`, or is transferred after "
        "C's `free`.",
        example="""
            double x[8] = {0};
            #pragma nomp update(to: x)
            #pragma nomp update(free: x)
            #pragma nomp update(from: x)
        """,
    ),
    Rule(
        "outside-mapping",
        group="data-flow",
        text="A kernel or a `from` needs more of an array than is mapped.",
        example="""
            double x[8];
            #pragma nomp update(alloc: x[0, 4])
            #pragma nomp for
            for (int i = 0; i < 8; i++) x[i] = 0;
        """,
    ),
    Rule(
        "range-past-end",
        group="data-flow",
        text="The range of an `update` reaches outside its array. A range stops before its end, and counts "
        "rows for a 2-D array.",
        example="""
            double x[8] = {0};
            #pragma nomp update(to: x[0, 9])
        """,
    ),
    Rule(
        "uninitialised-read",
        group="data-flow",
        text="Device memory is read after `alloc` and before any write. `alloc` copies nothing; use `to`. "
        "The rule also reports the host reading such elements after a `from`.",
        example="""
            double x[8] = {0};
            #pragma nomp update(alloc: x)
            #pragma nomp for
            for (int i = 0; i < 8; i++) x[i] += 1;
        """,
    ),
    Rule(
        "stale-host",
        group="data-flow",
        text="The host reads what a kernel wrote, with no `update(from)` between. It sees the old values.",
        example="""
            #pragma nomp for
            for (int i = 0; i < n; i++) a[i] = i;
            b[0] = a[0];
        """,
    ),
    Rule(
        "stale-device",
        group="data-flow",
        text="A kernel reads what the host wrote, with no `update(to)` between. The rule also reports a "
        "`to` that replaces results which a later kernel reads.",
        example="""
            #pragma nomp update(to: a[0, n])
            a[0] = 1;
            #pragma nomp for
            for (int i = 0; i < n; i++) b[i] = a[i];
        """,
    ),
    Rule(
        "redundant-transfer",
        group="data-flow",
        text="A loop repeats a transfer for nothing. Either the data does not change between iterations, or "
        "the host does not use it until the loop ends. Move the transfer out of the loop.",
        example="""
            double x[8] = {0};
            for (int step = 0; step < n; step++) {
            #pragma nomp update(to: x)
            }
        """,
    ),
]
