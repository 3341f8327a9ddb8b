// Plain C. The marked loops are worth offloading, and the others are unsafe or too slight.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static void axpy(int n, double a, const double *x, double *y) {
  for (int i = 0; i < n; i++) y[i] += a * x[i]; // offload
}
static void smooth(int n, int m, const double *in, double *out) {
  if (n)
    for (int i = 1; i < n - 1; i++) // offload
      for (int j = 1; j < m - 1; j++) {
        out[i * m + j] = in[(i - 1) * m + j] + in[(i + 1) * m + j] + in[i * m + j - 1] + in[i * m + j + 1];
      }
}
static long total(size_t n, const int *v, int *most) {
  long sum = 0;
  int top = -1;
  for (size_t i = 0; i < n; i++) { // offload
    sum += v[i] * 3;
    if (v[i] > top) top = v[i];
  }
  *most = top;
  return sum;
}
static void gather(int n, const int *index, const double *x, double *y) {
  for (int i = 0; i < n; i++) y[i] = 2 * x[index[i]];
}
static int from_the_middle(int i, int n, double *y) {
  for (; i < n; i++) y[i] *= 2;
  return i;
}

int main(void) {
  enum { N = 60, M = 50 };
  static double grid[N][M];
  double *x = malloc(N * M * sizeof *x), *y = calloc(N * M, sizeof *y), few[3] = {1, 2, 3};
  int *v = malloc(N * M * sizeof *v), most;
  for (int i = 0; i < N * M; i++) x[i] = v[i] = i % 17;
  axpy(N * M, 2, x, y), axpy(N * M, 1, y, y), axpy(0, 1, NULL, NULL);
  smooth(N, M, y, x), smooth(1, 1, NULL, NULL);
  gather(N * M, v, x, y);
  for (int i = 1; i < N * M; i++) y[i] += y[i - 1] / 2;
  for (int i = 0; i < 3; i++) few[i] *= 2;
  for (int step = 0; step < 3; step++) {
    printf("step %d\n", step);
    for (int i = 0; i < N; i++) // offload
      for (int j = 0; j < M; j++) grid[i][j] += sqrt(x[i * M + j]);
  }
  printf("%d\n", from_the_middle(5, N * M, y));
  long sum = total(N * M, v, &most);
  printf("%ld %d %.6f %.6f %.6f %.1f\n", sum, most, x[M + 1] + x[M], y[N * M - 1], grid[N - 2][M - 2], few[2]);
  return 0;
}
