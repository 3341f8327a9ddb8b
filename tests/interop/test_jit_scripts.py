import support

PROGRAM = """
#include <nomp.h>
#include <stdio.h>
int main(void) {
  const char *clauses[] = {"transform", "faulty", "tile", 0};
  const char *source = "void zero(int *a) { for (int i = 0; i < 8; i++) a[i] = 0; }";
  int id = -1, error = nomp_jit(&id, source, clauses, 1, "a", sizeof(int), NOMP_PTR);
  printf("%d %d\\n", id, nomp_get_err_no(error) == NOMP_PY_CALL_FAILURE);
}"""


def test_nomp_jit_reports_a_script_that_raises(tmp_path):
    (tmp_path / "main.c").write_text(PROGRAM)
    (tmp_path / "faulty.py").write_text("def tile(knl, context): return undefined")
    done = support.run(support.build(tmp_path / "main.c", tmp_path / "main", "-lnomp"), cwd=tmp_path)
    assert done.stdout == "-1 1\n"
    assert "NameError" in done.stderr
