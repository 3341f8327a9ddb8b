// An uncounted loop stores to neighbouring structs of a local array.
#include <stdio.h>
typedef struct { short a, b, c; } node;
void sweep(int n, node *m) {
#pragma nomp for
  for (int t = 0; t < 2; t++) {
    node L[201];
    for (int j = 0; j < 201; j++) L[j] = m[t * 201 + j];
    long i = n - 1;
    do {
      unsigned v = (i ^ i >> 7) * 2654435761u;
      L[i + 1].c = v >> 1 & 63; L[i].a += v >> 6 & 63; L[i + 1].a = v >> 19 & 63; L[i].b = v >> 1 & 63;
    } while (--i >= 0);
    for (int j = 0; j < 201; j++) m[t * 201 + j] = L[j];
  }
}
int main(void) {
  static node m[2 * 201];
#pragma nomp update(to: m)
  sweep(200, m);
#pragma nomp update(from: m)
  unsigned h = 0;
  for (unsigned i = 0; i < sizeof m; i++) h = h * 31 + ((unsigned char *)m)[i];
  printf("%u\n", h);
}
