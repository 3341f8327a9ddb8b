// A `parallel for` outside `target` writes the host's array, which `target update to` then sends over.
// flags: -fnomp-openmp
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  int n = 1000;
  double *x = calloc(n, sizeof *x), sum = 0;
#pragma omp target enter data map(alloc: x[0:n])
#pragma omp parallel for
  for (int i = 0; i < n; i++)
    x[i] = i;
#pragma omp target update to(x[0:n])
#pragma omp target teams distribute parallel for reduction(+: sum) map(tofrom: sum)
  for (int i = 0; i < n; i++)
    sum += x[i];
#pragma omp target exit data map(delete: x[0:n])
  printf("%g\n", sum);
  return 0;
}
