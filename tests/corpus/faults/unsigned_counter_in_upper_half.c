// A uint64_t counter at or above 2^63 still divides and compares as an unsigned number.
#include <inttypes.h>
#include <stdio.h>

static uint64_t out[4];

static void thirds(uint64_t base, int n) {
#pragma nomp for
  for (uint64_t x = base; x < base + n; x++)
    out[x - base] = x / 3 + (x > 5);
#pragma nomp update(from: out)
  printf("%" PRIu64 "\n", out[1]);
}

int main(void) {
#pragma nomp update(to: out)
  thirds(0, 4);
  thirds(UINT64_C(1) << 63, 4);
  thirds(UINT64_MAX - 100, 4);
  return 0;
}
