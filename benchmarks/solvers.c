// Factorisations, triangular solves and recurrences, each in place on a square matrix.
#include <math.h>

#include "spellings/spellings.h"

#define SQUARE int n, double a[n][n]

static void lu_by_elimination(SQUARE) {
#pragma nomp for
  for (int k = 0; k < n - 1; k++)
    for (int i = k + 1; i < n; i++) {
      const double factor = a[i][k] / a[k][k];
      a[i][k] = factor;
      for (int j = k + 1; j < n; j++) a[i][j] -= factor * a[k][j];
    }
}

static void lu_by_columns(SQUARE) {
#pragma nomp for
  for (int j = 0; j < n; j++) {
    for (int k = 0; k < j; k++)
      for (int i = k + 1; i < n; i++) a[i][j] -= a[i][k] * a[k][j];
    for (int i = j + 1; i < n; i++) a[i][j] /= a[j][j];
  }
}

static void cholesky(SQUARE) {
#pragma nomp for
  for (int i = 0; i < n; i++)
    for (int j = 0; j <= i; j++) {
      double rest = a[i][j];
      for (int k = 0; k < j; k++) rest -= a[i][k] * a[j][k];
      if (i == j) a[i][i] = sqrt(rest);
      else a[i][j] = rest / a[j][j];
    }
}

static void forward_substitution(SQUARE, const double l[n][n]) {
#pragma nomp for
  for (int column = 0; column < n; column++)
    for (int i = 0; i < n; i++) {
      for (int k = 0; k < i; k++) a[i][column] -= l[i][k] * a[k][column];
      a[i][column] /= l[i][i];
    }
}

static void back_substitution(SQUARE, const double u[n][n]) {
#pragma nomp for
  for (int k = n - 1; k >= 0; k--) {
    for (int j = 0; j < n; j++) a[k][j] /= u[k][k];
    for (int i = k - 1; i >= 0; i--)
      for (int j = 0; j < n; j++) a[i][j] -= u[i][k] * a[k][j];
  }
}

static void shortest_paths(SQUARE) {
#pragma nomp for
  for (int k = 0; k < n; k++)
    for (int i = 0; i < n; i++)
      for (int j = 0; j < n; j++)
        if (a[i][k] + a[k][j] < a[i][j]) a[i][j] = a[i][k] + a[k][j];
}

static void gauss_seidel(SQUARE, int sweeps) {
#pragma nomp for
  for (int sweep = 0; sweep < sweeps; sweep++)
    for (int i = 1; i < n - 1; i++)
      for (int j = 1; j < n - 1; j++) a[i][j] = 0.25 * (a[i - 1][j] + a[i][j - 1] + a[i + 1][j] + a[i][j + 1]);
}

static void time_warping(SQUARE) {
#pragma nomp for
  for (int i = 1; i < n; i++)
    for (int j = 1; j < n; j++) a[i][j] += fmin(a[i - 1][j - 1], fmin(a[i - 1][j], a[i][j - 1]));
}

static void summed_area(SQUARE) {
#pragma nomp for
  for (int i = 1; i < n; i++)
    for (int j = 1; j < n; j++) a[i][j] += a[i - 1][j] + a[i][j - 1] - a[i - 1][j - 1];
}

static void running_mean(SQUARE) {
  double *values = a[0];
#pragma nomp for
  for (int at = 1; at < n * n; at++) values[at] = 0.5 * (values[at] + values[at - 1]);
}

int main(int argc, char **argv) {
  const int n = size(argc, argv, 200, 1000, 2000), count = n * n;
  double *start = numbers(count, 1), *out = numbers(count, 1);
  for (int i = 0; i < n; i++)
    for (int j = 0; j <= i; j++) start[i * n + j] = start[j * n + i] = start[i * n + j] + (i == j ? 9 * n : 5);
#pragma nomp update(to: start[0, count])
  MEASURE(lu_by_elimination, n, (void *)out);
  MEASURE(lu_by_columns, n, (void *)out);
  MEASURE(cholesky, n, (void *)out);
  MEASURE(forward_substitution, n, (void *)out, (void *)start);
  MEASURE(back_substitution, n, (void *)out, (void *)start);
  MEASURE(shortest_paths, n, (void *)out);
  MEASURE(gauss_seidel, n, (void *)out, 100);
  MEASURE(time_warping, n, (void *)out);
  MEASURE(summed_area, n, (void *)out);
  MEASURE(running_mean, n, (void *)out);
  return 0;
}
