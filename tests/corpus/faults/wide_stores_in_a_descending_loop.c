// Each word overlaps the one stored before it, so the device's compiler must keep their order.
#include <stdio.h>

typedef unsigned __attribute__((aligned(1), may_alias)) word;

static void fill(int n, unsigned char *p) {
#pragma nomp for
  for (int i = n - 1; i >= 0; i--) {
    *(word *)(p + 3 * i) = 0x0102030405060708 * (i & 7);
    unsigned v = (i ^ i >> 7) * 2654435761u;
    p[3 * i] = v ^ v >> 11;
  }
}

int main(void) {
  static unsigned char pool[2200];
#pragma nomp update(to: pool)
  fill(700, pool + 8);
#pragma nomp update(from: pool)
  unsigned hash = 0;
  for (int i = 0; i < 2200; i++) hash = hash * 31 + pool[i];
  printf("%u\n", hash);
}
