// `omp_target_memcpy` can read from the device address that `use_device_ptr` gives.
// flags: -fnomp-openmp
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  int n = 1000, host = omp_get_initial_device(), device = omp_get_default_device();
  double *x = calloc(n, sizeof *x), edge[2] = {-1, -1};
#pragma omp target data map(to: x[0:n])
  {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < n; i++)
      x[i] = i + 1;
#pragma omp target data use_device_ptr(x)
    omp_target_memcpy(edge, x, sizeof edge, 0, 10 * sizeof *x, host, device);
  }
  printf("%g %g\n", edge[0], edge[1]);
  return 0;
}
