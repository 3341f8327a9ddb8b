/* Conjugate gradients in a region, as a library spells them. The argument is the number of rows. */
#include <stdio.h>
#include <stdlib.h>

static double dot(int n, const double *a, const double *b) {
  double sum = 0;
  for (int i = 0; i < n; i++) sum += a[i] * b[i];
  return sum;
}

static void combine(int n, double *to, const double *a, double scale, const double *b) {
  for (int i = 0; i < n; i++) to[i] = a[i] + scale * b[i];
}

static void multiply(int n, const int *rows, const int *columns, const double *values, const double *p, double *q) {
  for (int i = 0; i < n; i++) {
    double row = 0;
    for (int k = rows[i]; k < rows[i + 1]; k++) row += values[k] * p[columns[k]];
    q[i] = row;
  }
}

int main(int argc, char **argv) {
  const int n = atoi(argv[1]);
  double *x = calloc(n, 8), *r = calloc(n, 8), *p = calloc(n, 8), *q = calloc(n, 8), *values = calloc(n, 24), rr = 0;
  int *rows = calloc(n + 1, 4), *columns = calloc(n, 12), count = 0;
  for (int i = 0; i < n; rows[++i] = count) {
    for (int j = i - !!i; j <= i + 1 && j < n; j++) columns[count] = j, values[count++] = i == j ? 2.01 : -1;
    p[i] = r[i] = i % 7;
    rr += r[i] * r[i];
  }
#pragma nomp region reduce("sum", "+")
  for (int iteration = 0; iteration < 200; iteration++) {
    multiply(n, rows, columns, values, p, q);
    const double alpha = rr / dot(n, p, q);
    combine(n, x, x, alpha, p);
    combine(n, r, r, -alpha, q);
    const double next = dot(n, r, r);
    combine(n, p, r, next / rr, p);
    rr = next;
  }
  printf("%d %.6f %.6f\n", rr < 1e-9, x[1], x[n / 2]);
}
