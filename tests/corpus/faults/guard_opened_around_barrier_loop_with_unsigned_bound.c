// A loaded unsigned count of 0 skips a loop of barriers, whose bound would wrap.
#include <stdio.h>
int main(void) {
  static unsigned levels[40];
  static double u[40][32];
  for (int e = 0; e < 40; e++) levels[e] = e % 4;
#pragma nomp update(to: levels, u)
#pragma nomp for
  for (int e = 0; e < 40; e++) {
    unsigned n = levels[e];
    double t[32];
    if (n > 0)
      for (unsigned s = 0; s < n - 1; s++) {
        for (int i = 0; i < 32; i++) t[i] = u[e][i];
        for (int i = 0; i < 32; i++) u[e][i] = t[31 - i] + i;
      }
  }
#pragma nomp update(from: u)
  printf("%g\n", u[39][3]);
}
