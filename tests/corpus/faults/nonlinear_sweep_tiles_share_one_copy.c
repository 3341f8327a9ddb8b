// A statement for each row cuts the loops over tiles between a tile's copy and its use.
// may-refuse: bad-step
#include <math.h>
#include <stdio.h>
static void smooth(int n, int m, double *u, double *v, double *edge) {
#pragma nomp for nonlinear_sweep(j, i, u)
  for (int j = 0; j < n; j++) {
    edge[j] = 1;
    for (int i = 0; i < m; i++) {
      double s = 0;
      if (j > 0) s += sqrt(u[(j - 1) * m + i]);
      if (j < n - 1) s += sqrt(u[(j + 1) * m + i]);
      v[j * m + i] = s;
    }
  }
}
int main(void) {
  static double u[37 * 45], v[37 * 45], edge[37];
  for (int i = 0; i < 37 * 45; i++) u[i] = i;
#pragma nomp update(to: u, v, edge)
  smooth(37, 45, u, v, edge);
#pragma nomp update(from: v)
  printf("%g %g\n", v[1 * 45 + 7], v[35 * 45 + 7]);
}
