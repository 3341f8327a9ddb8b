// The host picks one of a table's pointers by `abs`, which is no C operator.
#include <stdio.h>
#include <stdlib.h>
static double a[8], b[8];
int main(int argc, char **argv) {
  double *mode[2] = {a, b};
  int m = -argc;
  for (int i = 0; i < 8; i++) a[i] = b[i] = 1;
#pragma nomp update(to: a, b)
#pragma nomp for
  for (int i = 0; i < 8; i++) mode[abs(m)][i] *= 2;
#pragma nomp update(from: a, b)
  printf("%g %g\n", b[3], a[3]);
  return 0;
}
