"""Numbers and structs that go by value, and the names in a record."""

import functools
import re
from fractions import Fraction

import numpy as np
import pytest

import nomp

DEFAULTS = {"b": False, "i": 0, "f": 0, "z": 0, "wide": 0, "s": (0, 0, [0] * 4), "p_s": np.zeros(1, "f8,f8")}


@functools.cache
def summing():
    return nomp.kernel(
        """
        struct settings { int count; double scale; short m[2][2]; };
        struct point { double x, y; };
        double _Complex sum(_Bool b, int i, float f, float _Complex z, __int128 wide, struct settings s,
                            const struct point *p$s) {
          return b + i + f + z + (long)(wide >> 64) + s.count * s.scale + s.m[1][0] + p$s->y;
        }""",
        "cpu",
    )


def record(**members):
    return np.rec.fromarrays([[each] for each in members.values()], names=list(members))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"b": np.True_, "i": np.True_, "f": Fraction(1, 2), "z": np.complex128(2j)}, 2.5 + 2j),
        ({"b": 0.5, "i": np.array(3, np.uint8), "f": np.float16(2), "wide": -(2**70)}, 6 - 64),
        ({"s": (2, 1.5, [[0, 0], [7, 0]])}, 10),
        ({"s": np.array((1.5, [0, 0, 7, 0], 2), [("scale", "f4"), ("m", "i8", 4), ("count", "i1")])}, 10),
        ({"p_s": record(u=1.0, v=2.0)}, 2),
    ],
)
def test_a_value_is_converted_if_nothing_is_lost(changes, expected):
    assert summing()(**DEFAULTS | changes) == expected


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"b": "no"}, TypeError, "`b` must be one bool, not str"),
        ({"i": np.array(2.5)}, TypeError, "`i` must be one int32, not an array of float64"),
        ({"f": np.complex128(1j)}, TypeError, "`f` must be one float32, not complex128"),
        ({"f": np.ma.masked}, TypeError, "`f` must be one float32, not a masked array"),
        ({"z": None}, TypeError, "`z` must be one complex64, not NoneType"),
        ({"z": 1e300}, ValueError, "`z` does not fit in complex64"),
        ({"wide": 2**127}, ValueError, "`wide` does not fit in int128"),
        ({"s": 3}, TypeError, "`s` must be a NumPy record or a tuple (count, scale, m), not int"),
        ({"s": (1.7, 0, [0] * 4)}, TypeError, "`s.count` must be one int32, not float"),
        ({"s": (1, 0, 0)}, ValueError, "`s.m` must be a sequence of 4 elements"),
        ({"p_s": record(y=1.0, x=2.0)}, TypeError, "must hold [('x', '<f8'), ('y', '<f8')]"),
    ],
)
def test_a_value_that_would_change_is_refused(changes, error, message):
    with pytest.raises(error, match=re.escape(message)):
        summing()(**DEFAULTS | changes)


def test_a_reduced_parameter_may_be_set_and_read(backend):
    function = nomp.kernel(
        """
        double mean(int n, const double x[n], double sum, long bins[4]) {
          for (int k = 0; k < 4; k++) bins[k] = 0;
        #pragma nomp for reduce("sum", "+") reduce(bins[0, 4], "+")
          for (int i = 0; i < n; i++) sum += x[i], bins[i % 4] += i;
          return sum / n + bins[0];
        }""",
        backend,
    )
    x, bins = np.arange(50000.0), np.ones(4, np.int64)
    assert function(x, 50000.0, bins) == x.mean() + 1 + x[::4].sum()
    assert list(bins) == list(x.reshape(-1, 4).sum(axis=0))
    with pytest.raises(nomp.KernelError, match="reduce-mismatch"):
        nomp.kernel(
            'int f(int s) {\n#pragma nomp for reduce("s", "+")\nfor (int i = 1; i < 9; i++) s *= i;'
            "return s; }"
        )


def test_a_repeated_call_sees_whatever_has_changed():
    scale = nomp.kernel(
        """double scale(int rows, int columns, float a, const int *index, double m[rows][columns]) {
          for (int i = 0; i < rows; i++) m[i][index[0]] = a;
          return a * rows;
        }""",
        "cpu",
    )
    m, index, rows = np.zeros((2, 3)), np.zeros(1, np.int32), np.array(2)
    for a in (1.0, 2.0, 3.0, -0.0, 5, 5, 5, 6, np.float32(7), np.array(8.0)):
        assert scale(a, index, m) == scale(m=m, index=index, a=a) == scale(rows, 3, a, index, m) == 2 * a
        assert m[1, 0] == a and np.signbit(m[1, 0]) == np.signbit(a)
    rows[...] = 1
    assert scale(rows, 3, 4.0, index, m) == 4
    with pytest.raises(ValueError, match="does not fit"):
        scale(1e300, index, m)
    assert scale(1.0, index, m.reshape(3, 2)) == 3
    with pytest.raises(TypeError, match="not int64"):
        scale(1.0, index, m.view(np.int64))
    index[0] = 9
    with pytest.raises(ValueError, match="outside argument `m`"):
        scale(1.0, index, m)
    m.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        scale(1.0, index, m)


def test_a_division_that_would_trap_raises():
    divide = nomp.kernel(
        """int divide(int n, int x[n], const int d[n]) {
          int sum = 0;
        #pragma nomp for
          for (int i = 0; i < n; i++) sum += x[i] /= d[i];
          return sum % n;
        }""",
        "cpu",
    )
    for x, d in ([4, 4], [2, 0]), ([-(2**31), 4], [-1, 2]), ([], []):
        with pytest.raises(ValueError, match="divided an integer by zero"):
            divide(np.array(x, np.int32), np.array(d, np.int32))
    assert divide(np.array([9, -4], np.int32), np.array([3, -1], np.int32)) == 1
