// Four-byte stores three bytes apart overlap, and the later iteration's byte is the one that stays.
#include <stdint.h>
#include <stdio.h>

typedef uint32_t __attribute__((aligned(1), may_alias)) unaligned_word;

static unsigned char pixels[600001];

int main(void) {
  int n = 200000, wrong = 0;
#pragma nomp update(to: pixels)
  for (int frame = 0; frame < 20; frame++) {
#pragma nomp for
    for (int i = 0; i < n; i++)
      *(unaligned_word *)(pixels + 3 * i) = 0xFF010101u;
#pragma nomp update(from: pixels)
    for (int i = 0; i < 3 * n; i++)
      wrong += pixels[i] != 1;
  }
  printf("%d wrong bytes\n", wrong);
  return 0;
}
