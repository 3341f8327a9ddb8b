// Plain C. The marked loops should get a region, and the others are inside one, unsafe or too slight.
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static void axpy(int n, double a, const double *x, double *y) {
  for (int i = 0; i < n; i++) y[i] += a * x[i];
}
static double norm(int n, const double *x) {
  double sum = 0;
  for (int i = 0; i < n; i++) sum += x[i] * x[i]; // region reduce("sum", "+")
  return sqrt(sum);
}
static void smooth(int n, int m, const double *in, double *out) {
  if (n)
#pragma omp parallel for // region
    for (int i = 1; i < n - 1; i++)
      for (int j = 1; j < m - 1; j++)
        out[i * m + j] = in[(i - 1) * m + j] + in[(i + 1) * m + j] + in[i * m + j - 1] + in[i * m + j + 1];
}
static int parse(const char *text, int n, int *counts) {
  int total = 0, value, used;
  while (sscanf(text, "%d%n", &value, &used) == 1) {
    for (int k = 0; k < n; k++) counts[k] += value > k;
    text += used, total++;
  }
  return total;
}

int main(void) {
  enum { N = 200, M = 50 };
  double *x = malloc(N * M * sizeof *x), *y = calloc(N * M, sizeof *y), block[64] = {0};
  int counts[3] = {0};
  printf("%d\n", parse("1 2 3", 3, counts));
  for (int i = 0; i < N * M; i++) x[i] = i % 17;
  for (int i = 0; i < N * M; i++) y[i] += x[i] / 3;
  for (int step = 0; step < 3 * counts[0]; step++) { // region
    axpy(N * M, 0.5, x, y);
    printf("step %d %.3f\n", step, norm(N * M, y));
  }
  for (int i = 1; i < N * M; i++) {
    y[i] += y[i - 1] / 2;
    for (int k = 0; k < 64; k++) block[k] = 0.5 * block[k] + y[i];
  }
  smooth(N, M, y, x), smooth(1, 1, NULL, NULL);
  printf("%.3f %.3f\n", x[M + 1], block[63]);
  return 0;
}
