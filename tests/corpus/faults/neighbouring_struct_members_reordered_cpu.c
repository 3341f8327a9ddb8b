// Members of neighbouring structs are stored in a mixed order, which a vectoriser may change.
#include <stdio.h>

typedef struct { short a, b, c; } node;

static void sweep(int n, node *p) {
#pragma nomp for
  for (long i = n - 1; i >= 0; i--) {
    unsigned v = (i ^ i >> 7) * 2654435761u;
    p[i + 1].c = v >> 1 & 63;
    p[i].a += v >> 6 & 63;
    p[i + 1].a = v >> 19 & 63;
    p[i].b = v >> 1 & 63;
  }
}

int main(void) {
  static node p[701];
#pragma nomp update(to: p)
  sweep(700, p);
#pragma nomp update(from: p)
  long a = 0, b = 0, c = 0;
  for (int i = 0; i <= 700; i++) a += p[i].a, b += p[i].b, c += p[i].c;
  printf("%ld %ld %ld\n", a, b, c);
}
