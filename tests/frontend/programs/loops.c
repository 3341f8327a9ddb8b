// parallel: down stride symbolic decrement unequal walking two_counters sizes unsigned_stride tiles old_style
#include <stddef.h>
#include "check.h"

static void run(int n, int step, size_t low, size_t high, unsigned count) {
#pragma nomp for name("down")
  for (int i = n - 1; 0 <= i; i = i - 1) out[i] = i + 1;
  show("down");
#pragma nomp for name("stride")
  for (int i = 1; i + 2 <= n; i += 3) out[i] = out[i + 1] = i;
  show("stride");
  int i;
#pragma nomp for name("symbolic") independent("i")
  for (i = 2; i < n; i += step) out[i] = i;
  printf("ended %d\n", i);
  show("symbolic");
  size_t k;
#pragma nomp for name("decrement")
  for (k = high; k-- > 0;) out[k] = (long)k + 1;
  printf("ended %zu\n", k);
  show("decrement");
#pragma nomp for name("unequal")
  for (unsigned u = 0; u != count; ++u) out[u] = u + 1;
  show("unequal");
#pragma nomp for name("walking")
  for (long *p = out + 1; p < out + n; p++) *p = p - out;
  show("walking");
  int j;
#pragma nomp for name("two_counters")
  for (i = 0, j = 100; i < n; i++, j -= 2) out[j] = i + 1;
  printf("ended %d %d\n", i, j);
  show("two_counters");
#pragma nomp for name("sizes")
  for (size_t s = low; s < high; s++) out[s] = (long)s;
  show("sizes");
#pragma nomp for name("unsigned_stride")
  for (unsigned u = 0; u < count; u += 3) out[u] = u + 1;
  show("unsigned_stride");
#pragma nomp for name("tiles")
  for (int t = 0; t < n; t += 8)
    for (int e = t; e < t + 8 && e < n; e++) out[e] = t + 1;
  show("tiles");
  register int row, column;
#pragma nomp for name("old_style")
  for (row = 0; row < 5; row++)
    for (column = 0; column < n; column++) out[row * n + column] = row - column;
  show("old_style");
#pragma nomp for name("search")
  for (i = 0; i < n && out[i] + i < 7; i++) {
    out[i] = 1;
    if (i == step) break;
  }
  printf("ended %d\n", i);
  show("search");
#pragma nomp for name("wrapping")
  for (int r = 0; r < 4; r++) {
    for (unsigned char c = 250; c != r; c++) out[r] += c;
    for (unsigned char c = 0; c < 254; c += 7) out[10 + r]++;
    for (unsigned u = count; u < count + 1; u--) out[20 + r] += u;
    for (int m = -2; m < (long)high - 20 || (size_t)m < low; m++) out[30 + r]++;
    for (float f = 0; f < 1; f += 0.25f) out[40 + r] += (long)(8 * f);
    int left = r;
    while (left--) out[50 + r] += left + 1;
    out[60 + r] = left;
    for (int m = 0; m < n; m++) m += (int)++out[70 + r];
    for (int m = n; --m >= 0;) out[80 + r] += m;
  }
  show("wrapping");
}

int main(void) {
#pragma nomp update(to: out)
  run(N, 5, 3, 20, 17);
  run(0, 1, 9, 2, 0);
  run(-3, 2, 0, 0, 1);
  return 0;
}
