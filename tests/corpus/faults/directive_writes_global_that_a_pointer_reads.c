// A write to a global by name is seen by a read through a pointer to it, also when nothing is mapped.
// flags: -fopenacc
// may-refuse: total
#include <stdio.h>

static int total;

static void count(const int *counter, int *seen) {
#pragma acc kernels copy(seen[0:4])
  for (int i = 0; i < 4; i++) {
    total += 1;
    seen[i] = *counter;
  }
}

int main(void) {
  int seen[4];
  count(&total, seen);
  printf("%d %d\n", seen[3], total);
  return 0;
}
