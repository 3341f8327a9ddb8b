"""Which loops are proved parallel."""

from pathlib import Path

import pytest
import support

from nomp.frontend.function import read_function
from nomp.kernels.analysis.dependence.verdicts import analyse

SIGNATURE = "void f(int n, int m, int ld, unsigned u, double *a, double *b, int *at, double g[n][m])"
ROWS, COLUMNS = "for (int i = 0; i < n; i++)", "for (int j = 0; j < m; j++)"
CASES = {
    "flat rows": (f"{ROWS} {COLUMNS} a[i * m + j] = b[j];", "parallel parallel"),
    "leading dimension": (f"{ROWS} {COLUMNS} a[i * ld + j] += 1;", "guarded parallel"),
    "halo": (f"{ROWS} {COLUMNS} a[(i + 1) * (m + 2) + j + 1] += 1;", "parallel parallel"),
    "interleaved": (
        f"{ROWS} {COLUMNS} {{ a[(i * m + j) * 2] = 1; a[(i * m + j) * 2 + 1] = 2; }}",
        "parallel parallel",
    ),
    "transposed": (f"{ROWS} {COLUMNS} a[j * n + i] = b[i * m + j];", "parallel parallel"),
    "mirrored row": (f"{ROWS} {COLUMNS} a[i * m + j] += a[i * m + m - 1 - j];", "parallel sequential"),
    "spills into the next row": (
        f"{ROWS} {COLUMNS} a[i * m + j] = a[i * m + j + 1];",
        "sequential sequential",
    ),
    "previous row": (f"{ROWS} {COLUMNS} g[i][j] += i ? g[i - 1][j] : 0;", "sequential parallel"),
    "chunks": (f"{ROWS} for (int j = i * m; j < (i + 1) * m; j++) a[j] = i;", "parallel parallel"),
    "clipped chunks": (
        f"{ROWS} {{ int end = i * m + m; if (end > ld) end = ld;"
        " for (int j = i * m + 1; j < end; j++) a[j] += a[j - 1]; }",
        "parallel sequential",
    ),
    "overlapping chunks": (
        f"{ROWS} {{ int end = i * m + m + 1; if (end > ld) end = ld;"
        " for (int j = i * m; j < end; j++) a[j] += 1; }",
        "sequential parallel",
    ),
    "planes": (f"{ROWS} {COLUMNS} {{ a[i * m + j] = 1; a[ld + i * m + j] = 2; }}", "guarded guarded"),
    "two rows at a time": (
        f"{ROWS} {COLUMNS} {{ a[2 * i * m + j] = 1; a[(2 * i + 1) * m + j] = 2; }}",
        "parallel parallel",
    ),
    "checkerboard": (
        f"{ROWS} for (int j = 1 + (i + ld) % 2; j < m - 1; j += 2)"
        " a[i * m + j] = a[i * m + j - 1] + a[(i + 1) * m + j];",
        "parallel parallel",
    ),
    "coordinates from one counter": (f"{ROWS} a[(i / m + 1) * (m + 2) + i % m + 1] += 1;", "guarded"),
    "three coordinates": (
        f"{ROWS} a[((i / (m * ld)) * (ld + 1) + i / m % ld) * (m + 1) + i % m] += 1;",
        "guarded",
    ),
    "a coordinate left out": (f"{ROWS} a[i % m] += b[i / m];", "guarded"),
    "coordinates of size_t": (
        "for (unsigned long i = 0; i < u; i++) a[(i % m * n + i / m % n) * ld + i / m / n] += 1;",
        "guarded",
    ),
    "running index": (f"int k = 0; {ROWS} {COLUMNS} a[k++] = i;", "guarded parallel"),
    "pivot row and column": (
        f"{ROWS} {COLUMNS} if (i != ld && j != ld) a[i * m + j] += a[i * m + ld] + a[ld * m + j];",
        "guarded parallel",
    ),
    "bound written as 1e3": ("for (int i = 0; i < 1e3; i++) a[i] = i;", "parallel"),
    "chain of choices": (
        f"{ROWS} {{ int x = i; {'if (x > 3) x -= 2; else x += n;' * 40} a[i] = b[x]; }}",
        "parallel",
    ),
    "chain of remainders": (
        f"{ROWS} {{ int x = i; {'x = (x * 3 + 1) % n;' * 40} a[x] = b[i]; }}",
        "sequential",
    ),
    "triangle": (f"{ROWS} for (int j = 0; j < i; j++) a[i * n + j] = a[j * n + i];", "parallel parallel"),
    "shift by an argument": (f"{ROWS} a[i] = a[i + m];", "guarded"),
    "recurrence": (f"{ROWS} a[i + 1] = a[i];", "sequential"),
    "even from odd": (f"{ROWS} a[2 * i] = a[2 * i + 3];", "parallel"),
    "halves": (f"{ROWS} a[i / 2] = b[i];", "sequential"),
    "reversal": (
        "for (int i = 0; i < n / 2; i++) { double t = a[i]; a[i] = a[n - 1 - i]; a[n - 1 - i] = t; }",
        "guarded",
    ),
    "red points": (f"{ROWS} if (i % 2 == 0) a[i + 1] = a[i] + a[i + 2];", "parallel"),
    "scatter": (f"{ROWS} a[at[i]] = 1;", "sequential"),
    "quotient and remainder": ("for (int i = 0; i < n * m; i++) g[i / m][i % m] = i;", "parallel"),
    "wrapping subscript": (f"{ROWS} a[(unsigned char)(i * 64)] = i;", "sequential"),
    "induction variable": (f"int k = 0; {ROWS} {{ a[k] = i; k += 2; }}", "parallel"),
    "private scalar": (f"double t; {ROWS} {{ t = b[i]; a[i] = t; }}", "parallel"),
    "carried scalar": (f"double t = 0; {ROWS} {{ if (b[i] > 0) t = b[i]; a[i] = t; }}", "sequential"),
    "swapped pointers": (
        f"{ROWS} {{ {COLUMNS} a[j + 1] = b[j] + b[j + 2]; double *t = a; a = b; b = t; }}",
        "sequential parallel",
    ),
    "early exit": (f"{ROWS} {{ if (b[i] > 0) break; a[i] = 1; }}", "sequential"),
}


@pytest.mark.parametrize("name", CASES)
def test_verdicts(name):
    body, expected = CASES[name]
    kernel = read_function(f"{SIGNATURE} {{ {body} }}", [])
    assert " ".join(verdict.status for verdict in analyse(kernel)) == expected


def test_a_dependence_comes_with_its_first_witness():
    kernel = read_function(f"{SIGNATURE} {{ for (int i = 3; i < n; i++) a[i] = a[i - 3]; }}", [])
    (verdict,) = analyse(kernel)
    assert verdict.reason.notes[0].message == "iteration 6 reads `a[3]`, which iteration 3 writes"


def test_launch_guards_tell_parallel_subscripts_from_near_misses(tmp_path):
    outcome = support.check_against_cc(Path(__file__).with_name("subscripts.c"), tmp_path, tolerance=1e-11)
    assert outcome.parallel == {"coordinates", "planes", "periodic", "running_index", "nested_maximum"}
