// One iteration loads the word that the next will, but stores to half of it in between.
// The stored output is that of `cc -O0`, since GCC's optimiser gets this wrong too.
#include <stdio.h>

typedef unsigned long __attribute__((aligned(1), may_alias)) word;

static void chain(int n, unsigned char *p) {
#pragma nomp for
  for (int i = 0; i < n; i++) *(word *)(p + 4 * i) ^= *(word *)(p + 4 * i + 4) + 1;
}

int main(void) {
  static unsigned char pool[256];
  for (int i = 0; i < 256; i++) pool[i] = i * 37;
#pragma nomp update(to: pool)
  chain(50, pool + 8);
#pragma nomp update(from: pool)
  unsigned hash = 0;
  for (int i = 0; i < 256; i++) hash = hash * 31 + pool[i];
  printf("%u\n", hash);
}
