/* The vector work of a solver whose kernels have scripts, but for its sum. */
#include <stdio.h>
#include <stdlib.h>

enum { N = 1 << 17 };
static double x[N], r[N], p[N], twin[N], *work;

static void add_scaled(double *to, const double *from, double scale, unsigned n) {
#pragma nomp for name("add_scaled") transform("sweeps", "blocks")
  for (unsigned i = 0; i < n; i++) to[i] += scale * from[i];
}

static void mask(double *values, int n) {
#pragma nomp for name("mask") transform("sweeps", "blocks")
  for (int i = 0; i < n; i++)
    if (i == 0) values[i] = 0;
}

static void halve(double *values, int n) {
#pragma nomp for name("halve") grid_loop(i)
  for (int i = 0; i < n; i++) values[i] /= 2;
}

static double dot(const double *a, const double *b, int n) {
  work[0] = 0;
#pragma nomp for name("dot") reduce("work", "+")
  for (int i = 0; i < n; i++) work[0] += a[i] * b[i];
  return work[0];
}

/* Its script reads `to` in place of `source`, and the caller passes what makes that right. */
static void rewritten(double *to, const double *source, int n) {
#pragma nomp for name("rewritten") transform("sweeps", "in_place")
  for (int i = 0; i < n; i++) to[i] = source[i];
}

int main(void) {
  work = malloc(sizeof *work);
  for (int i = 0; i < N; i++) twin[i] = p[i] = r[i] = 1 + i % 7;
#pragma nomp update(to: x, r, p, twin)
  for (int step = 1; step <= 60; step++) {
    rewritten(p, twin, N);
    add_scaled(x, p, 1.0 / step, N);
    add_scaled(r, x, -0.5 / step, N);
    mask(r, N);
    halve(x, N);
    printf("%.12g\n", dot(r, x, N));
  }
}
