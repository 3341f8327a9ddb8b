// No pragma: the region is in solver.c.
#include "solver.h"

void multiply(const struct matrix *m, const double *x, double *y) {
  for (int i = 0; i < m->n; i++) {
    y[i] = 0;
    for (int k = m->first[i]; k < m->first[i + 1]; k++) y[i] += m->value[k] * x[m->column[k]];
  }
}

double dot(int n, const double *x, const double *y) {
  double sum = 0;
  for (int i = 0; i < n; i++) sum += x[i] * y[i];
  return sum;
}

void combine(int n, double a, double *x, double b, const double *y) {
  for (int i = 0; i < n; i++) x[i] = a * x[i] + b * y[i];
}
