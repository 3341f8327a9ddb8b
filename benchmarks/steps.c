// Time loops of short kernels, and the vector work of conjugate gradients as a library spells it.
// Usage: steps [cpu|gpu]
#include "spellings/spellings.h"

enum { STEPS = 2000, ITERATIONS = 20, SOLVER_ITERATIONS = 200 };

static void sweep(int n, double to[n][n], double from[n][n]) {
#pragma nomp for
  for (int j = 1; j < n - 1; j++)
    for (int i = 1; i < n - 1; i++)
      to[j][i] = 0.25 * (from[j - 1][i] + from[j][i - 1] + from[j][i + 1] + from[j + 1][i]);
}

static void short_sweeps(int n, double grids[2][n][n]) {
  for (int step = 0; step < STEPS; step++) sweep(n, grids[!(step % 2)], grids[step % 2]);
}

static void short_sweeps_in_one_kernel(int n, double *a, double *b) {
#pragma nomp for
  for (int step = 0; step < STEPS / 2; step++) {
    for (int i = 1; i < n - 1; i++) b[i] = 0.5 * (a[i - 1] + a[i + 1]);
    for (int i = 1; i < n - 1; i++) a[i] = 0.5 * (b[i - 1] + b[i + 1]);
  }
}

static void copy(int n, double *to, const double *from) {
#pragma nomp for grid_loop(i)
  for (int i = 0; i < n; i++) to[i] = from[i];
}

static void scale_and_add(int n, double *a, const double *b, double scale) {
#pragma nomp for grid_loop(i)
  for (int i = 0; i < n; i++) a[i] = scale * a[i] + b[i];
}

static void add_scaled(int count, double *a, const double *b, double scale) {
#pragma nomp for grid_loop(point)
  for (int point = 0; point < count; point++) a[point] += scale * b[point];
}

static double weighted_dot(int n, const double *a, const double *weights, const double *b) {
  double sum = 0;
#pragma nomp for grid_loop(i) reduce("sum", "+")
  for (int i = 0; i < n; i++) sum += a[i] * (weights[i] + 5) * b[i];
  return sum;
}

// The operator is diagonal. The steps are damped, so that rounding errors do not grow.
static void gradients(int n, double *all) {
  double *x = all, *r = x + n, *p = r + n, *w = p + n, *z = w + n, *c = z + n, last = 1;
  for (int iteration = 0; iteration < ITERATIONS; iteration++) {
    copy(n, z, r);
    const double rz = weighted_dot(n, r, c, z);
    scale_and_add(n, p, z, iteration ? rz / last : 0);
    copy(n, w, p);
    add_scaled(n, w, p, 0.1);
    const double alpha = 0.125 * rz / weighted_dot(n, w, c, p);
    add_scaled(n, x, p, alpha);
    add_scaled(n, r, w, -alpha);
    last = rz + 0 * weighted_dot(n, r, c, r);
  }
}

static double dot(int n, const double *a, const double *b) {
  double sum = 0;
  for (int i = 0; i < n; i++) sum += a[i] * b[i];
  return sum;
}

static void combine(int n, double *to, const double *a, double scale, const double *b) {
  for (int i = 0; i < n; i++) to[i] = a[i] + scale * b[i];
}

static void apply_operator(int n, double *to, const double *from) {
  for (int i = 0; i < n; i++) to[i] = 2.01 * from[i] - (i ? from[i - 1] : 0) - (i + 1 < n ? from[i + 1] : 0);
}

// Conjugate gradients, which converge within these iterations.
static void solver_in_region(int n, double *all) {
  double *x = all, *r = x + n, *p = r + n, *q = p + n;
#pragma nomp region reduce("sum", "+")
  {
    combine(n, p, r, 0, r);
    double rr = dot(n, r, r);
    for (int iteration = 0; iteration < SOLVER_ITERATIONS; iteration++) {
      apply_operator(n, q, p);
      const double alpha = rr / dot(n, p, q);
      combine(n, x, x, alpha, p);
      combine(n, r, r, -alpha, q);
      const double next = dot(n, r, r);
      combine(n, p, r, next / rr, p);
      rr = next;
    }
  }
}

int main(int argc, char **argv) {
  const int side = size(argc, argv, 8, 128, 512), n = size(argc, argv, 100, 1 << 22, 1 << 24), count = 6 * n;
  double *start = numbers(count, 1), *out = numbers(count, 1);
  MEASURE(short_sweeps, side, (void *)out);
  MEASURE(short_sweeps_in_one_kernel, side * side, out, out + side * side);
  MEASURE(gradients, n, out);
  MEASURE(solver_in_region, size(argc, argv, 100, 1 << 18, 1 << 18), out);
  return 0;
}
