// A 64-bit loop runs all its iterations, even when its bound or its span is 2^63 or more.
#include <stdint.h>
#include <stdio.h>

int main(void) {
  int unsigned_hit[16] = {0}, signed_hit[16] = {0}, unsigned_trips = 0, signed_trips = 0;
  uint64_t step = UINT64_MAX / 16;
  long far = 6000000000000000000, stride = far / 6;
#pragma nomp update(to: unsigned_hit, signed_hit)
#pragma nomp for
  for (uint64_t x = 0; x < 15 * step; x += step)
    unsigned_hit[x / step] = 1;
#pragma nomp for
  for (long x = -far; x < far; x += stride)
    signed_hit[x / stride + 6] = 1;
#pragma nomp update(from: unsigned_hit, signed_hit)
  for (int i = 0; i < 16; i++) {
    unsigned_trips += unsigned_hit[i];
    signed_trips += signed_hit[i];
  }
  printf("%d %d\n", unsigned_trips, signed_trips);
  return 0;
}
