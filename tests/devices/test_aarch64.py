"""nomp-cc follows Arm's ABI. The host code asserts that nomp and the compiler agree on each layout."""

import shutil

import pytest
import support

COMPILER = "aarch64-linux-gnu-gcc"
PROGRAM = """
#include <arm_neon.h>
#include <math.h>
struct flags { char first; long : 5; char last; };
void clear(struct flags *all, long double *wide, int n) {
#pragma nomp for
  for (int i = 0; i < n; i++) {
    char are_unsigned['\\xff' > 0 && L'\\xffffffff' > 0 ? 1 : -1];
    all[i].last = sizeof are_unsigned;
    wide[i] = sqrtl(i);
  }
}
"""


@pytest.mark.skipif(not shutil.which(COMPILER), reason="needs a compiler for aarch64")
def test_a_kernel_reads_as_on_arm(tmp_path):
    (source := tmp_path / "clear.c").write_text(PROGRAM)
    done = support.run("nomp-cc", "-c", source, "-o", tmp_path / "clear.o", env={"NOMP_CC": COMPILER})
    assert done.stderr == ""
