// OpenMP runs a `parallel for` whose `if` is false on one thread, so its updates cannot collide.
// flags: -fnomp-openmp
#include <stdio.h>
#include <stdlib.h>

static long count[4];

int main(int argc, char **argv) {
  int n = 1 << 23, is_coloured = argc > 5;
  int *bin = malloc(n * sizeof *bin);
  for (int i = 0; i < n; i++)
    bin[i] = i % 4;
  for (int pass = 0; pass < 4; pass++) {
#pragma omp parallel for if(is_coloured)
    for (int i = 0; i < n; i++)
      count[bin[i]] += 1;
  }
#pragma omp target teams distribute parallel for map(tofrom: count)
  for (int i = 0; i < 4; i++)
    count[i] += i;
  printf("%ld %ld %ld %ld\n", count[0], count[1], count[2], count[3]);
  return 0;
}
