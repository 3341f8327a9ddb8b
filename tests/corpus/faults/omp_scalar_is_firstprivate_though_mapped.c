// A scalar in no clause of `target` is firstprivate, even if an enclosing `target data` maps it.
// flags: -fnomp-openmp
#include <stdio.h>

static double position[100];

int main(void) {
  double dt = 1;
#pragma omp target data map(tofrom: position) map(to: dt)
  for (int step = 0; step < 3; step++) {
#pragma omp target teams distribute parallel for
    for (int i = 0; i < 100; i++)
      position[i] += dt;
    dt *= 2;
  }
  printf("%g\n", position[0]);
  return 0;
}
