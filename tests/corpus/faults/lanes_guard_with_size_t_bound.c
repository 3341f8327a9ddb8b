// Only loaded flags skip a loop whose bound has wrapped for the whole launch.
#include <stdio.h>
#include <stddef.h>
static void f(int n, size_t width, const int *active, const double *a, double *c) {
#pragma nomp for
  for (int i = 0; i < n; i++) {
    double s = 0;
    if (active[i])
      for (size_t j = 0; j < (width - 1) / 2; j++) s += a[i + j];
    c[i] = s;
  }
}
int main(void) {
  static double a[4000], c[3150];
  static int active[3150];
#pragma nomp update(to: a, c, active)
  f(3150, 0, active, a, c);
#pragma nomp update(from: c)
  printf("%g\n", c[5]);
}
