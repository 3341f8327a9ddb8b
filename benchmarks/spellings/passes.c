// One pass over a square matrix, which leaves a value for each row or each column.
#include <math.h>

#include "spellings.h"

#define VECTORS int n, const double *a, const double *x, double *y

static void row_sums(VECTORS) {
#pragma nomp for
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) y[i] += a[(size_t)i * n + j];
}

static void row_sums_by_columns(VECTORS) {
#pragma nomp for
  for (int j = 0; j < n; j++) {
    const double weight = x[j];
    for (int i = 0; i < n; i++) y[i] += weight * a[(size_t)i * n + j];
  }
}

static void row_peaks(VECTORS) {
#pragma nomp for
  for (int i = 0; i < n; i++) {
    double peak = 0;
    for (int j = 0; j < n; j++) peak = fmax(peak, fabs(a[(size_t)i * n + j] - x[j]));
    y[i] = peak;
  }
}

static void row_counts(VECTORS) {
#pragma nomp for
  for (int i = 0; i < n; i++) {
    int count = 0;
    for (int j = 0; j < n; j++) count += a[(size_t)i * n + j] > x[j];
    y[i] = count;
  }
}

static void column_means(VECTORS) {
#pragma nomp for
  for (int j = 0; j < n; j++) {
    double sum = 0;
    for (int i = 0; i < n; i++) sum += a[(size_t)i * n + j];
    y[j] = sum / 4;
  }
}

static void column_sums_by_rows(VECTORS) {
#pragma nomp for
  for (int i = 0; i < n; i++) {
    const double *row = a + (size_t)i * n;
    for (int j = 0; j < n; j++) y[j] += x[i] * row[j];
  }
}

static void column_peaks(VECTORS) {
#pragma nomp for
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++)
      if (a[(size_t)i * n + j] > y[j]) y[j] = a[(size_t)i * n + j];
}

static void flat_row_sums(VECTORS) {
#pragma nomp for
  for (int at = 0; at < n * n; at++) y[at / n] += a[at] * x[at % n];
}

static void flat_column_sums(VECTORS) {
#pragma nomp for
  for (unsigned at = 0; at < (unsigned)n * n; at++) y[at % n] += a[at];
}

int main(int argc, char **argv) {
  const int n = size(argc, argv, 300, 4000, 12000), count = n, cells = n * n;
  double *a = numbers(cells, 1), *x = numbers(n, 2), *start = numbers(n, 3), *out = numbers(n, 3);
#pragma nomp update(to: a[0, cells], x[0, n])
  MEASURE(row_sums, n, a, x, out);
  MEASURE(row_sums_by_columns, n, a, x, out);
  MEASURE(row_peaks, n, a, x, out);
  MEASURE(row_counts, n, a, x, out);
  MEASURE(column_means, n, a, x, out);
  MEASURE(column_sums_by_rows, n, a, x, out);
  MEASURE(column_peaks, n, a, x, out);
  MEASURE(flat_row_sums, n, a, x, out);
  MEASURE(flat_column_sums, n, a, x, out);
  return 0;
}
