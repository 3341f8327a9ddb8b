// Each loop reads `w` only where a test passes, and the memory ends after the last element that it needs.
// An OpenCL device keeps the other arrays, which is no reason for an error.
// flags: -fnomp-openmp
#include <stdio.h>
#include <sys/mman.h>

enum { N = 64 };
static double a[N][N], c[N][N];

static void weigh(int n, const double *w) {
#pragma omp parallel for
  for (int y = 0; y < n; y++)
    for (int x = 0; x < n; x++)
      if (a[y][x] > 0) c[y][x] += w[y * n];
}

static void multiply(int n, const double *w) {
#pragma omp parallel for
  for (int i = 0; i < n; i++)
    for (int j = 0; j < n; j++)
      for (int k = 0; k < n; k++)
        if (a[k][i] != 0) c[i][j] += a[k][i] * w[k * n + j];
}

int main(void) {
  enum { ROWS = 2, BYTES = 1 << 20 };
  char *memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  double *roomy = (double *)memory, *end = (double *)(memory + BYTES / 2), *tight = end - ROWS * N;
  mprotect(end, BYTES / 2, PROT_NONE);
  for (int y = 0; y < ROWS; y++)
    for (int x = 0; x < N; x++) a[y][x] = x % 3, roomy[y * N + x] = tight[y * N + x] = x + y + 1;
  weigh(N, roomy), multiply(N, roomy);
  weigh(N, tight), multiply(N, tight);
  for (int x = 0; x < N; x++) a[0][x] = a[1][x] = 0;
  weigh(N, roomy), weigh(N, end + N); // which needs none, while a device keeps `c`
  printf("%g %g\n", c[1][1], c[N - 2][N - 1]);
}
