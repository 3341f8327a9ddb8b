// A pointer from outside the loop is stepped, so the kernel has an offset for it.
#include <stdio.h>
static double x[8], y[8];
static void keep_large(int n, const double *in, double *out) {
#pragma nomp for
  for (int i = 0; i < n; i++)
    if (in[i] > 3) *out++ = in[i];
}
int main(void) {
  for (int i = 0; i < 8; i++) x[i] = i;
#pragma nomp update(to: x, y)
  keep_large(8, x, y);
#pragma nomp update(from: y)
  printf("%g %g\n", y[0], y[3]);
  return 0;
}
