// An iteration may swap two buffers from `malloc` before it frees them, or keep one in a struct.
// flags: -fnomp-openmp
// parallel-count: 2
#include <stdio.h>
#include <stdlib.h>

enum { N = 5000 };

static int out[N];

int main(int argc, char **argv) {
  int width = 4 + argc;
#pragma omp parallel for
  for (int i = 0; i < N; i++) {
    int *old = malloc(width * sizeof *old), *new = malloc(width * sizeof *new);
    for (int k = 0; k < width; k++) old[k] = i + k;
    for (int turn = 0; turn < i % 4; turn++) {
      for (int k = 0; k < width; k++) new[k] = 2 * old[(k + 1) % width] + k;
      int *other = old;
      old = new, new = other;
    }
    out[i] = old[0];
    free(old);
    free(new);
  }
#pragma omp parallel for
  for (int i = 0; i < N; i++) {
    struct { int length, *count; } work;
    work.length = width;
    work.count = calloc(work.length, sizeof(int));
    work.count[i % width] = i;
    out[i] += work.count[1];
    free(work.count);
  }
  printf("%d %d %d %d\n", out[1], out[6], out[7], out[N - 4]);
  return 0;
}
