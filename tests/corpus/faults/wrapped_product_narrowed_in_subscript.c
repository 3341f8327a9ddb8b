// A product of unsigned values wraps before it is narrowed and used as a subscript.
#include <stdio.h>

static int table[256], out[1];

static void look_up(unsigned char scale, unsigned key, int limit, const int *middle) {
#pragma nomp for
  for (int i = 0; i < 1; i++)
    out[i] = middle[(signed char)(scale * key * (limit - key))];
}

int main(void) {
  for (int i = 0; i < 256; i++)
    table[i] = i;
#pragma nomp update(to: table, out)
  look_up(255, 4294967256u, 2147483647, table + 128);
#pragma nomp update(from: out)
  printf("%d\n", out[0]);
  return 0;
}
