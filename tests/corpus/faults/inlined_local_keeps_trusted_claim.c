// Inlining a load into a parallel loop makes it read what that loop writes.
// refuses: possible-dependence
#include <stdio.h>
static double a[2][4000], b[2][4000], mask[2][4000];
int main(void) {
  for (int i = 0; i < 2; i++)
    for (int j = 0; j < 4000; j++) a[i][j] = b[i][j] = j + 1, mask[i][j] = j % 11;
#pragma nomp update(to: a, b, mask)
#pragma nomp for inlined_lanes(j)
  for (int i = 0; i < 2; i++) {
    double w = a[i][3999];
    for (int j = 0; j < 4000; j++)
      if (mask[i][j] > 0) a[i][j] /= w;
  }
#pragma nomp for inlined_strided(j)
  for (int i = 0; i < 2; i++) {
    double w = b[i][3994];
    for (int j = 0; j < 3995; j++)
      if (mask[i][j] > 0) b[i][j] /= w;
  }
#pragma nomp update(from: a, b)
  double s = 0, t = 0;
  for (int j = 0; j < 4000; j++) s += a[1][j], t += b[1][j];
  printf("%.1f %.1f\n", s, t);
}
