// GCC's predictive commoning would store rows 8 to 12 back as it found them, undoing another thread's work.
// flags: -fnomp-openmp
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { ROW = 8192 };

static void fill(int n, double (*rows)[ROW], const double *from) {
#pragma omp parallel for
  for (int i = 0; i < n; i++) {
    rows[i][0] = from[i] + 1;
    rows[i + 13][0] = from[i] * 3;
  }
}

int main(void) {
  double(*rows)[ROW] = mmap(NULL, 21 * sizeof *rows, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const char *backend = getenv("NOMP_BACKEND");
  if (backend && !strcmp(backend, "cpu")) // other devices copy the whole range back
    mprotect(rows + 8, 5 * sizeof *rows, PROT_READ);
  fill(8, rows, (double[]){1, 2, 3, 4, 5, 6, 7, 8});
  for (int i = 0; i < 21; i++) printf("%g\n", rows[i][0]);
  return 0;
}
