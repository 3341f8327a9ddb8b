// Structs of four bytes are stored three bytes apart, which a vectoriser may reorder.
#include <stdio.h>

typedef struct { unsigned char r, g, b, a; } pixel;

static void pack(int n, unsigned char *p) {
#pragma nomp for
  for (int i = n - 1; i >= 0; i--) {
    unsigned v = (i ^ i >> 7) * 2654435761u;
    pixel w = {v, v >> 8, v >> 16, 255};
    *(pixel *)(p + 3 * i) = w;
  }
}

int main(void) {
  static unsigned char pool[2200];
#pragma nomp update(to: pool)
  pack(700, pool + 8);
#pragma nomp update(from: pool)
  unsigned hash = 0;
  for (int i = 0; i < 2200; i++) hash = hash * 31 + pool[i];
  for (int i = 0; i < 8; i++) printf("%d ", pool[8 + 3 * (600 + i)]);
  printf("%u\n", hash);
}
