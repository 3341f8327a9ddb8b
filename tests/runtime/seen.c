// Each argument names a way to lose time.
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { N = 1 << 18, WIDE = 1 << 25 };
static double a[N], b[N], c[N], d[N], wide[WIDE];
static int places[64];

int main(int argc, char **argv) {
  double total = 0;
#pragma nomp update(to: a, places)
  if (!strcmp(argv[1], "steps")) {
#pragma nomp update(to: b)
#pragma nomp for name("steps")
    for (int step = 0; step < 16; step++) {
      for (int i = 0; i < N; i++) b[i] = cos(a[N - 1 - i]);
      for (int i = 0; i < N; i++) a[i] = cos(b[N - 1 - i]);
    }
    return 0;
  }
  for (int step = 0; step < 8; step++) {
    if (!strcmp(argv[1], "transfers")) {
#pragma nomp update(to: a)
#pragma nomp for name("touch")
      for (int i = 0; i < 64; i++) a[i] += 1;
    } else if (!strcmp(argv[1], "sum")) {
#pragma nomp region name("norm")
      for (int i = 0; i < N; i++) total += sin(a[i] + i);
    } else if (!strcmp(argv[1], "recurrence")) {
#pragma nomp for name("chain")
      for (int i = 1; i < N; i++) a[i] = cos(a[i - 1]);
    } else if (!strcmp(argv[1], "setup")) {
      if (step == 0) {
#pragma nomp update(to: a, b, c, d)
      }
#pragma nomp for name("touch")
      for (int i = 0; i < 64; i++) a[i] += 1;
    } else {
#pragma nomp update(alloc: wide)
#pragma nomp for name("scatter") independent("i")
      for (int i = 0; i < 64; i++) wide[places[i] + i] = i;
    }
  }
  if (argc > 2 && system(argv[2])) abort();
  return total == argc;
}
