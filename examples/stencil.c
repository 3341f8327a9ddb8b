// A fourth-order Laplacian in 2-D and a heat step in 3-D. Usage: stencil [2-D side] [3-D side]
#include "example.h"

static void laplacian(int ny, int nx, real *out, const real *u) {
  KERNEL(name("laplacian"), sweep(j, i))
  for (int j = 2; j < ny - 2; j++)
    for (int i = 2; i < nx - 2; i++) {
      const real *at = u + j * nx + i;
      out[j * nx + i] = 16 * (at[-1] + at[1] + at[-nx] + at[nx]) - (at[-2] + at[2] + at[-2 * nx] + at[2 * nx]);
    }
}

static void heat(int nz, int ny, int nx, real next[nz][ny][nx], real u[nz][ny][nx]) {
  KERNEL(name("heat"), sweep3(k, j, i))
  for (int k = 1; k < nz - 1; k++)
    for (int j = 1; j < ny - 1; j++)
      for (int i = 1; i < nx - 1; i++)
        next[k][j][i] = 0.4 * u[k][j][i] + 0.1 * (u[k][j][i - 1] + u[k][j][i + 1] + u[k][j - 1][i] +
                                                  u[k][j + 1][i] + u[k - 1][j][i] + u[k + 1][j][i]);
}

int main(int argc, char **argv) {
  const int n = argument(argc, argv, 1, 301), m = argument(argc, argv, 2, 53);
  const size_t area = (size_t)n * (n + 3), volume = (size_t)m * (m + 20) * (m + 40);
  real *u = random_array(area), *out = random_array(area);
  TIMED("laplacian", laplacian(n, n + 3, out, u));
  print_checksum("laplacian", out, area);
  real *old = random_array(volume), *next = random_array(volume);
  TIMED("heat", heat(m, m + 20, m + 40, (void *)next, (void *)old));
  print_checksum("heat", next, volume);
}
