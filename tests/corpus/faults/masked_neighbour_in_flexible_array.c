// A store to `grid->cell[k]` cannot change `grid->width`, even if `k` might be negative for all that a launch knows.
// flags: -fnomp-openmp
#include <stdio.h>
#include <stdlib.h>

struct grid {
  int width, height, cell[];
};

int main(void) {
  struct grid *grid = calloc(1, sizeof *grid + 100 * sizeof(int));
  int wet[100] = {[55] = 1};
  grid->width = grid->height = 10;
#pragma omp parallel for
  for (int i = 0; i < grid->width * grid->height; i++)
    if (wet[i])
      grid->cell[i - grid->width] = 1;
  printf("%d\n", grid->cell[45]);
  return 0;
}
