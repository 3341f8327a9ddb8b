// With a stride below 8 and a window that slides, one element is in two rows of the cached box.
// refuses: overlap
#include <stdio.h>
static void add(int n, int w, double *c) {
#pragma nomp for held(c, e)
  for (int e = 0; e < n; e++)
    for (int t = 0; t < 3; t++)
      for (int i = 0; i < 4; i++)
        for (int j = 0; j < 8; j++)
          if (j >= t && j < t + w) c[64 * e + i * w + j] += 1 + t;
}
int main(void) {
  static double c[128];
#pragma nomp update(to: c)
  add(2, 3, c);
#pragma nomp update(from: c)
  printf("%g %g\n", c[3], c[4]);
}
