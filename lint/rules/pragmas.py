"""Mistakes in a pragma or in the C around it. The grammar and the front end report them."""

from nomp.lint.rules import Rule

RULES = [
    Rule(
        "pragma-syntax",
        group="pragmas",
        text="A pragma does not have the form of its directive. A range is `[start, end]`, with a comma.",
        example="""
            #pragma nomp update(to: a[0:n])
        """,
    ),
    Rule(
        "unknown-directive",
        group="pragmas",
        text="The word after `#pragma nomp` is not a directive. `--fix` writes the nearest one.",
        example="""
            #pragma nomp udpate(to: a[0, n])
        """,
    ),
    Rule(
        "unknown-direction",
        group="pragmas",
        text="An `update` goes `to`, `from`, `alloc` or `free`. `--fix` writes the nearest of these.",
        example="""
            #pragma nomp update(form: a[0, n])
        """,
    ),
    Rule(
        "unknown-clause",
        group="pragmas",
        text="A clause is neither built in nor an annotation of a visible domain. `--fix` writes the "
        "nearest name.",
        example="""
            #pragma nomp for indepedent("i")
            for (int i = 0; i < n; i++) a[index[i]] = 0;
        """,
    ),
    Rule(
        "clause-arguments",
        group="pragmas",
        text="A clause has too few, too many or the wrong kind of arguments.",
        example="""
            #pragma nomp for reduce("a")
            for (int i = 0; i < n; i++) a[0] += b[i];
        """,
    ),
    Rule(
        "unused-clause",
        group="pragmas",
        text="A clause of a `region` fits none of the loops that the region runs in parallel.",
        example="""
            #pragma nomp region reduce("total", "+")
            for (int i = 0; i < n; i++) a[i] += b[i];
        """,
    ),
    Rule(
        "empty-region",
        group="pragmas",
        text="A `region` has no loop that can run in parallel, so it changes nothing.",
        example="""
            #pragma nomp region
            a[0] = b[0];
        """,
    ),
    Rule(
        "unwatched-code",
        group="pragmas",
        text="nomp cannot follow what some host code in a `region` reads and writes. The answer is right, "
        "but on a GPU each kernel in that code moves its arrays both ways. Arrays that you have mapped are "
        "not moved, so that code sees the host's copy of them.",
        example="""
            #pragma nomp region
            {
              for (int i = 0; i < n; i++) a[i] += b[i];
              __asm__("" ::: "memory");
            }
        """,
    ),
    Rule(
        "misplaced-pragma",
        group="pragmas",
        text="A pragma stands where it cannot act. `for` goes directly before a `for` statement, `atomic` "
        "inside a kernel, and the others where a statement could stand.",
        example="""
            #pragma nomp for
            while (n--) a[n] = 0;
        """,
    ),
    Rule(
        "unknown-name",
        group="pragmas",
        text="A pragma or a kernel uses a name that is not declared there.",
        example="""
            #pragma nomp update(to: weights[0, n])
        """,
    ),
    Rule(
        "unknown-loop",
        group="pragmas",
        text="A clause names a loop that the nest does not have. Loops are named by their counters.",
        example="""
            #pragma nomp for independent("j")
            for (int i = 0; i < n; i++) a[i] = 0;
        """,
    ),
    Rule(
        "update-target",
        group="pragmas",
        text="`update` names something that is not an array or a pointer. Scalars reach a kernel by "
        "themselves.",
        example="""
            #pragma nomp update(to: n)
        """,
    ),
    Rule(
        "jit-target",
        group="pragmas",
        text="`jit` names something other than a scalar from outside the loop.",
        example="""
            #pragma nomp for jit("a")
            for (int i = 0; i < n; i++) a[i] = 0;
        """,
    ),
    Rule(
        "popped-macro",
        group="pragmas",
        text="A pragma uses a macro that `#pragma pop_macro` restores. The preprocessor does not tell the "
        "restored value; copy it into a variable.",
        example="""
            #define N 8
            #pragma push_macro("N")
            #pragma pop_macro("N")
            #pragma nomp update(to: a[0, N])
        """,
    ),
    Rule(
        "preprocessor",
        group="pragmas",
        text="The host compiler's preprocessor refused the file. Pass the build's `-I` and `-D` flags, or "
        "`-p`.",
        example="""
            #include "missing.h"
        """,
    ),
    Rule(
        "c-syntax",
        group="pragmas",
        text="Code that a pragma needs is not C that nomp can read.",
        example="""
            #pragma nomp for
            for (int i = 0; i < n; i++) a[i] = = 0;
        """,
    ),
    Rule(
        "invalid-c",
        group="pragmas",
        text="A kernel holds code that the C compiler would refuse too.",
        example="""
            #pragma nomp for
            for (int i = 0; i < n; i++) a[i] = b[i] % 2;
        """,
    ),
    Rule(
        "limit",
        group="pragmas",
        text="A pragma or a kernel is larger or deeper than nomp's limits. Split it.",
        example="""
            #define TEN(x) x x x x x x x x x x
            #pragma nomp for
            for (int i = 0; i < n; i++) { TEN(TEN(TEN(TEN(a[i]++;)))) }
        """,
    ),
]
