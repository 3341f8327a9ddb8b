// Unsigned arithmetic wraps, also when it is done on a kernel's scalar arguments inside a subscript.
#include <stdio.h>

static unsigned next(unsigned state) {
  return state * 1664525u + 1013904223u;
}

static void pick(unsigned seed, unsigned long key, const int *table, int *out) {
#pragma nomp for
  for (int i = 0; i < 1; i++) {
    out[i] = table[(seed * 2654435761u) & 255];
    out[i + 1] = table[next(next(seed)) & 127];
    out[i + 2] = table[(key * 31 + 7) & 63];
  }
#pragma nomp update(from: out[0, 3])
  printf("%d %d %d\n", out[0], out[1], out[2]);
}

int main(void) {
  int table[256], out[3] = {0};
  for (int i = 0; i < 256; i++)
    table[i] = i;
#pragma nomp update(to: table, out)
  pick(12345, 99, table, out);
  pick(20261225, 0x1234567890abcdef, table, out);
  pick(4000000001u, 0x9E3779B97F4A7C15, table, out);
  return 0;
}
