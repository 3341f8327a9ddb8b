// `nonlinear_sweep` over the ways in which C spells a stencil.
#include <math.h>
#include <stdio.h>
#define N 70

static double grid[N][N], from_grid[N][N], in[N * N], out[N * N];

int main(void) {
  int n = N, radius = 2, none = 2;
  for (int i = 0; i < N * N; i++) in[i] = grid[i / N][i % N] = i % 13 * 0.1;
#pragma nomp update(to: grid, from_grid, in, out)
#pragma nomp for name("declared") nonlinear_sweep(j, i, grid)
  for (int j = 2; j < N - 2; j++)
    for (int i = 2; i <= N - 3; i++) from_grid[j][i] = exp(grid[j - 2][i]) + exp(grid[j + 1][i + 2]);
#pragma nomp for name("constant_stride") nonlinear_sweep(j, i, in)
  for (size_t j = 1; j < N - 1; j++)
    for (size_t i = 1; i < N - 1; i++) out[j * N + i] = exp(in[(j - 1) * N + i]) + exp(in[j * N + i + 1]);
#pragma nomp for name("window") nonlinear_sweep(j, i, in, dj, di)
  for (int j = radius; j < n - radius; j++)
    for (int i = radius; i < n - radius; i++) {
      double sum = 0;
      for (int dj = -radius; dj <= radius; dj++)
        for (int di = -radius; di <= radius; di++) sum += log(1 + in[(j + dj) * n + i + di]);
      out[j * n + i] += sum;
    }
#pragma nomp for name("edges") nonlinear_sweep(j, i, in)
  for (int j = 0; j < n; j++)
    for (int i = 0; i < n; i++) {
      if (i > 0) out[j * n + i] += exp(in[j * n + i - 1]);
      if (j < n - 1) out[j * n + i] += exp(in[(j + 1) * n + i]);
    }
#pragma nomp for name("empty") jit("none") nonlinear_sweep(j, i, in)
  for (int j = 1; j < none - 1; j++)
    for (int i = 1; i < n - 1; i++) out[j * n + i] = exp(in[j * n + i - 1]) + exp(in[j * n + i + 1]);
#pragma nomp update(from: from_grid, out)
  double sum = 0;
  for (int i = 0; i < N * N; i++) sum += (i % 7 + 1) * (out[i] + from_grid[i / N][i % N]);
  printf("%.12g\n", sum);
}
