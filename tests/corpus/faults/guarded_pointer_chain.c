// A pointer that the kernel follows only under a false condition is not followed at the launch either.
#include <stdio.h>
#include <stdlib.h>

struct block { double *u; };

int main(void) {
  double u[2][8] = {{1}, {2}};
  struct block **blocks = malloc(2 * sizeof *blocks);
  for (int b = 0; b < 2; b++) {
    blocks[b] = malloc(sizeof **blocks);
    blocks[b]->u = u[b];
  }
#pragma nomp update(to: u)
  for (int b = 0; b < 2; b++) {
#pragma nomp for
    for (int i = 0; i < 8; i++)
      if (b > 0)
        blocks[b]->u[i] += blocks[b - 1]->u[i];
  }
#pragma nomp update(from: u)
  printf("%g\n", u[1][0]);
  return 0;
}
