// Walks along rows and down columns, and products blocked by hand. Usage: walks SIZE [JOB]
#include <stdio.h>
#include <stdlib.h>

#define ARRAYS int n, const double *a, const double *x, double *c

static void two_passes(ARRAYS) {
#pragma nomp for name("two_passes")
  for (int i = 0; i < n; i++) {
    double sum = 0, spread = 0;
    for (int k = 0; k < n; k++) sum += a[i * n + k];
    for (int k = n - 1; k >= 0; k--) spread += (a[i * n + k] - sum) * x[k];
    c[i] = spread;
  }
}

static void running_sums(ARRAYS) {
#pragma nomp for name("running_sums")
  for (int i = 0; i < n; i++)
    for (int k = 1; k < n; k++) c[i * n + k] = c[i * n + k - 1] + a[i * n + k];
}

static void triangle_down(ARRAYS) {
#pragma nomp for name("triangle_down")
  for (int j = 0; j < n; j++)
    for (int i = j; i < n; i++) c[j] += a[i * n + j] * x[i];
}

// The last column's count would lie before the array, and is never touched.
static void rare_counts(ARRAYS) {
#pragma nomp for name("rare_counts")
  for (int j = 0; j < n; j++)
    for (int i = 0; i < n; i++)
      if (j < n - 1 && a[i * n + j] > x[i]) c[n - 2 - j] += 1;
}

static void table(ARRAYS) {
#pragma nomp for name("table")
  for (int i = 1; i < n; i++)
    for (int j = 1; j < n; j++)
      c[i * n + j] = a[i * n + j] + (c[i * n + j - 1] > c[(i - 1) * n + j] ? c[i * n + j - 1] : c[(i - 1) * n + j]);
}

static void held_blocks(ARRAYS) {
  const int rows = 8 + n % 2, depth = 24 + n % 2;
#pragma nomp for name("held_blocks")
  for (int ii = 0; ii < n; ii += rows)
    for (int kk = 0; kk < n; kk += depth)
      for (int i = ii; i < ii + rows && i < n; i++)
        for (int j = 0; j < n; j++) {
          double sum = c[i * n + j];
          for (int k = kk; k < kk + depth && k < n; k++) sum += a[i * n + k] * a[k * n + j];
          c[i * n + j] = sum;
        }
}

static void partial_sums(ARRAYS) {
#pragma nomp for name("partial_sums")
  for (int row = 0; row < n / 16; row++)
    for (int column = 0; column < n / 16; column++)
      for (int layer = 0; layer < n / 16; layer++)
        for (int i = 16 * row; i < 16 * row + 16; i++)
          for (int j = 16 * column; j < 16 * column + 16; j++) {
            double sum = 0;
            for (int k = 0; k < 16; k++) sum += a[i * n + 16 * layer + k] * a[(16 * layer + k) * n + j];
            c[i * n + j] -= sum;
          }
}

static void tridiagonal(ARRAYS) {
  const int m = 21 + n % 2;
#pragma nomp for name("tridiagonal")
  for (int i = 0; i < n * n / m; i++) {
    double factor[32] = {1};
    for (int k = 1; k < m; k++) factor[k] = -factor[k - 1], c[i * m + k] = a[i * m + k] - c[i * m + k - 1];
    for (int k = m - 2; k >= 0; k--) c[i * m + k] -= factor[k] * c[i * m + k + 1];
  }
}

static void channels_last(ARRAYS) {
  const int channels = 33 + n % 2, pixels = 40 + n % 3;
#pragma nomp for name("channels_last")
  for (int image = 0; image < n * n / (channels * pixels); image++)
    for (int k = 0; k < channels; k++)
      for (int p = 0; p < pixels; p++) c[(image * pixels + p) * channels + k] = a[(image * channels + k) * pixels + p];
}

static void nearest(ARRAYS) {
  const int d = 11 + n % 2;
#pragma nomp for name("nearest")
  for (int i = 0; i < n * n / d; i++) {
    double least = 1e9;
    for (int centre = 0; centre < n / 2; centre++) {
      double sum = 0;
      for (int k = 0; k < d; k++) sum += (a[i * d + k] - x[centre + k]) * (a[i * d + k] - x[centre + k]);
      if (sum < least) least = sum, c[i] = centre;
    }
  }
}

int main(int argc, char **argv) {
  void (*jobs[])(ARRAYS) = {two_passes, running_sums, triangle_down, rare_counts, table, held_blocks, partial_sums,
                            tridiagonal, channels_last, nearest};
  const int n = atoi(argv[1]), count = n * n;
  double *a = malloc(count * sizeof *a), *x = malloc(n * sizeof *x), *c = calloc(count, sizeof *c);
  for (int at = 0; at < count; at++) a[at] = at * 7 % 11 - 5;
  for (int at = 0; at < n; at++) x[at] = at % 5 - 1;
#pragma nomp update(to: a[0, count], x[0, n], c[0, count])
  for (int job = 0; job < 10; job++) {
    if (argc > 2 && job != atoi(argv[2])) continue;
    jobs[job](n, a, x, c);
#pragma nomp update(from: c[0, count])
    double sum = 0;
    for (int at = 0; at < count; at++) sum += c[at] * (at % 13 + 1);
    printf("%.0f\n", sum);
  }
}
