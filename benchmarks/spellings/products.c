// n^3 multiply-adds of dense matrices.
#include "spellings.h"

#define MATRICES int n, const double *a, const double *b, double *c
enum { BLOCK = 32, LONGEST = 4096 };

static void textbook(MATRICES) {
#pragma nomp for
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) {
      double sum = 0;
      for (int k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
      c[i * n + j] = sum;
    }
}

static void column_major(MATRICES) {
#pragma nomp for
  for (size_t j = 0; j < (size_t)n; j++)
    for (size_t k = 0; k < (size_t)n; k++) {
      double factor = 2 * b[k + j * n];
      for (size_t i = 0; i < (size_t)n; i++) c[i + j * n] += factor * a[i + k * n];
    }
}

static void rank_one_updates(int n, const double a[n][n], const double b[n][n], double c[n][n]) {
#pragma nomp for
  for (int k = n - 1; k >= 0; k--)
    for (int j = 0; j < n; j++)
      for (int i = 0; i < n; i++) c[i][j] -= a[k][i] * b[k][j];
}

static int least(int a, int b) { return a < b ? a : b; }

static void blocked(MATRICES) {
#pragma nomp for
  for (int ii = 0; ii < n; ii += BLOCK)
    for (int kk = 0; kk < n; kk += BLOCK)
      for (int jj = 0; jj < n; jj += BLOCK)
        for (int i = ii; i < least(ii + BLOCK, n); i++)
          for (int k = kk; k < least(kk + BLOCK, n); k++)
            for (int j = jj; j < jj + BLOCK && j < n; j++) c[i * n + j] += a[i * n + k] * b[k * n + j];
}

static void blocked_with_guards(MATRICES) {
#pragma nomp for
  for (int ii = 0; ii < n; ii += BLOCK)
    for (int jj = 0; jj < n; jj += BLOCK)
      for (int kk = 0; kk < n; kk += BLOCK)
        for (int i = 0; i < BLOCK; i++)
          for (int j = 0; j < BLOCK; j++)
            for (int k = 0; k < BLOCK; k++)
              if (ii + i < n && jj + j < n && kk + k < n)
                c[(ii + i) * n + jj + j] += a[(ii + i) * n + kk + k] * b[(kk + k) * n + jj + j];
}

static void blocked_with_sums(MATRICES, int rows, int depth) {
#pragma nomp for
  for (int ii = 0; ii < n; ii += rows)
    for (int kk = 0; kk < n; kk += depth)
      for (int i = ii; i < least(ii + rows, n); i++)
        for (int j = 0; j < n; j++) {
          double sum = c[i * n + j];
          for (int k = kk; k < least(kk + depth, n); k++) sum += a[i * n + k] * b[k * n + j];
          c[i * n + j] = sum;
        }
}

static double dot(int n, const double *x, const double *y, int stride) {
  double sum = 0;
  for (int k = 0; k < n; k++, y += stride) sum += *x++ * *y;
  return sum;
}

static void with_dots(MATRICES) {
#pragma nomp for
  for (long at = 0; at < (long)n * n; at++) c[at] = dot(n, a + at / n * n, b + at % n, n);
}

static void add_multiple(int n, double factor, const double *x, double *y) {
  for (int j = 0; j < n; j++) y[j] += factor * x[j];
}

static void with_row_updates(MATRICES) {
#pragma nomp for
  for (int i = 0; i < n; i++)
    for (int k = 0; k < n; k++) add_multiple(n, a[i * n + k], b + k * n, c + i * n);
}

static void with_row_buffer(MATRICES) {
#pragma nomp for
  for (int i = 0; i < n; i++) {
    double row[LONGEST];
    for (int j = 0; j < n; j++) row[j] = 0;
    for (int k = 0; k < n; k++)
      for (int j = 0; j < n; j++) row[j] += a[i * n + k] * b[k * n + j];
    for (int j = 0; j < n; j++) c[i * n + j] = row[j];
  }
}

static void dense_layer(MATRICES) {
#pragma nomp for
  for (int i = 0; i < n; i++) {
    for (int j = 0; j < n; j++) c[i * n + j] = a[j];
    for (int k = 0; k < n; k++)
      for (int j = 0; j < n; j++) c[i * n + j] += a[i * n + k] * b[j * n + k];
    for (int j = 0; j < n; j++)
      if (c[i * n + j] < 0) c[i * n + j] = 0;
  }
}

