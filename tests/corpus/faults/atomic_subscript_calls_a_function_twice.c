// An atomic update spells its element twice, and the subscript calls a function of several statements.
// parallel: count
#include <stdio.h>

static unsigned long bins[64];

static unsigned mix(unsigned v) {
  v ^= v >> 7;
  v *= 2654435761u;
  return v ^ (v >> 11);
}

int main(void) {
#pragma nomp update(to: bins)
#pragma nomp for name("count")
  for (int i = 0; i < 100000; i++) {
#pragma nomp atomic
    bins[mix(i) % 64] = mix(i + 1) % 5 + bins[mix(i) % 64];
  }
#pragma nomp update(from: bins)
  printf("%lu %lu\n", bins[0], bins[63]);
  return 0;
}
