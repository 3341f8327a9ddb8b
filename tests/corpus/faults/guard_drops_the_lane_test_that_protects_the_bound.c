// Only a test that differs between lanes keeps an unsigned bound from wrapping.
// may-refuse: bad-step
#include <limits.h>
#include <stdio.h>
static void f(int n, const double *a, double *c, const unsigned *count) {
#pragma nomp for swapped(i, j)
  for (int e = 0; e < n; e++) {
    unsigned len = count[e];
    for (int i = 0; i < 16; i++)
      if (i < len && len <= 16)
        for (unsigned j = 0; j < len - 1; j++) c[e * 16 + i] += a[j] * a[i + j];
  }
}
int main(void) {
  static double a[100], c[200 * 16];
  static unsigned count[200];
  for (int i = 0; i < 100; i++) a[i] = i % 7;
  for (int i = 0; i < 200; i++) count[i] = i % 5 * 3;
#pragma nomp update(to: a, c, count)
  f(200, a, c, count);
#pragma nomp update(from: c)
  printf("%g %g\n", c[0], c[3 * 16 + 1]);
}
