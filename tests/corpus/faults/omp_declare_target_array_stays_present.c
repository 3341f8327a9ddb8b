// A `declare target` array is on the device for the whole run, so a later `map` only finds it present.
// flags: -fnomp-openmp
#include <stdio.h>

#pragma omp declare target
double field[1000];
#pragma omp end declare target

int main(void) {
  double total = 0;
  for (int i = 0; i < 1000; i++)
    field[i] = 1;
#pragma omp target update to(field)
#pragma omp target teams distribute parallel for map(alloc: field)
  for (int i = 0; i < 1000; i++)
    field[i] += i;
#pragma omp target teams distribute parallel for reduction(+: total) map(tofrom: total)
  for (int i = 0; i < 1000; i++)
    total += field[i];
#pragma omp target update from(field)
  printf("%g %g\n", field[999], total);
  return 0;
}
