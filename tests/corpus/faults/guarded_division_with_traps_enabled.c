// The arm of `?:` that is not chosen is not evaluated, so it raises no floating-point trap.
#define _GNU_SOURCE
#include <fenv.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  int n = 1000;
  double *x = malloc(n * sizeof *x), *y = calloc(n, sizeof *y);
  for (int i = 0; i < n; i++)
    x[i] = i % 3 - 1;
  feenableexcept(FE_DIVBYZERO | FE_INVALID);
#pragma nomp update(to: x[0, n], y[0, n])
#pragma nomp for
  for (int i = 0; i < n; i++)
    y[i] = x[i] > 0 ? sqrt(x[i]) + 1 / x[i] : 0;
#pragma nomp update(from: y[0, n])
  printf("%g %g\n", y[0], y[2]);
  return 0;
}
