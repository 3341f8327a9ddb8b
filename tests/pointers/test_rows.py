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


def test_the_host_follows_a_fixed_chain_of_pointers(tmp_path):
    source = tmp_path / "chain.c"
    source.write_text(
        "struct link { struct link *next; double *x; };\n"
        "void f(struct link *s, int n) {\n"
        "#pragma nomp for\n"
        "  for (int i = 0; i < n; i++) s->next->x[i] = s->next->next->x[i];\n"
        "}\n"
    )
    assert "s->next->x[i] = s->next->next->x[i]" in support.run("nomp", "explain", source).stdout
