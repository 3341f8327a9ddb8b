// Dense linear algebra as textbook loops. Usage: linalg [product side] [matrix side] [batch] [small side]
#include "example.h"

static void gemm(int m, int n, int p, real *c, const real *a, const real *b) {
  KERNEL(name("gemm"), gemm(i, j, k, a, b))
  for (int i = 0; i < m; i++)
    for (int j = 0; j < n; j++) {
      real sum = 0;
      for (int k = 0; k < p; k++) sum += a[i * p + k] * b[k * n + j];
      c[i * n + j] = sum;
    }
}

static void gemv(int m, int n, real *y, const real *a, const real *x) {
  KERNEL(name("gemv"), gemv(i, k))
  for (int i = 0; i < m; i++) {
    real sum = 0;
    for (int k = 0; k < n; k++) sum += a[i * n + k] * x[k];
    y[i] = sum;
  }
}

static void gemv_transposed(int m, int n, real *y, const real *a, const real *x) {
  KERNEL(name("gemv_transposed"), gemv_transposed(j, k))
  for (int j = 0; j < n; j++) {
    real sum = 0;
    for (int k = 0; k < m; k++) sum += a[k * n + j] * x[k];
    y[j] = sum;
  }
}

static void transpose(int m, int n, real *out, const real *a) {
  KERNEL(name("transpose"), transpose(i, j, a))
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) out[i * m + j] = a[j * n + i];
}

static void batched(int count, int n, real *c, const real *a, const real *b) {
  KERNEL(name("batched"), batched(e, i, j, k, a, b))
  for (int e = 0; e < count; e++)
    for (int i = 0; i < n; i++)
      for (int j = 0; j < n; j++) {
        real sum = 0;
        for (int k = 0; k < n; k++) sum += a[(e * n + i) * n + k] * b[(e * n + k) * n + j];
        c[(e * n + i) * n + j] = sum;
      }
}

int main(int argc, char **argv) {
  const int n = argument(argc, argv, 1, 131), m = argument(argc, argv, 2, 301);
  const int count = argument(argc, argv, 3, 77), small = argument(argc, argv, 4, 11);
  real *a = random_array(n * n), *b = random_array(n * n), *c = random_array(n * n);
  TIMED("gemm", gemm(n, n, n, c, a, b));
  print_checksum("gemm", c, n * n);

  real *matrix = random_array(m * m), *x = random_array(m), *y = random_array(m), *flipped = random_array(m * m);
  TIMED("gemv", gemv(m, m, y, matrix, x));
  print_checksum("gemv", y, m);
  TIMED("gemv_transposed", gemv_transposed(m, m, y, matrix, x));
  print_checksum("gemv_transposed", y, m);
  TIMED("transpose", transpose(m, m, flipped, matrix));
  print_checksum("transpose", flipped, m * m);

  const int total = count * small * small;
  a = random_array(total), b = random_array(total), c = random_array(total);
  TIMED("batched", batched(count, small, c, a, b));
  print_checksum("batched", c, total);
}
