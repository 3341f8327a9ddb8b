// Only a test that differs between lanes skips a loop whose bound is INT_MAX.
// may-refuse: bad-step
#include <limits.h>
#include <stdio.h>
static void f(int n, const double *a, double *c, const unsigned *count) {
#pragma nomp for swapped(i, j)
  for (int e = 0; e < n; e++) {
    int len = count[e] ? count[e] : INT_MAX;
    for (int i = 0; i < 16; i++)
      if (count[e] > i)
        for (int j = 0; j < len; j++) c[e * 16 + i] += a[j] * a[i + j];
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
