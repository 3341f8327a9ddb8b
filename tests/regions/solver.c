// Conjugate gradients on a sparse matrix. Each array should cross about once each way.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "solver.h"

int main(void) {
  const int n = 40000;
  struct matrix m = {n, malloc((n + 1) * sizeof(int)), malloc(3 * n * sizeof(int)), malloc(3 * n * sizeof(double))};
  double *x = calloc(n, sizeof *x), *r = malloc(n * sizeof *r), *p = malloc(n * sizeof *p), product[n];
  int count = 0;
  for (int i = 0; i < n; i++) {
    m.first[i] = count, r[i] = 1 + i % 5;
    for (int j = i ? i - 1 : 0; j <= i + 1 && j < n; j++) m.column[count] = j, m.value[count++] = i == j ? 2.1 : -1;
  }
  m.first[n] = count;
  void (*const apply)(const struct matrix *, const double *, double *) = multiply;
#pragma nomp region
  {
    memcpy(p, r, n * sizeof *p);
    double rho = dot(n, r, r);
    for (int step = 0; step < 30; step++) {
      apply(&m, p, product);
      const double alpha = rho / dot(n, p, product), old = rho;
      combine(n, 1, x, alpha, p);
      combine(n, 1, r, -alpha, product);
      rho = dot(n, r, r);
      combine(n, rho / old, p, 1, r);
      if (step % 10 == 0) printf("%d %.5f %.5f\n", step, sqrt(rho), x[n / 2]);
    }
  }
  printf("%.5f\n", x[7]);
  return 0;
}
