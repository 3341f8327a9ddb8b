from pathlib import Path

import pytest
import support

HERE = Path(__file__).parent
FLAGS = ["-fnomp-openmp", "-fopenacc"]


def functions(names):
    return {name.partition("_")[0] for name in names}


def test_loaded_pointers_are_followed_with_no_data_clause(tmp_path, backend):
    outcome = support.check_against_cc(HERE / "unmapped_rows.c", tmp_path, backend, flags=FLAGS)
    expected = {"product", "cube", "lists", "search", "cells", "words", "counts", "triangle"}
    assert functions(outcome.parallel) == expected


def test_only_rows_that_lie_apart_make_a_loop_parallel(tmp_path, backend):
    outcome = support.check_against_cc(HERE / "mapped_rows.c", tmp_path, backend, flags=FLAGS)
    assert functions(outcome.kernels) - functions(outcome.parallel) == {"tangled", "flat"}


@pytest.mark.parametrize("mistake", ["unmapped", "long"])
def test_an_access_outside_every_mapped_row_is_an_error(tmp_path, backend, mistake):
    program = support.build(HERE / "mapped_rows.c", tmp_path / "program", *FLAGS)
    done = support.run(program, mistake, env={"NOMP_BACKEND": backend}, status=1)
    assert "kernel `apart` used `to[]`" in done.stderr
    assert not done.stdout
