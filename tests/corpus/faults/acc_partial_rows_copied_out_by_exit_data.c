// `exit data` undoes the `enter data` of the same section, also where that takes only a part of each row.
// flags: -fopenacc
#include <stdio.h>

static double grid[40][50];

int main(void) {
#pragma acc enter data copyin(grid[0:40][1:48])
#pragma acc parallel loop present(grid[0:40][1:48])
  for (int i = 0; i < 40; i++)
    for (int k = 1; k < 49; k++)
      grid[i][k] += i + k;
#pragma acc exit data copyout(grid[0:40][1:48])
  printf("%g\n", grid[7][9]);
  return 0;
}
