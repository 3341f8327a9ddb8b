"""Tuning files of version 1 know kernels by these keys, so none may change without a migration."""

import pytest

from nomp.annotations.tuning import kernel_key
from nomp.frontend.function import read_function


@pytest.mark.parametrize(
    ("loop", "clauses", "key"),
    [
        ("for (int i = 0; i < n; i++) x[i] *= 2;", [], "e0db7c9d24500cbd"),
        ("for (unsigned long i = 0; i < n; i++) x[i] *= 2;", [], "96f1d6f58d6b2bf4"),
        ("for (long i = n - 1; i >= 0; i -= 3) x[i] *= 2;", [], "05ea34a68b1383b1"),
        (
            "for (long i = 0; i < n; i++) for (long k = at[i]; k < at[i + 1]; k++) x[i] += k;",
            [],
            "2eb1a86596df7f45",
        ),
        (
            "for (int i = 0; i < n; i++) top[0] = top[0] > x[i] ? top[0] : x[i];",
            [("reduce", "top", "max")],
            "7e4d851267d1fadf",
        ),
    ],
)
def test_a_kernel_keeps_its_key(loop, clauses, key):
    text = f"void f(long n, long *at, double *restrict x, double *top) {{ {loop} }}"
    assert kernel_key(read_function(text, clauses)) == key
