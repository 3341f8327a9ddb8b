// A bound that has wrapped is named inside an empty loop, and a recipe moves its loop out.
// may-refuse: bad-step
#include <stdio.h>
static double o[200][8][8];
static unsigned count[200];
int main(void) {
  for (int e = 0; e < 200; e++) count[e] = e % 7;
#pragma nomp update(to: o, count)
#pragma nomp for swapped(i, j)
  for (int e = 0; e < 200; e++) {
    unsigned q = count[e];
    for (unsigned i = 0; i < q; i++) {
      unsigned last = q - 1;
      for (unsigned j = 0; j < last; j++) o[e][i][j] = i + j;
    }
  }
#pragma nomp update(from: o)
  printf("%g\n", o[6][5][4]);
}
