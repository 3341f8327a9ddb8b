// Where `target` regions use a memory of their own, `omp_get_num_devices` counts at least one device.
// flags: -fnomp-openmp
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  int n = 1000;
  double *x = calloc(n, sizeof *x);
#pragma omp target enter data map(to: x[0:n])
#pragma omp target teams distribute parallel for
  for (int i = 0; i < n; i++)
    x[i] = i;
  if (omp_get_num_devices() > 0) {
#pragma omp target update from(x[0:n])
  }
  printf("%g\n", x[n - 1]);
  return 0;
}
