// Every row is mapped, each through its own pointer, so a triangular loop must read the values of all rows.
// may-refuse: grid
#include <stdio.h>

int grid[4][8], row_sum[4];

int main(void) {
  for (int r = 0; r < 4; r++) {
    int *row = grid[r];
    for (int j = 0; j < 8; j++)
      row[j] = r * 8 + j + 1;
#pragma nomp update(to: row[0, 8])
  }
#pragma nomp update(to: row_sum)
#pragma nomp for
  for (int i = 0; i < 4; i++)
    for (int j = 0; j <= i; j++)
      row_sum[i] += grid[i][j];
#pragma nomp update(from: row_sum)
  printf("%d %d %d %d\n", row_sum[0], row_sum[1], row_sum[2], row_sum[3]);
  return 0;
}
