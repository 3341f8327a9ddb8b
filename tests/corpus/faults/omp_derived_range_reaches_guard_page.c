// The last block's range passes the array's end, where a page that cannot be read begins.
// flags: -fnomp-openmp
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void) {
  long page = sysconf(_SC_PAGESIZE);
  char *memory = mmap(NULL, 4 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(memory + 3 * page, page, PROT_NONE);
  int n = 1000, blocks = (n + 63) / 64;
  double *x = (double *)(memory + 3 * page) - n;
  for (int i = 0; i < n; i++) x[i] = i;
#pragma omp parallel for
  for (int b = 0; b < blocks; b++)
    for (int j = 0; j < 64; j++) {
      int i = b * 64 + j;
      if (i < n) x[i] *= 2;
    }
  printf("%g\n", x[n - 1]);
}
