// Finds the next multiple of 1009 after each start, first for small starts and then for ones beyond 32 bits.
#include <stdio.h>

#define N 1000
static long found[N];

static void search(long base, long limit) {
#pragma nomp for
  for (int i = 0; i < N; i++)
    for (long k = base + i; k < limit; k++)
      if (k % 1009 == 0) {
        found[i] = k;
        break;
      }
#pragma nomp update(from: found)
  printf("%ld\n", found[N - 1]);
}

int main(void) {
#pragma nomp update(to: found)
  search(1000000, 1000000000000);
  search(5000000000, 1000000000000);
  return 0;
}
