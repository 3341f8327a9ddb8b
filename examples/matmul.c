// The textbook matrix product, with four pragmas. It builds with plain cc too.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void matmul(int n, double *c, const double *a, const double *b) {
#pragma nomp for
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++) {
      double sum = 0;
      for (int k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
      c[i * n + j] = sum;
    }
#pragma nomp update(from: c[0, n * n])
}

int main(int argc, char **argv) {
  const int n = argc > 1 ? atoi(argv[1]) : 1000;
  double *a = malloc(sizeof *a * n * n), *b = malloc(sizeof *b * n * n), *c = malloc(sizeof *c * n * n);
  for (int i = 0; i < n * n; i++) a[i] = i % 7, b[i] = i % 11;
#pragma nomp update(to: a[0, n * n], b[0, n * n])
#pragma nomp update(alloc: c[0, n * n])
  matmul(n, c, a, b);  // the first call compiles the kernel, or loads it from the cache

  struct timespec start, end;
  timespec_get(&start, TIME_UTC);
  matmul(n, c, a, b);
  timespec_get(&end, TIME_UTC);
  fprintf(stderr, "seconds %.6f\n", end.tv_sec - start.tv_sec + 1e-9 * (end.tv_nsec - start.tv_nsec));

  long checksum = 0;
  for (int i = 0; i < n * n; i++) checksum += (1 + i % 13) * (long)c[i];
  printf("checksum %ld\n", checksum);
  free(a), free(b), free(c);
}
