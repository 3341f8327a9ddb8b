// A loaded unsigned length of 0 skips a loop that lanes share, whose bound would wrap.
#include <stdio.h>
int main(void) {
  static unsigned count[40];
  static double x[100], q[256], f[256];
  int n = 256;
  for (int g = 0; g < 40; g++) count[g] = g % 8;
  for (int i = 0; i < 100; i++) x[i] = i;
  for (int i = 0; i < n; i++) q[i] = i % 3;
#pragma nomp update(to: count, x, q, f)
#pragma nomp for
  for (int g = 0; g < 40; g++) {
    unsigned len = count[g];
    for (int i = 0; i < n; i++) {
      double s = 0;
      if (len > 0)
        for (unsigned j = 0; j < len - 1; j++) s += x[j] * q[i];
      f[i] += s;
    }
  }
#pragma nomp update(from: f)
  printf("%g\n", f[254]);
}
