// A stencil that a mask keeps inside its array does not change the globals that lie next to that array.
// flags: -fnomp-openmp
#include <stdio.h>

double source, heat[64], gain;
int inside[64];

static void relax(double *cell, int colour) {
#pragma omp parallel for
  for (int i = colour; i < 64; i += 2)
    if (inside[i])
      cell[i] = gain * (cell[i - 9] + cell[i - 1] + cell[i + 1] + cell[i + 9]) + source;
}

int main(void) {
  inside[20] = inside[21] = 1;
  gain = 2;
  source = 1;
  relax(heat, 0);
  relax(heat, 1);
  printf("%g\n", heat[21]);
  return 0;
}
