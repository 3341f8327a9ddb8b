// Updates that are wider than their stride happen in order, also when the C compiler cannot see that stride.
#include <stdio.h>

typedef unsigned long __attribute__((aligned(1), may_alias)) word;

static unsigned char bytes[2000];

static void scramble(unsigned char *p, int n, int stride) {
#pragma nomp for
  for (int i = 0; i < n; i++)
    *(word *)(p + stride * i + 1) ^= (i ^ i >> 7) * 2654435761u;
}

int main(void) {
#pragma nomp update(to: bytes)
  scramble(bytes, 700, 2);
#pragma nomp update(from: bytes)
  unsigned digest = 0;
  for (int i = 0; i < 2000; i++)
    digest = digest * 31 + bytes[i];
  printf("%u\n", digest % 100000);
  return 0;
}