static void two_halves(MATRICES) {
  const int half = n / 2;
#pragma nomp for
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) {
      double first = 0, second = 0;
      for (int k = 0; k < half; k++) {
        first += a[i * n + k] * b[k * n + j];
        second += a[i * n + half + k] * b[(half + k) * n + j];
      }
      c[i * n + j] = first - second;
    }
}

static void two_triangles(MATRICES) {
#pragma nomp for
  for (int i = 0; i < n; i++)
    for (int k = 0; k < n; k++) {
      for (int j = 0; j <= i; j++) c[i * n + j] += a[i * n + k] * a[j * n + k];
      for (int j = i + 1; j < n; j++) c[i * n + j] += b[i * n + k] * b[j * n + k];
    }
}

static void symmetric(MATRICES) {
#pragma nomp for
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) {
      for (int k = 0; k <= i; k++) c[i * n + j] += a[i * n + k] * b[k * n + j];
      for (int k = i + 1; k < n; k++) c[i * n + j] += a[k * n + i] * b[k * n + j];
    }
}

static void batch_of_four(MATRICES) {
  const int m = n / 2;
#pragma nomp for
  for (int k = 0; k < n; k++)
    for (int each = 0; each < 4; each++)
      for (int i = 0; i < m; i++)
        for (int j = 0; j < m; j++)
          c[(each * m + i) * m + j] += a[(each % 2 * m + i) * n + k] * b[k * n + each / 2 * m + j];
}

static void unrolled(MATRICES) {
#pragma nomp for
  for (int i = 0; i < n; i++)
    for (int k = 0; k < n; k++) {
      const double factor = a[i * n + k];
      int j = 0;
      for (; j + 1 < n; j += 2) {
        c[i * n + j] += factor * b[k * n + j];
        c[i * n + j + 1] += factor * b[k * n + j + 1];
      }
      for (; j < n; j++) c[i * n + j] += factor * b[k * n + j];
    }
}

static void with_offsets(MATRICES) {
#pragma nomp for
  for (int i = 0; i < n; i++)
    for (int k = 0; k < n; k++)
      for (int to = i * n, from = k * n; to < (i + 1) * n; to++, from++) c[to] += a[i * n + k] * b[from];
}

static void with_column(MATRICES) {
#pragma nomp for
  for (int j = 0; j < n; j++) {
    double column[n];
    for (int k = 0; k < n; k++) column[k] = b[k * n + j];
    for (int i = 0; i < n; i++) c[i * n + j] = dot(n, a + i * n, column, 1);
  }
}

static void skipping(MATRICES) {
#pragma nomp for
  for (int i = 0; i < n; i++)
    for (int k = 0; k < n; k++)
      if (a[i * n + k] != 0) add_multiple(n, a[i * n + k], b + k * n, c + i * n);
}

int main(int argc, char **argv) {
  const int n = size(argc, argv, 150, 640, 2560), count = n * n;
  double *a = numbers(count, 1), *b = numbers(count, 2), *start = numbers(count, 3), *out = numbers(count, 3);
#pragma nomp update(to: a[0, count], b[0, count])
  MEASURE(textbook, n, a, b, out);
  MEASURE(column_major, n, a, b, out);
  MEASURE(rank_one_updates, n, (void *)a, (void *)b, (void *)out);
  MEASURE(blocked, n, a, b, out);
  MEASURE(blocked_with_guards, n, a, b, out);
  MEASURE(blocked_with_sums, n, a, b, out, 48, 100);
  MEASURE(with_dots, n, a, b, out);
  MEASURE(with_row_updates, n, a, b, out);
  MEASURE(with_row_buffer, n, a, b, out);
  MEASURE(dense_layer, n, a, b, out);
  MEASURE(two_halves, n, a, b, out);
  MEASURE(two_triangles, n, a, b, out);
  MEASURE(symmetric, n, a, b, out);
  MEASURE(batch_of_four, n, a, b, out);
  MEASURE(unrolled, n, a, b, out);
  MEASURE(with_offsets, n, a, b, out);
  MEASURE(with_column, n, a, b, out);
  MEASURE(skipping, n, a, b, out);
  return 0;
}
