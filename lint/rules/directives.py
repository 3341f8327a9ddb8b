"""Mistakes in OpenACC and OpenMP directives. The grammar and the front end report them."""

from nomp.lint.rules import Rule

RULES = [
    Rule(
        "race",
        group="directives",
        text="Iterations of a loop that a directive calls parallel conflict. `nomp-cc` runs the loop in "
        "order; other compilers give a wrong result.",
        example="""
            #pragma acc parallel loop
            for (int i = 1; i < n; i++) a[i] += a[i - 1];
        """,
    ),
    Rule(
        "lost-write",
        group="directives",
        text="A `parallel` region writes its private copy of a scalar, and the host reads the original.",
        example="""
            int found = 0;
            #pragma acc parallel
            { found = 1; }
            index[0] = found;
        """,
    ),
    Rule(
        "directive-syntax",
        group="directives",
        text="A directive does not follow its specification's grammar.",
        example="""
            #pragma acc enter data copyin(a[0:n]
        """,
    ),
    Rule(
        "misplaced-clause",
        group="directives",
        text="The directive does not take this clause.",
        example="""
            #pragma acc enter data copyout(a[0:n])
        """,
    ),
    Rule(
        "conflicting-clauses",
        group="directives",
        text="Two clauses exclude each other, or one appears twice.",
        example="""
            #pragma acc parallel loop seq independent
            for (int i = 0; i < n; i++) a[i] = 0;
        """,
    ),
    Rule(
        "missing-clause",
        group="directives",
        text="The directive needs a clause that gives it a job.",
        example="""
            #pragma acc enter data
        """,
    ),
    Rule(
        "nonconforming",
        group="directives",
        text="The code breaks a rule of OpenACC that nomp can do without, such as the order of `gang`, "
        "`worker` and `vector`. It is a warning for `nomp-cc`; other compilers may refuse it.",
        example="""
            double sum = 0;
            #pragma acc parallel loop reduction(-: sum)
            for (int i = 0; i < n; i++) sum -= a[i];
        """,
    ),
    Rule(
        "bad-section",
        group="directives",
        text="A data clause has a section that does not fit the variable's type.",
        example="""
            #pragma acc enter data copyin(a[0:n][0:n])
        """,
    ),
    Rule(
        "default-none",
        group="directives",
        text="Under `default(none)`, the region uses a variable that no clause names.",
        example="""
            #pragma acc parallel loop default(none)
            for (int i = 0; i < n; i++) a[i] = 0;
        """,
    ),
    Rule(
        "loop-nest",
        group="directives",
        text="`collapse` or `tile` covers more loops than the nest has.",
        example="""
            #pragma acc parallel loop collapse(2)
            for (int i = 0; i < n; i++) a[i] = 0;
        """,
    ),
    Rule(
        "stays-on-host",
        group="directives",
        text="A loop in a `region` cannot run in parallel, so the host runs it. With `-fnomp-openmp`, a loop "
        "or a `target` region cannot be offloaded, and the host compiler's OpenMP runs it.",
        example="""
            int rand(void);
            #pragma omp parallel for
            for (int i = 0; i < n; i++) a[i] = rand();
        """,
        flags="-fnomp-openmp",
    ),
    Rule(
        "firstprivate-scalar",
        group="directives",
        text="A scalar in no clause of `omp target` is a copy of the host's, even where `target data` has "
        "mapped it.",
        example="""
            double scale = 2;
            #pragma omp target data map(tofrom: scale)
            #pragma omp target teams distribute parallel for map(a[0:n])
            for (int i = 0; i < n; i++) a[i] *= scale;
        """,
        flags="-fnomp-openmp",
    ),
    Rule(
        "stays-on-device",
        group="directives",
        text="A `declare target` variable is always on the device, so only `target update` or `always` "
        "copies it back.",
        example="""
            int table[8];
            #pragma omp declare target enter(table)

            void fill(int *first) {
            #pragma omp target teams distribute parallel for map(from: table)
              for (int i = 0; i < 8; i++) table[i] = i;
              *first = table[0];
            }
        """,
        flags="-fnomp-openmp",
    ),
]
