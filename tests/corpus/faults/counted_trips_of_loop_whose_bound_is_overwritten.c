// flags: -fopenacc
// The count becomes a formula of the bound, which the loop changes through another name.
#include <stdio.h>

static int count(const int *bound, int *alias, int *out) {
  int trips = 0;
#pragma acc kernels
  for (int i = 0; i < 1; i++)
    for (int j = 12; j >= *bound; j--) {
      out[i * 16 + j] += *bound;
      alias[0] = (j + 1) & 15;
      trips++;
    }
  return trips;
}

int main(void) {
  static int pool[8] = {9}, out[32];
  printf("%d\n", count(pool, pool, out));
  return 0;
}
