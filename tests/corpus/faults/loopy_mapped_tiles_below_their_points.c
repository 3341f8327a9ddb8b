// loopy puts the mapped tiles of `i` inside the loop over their points, which runs `i` as 1, 5, 9, 2, 6, ...
// may-refuse: b
#include <stdio.h>
static void f(int n, long *b, long *c) {
#pragma nomp for loopy_tiles_sunk(i, j)
  for (int i = 1; i < n - 1; i++) {
    b[i] = i;
    for (int j = 1; j < i; j++) c[i * 40 + j] += b[j];
  }
}
int main(void) {
  static long b[40], c[40 * 40];
#pragma nomp update(to: b, c)
  f(23, b, c);
#pragma nomp update(from: c)
  for (int j = 1; j < 21; j++) printf("%ld\n", c[21 * 40 + j]);
}
