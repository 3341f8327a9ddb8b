// Loops whose speed depends on the order that the scheduler finds. `n` is the first argument.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define SQUARES int n, double *a, const double *b, double *y

static void outer_products(SQUARES) {
#pragma nomp for name("outer_products")
  for (int k = 0; k < n; k++)
    for (int i = 0; i < n; i++) {
      const double factor = 2 * b[i * n + k];
      for (int j = 0; j <= i; j++) a[i * n + j] += factor * b[j * n + k];
    }
}

static void by_columns(SQUARES) {
#pragma nomp for name("by_columns")
  for (int j = 0; j < n; j++)
    for (int i = 0; i < n; i++) y[i] += b[i * n + j];
}

static void with_scratch(SQUARES) {
#pragma nomp for name("with_scratch")
  for (int i = 0; i < n; i++) {
    for (int j = 0; j < n; j++) y[j] = a[i * n + j] + 1;
    for (int j = 0; j < n; j++) a[i * n + j] = y[n - 1 - j];
  }
}

static void substitution(SQUARES) {
#pragma nomp for name("substitution")
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++)
      for (int k = 0; k < i; k++) a[i * n + j] = fmax(a[i * n + j] - 1, b[i * n + k] + a[k * n + j]);
}

static void closure(SQUARES) {
#pragma nomp for name("closure")
  for (int k = 0; k < n; k++)
    for (int i = 0; i < n; i++)
      for (int j = 0; j < n; j++) a[i * n + j] = fmin(a[i * n + j], fabs(a[i * n + k] + a[k * n + j]));
}

static void sweeps(SQUARES) {
#pragma nomp for name("sweeps")
  for (int t = 0; t < n / 2; t++)
    for (int i = 1; i < n - 1; i++)
      for (int j = 1; j < n - 1; j++)
        a[i * n + j] = (a[i * n + j - n] + a[i * n + j - 1] + a[i * n + j + 1] + a[i * n + j + n]) / 3.9;
}

static void bins(SQUARES, const int *fill) {
#pragma nomp for name("bins")
  for (int bin = 0; bin < n * n / 8 - 1; bin++)
    for (int k = 0; k < fill[bin]; k++) a[8 * bin + k] = a[8 * bin + k] / 2 + bin;
}

static void until_settled(SQUARES) {
#pragma nomp for name("until_settled")
  for (int turn = 0; turn < 1000000000; turn++) {
    int changed = 0;
    for (int at = 0; at < n * n; at++)
      if (a[at] > -4) a[at] -= 2, changed = 1;
    if (!changed) break;
    y[0] += turn;
  }
}

static void chain(SQUARES) {
  double last = 0;
#pragma nomp for name("chain")
  for (int at = 3; at < n * n; at++) last = a[at] = a[at - 1] / 2 + b[at];
#pragma nomp for name("store")
  for (int at = 0; at < 1; at++) y[at] = last;
}

int main(int argc, char **argv) {
  const int n = atoi(argv[1]), count = n * n;
  double *a = malloc(count * sizeof *a), *b = malloc(count * sizeof *b), *y = malloc(n * sizeof *y);
  int *fill = malloc(count * sizeof *fill);
  for (int job = 0; job < 10; job++) {
    for (int at = 0; at < count; at++) a[at] = at * 7 % 11 - 5, b[at] = at * 5 % 7 - 3, y[at % n] = at % 3;
    for (int at = 0; at < count; at++) fill[at] = at % 9 + (job == 7 && at == 8 ? 3 : 0);
#pragma nomp update(to: a[0, count], b[0, count], y[0, n], fill[0, count])
    void (*plain[])(SQUARES) = {outer_products, by_columns, with_scratch, substitution, closure, sweeps, 0, 0, until_settled, chain};
    if (argc > 2 && job != atoi(argv[2])) continue;
    if (plain[job]) plain[job](n, a, b, y);
    else bins(n, a, b, y, fill);
#pragma nomp update(from: a[0, count], y[0, n])
    double sum = 0;
    for (int at = 0; at < count; at++) sum += a[at] * (at % 13 + 1) + y[at % n];
    printf("%d %.17g\n", job, sum);
  }
#pragma nomp finalize
  return 0;
}
