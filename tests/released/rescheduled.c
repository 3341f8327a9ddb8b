// Kernels whose default schedule has changed since release 0.1.

void convolution(int n, int m, int depth, float *restrict out, float *restrict w, float *restrict x) {
#pragma nomp for name("convolution")
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) {
      float sum = 0;
      for (int k = 0; k < depth; k++)
        for (int d = 0; d < 9; d++) sum += w[(i * depth + k) * 9 + d] * x[k * (m + 9) + j + d];
      out[i * m + j] = sum;
    }
}

void row_sums(int n, double *restrict y, double *restrict a, double *restrict x) {
#pragma acc parallel loop
  for (int i = 0; i < n; i++) {
    double sum = 0;
#pragma acc loop reduction(+ : sum)
    for (int k = 0; k < n; k++) sum += a[i * n + k] * x[k];
    y[i] = sum;
  }
}

void sparse_sums(int n, double *restrict y, double *restrict a, double *restrict x, int *first, int *column) {
#pragma acc parallel loop
  for (int i = 0; i < n; i++) {
    double sum = 0;
#pragma acc loop reduction(+ : sum)
    for (int k = first[i]; k < first[i + 1]; k++) sum += a[k] * x[column[k]];
    y[i] = sum;
  }
}

void time_loop(int n, double a[restrict n][n][n], double b[restrict n][n][n]) {
#pragma nomp for name("time_loop")
  for (int t = 0; t < 40; t++) {
    for (int i = 1; i < n - 1; i++)
      for (int j = 1; j < n - 1; j++)
        for (int k = 1; k < n - 1; k++)
          b[i][j][k] = a[i - 1][j][k] + a[i + 1][j][k] + a[i][j - 1][k] + a[i][j + 1][k] + a[i][j][k - 1];
    for (int i = 1; i < n - 1; i++)
      for (int j = 1; j < n - 1; j++)
        for (int k = 1; k < n - 1; k++) a[i][j][k] = b[i][j][k];
  }
}
