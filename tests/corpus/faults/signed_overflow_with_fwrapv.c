// With -fwrapv signed arithmetic wraps, in comparisons and in subscripts alike.
// flags: -fwrapv
#include <stdio.h>

int main(void) {
  int out[4] = {0}, table[256], big = 2147483646;
  for (int i = 0; i < 256; i++)
    table[i] = i;
#pragma nomp update(to: out, table)
#pragma nomp for
  for (int i = 0; i < 4; i++)
    out[i] = (big + i < 0) * 1000 + table[(i * big) % 100 + 100];
#pragma nomp update(from: out)
  printf("%d %d %d %d\n", out[0], out[1], out[2], out[3]);
  return 0;
}
