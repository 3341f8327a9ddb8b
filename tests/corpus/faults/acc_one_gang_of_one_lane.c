// With one gang, one worker and one vector lane an OpenACC loop has one thread, so its updates cannot collide.
// flags: -fopenacc
#include <stdio.h>
#include <stdlib.h>

static long count[4];

int main(void) {
  int n = 1 << 21;
  int *bin = malloc(n * sizeof *bin);
  for (int i = 0; i < n; i++)
    bin[i] = i % 4;
#pragma acc parallel loop num_gangs(1) num_workers(1) vector_length(1) copyin(bin[0:n])
  for (int i = 0; i < n; i++)
    count[bin[i]] += 10;
  printf("%ld %ld\n", count[0], count[3]);
  return 0;
}
