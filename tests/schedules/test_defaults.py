from pathlib import Path

import pytest
import support

SHAPES = Path(__file__).with_name("shapes.c")


def test_every_shape_is_right_and_parallel(backend, tmp_path):
    outcome = support.check_against_cc(SHAPES, tmp_path, backend)
    assert set(outcome.kernels) - outcome.parallel == {"shifted"}  # its last call overlaps partly
    if backend == "cpu":
        for size in (0, 1):
            want = support.run(tmp_path / "plain", size).stdout
            support.assert_same_output(want, support.execute(tmp_path / "program", backend, size).stdout)


@pytest.mark.parametrize(
    "source", [SHAPES, support.ROOT / "tests/corpus/faults/column_sums_and_trace_race.c"]
)
def test_work_groups_neither_race_nor_stray(source, tmp_path):
    support.require("oclgrind")
    program = support.build(source, tmp_path / "program")
    done = support.run("oclgrind", "--data-races", program, 20, env={"NOMP_BACKEND": "opencl"})
    want = support.run(support.build(source, tmp_path / "plain", compiler="cc"), 20).stdout
    support.assert_same_output(want, done.stdout)
    assert done.stderr == ""


def test_subscripts_past_two_to_the_31_use_wide_indices(backend, tmp_path):
    source = """
    #include <stdio.h>
    #include <stdlib.h>
    int main(void) {
      const long first = 3000000000, n = 5000;
      char *piece = calloc(n, 1), *a = piece - first;
    #pragma nomp update(to: a[first, first + n])
    #pragma nomp for name("far")
      for (long i = first; i < first + n; i++) a[i] = i % 101;
    #pragma nomp update(from: a[first, first + n])
      printf("%d %d\\n", piece[0], piece[n - 1]);
    }"""
    assert support.check_against_cc(source, tmp_path, backend, flags=["-w"]).parallel == {"far"}


def test_a_field_changed_through_another_pointer_is_an_error(tmp_path):
    (tmp_path / "field.c").write_text("""
    struct counter { int step, total; };
    static void run(struct counter *c, int *p, int *out) {
    #pragma nomp for
      for (int i = 0; i < 2; i++) { out[i] = c->step; p[i] += 1; }
    }
    int main(void) {
      struct counter c[1] = {{1, 2}};
      int out[2];
    #pragma nomp update(to: c, out)
      run(c, &c->step, out);
    }""")
    done = support.run(support.build(tmp_path / "field.c", tmp_path / "field"), status=1)
    assert "reads `c->step` once, but may change it through `p`" in done.stderr
