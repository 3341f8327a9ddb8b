// An uncounted loop stores words that overlap in a local array.
#include <stdio.h>
typedef unsigned __attribute__((aligned(1), may_alias)) word;
void sweep(int n, unsigned char *m) {
#pragma nomp for
  for (int t = 0; t < 2; t++) {
    unsigned char L[700];
    for (int j = 0; j < 700; j++) L[j] = m[t * 700 + j];
    long i = n - 1;
    do {
      unsigned v = (i ^ i >> 7) * 2654435761u;
      *(word *)(L + 3 * i) = 0x0102030405060708 * (i & 7); L[3 * i] = v ^ v >> 11;
    } while (--i >= 0);
    for (int j = 0; j < 700; j++) m[t * 700 + j] = L[j];
  }
}
int main(void) {
  static unsigned char m[2 * 700];
#pragma nomp update(to: m)
  sweep(200, m);
#pragma nomp update(from: m)
  unsigned h = 0;
  for (unsigned i = 0; i < sizeof m; i++) h = h * 31 + ((unsigned char *)m)[i];
  printf("%u\n", h);
}
