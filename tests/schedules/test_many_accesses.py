"""Hundreds of accesses to one array cost isl no more than a few, and get the verdict that they deserve."""

import random

import islpy as isl
import pytest

from nomp.frontend.driver import analyse_file
from nomp.kernels.analysis.dependence import verdicts


def uneven(k):
    return 4 * k + k * k % 7 % 4


# The k-th of `size` statements, and the loop's status.
BODIES = {
    "gaps": (lambda k, size: f"a[{3 * size} * i + {3 * k}] = i;", "parallel"),
    "odd to even": (
        lambda k, size: f"a[{2 * size} * i + {2 * k}] = a[{2 * size} * i + {2 * k + 1}];",
        "parallel",
    ),
    "two arrays": (lambda k, size: f"{'ab'[k % 2]}[{size} * i + {k}] = i;", "parallel"),
    "columns": (lambda k, size: f"a[{k} * n + i] = i;", "parallel"),
    "fixed columns": (lambda k, size: f"a[{500 * k} + i] = i;", "guarded"),
    "uneven": (lambda k, size: f"a[{4 * size} * i + {uneven(k)}] = i;", "parallel"),
    "uneven rows": (lambda k, size: f"a[ld * i + {uneven(k)}] = i;", "guarded"),
    "conditions": (lambda k, size: f"if (ld > {k}) a[{2 * size} * i + {2 * k}] = i;", "parallel"),
    "strides": (lambda k, size: f"a[{k + 1} * i] = i;", "sequential"),
    "overlap at the end": (lambda k, size: f"a[{3 * size - 3} * i + {3 * k}] = i;", "sequential"),
}


def kernel_of(statements):
    heading = ("void f(int n, int ld, int *a, int *b) {", "#pragma nomp for", "for (int i = 0; i < n; i++) {")
    text = "\n".join([*heading, *statements, "}}"])
    return analyse_file("many.c", text=text).program.regions[0].kernel


@pytest.mark.parametrize("name", BODIES)
def test_the_pairs_of_pieces_that_isl_composes_grow_no_faster_than_the_statements(name, monkeypatch):
    statement, status = BODIES[name]
    compose, pairs = isl.Map.apply_range, []

    def counted(first, second):
        pairs[-1] += first.n_basic_map() * second.n_basic_map()
        return compose(first, second)

    for size in (70, 210):
        kernel = kernel_of(statement(k, size) for k in range(size))
        with monkeypatch.context() as patch:
            patch.setattr(isl.Map, "apply_range", counted)
            pairs.append(0)
            assert verdicts.analyse(kernel)[0].status == status
    assert 0 < pairs[1] <= 3.3 * pairs[0]


@pytest.mark.parametrize("seed", range(12))
def test_many_stores_are_parallel_exactly_when_no_two_offsets_are_strides_apart(seed):
    draw, stride = random.Random(seed), 1000
    residues = draw.sample(range(stride), 90) if seed % 4 < 2 else list(range(0, 900, 10))
    offsets = [residue + stride * draw.choice((0, 0, 0, 2)) for residue in residues]
    collides = seed % 2
    offsets += [draw.choice(offsets) + 3 * stride] * collides
    (verdict,) = verdicts.analyse(kernel_of(f"a[{stride} * i + {offset}] = i;" for offset in offsets))
    assert verdict.status == ("sequential" if collides else "parallel")
