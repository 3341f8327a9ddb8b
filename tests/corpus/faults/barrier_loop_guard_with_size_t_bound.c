// A test skips a loop of barriers whose bound, half of a `size_t`, would wrap.
#include <limits.h>
#include <stdio.h>
#include <stddef.h>
static void f(int n, const double *a, double *c, const unsigned *count) {
#pragma nomp for
  for (int i = 0; i < n; i++) {
    double w[64];
    for (int k = 0; k < 64; k++) w[k] = 0;
    size_t len = count[i];
    if (len > 0)
      for (size_t j = 0; j < (len - 1) / 2; j++) {
        double t[64];
        for (int k = 0; k < 64; k++) t[k] = a[i + j + k];
        for (int k = 0; k < 64; k++) w[k] += t[63 - k];
      }
    for (int k = 0; k < 64; k++) c[i * 64 + k] = w[k];
  }
}
int main(void) {
  static double a[1000], c[70 * 64];
  static unsigned count[70];
  for (int i = 0; i < 1000; i++) a[i] = i % 7;
  for (int i = 0; i < 70; i++) count[i] = i % 5 * 3;
#pragma nomp update(to: a, c, count)
  f(70, a, c, count);
#pragma nomp update(from: c)
  printf("%g %g\n", c[0], c[3 * 64 + 1]);
}
