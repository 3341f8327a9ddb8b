// loopy moves a loop whose unsigned bound has wrapped out of the empty loop around it.
#include <limits.h>
#include <stdio.h>
static void f(int n, const double *a, double *c, const unsigned *count) {
  for (int e = 0; e < n; e++) {
    unsigned m = count[e];
#pragma nomp for loopy_swapped(i, j)
    for (unsigned i = 0; i < m; i++)
      for (unsigned j = 0; j < m - 1; j++) c[i] += a[j];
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
