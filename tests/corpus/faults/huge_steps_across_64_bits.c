// A few huge steps take a counter across most of its type's range, so that trips times step overflows.
#include <limits.h>
#include <stdio.h>

#define FIFTH (ULONG_MAX / 5)
#define SIXTEENTH (LONG_MAX / 8)
static unsigned long out[3][70];

static void run(unsigned long top, unsigned long bottom, long first, long bound) {
#pragma nomp for
  for (unsigned long x = top; x >= bottom; x -= FIFTH)
    out[0][(top - x) / FIFTH] += x >= 1UL << 62 ? x : 5;
#pragma nomp for
  for (long x = first; x < bound; x += SIXTEENTH)
    out[1][((unsigned long)x - first) / SIXTEENTH] += x % 7 ^ x >> 3;
#pragma nomp for
  for (long x = LONG_MIN + 63; x <= LONG_MAX - 1 - LONG_MAX / 32; x += LONG_MAX / 32)
    out[2][((unsigned long)x - (LONG_MIN + 63)) / (LONG_MAX / 32)] += x % 7 ^ x >> 3;
}

int main(void) {
#pragma nomp update(to: out)
  run(ULONG_MAX, FIFTH, LONG_MIN, LONG_MAX - 15);
#pragma nomp update(from: out)
  for (int k = 0; k < 70; k++)
    printf("%lu %lu %lu\n", out[0][k], out[1][k], out[2][k]);
  return 0;
}
