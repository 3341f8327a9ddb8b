import sys

import support

SCRIPT = """
import nomp
import numpy as np

count = nomp.kernel('''
void count(int n, const int keys[n], int *bins) {
  for (int i = 0; i < n; i++)
#pragma nomp atomic
    bins[keys[i]] += 3;
}''', "cpu")
for n in (2_000_000, 200_000):
    keys = np.random.default_rng(0).integers(200_000, size=n, dtype=np.int32)
    bins = np.ones(200_000, np.int32)
    count(keys, bins)
    is_right = (bins == 1 + 3 * np.bincount(keys, minlength=200_000)).all()
    print(is_right, "__atomic" in count.source, "v_bin " in count.source)
"""


def test_a_large_histogram_gets_copies_or_one_thread():
    said = support.run(sys.executable, "-c", SCRIPT, env={"OMP_NUM_THREADS": 3}).stdout
    assert said.splitlines() == ["True True True", "True False False"]
